//! What a service expects of its system: time zones, CA certificates, and the programs of `image.tools`.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::Plan;
use super::extra_files::file_node;
use super::rust::Compiled;
use crate::config::{self, CERTIFICATES, Role};
use crate::image::contents::Contents;
use crate::image::conventions::{BIN_FOLDER, TIME_ZONES};
use crate::locks::certificates::TLS_CRATES;
use crate::oci::{Node, Tree};
use crate::support::finding::Finding;
use crate::support::hint::hinted;
use crate::support::tool;
use crate::toolchain::TOOLS_FOLDER;

/// Debian's place, which is also ours, then Red Hat's and SUSE's.
const CA_BUNDLES: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
];
const PACKAGED_BUNDLE: &str = "ssl/cacert.pem";
/// The parts of a package that no running program reads.
const NOT_FOR_RUNNING: [&str; 7] =
    ["include", "man", "lib/cmake", "lib/pkgconfig", "share/doc", "share/info", "share/man"];

/// Each tree is a layer, and empty where it is not wanted or the base has it.
#[derive(Default)]
pub(super) struct Service {
    pub time_zones: Tree,
    pub certificates: Tree,
    pub tools: Tree,
    /// For `SSL_CERT_FILE`, since conda-forge's OpenSSL looks in a folder that no image has.
    pub ca_bundle: Option<&'static str>,
    pub warnings: Vec<Finding>,
}

impl Service {
    pub fn collect(plan: &Plan, compiled: &Compiled, base: &Contents) -> Result<Self> {
        let mut service = Self::default();
        if plan.variant.image.time_zones && base.open(&format!("{TIME_ZONES}/UTC")).is_none() {
            service.add_time_zones(plan)?;
        }
        service.add_certificates(plan, compiled, base)?;
        service.add_tools(plan)?;
        Ok(service)
    }

    fn add_time_zones(&mut self, plan: &Plan) -> Result<()> {
        let Some(folder) = plan.toolchain.find("share/zoneinfo") else {
            self.warnings.push(Finding::warning(
                "the lock has no time zones, so `TZ` will be ignored",
                "add tzdata to `packages`, or set `image.time-zones: false`",
            ));
            return Ok(());
        };
        // `build` holds what is left of the package's own build.
        for entry in WalkDir::new(&folder).into_iter().filter_entry(|it| it.file_name() != "build")
        {
            let path = entry?.into_path();
            add(&mut self.time_zones, TIME_ZONES, &folder, path.strip_prefix(&folder)?)?;
        }
        Ok(())
    }

    fn add_certificates(
        &mut self,
        plan: &Plan,
        compiled: &Compiled,
        base: &Contents,
    ) -> Result<()> {
        let Plan { variant, lock, toolchain } = plan;
        let mut crates = compiled.common.crates.keys().map(|(name, _)| &**name);
        let client = crates.find(|name| TLS_CRATES.contains(name));
        let tools = lock.tools_for(Role::Image, variant.target);
        let speaks_tls =
            client.is_some() || tools.is_some_and(|it| it.package(CERTIFICATES).is_some());
        if !variant.image.ca_certificates.unwrap_or(speaks_tls) {
            return Ok(());
        }
        self.ca_bundle = CA_BUNDLES.into_iter().find(|path| base.file(path).is_some());
        if self.ca_bundle.is_some() && variant.image.ca_certificates.is_none() {
            return Ok(());
        }
        match (toolchain.find(PACKAGED_BUNDLE), client) {
            (None, Some(client)) => self.warnings.push(Finding::warning(
                format!("the program links {client}, and the lock has no CA certificates for it"),
                format!("run `{} lock`, or set `image.ca-certificates: false`", tool::name()),
            )),
            (bundle, _) => {
                let bundle = bundle.context("the lock has no ca-certificates")?;
                self.certificates.insert(CA_BUNDLES[0], file_node(&bundle)?);
                self.ca_bundle = Some(CA_BUNDLES[0]);
            }
        }
        Ok(())
    }

    /// Whole packages ship, because programs such as git need their scripts, plugins and data.
    fn add_tools(&mut self, Plan { variant, lock, toolchain }: &Plan) -> Result<()> {
        let Some(tools) = lock.tools_for(Role::Image, variant.target) else { return Ok(()) };
        let prefix = &toolchain.for_image[&Role::Image];
        // Without a base, this makes `#!/bin/sh` and `#!/usr/bin/env` work too.
        let on_path = if variant.base.is_some() { BIN_FOLDER } else { "/usr/bin" };
        let named = BTreeSet::from_iter(variant.image.tools.iter().map(|spec| &spec.package));
        for package in &tools.packages {
            let mut files = prefix.files_of(package)?;
            files.retain(|path| {
                path.extension().is_none_or(|it| it != "a")
                    && !NOT_FOR_RUNNING.iter().any(|folder| path.starts_with(folder))
            });
            for path in &files {
                add(&mut self.tools, TOOLS_FOLDER, &prefix.folder, path)?;
            }
            if !named.contains(&package.name) {
                continue;
            }
            let programs = Vec::from_iter(files.iter().flat_map(|path| path.strip_prefix("bin")));
            ensure!(
                !programs.is_empty(),
                hinted(
                    format!("{}, which `image.tools` names, has no program", package.name),
                    format!("in {}, a library goes in `packages`", config::PATH)
                )
            );
            for name in programs.iter().map(|name| name.display()) {
                let link = Node::Symlink(format!("{TOOLS_FOLDER}/bin/{name}"));
                self.tools.insert(format!("{on_path}/{name}"), link);
            }
        }
        // git takes no notice of `SSL_CERT_FILE`, and would miss a base's private CA.
        if let Some(bundle) = self.ca_bundle
            && let Some(own) = self.tools.0.get_mut(&format!("{TOOLS_FOLDER}/{PACKAGED_BUNDLE}"))
        {
            *own = Node::Symlink(bundle.to_owned());
        }
        // conda-forge's bash has no such name.
        if variant.base.is_none() && self.tools.0.contains_key("/usr/bin/bash") {
            self.tools
                .0
                .entry("/usr/bin/sh".to_owned())
                .or_insert(Node::Symlink("bash".to_owned()));
        }
        Ok(())
    }
}

/// Puts the file or link at `below` in `from` at the same place in `to`.
fn add(tree: &mut Tree, to: &str, from: &Path, below: &Path) -> Result<()> {
    let (source, path) = (from.join(below), format!("{to}/{}", below.display()));
    if let Ok(target) = source.read_link() {
        tree.insert(path, Node::Symlink(target.display().to_string()));
    } else if source.is_file() {
        tree.insert(path, file_node(&source)?);
    }
    Ok(())
}
