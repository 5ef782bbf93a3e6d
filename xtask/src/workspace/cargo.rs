//! Asks Cargo about a workspace.

use std::env;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::{DependencyKind, PackageId};
use xshell::{Cmd, Shell};

use crate::config;
use crate::platform::System;
use crate::support::files;
use crate::support::hint::{Explain, hinted};

pub use cargo_metadata::Package;

/// A folder without Cargo.toml counts as a workspace without packages.
#[derive(Debug)]
pub struct Metadata {
    /// The workspace's own.
    pub packages: Vec<Package>,
    pub workspace_root: PathBuf,
    default_members: Vec<PackageId>,
}

/// `cargo` in `folder`, without the variables that `cargo run` gave this process: build scripts
/// watch them, so they would cause rebuilds.
pub fn command<'a>(shell: &'a Shell, folder: &Path) -> Cmd<'a> {
    shell.change_dir(folder);
    let is_from_run = |name: &str| {
        ["CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_BIN_"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
            || matches!(name, "OUT_DIR" | "CARGO_CRATE_NAME" | "CARGO_PRIMARY_PACKAGE")
    };
    let inherited = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    inherited.filter(|name| is_from_run(name)).fold(shell.cmd("cargo").quiet(), Cmd::env_remove)
}

/// Where Cargo keeps its downloads.
pub fn home(root: &Path) -> Result<PathBuf> {
    Ok(cargo_config2::Config::load_with_cwd(root)?.cargo_home().unwrap_or(root).to_owned())
}

/// Where Cargo puts what it builds for the package or workspace at `root`.
pub(super) fn target_folder(root: &Path) -> Result<PathBuf> {
    let settings =
        cargo_config2::Config::load_with_cwd(root).context("cannot read Cargo's config")?;
    if let Some(folder) = settings.build.target_dir {
        return Ok(without_dots(&root.join(folder)));
    }
    let has_manifest = |folder: &Path| folder.join("Cargo.toml").exists();
    let may_be_member = has_manifest(root) && root.ancestors().skip(1).any(has_manifest);
    if !may_be_member {
        return Ok(root.join("target"));
    }
    let manifest = ask(root, &["locate-project", "--workspace", "--message-format=plain"])?;
    Ok(Path::new(manifest.trim_end()).with_file_name("target"))
}

/// So that its start says whether it lies in a folder. Only a link before `..` is followed.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain = plain.canonicalize().unwrap_or(plain);
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

/// The local files and folders that Cargo watches for `binaries`, from the dep-info file that it
/// writes beside each for other build systems. `None` if one is missing.
pub(super) fn inputs_of<'a>(
    root: &Path,
    binaries: impl Iterator<Item = &'a PathBuf>,
) -> Option<Vec<PathBuf>> {
    let settings = cargo_config2::Config::load_with_cwd(root).ok()?;
    let base = root.join(settings.build.dep_info_basedir.unwrap_or_default());
    let mut inputs = Vec::new();
    for binary in binaries {
        let rule = std::fs::read_to_string(binary.with_extension("d")).ok()?.replace("\\ ", "\0");
        let paths = rule.trim_end().split_once(": ")?.1.split(' ');
        inputs.extend(paths.map(|path| without_dots(&base.join(path.replace('\0', " ")))));
    }
    Some(inputs)
}

pub(super) fn ask(root: &Path, arguments: &[&str]) -> Result<String> {
    let shell = Shell::new()?;
    let output = command(&shell, root).args(arguments).ignore_status().output();
    let output = output.explain(|| hinted("cannot run cargo", "put it on PATH"))?;
    let messages = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "Cargo cannot read the workspace:\n{}", messages.trim());
    Ok(String::from_utf8(output.stdout)?)
}

impl Metadata {
    pub fn read(root: &Path) -> Result<Self> {
        if !root.join("Cargo.toml").exists() {
            let workspace_root = root.to_owned();
            return Ok(Self { packages: Vec::new(), workspace_root, default_members: Vec::new() });
        }
        let json = ask(root, &["metadata", "--no-deps", "--offline", "--format-version=1"])?;
        let metadata: cargo_metadata::Metadata = serde_json::from_str(&json)?;
        let members = &metadata.workspace_default_members;
        Ok(Self {
            default_members: if members.is_available() { members.to_vec() } else { Vec::new() },
            workspace_root: metadata.workspace_root.into(),
            packages: metadata.packages,
        })
    }

    /// The package that `cargo.package` names, then those that have the other `cargo.bins`.
    /// With neither, the workspace's only default member.
    pub fn packages_for(&self, cargo: &config::Cargo) -> Result<Vec<&Package>> {
        let mut packages: Vec<&Package> = Vec::new();
        if cargo.package.is_some() || cargo.bins.is_empty() {
            let is_meant = |package: &&Package| match &cargo.package {
                Some(name) => package.name.as_str() == name,
                None => self.default_members.contains(&package.id),
            };
            packages.extend(self.packages.iter().filter(is_meant));
            let names: Vec<&str> =
                self.packages.iter().map(|package| package.name.as_str()).collect();
            ensure!(
                packages.len() == 1,
                hinted(
                    format!("{} does not name one package of this workspace", config::PATH),
                    format!("set `cargo.package` to one of: {}", names.join(", "))
                )
            );
        }
        for bin in &cargo.bins {
            let has_it = |package: &&Package| bins(package).any(|own| own == bin);
            if !packages.iter().any(has_it) {
                let known: Vec<&str> = self.packages.iter().flat_map(bins).collect();
                let hint = format!("`cargo.bins` can name: {}", known.join(", "));
                let owner = self.packages.iter().find(has_it);
                packages
                    .push(owner.explain(|| hinted(format!("there is no binary `{bin}`"), hint))?);
            }
        }
        // `crate/feature` is for Cargo to judge.
        let is_known = |feature: &&String| {
            feature.contains('/')
                || packages.iter().any(|package| package.features.contains_key(*feature))
        };
        if let Some(unknown) = cargo.features.iter().find(|feature| !is_known(feature)) {
            let known: Vec<&str> = packages
                .iter()
                .flat_map(|package| package.features.keys())
                .map(String::as_str)
                .collect();
            bail!(hinted(
                format!("{} has no feature `{unknown}`", packages[0].name),
                format!("`cargo.features` can name: {}", known.join(", "))
            ));
        }
        Ok(packages)
    }
}

pub fn bins(package: &Package) -> impl Iterator<Item = &str> {
    package.targets.iter().filter(|target| target.is_bin()).map(|target| &*target.name)
}

/// Whether the package's build script names a CUDA source.
pub fn compiles_kernels(package: &Package) -> bool {
    let mut scripts = package.targets.iter().filter(|target| target.is_custom_build());
    scripts.any(|it| std::fs::read_to_string(&it.src_path).is_ok_and(|text| text.contains(".cu\"")))
}

/// What the package's features call `name`, if it depends on that directly.
pub fn dependency_name<'a>(package: &'a Package, name: &str) -> Option<&'a str> {
    let mut used = package.dependencies.iter().filter(|it| it.kind == DependencyKind::Normal);
    used.find(|it| it.name == name).map(|it| &**it.rename.as_ref().unwrap_or(&it.name))
}

impl config::Cargo {
    /// False for a variant that has only the gate.
    pub fn builds_something(&self) -> bool {
        self.package.is_some() || !self.bins.is_empty() || !self.features.is_empty()
    }

    /// The arguments that select the packages, their features and the platform.
    pub fn selection(&self, packages: &[&Package], target: System) -> Vec<String> {
        let mut arguments = vec!["--locked".to_owned(), format!("--target={}", target.rust_target)];
        arguments.extend(packages.iter().map(|package| format!("--package={}", package.name)));
        arguments.extend(self.features.iter().map(|feature| format!("--features={feature}")));
        arguments.extend((!self.default_features).then(|| "--no-default-features".to_owned()));
        arguments
    }
}

/// An entry of Cargo.lock.
#[derive(serde::Deserialize)]
pub(super) struct LockedPackage {
    pub name: String,
    /// `None` for a crate in a folder of this machine.
    pub source: Option<String>,
}

/// What the Cargo.lock in `root`, or in the workspace above it, lists.
pub(super) fn locked_packages(root: &Path) -> Result<Vec<LockedPackage>> {
    #[derive(serde::Deserialize)]
    struct Lock {
        package: Vec<LockedPackage>,
    }
    let path = lock_file(root)?;
    let lock: Lock = toml::from_slice(&files::read(&path)?).context("cannot read Cargo.lock")?;
    Ok(lock.package)
}

/// Whether Cargo.lock lists the crate, for any feature. It needs no call to Cargo.
pub fn has_locked(root: &Path, name: &str) -> bool {
    let text = lock_file(root).and_then(|path| files::read(&path)).unwrap_or_default();
    memchr::memmem::find(&text, format!("name = \"{name}\"").as_bytes()).is_some()
}

fn lock_file(root: &Path) -> Result<PathBuf> {
    let mut paths = root.ancestors().map(|folder| folder.join("Cargo.lock"));
    paths.find(|path| path.exists()).context("there is no Cargo.lock")
}
