//! How the image runs: its user, environment, entrypoint and labels.

use std::collections::BTreeMap;

use anyhow::Result;
use archfit::catalog::Catalog;
use serde_json::{Value, json};

use super::skeleton;
use super::stack::Stack;
use crate::config::{self, Healthcheck, Variant};
use crate::image::accounts::USERS;
use crate::image::contents::Contents;
use crate::image::conventions::{self, BIN_FOLDER, GATE, LAYER_ANNOTATION};
use crate::image::loader;
use crate::oci::Image;
use crate::oci::spec::{Annotations, ImageConfig, RootFs, RunConfig};
use crate::support::url::{Url, without_secrets};
use crate::workspace::Checkout;
use crate::workspace::Project;

/// The second folder is where GKE puts nvidia-smi.
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/local/nvidia/bin:/usr/bin";
const STANDARD_LABEL: &str = "org.opencontainers.image.";

pub(super) fn write(
    project: &Project,
    variant: &Variant,
    catalog: &Catalog,
    checkout: &Checkout,
    base: Option<&Image>,
    stack: &Stack,
    ca_bundle: Option<&str>,
) -> Result<ImageConfig> {
    let image = &variant.image;
    let inherited = base.map(|base| base.config.config.clone()).unwrap_or_default();
    let with = |inherited: &Option<BTreeMap<String, Value>>, own: &[String]| {
        let mut all = inherited.clone().unwrap_or_default();
        all.extend(own.iter().map(|key| (key.clone(), json!({}))));
        (!all.is_empty()).then_some(all)
    };
    let base_workdir =
        inherited.working_dir.clone().filter(|folder| !matches!(&**folder, "" | "/"));
    let (entrypoint, cmd) = start(image);
    let config = RunConfig {
        user: Some(image.user.to_string()),
        exposed_ports: with(&inherited.exposed_ports, &image.ports),
        env: environment(variant, &inherited, stack.contents(), ca_bundle),
        entrypoint: Some(entrypoint),
        cmd: (!cmd.is_empty()).then_some(cmd),
        volumes: with(&inherited.volumes, &image.volumes),
        working_dir: image
            .workdir
            .clone()
            .or(base_workdir)
            .or(Some(image.owned_folder().to_owned())),
        labels: labels(project, variant, catalog, checkout, base)?,
        stop_signal: image.stop_signal.clone().or(inherited.stop_signal),
        healthcheck: image.healthcheck.as_ref().map(healthcheck).or(inherited.healthcheck),
    };

    let created = checkout.time.to_string();
    let (mut diff_ids, mut history) = (Vec::new(), Vec::new());
    for layer in stack.layers() {
        diff_ids.push(layer.diff_id.clone());
        let name =
            layer.descriptor.annotations.get(LAYER_ANNOTATION).map_or("base", String::as_str);
        history.push(json!({ "created": created, "created_by": format!("archfit: {name}") }));
    }
    let rootfs = RootFs { kind: "layers".to_owned(), diff_ids };
    Ok(ImageConfig {
        created: Some(created),
        platform: variant.target.into(),
        config,
        rootfs,
        history,
    })
}

/// The entrypoint and the command. The user's program always runs behind the gate.
fn start(image: &config::ImageSettings) -> (Vec<String>, Vec<String>) {
    let words = |ours: &[&str], theirs: &[String]| {
        ours.iter().map(|&word| word.to_owned()).chain(theirs.iter().cloned()).collect()
    };
    match (&image.entrypoint[..], &image.command[..]) {
        ([], []) => (words(&[GATE], &[]), words(&["doctor"], &[])),
        ([], command) => (words(&[GATE], &[]), words(&["exec", "--"], command)),
        (entrypoint, command) => {
            let length = format!("--entrypoint-length={}", entrypoint.len());
            (words(&[GATE, "exec", &length, "--"], entrypoint), command.to_vec())
        }
    }
}

fn environment(
    variant: &Variant,
    base: &RunConfig,
    contents: &Contents,
    ca_bundle: Option<&str>,
) -> Vec<String> {
    let mut variables: BTreeMap<&str, String> =
        base.variables().into_iter().map(|(name, value)| (name, value.to_owned())).collect();
    // Where NVIDIA's runtime is the default, a base's `all` hands every GPU to a pod that asked for none.
    variables.remove("NVIDIA_VISIBLE_DEVICES");
    let has_our_account =
        contents.text(USERS).is_some_and(|it| it.contains(&skeleton::account(variant)));
    let defaults = [
        Some(("PATH", DEFAULT_PATH)),
        Some(("NVIDIA_DRIVER_CAPABILITIES", "compute,utility")),
        ca_bundle.map(|path| ("SSL_CERT_FILE", path)),
        // An engine gives a UID that has no account the home `/`.
        has_our_account.then_some(("HOME", variant.image.owned_folder())),
    ];
    for (name, value) in defaults.into_iter().flatten() {
        variables.entry(name).or_insert_with(|| value.to_owned());
    }
    for (name, value) in &variant.image.env {
        match value {
            Some(value) => variables.insert(name, value.clone()),
            None => variables.remove(name.as_str()),
        };
    }
    // A base's programs have no RPATH of ours to find these by.
    if variant.base.is_some() && !variant.libraries.is_empty() {
        let search = variables.entry("LD_LIBRARY_PATH").or_default();
        *search = format!("{search}:{}", conventions::PRIVATE_LIBRARY_FOLDER);
    }
    // Whatever else these hold, the gate and the driver must be found.
    for (name, required) in [
        ("PATH", &[BIN_FOLDER][..]),
        ("LD_LIBRARY_PATH", &loader::driver_path(contents, variant.target)),
    ] {
        let given = variables.remove(name).unwrap_or_default();
        let folders: indexmap::IndexSet<&str> = given
            .split(':')
            .filter(|folder| !folder.is_empty())
            .chain(required.iter().copied())
            .collect();
        variables.insert(name, Vec::from_iter(folders).join(":"));
    }
    variables.iter().map(|(name, value)| format!("{name}={value}")).collect()
}

fn labels(
    project: &Project,
    variant: &Variant,
    catalog: &Catalog,
    checkout: &Checkout,
    base: Option<&Image>,
) -> Result<Annotations> {
    let base_name = variant.base.as_ref().and_then(|base| base.image.clone());
    let base_digest = base_name.as_ref().and(base).map(|base| base.digest().to_string());
    let base = base.map(|base| base.config.config.clone()).unwrap_or_default();
    let package = project.main_package()?;
    let source = package.and_then(|package| package.repository.as_deref()).map(Url::new);
    let repository = &catalog.repository;
    let standard = [
        ("title", repository.rsplit('/').next().map(str::to_owned)),
        ("version", Some(catalog.version.clone())),
        ("created", Some(checkout.time.to_string())),
        ("revision", checkout.commit.clone()),
        ("description", package.and_then(|package| package.description.clone())),
        ("licenses", package.and_then(|package| package.license.clone())),
        ("source", source.map(|url| url.to_string())),
        ("base.name", base_name),
        ("base.digest", base_digest),
    ];
    let mut labels = base.labels.clone();
    labels.retain(|name, _| !name.starts_with(STANDARD_LABEL) && !name.starts_with("dev.archfit."));
    labels.extend(
        standard
            .into_iter()
            .filter_map(|(name, value)| Some((format!("{STANDARD_LABEL}{name}"), value?))),
    );
    labels.extend(variant.image.labels.clone());
    for value in labels.values_mut() {
        *value = without_secrets(value).into_owned();
    }
    labels.insert(conventions::VARIANT_LABEL.to_owned(), variant.name.clone());
    labels.insert(conventions::CATALOG_LABEL.to_owned(), serde_json::to_string(catalog)?);
    if let Some(user) = base.user.clone().filter(|user| !user.is_empty()) {
        labels.insert(conventions::BASE_USER_LABEL.to_owned(), user);
    }
    Ok(labels)
}

/// In Docker's form, where zero means the default.
fn healthcheck(check: &Healthcheck) -> Value {
    let test: Vec<&str> =
        ["CMD"].into_iter().chain(check.command.iter().map(|word| &*word.0)).collect();
    let [interval, timeout, start_period] = [check.interval, check.timeout, check.start_period]
        .map(|time| time.map_or(0, |time| time.0.as_nanos() as u64));
    json!({ "Test": test, "Interval": interval, "Timeout": timeout, "StartPeriod": start_period, "Retries": check.retries.unwrap_or(0) })
}
