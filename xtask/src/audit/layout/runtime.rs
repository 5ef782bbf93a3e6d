//! The image starts as the right user, and nothing in it keeps the NVIDIA runtime or the driver out.

use super::{Subject, rebuild};
use crate::image::conventions::{BASE_USER_LABEL, LOADER_CACHE};
use crate::image::forward_compat;
use crate::oci::Kind;
use crate::support::finding::Finding;
use crate::support::size::ByteSize;

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let mut findings = [user(subject), environment(subject)].concat();
    findings.extend(base_user(subject));
    for pattern in &subject.variant.libraries {
        if !subject.contents.has_library(pattern) {
            findings.push(rebuild(format!("{pattern}, which `libraries` names, is missing")));
        }
    }
    let size = ByteSize(subject.image.compressed_size());
    if let Some(budget) = subject.variant.image.max_size.filter(|&budget| size > budget) {
        let message = format!("the image is {size} compressed, and `max-size` is {budget}");
        findings.push(Finding::error(
            message,
            "`docker history` shows the layers; shrink one, or raise `image.max-size`",
        ));
    }
    findings
}

fn user(subject: &Subject) -> Vec<Finding> {
    let (wanted, config) = (&subject.variant.image, &subject.image.config.config);
    let mut problems = Vec::new();
    let user = config.user.as_deref().filter(|user| !user.is_empty()).unwrap_or("root");
    if user != wanted.user.to_string() {
        problems.push(format!("the image runs as {user}, and the config says {}", wanted.user));
    }
    let folder =
        |path: &str| subject.contents.open(path).filter(|entry| matches!(entry.kind, Kind::Folder));
    let is_owned = folder(wanted.owned_folder())
        .is_some_and(|entry| entry.uid == u64::from(wanted.user.uid) && entry.mode & 0o200 != 0);
    if !is_owned && wanted.owned_folder() != "/tmp" {
        problems.push(format!("user {} does not own {}", wanted.user, wanted.owned_folder()));
    }
    if folder("/tmp").is_none_or(|entry| entry.mode & 0o003 != 0o003) {
        problems.push("/tmp is not writable by every user".to_owned());
    }
    problems.into_iter().map(rebuild).collect()
}

/// A base that moves to another UID takes its files with it, and breaks users' volumes.
fn base_user(subject: &Subject) -> Option<Finding> {
    let user = subject.image.config.config.labels.get(BASE_USER_LABEL)?;
    let name = user.split(':').next()?;
    let uid = &*subject.contents.uid_of(name).map_or(name.to_owned(), |uid| uid.to_string());
    let configured = subject.variant.image.user;
    let expected = subject.variant.base.as_ref().and_then(|base| base.user.as_deref());
    let is_fine = ["0", "root", &configured.uid.to_string()].contains(&uid)
        || expected.is_some_and(|expected| expected.split(':').next() == Some(uid));
    (!is_fine).then(|| {
        Finding::error(
            format!("the base runs as {user} (UID {uid}), and `image.user` is {configured}"),
            format!(
                "set `image.user` to match, or accept the difference with `base.user: \"{uid}\"`"
            ),
        )
    })
}

fn environment(subject: &Subject) -> Vec<Finding> {
    let variables = subject.image.config.config.variables();
    let mut findings = Vec::new();
    for (name, value) in variables.iter().filter(|(name, value)| {
        !value.is_empty() && (name.starts_with("NVIDIA_REQUIRE_") || **name == "CUDA_VERSION")
    }) {
        let value: String = value.chars().take(60).collect();
        findings.push(Finding::error(
            format!("{name}={value} lets the NVIDIA runtime refuse the container before archfit can advise"),
            format!("remove it with `{name}: null` under `image.env`"),
        ));
    }
    let needed = if subject.variant.gpu.is_some() { "compute" } else { "utility" };
    if let Some(value) = variables
        .get("NVIDIA_DRIVER_CAPABILITIES")
        .filter(|value| !value.split(',').any(|item| [needed, "all"].contains(&item)))
    {
        let message = format!(
            "NVIDIA_DRIVER_CAPABILITIES={value} leaves out `{needed}`, so the driver's library is not mounted"
        );
        findings.push(Finding::error(message, "set it to compute,utility under `image.env`"));
    }
    let searched: Vec<&str> =
        variables.get("LD_LIBRARY_PATH").into_iter().flat_map(|list| list.split(':')).collect();
    let target = subject.variant.target;
    for folder in forward_compat::library_path(&subject.contents, target) {
        if !searched.contains(&folder) {
            let message =
                format!("LD_LIBRARY_PATH lacks {folder}, where some hosts mount the driver");
            findings.push(rebuild(message));
        }
    }
    if forward_compat::is_offered(&subject.contents) && searched.contains(&target.multiarch_folder)
    {
        findings.push(Finding::warning(
            format!(
                "LD_LIBRARY_PATH has {}, which switches NVIDIA's forward compatibility off",
                target.multiarch_folder
            ),
            "set it without that folder under `image.env`",
        ));
    }
    for path in ["/etc/ld.so.conf", LOADER_CACHE] {
        if subject.contents.file(path).is_none() {
            let message = format!("{path} is missing, so a driver that CDI mounts is not found");
            findings.push(rebuild(message));
        }
    }
    findings
}
