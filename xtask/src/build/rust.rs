//! Compiles a variant's binaries, once for each distinct set of inputs.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result};
use archfit::gpu::Target;
use xshell::Shell;

use super::cargo_folder::{self, Folders};
use super::environment::Environment;
use super::gate;
use super::last_build::LastBuild;
use super::messages::{CargoBuild, Crates, Made};
use super::watched::{Finished, Watched};
use crate::config::Variant;
use crate::image::conventions::GATE;
use crate::oci::Digest;
use crate::support::{progress, tool};
use crate::toolchain::Toolchain;
use crate::workspace::{Checkout, Project, cargo, cpu_level, manifests};

#[derive(Default)]
pub(super) struct Compiled {
    /// With `cargo.per-arch`, the gate is the only binary here.
    pub common: Made,
    pub per_arch: BTreeMap<Target, Made>,
}

pub(super) struct Compiler<'a> {
    project: &'a Project,
    folders: Folders<'a>,
    /// See [`LastBuild::setup`].
    setup: Option<Digest>,
    done: HashMap<Digest, Made>,
}

impl<'a> Compiler<'a> {
    pub fn new(project: &'a Project, checkout: &Checkout) -> Self {
        let folders = Folders::new(project.paths.work().join("cargo"), &project.paths.root);
        Self { project, folders, setup: setup(project, checkout), done: HashMap::new() }
    }

    /// The workspace's binaries, and the gate unless it is one of them.
    pub fn compile(&mut self, variant: &Variant, toolchain: &Toolchain) -> Result<Compiled> {
        let Compiled { mut common, mut per_arch } = Compiled::default();
        for (arch, narrowed) in variant.builds() {
            let label = format!("{} for sm_{arch}", variant.label());
            let mut made = self.workspace(&narrowed, toolchain, &label)?;
            common.binaries.extend(made.binaries.remove_entry(GATE));
            common.crates.append(&mut made.crates);
            // What a build script only found, outside its own output, is the same for every arch.
            let work = self.project.paths.work();
            common
                .library_folders
                .extend(made.library_folders.extract_if(.., |it| !it.starts_with(&work)));
            per_arch.insert(arch, made);
        }
        if per_arch.is_empty() && variant.cargo.builds_something() {
            common = self.workspace(variant, toolchain, &variant.label())?;
        }
        // The gate must start on any CPU, to say that the programs will not.
        let needs_newer_cpu = cpu_level::of(&self.project.paths.root, variant)?.is_some();
        if needs_newer_cpu || !common.binaries.contains_key(GATE) {
            let gate = gate::build(variant, toolchain, None)?;
            common.binaries.extend(gate.binaries);
            common.crates.extend(gate.crates);
        }
        Ok(Compiled { common, per_arch })
    }

    fn workspace(&mut self, variant: &Variant, toolchain: &Toolchain, label: &str) -> Result<Made> {
        let (project, settings) = (self.project, &variant.cargo);
        let environment = Environment::for_variant(&project.paths.root, variant, toolchain)?;
        let mut arguments =
            settings.selection(&project.metadata()?.packages_for(settings)?, variant.target);
        arguments.push(format!("--profile={}", settings.profile));
        arguments.extend(settings.bins.iter().map(|bin| format!("--bin={bin}")));
        arguments.extend(settings.bins.is_empty().then(|| "--bins".to_owned()));

        let key = Digest::of_debug(&(&environment, &arguments));
        let resting_place = self.folders.place_for(&environment.settings());
        let folder = resting_place.join("archfit-binaries").join(key.short());
        let last = LastBuild { folder, setup: self.setup.clone() };
        let made = match self.done.get(&key).cloned().or_else(|| last.if_current()) {
            Some(made) => {
                progress::status("Reusing", format_args!("the Rust build for {label}"));
                made
            }
            None => {
                progress::status("Building", format_args!("the Rust code of {label}"));
                let built = self.run_cargo(variant, environment, &arguments);
                let (made, watched) = built.with_context(|| format!("cannot build {label}"))?;
                last.keep(made, watched)?
            }
        };
        self.done.insert(key, made.clone());
        Ok(made)
    }

    fn run_cargo(
        &mut self,
        variant: &Variant,
        environment: Environment,
        arguments: &[String],
    ) -> Result<(Made, Option<Watched>)> {
        let (root, target) = (&self.project.paths.root, variant.target);
        let active = self.folders.open(environment.settings())?;
        let (folder, resting_place) = (active.path.clone(), active.resting_place.clone());
        cargo_folder::claim(&folder, root, None, &variant.cargo.profile, target)?;
        let environment = environment.linking_through(&folder.join("archfit-libraries"))?;
        let build = CargoBuild {
            root,
            folder: &folder,
            lock: &active.lock,
            target,
            arguments,
            environment,
        };
        let (mut crates, started) = (Crates::default(), SystemTime::now());
        let result = build.run(cargo::command(&Shell::new()?, root), &mut crates);
        let mut watched = Watched::by(&Finished {
            workspace_root: &self.project.metadata()?.workspace_root,
            folder: &folder,
            cargo_home: &cargo::home(root)?,
            scripts: crates.0.values().flat_map(|used| &used.scripts).collect(),
            started,
        });
        self.folders.close(active, arguments, crates)?;

        let moved = |path: PathBuf| {
            path.strip_prefix(&folder).map_or(path.clone(), |it| resting_place.join(it))
        };
        let Made { binaries, crates, library_folders } = result?;
        let made = Made {
            binaries: binaries.into_iter().map(|(name, path)| (name, moved(path))).collect(),
            crates,
            library_folders: library_folders.into_iter().map(moved).collect(),
        };
        // Another build in this folder can replace the libraries that a build script made.
        for libraries in made.library_folders.iter().filter(|it| it.starts_with(&resting_place)) {
            watched.iter_mut().for_each(|watched| watched.add_listing(libraries));
        }
        Ok((made, watched))
    }
}

fn setup(project: &Project, checkout: &Checkout) -> Option<Digest> {
    // The version that the checkout names is that of the `rustc` on `PATH`.
    let settings = cargo_config2::Config::load_with_cwd(&project.paths.root).ok()?;
    let manifests = manifests::digest(project).filter(|_| settings.build.rustc.is_none())?;
    Some(Digest::of_debug(&(tool::identity().ok()?, manifests, &checkout.rustc)))
}
