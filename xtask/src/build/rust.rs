//! Compiles a variant's binaries as if no other had ever been built.
//!
//! Build scripts often miss that the arch has changed, and keep the kernels that they have. So each
//! environment has a target folder of its own. A crate can only come from sccache if its paths are
//! the same in all of them, so a folder is moved to `active` for as long as Cargo works in it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use archfit::gpu::Target;
use xshell::{Cmd, Shell};

use super::cargo::{Artifacts, writing_to};
use super::compilers::PTX_VARIABLE;
use super::environment::Environment;
use super::gate;
use super::sccache::Sccache;
use crate::config::Variant;
use crate::image::conventions::GATE;
use crate::locks::needs;
use crate::oci::Digest;
use crate::support::{cache, files, progress};
use crate::toolchain::Toolchain;
use crate::workspace::graph::Graph;
use crate::workspace::{Project, Sources, cargo, cpu_level, crate_table};

/// In a target folder: the name that it has between builds.
const NAME_FILE: &str = "archfit-name";
const PTX_FOLDER: &str = "archfit-ptx";
const SOURCES_FILE: &str = "archfit-sources.json";
/// By this file, backups know to skip a folder and Cargo knows that it may clean it.
const CACHE_TAG: &[u8] = b"Signature: 8a477f597d28d172789f06886806bc55\n";

#[derive(Default)]
pub(super) struct Compiled {
    /// With `cargo.per-arch`, the gate is the only binary here.
    pub common: Artifacts,
    pub per_arch: BTreeMap<Target, Artifacts>,
}

pub(super) struct Compiler<'a> {
    project: &'a Project,
    /// Where Cargo works. The other target folders are beside it.
    active: PathBuf,
    /// Started by the first build.
    sccache: Option<Sccache>,
    /// This run's builds, by their environment and arguments.
    done: HashMap<Digest, Artifacts>,
}

impl<'a> Compiler<'a> {
    pub fn new(project: &'a Project) -> Self {
        let active = project.paths.work().join("cargo/active");
        Self { project, active, sccache: None, done: HashMap::new() }
    }

    /// The workspace's binaries, and the gate unless it is one of them.
    pub fn compile(&mut self, variant: &Variant, toolchain: &Toolchain) -> Result<Compiled> {
        let Compiled { mut common, mut per_arch } = Compiled::default();
        for (arch, narrowed) in variant.builds() {
            let label = format!("{} for sm_{arch}", variant.label());
            let mut own = self.workspace(&narrowed, toolchain, &label)?;
            common.binaries.extend(own.binaries.remove_entry(GATE));
            common.crates.append(&mut own.crates);
            // What a build script only found, outside its own output, is the same for every arch.
            let work = self.project.paths.work();
            common
                .library_folders
                .extend(own.library_folders.extract_if(.., |it| !it.starts_with(&work)));
            per_arch.insert(arch, own);
        }
        if per_arch.is_empty() && variant.cargo.builds_something() {
            common = self.workspace(variant, toolchain, &variant.label())?;
        }
        // The gate must start on any CPU, to say that the programs will not.
        let needs_newer_cpu = cpu_level::of(self.project, variant)?.is_some();
        if needs_newer_cpu || !common.binaries.contains_key(GATE) {
            let gate = gate::get(&toolchain.shared, variant.gpu.is_some())?;
            common.binaries.extend(gate.binaries);
            common.crates.extend(gate.crates);
        }
        Ok(Compiled { common, per_arch })
    }

    fn workspace(
        &mut self,
        variant: &Variant,
        toolchain: &Toolchain,
        label: &str,
    ) -> Result<Artifacts> {
        let environment = Environment::for_variant(&self.project.paths.root, variant, toolchain)?;
        let key = cache::key(&environment, &variant.cargo);
        if let Some(artifacts) = self.done.get(&key) {
            progress::status("Reusing", format_args!("the Rust build for {label}"));
            return Ok(artifacts.clone());
        }
        progress::status("Building", format_args!("the Rust code of {label}"));
        let artifacts = self.build(variant, environment, &key);
        let artifacts = artifacts.with_context(|| format!("cannot build {label}"))?;
        self.done.insert(key, artifacts.clone());
        Ok(artifacts)
    }

    fn build(
        &mut self,
        variant: &Variant,
        environment: Environment,
        key: &Digest,
    ) -> Result<Artifacts> {
        let (project, settings, shell) = (self.project, &variant.cargo, Shell::new()?);
        shell.change_dir(&project.paths.root);
        let cargo = || cargo::command(&shell, &project.paths.root);
        let mut arguments =
            settings.selection(&project.metadata()?.packages_for(settings)?, variant.target);
        let linked = Graph::linked(environment.apply(cargo())?, &arguments)?;
        arguments.extend(settings.bins.iter().map(|bin| format!("--bin={bin}")));
        if settings.bins.is_empty() {
            arguments.push("--bins".to_owned());
        }
        let names = self.neutral_names(&linked)?;
        let environment = environment.remapping(|| shell.cmd("rustc"), names, variant.target)?;

        let lock = files::lock(&self.active.with_extension("lock"))?;
        let folder = self.activate(cache::key(&environment, &settings.profile).short())?;
        let kept = crate_table::rows_for(&linked, variant.gpu.is_some());
        let kept = Vec::from_iter(kept.iter().filter_map(|it| it.row.keep_linked.as_deref()));
        let links = self.active.join("archfit-libraries");
        let environment = environment.linking_through(&links, &kept)?;
        let sccache = self.sccache.get_or_insert_with(|| Sccache::start(&project.paths));
        let in_folder = |subcommand: &str| -> Result<Cmd> {
            let command = cargo().args([subcommand, "--profile", &settings.profile]);
            let command = command.env(PTX_VARIABLE, self.active.join(PTX_FOLDER));
            Ok(sccache.apply(environment.apply(command.args(writing_to(&self.active)))?))
        };

        let mut sources = Sources::open(project, self.active.join(SOURCES_FILE))?;
        let target = variant.target.rust_target;
        clean(in_folder("clean")?.args(["--target", target]), sources.stale_packages()?)?;
        sources.start_build()?;
        let mut artifacts = Artifacts::default();
        let result = artifacts.build(in_folder("build")?.args(arguments), &lock, &variant.label());
        let packages = artifacts.crates.iter().map(|((name, _), manifest)| (&**name, &**manifest));
        sources.end_build(packages, result.is_ok().then_some(artifacts.binaries.values()))?;
        self.deactivate()?;
        result.map_err(|error| needs::explain(project, variant, &artifacts.unfinished, error))?;

        let moved = |path: &PathBuf| {
            path.strip_prefix(&self.active).map_or(path.clone(), |below| folder.join(below))
        };
        artifacts.keep_linked(&linked);
        artifacts.kept_ptx = Some(folder.join(PTX_FOLDER));
        artifacts.library_folders = artifacts.library_folders.iter().map(moved).collect();
        artifacts.out_dirs =
            artifacts.out_dirs.iter().map(|(name, it)| (name.clone(), moved(it))).collect();
        // A build with other features writes its binaries over these.
        let kept = folder.join("archfit-binaries").join(key.short());
        files::create_folder(&kept)?;
        for (name, path) in &mut artifacts.binaries {
            files::link_or_copy(&moved(path), &kept.join(name))?;
            *path = kept.join(name);
        }
        Ok(artifacts)
    }

    /// What binaries call the folders that they were compiled from.
    fn neutral_names(&self, linked: &Graph) -> Result<Vec<(PathBuf, String)>> {
        let root = &self.project.metadata()?.workspace_root;
        let mut names = vec![
            (root.clone(), "/src".to_owned()),
            (self.active.clone(), "/target".to_owned()),
            (cargo::home(root)?, "/cargo".to_owned()),
        ];
        for (name, folder) in linked.local_crates().filter(|(_, it)| !it.starts_with(root)) {
            names.push((folder.to_owned(), format!("/crates/{name}")));
        }
        Ok(names)
    }

    /// Makes the folder `name` the active one, and returns where it is between builds.
    fn activate(&self, name: &str) -> Result<PathBuf> {
        // A run that was killed has left its folder there.
        self.deactivate()?;
        let folder = self.active.with_file_name(name);
        if folder.join(SOURCES_FILE).exists() {
            move_folder(&folder, &self.active)?;
        }
        files::write(&self.active.join("CACHEDIR.TAG"), CACHE_TAG)?;
        files::write(&self.active.join(NAME_FILE), name.as_bytes())?;
        Ok(folder)
    }

    fn deactivate(&self) -> Result<()> {
        match fs::read_to_string(self.active.join(NAME_FILE)) {
            Ok(name) if !name.is_empty() && name.chars().all(|c| c.is_ascii_hexdigit()) => {
                move_folder(&self.active, &self.active.with_file_name(name))
            }
            _ => files::remove_folder(&self.active),
        }
    }
}

fn clean(cargo_clean: Cmd, packages: BTreeSet<String>) -> Result<()> {
    if packages.is_empty() {
        return Ok(());
    }
    let selection = packages.iter().map(|name| format!("--package={name}"));
    let cargo_clean = cargo_clean.args(["--quiet", "--locked"]).args(selection);
    cargo_clean.run().context("cannot remove what was compiled from other sources")
}

fn move_folder(from: &Path, to: &Path) -> Result<()> {
    files::remove_folder(to)?;
    match fs::rename(from, to) {
        // A folder in a lower layer of a container's filesystem cannot be renamed.
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            Ok(Shell::new()?.cmd("mv").arg(from).arg(to).quiet().run()?)
        }
        result => result.with_context(|| files::cannot_write(to)),
    }
}
