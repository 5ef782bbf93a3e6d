//! The image starts as the right user, and finds the driver wherever a host mounts it.

use super::{Recipe, Subject, rebuild};
use crate::audit::user::User;
use crate::image::conventions::{BASE_USER_LABEL, LOADER_CACHE};
use crate::image::loader;
use crate::oci::Kind;
use crate::support::finding::Finding;
use crate::support::size::ByteSize;

pub(super) fn check(subject: &Subject, recipe: &Recipe) -> Vec<Finding> {
    let mut findings = [user(subject, recipe), environment(subject)].concat();
    findings.extend(base_user(subject, recipe));
    for pattern in &recipe.variant.libraries {
        if !subject.contents.has_library(pattern) {
            findings.push(rebuild(format!("{pattern}, which `libraries` names, is missing")));
        }
    }
    let size = ByteSize(subject.image.compressed_size());
    if let Some(budget) = recipe.variant.image.max_size.filter(|&budget| size > budget) {
        let message = format!("the image is {size} compressed, and `max-size` is {budget}");
        findings.push(Finding::error(
            message,
            "`docker history` shows the layers; shrink one, or raise `image.max-size`",
        ));
    }
    findings
}

fn user(subject: &Subject, recipe: &Recipe) -> Vec<Finding> {
    let (wanted, config) = (&recipe.variant.image, &subject.image.config.config);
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
fn base_user(subject: &Subject, recipe: &Recipe) -> Option<Finding> {
    let user = subject.image.config.config.labels.get(BASE_USER_LABEL)?;
    let User { name, uid, .. } = User::named(user, subject.contents);
    let uid = &*uid.map_or(name, |uid| uid.to_string());
    let configured = recipe.variant.image.user;
    let expected = recipe.variant.base.as_ref().and_then(|base| base.user.as_deref());
    let is_fine = ["0", &configured.uid.to_string()].contains(&uid)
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
    let searched: Vec<&str> =
        variables.get("LD_LIBRARY_PATH").into_iter().flat_map(|list| list.split(':')).collect();
    let target = subject.target;
    for folder in loader::driver_path(subject.contents, target) {
        if !searched.contains(&folder) {
            let message =
                format!("LD_LIBRARY_PATH lacks {folder}, where some hosts mount the driver");
            findings.push(rebuild(message));
        }
    }
    if loader::offers_forward_compat(subject.contents)
        && searched.contains(&target.multiarch_folder)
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
