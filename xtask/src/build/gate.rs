//! The `archfit` binary, for workspaces that do not build it themselves. It is compiled from the
//! sources that this tool embeds, once on a machine: no package of a project has a part in it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use archfit::pack::{CATALOG_FILE, PROBE_FILE, checksum};
use archfit::sources::FILES;
use xshell::{Cmd, Shell};

use super::cargo::{Artifacts, writing_to};
use super::environment::Environment;
use super::{Plan, components, kernels};
use crate::image::conventions::GATE;
use crate::oci::Digest;
use crate::platform::System;
use crate::support::{cache, files, progress};
use crate::toolchain::{Kit, Prefix};
use crate::workspace::graph::Graph;
use crate::workspace::{Project, cargo};

/// An image may lack libgcc_s, so a linker script of that name gives Rust the static unwinder.
const STATIC_UNWINDER: &[u8] = b"INPUT(-lgcc_eh -lgcc)\n";

/// For the platform of `shared`.
pub(super) fn get(shared: &Prefix, for_gpus: bool) -> Result<Artifacts> {
    let kit = match Kit::embedded(shared.target)? {
        Some(kit) => kit,
        None => compiled(shared, for_gpus).context("cannot build the gate")?,
    };
    let binaries = [(GATE.to_owned(), kit.gate(for_gpus))].into();
    Ok(Artifacts { binaries, crates: kit.crates(for_gpus)?, ..Artifacts::default() })
}

/// All that `verify` mounts, but for the simulator.
pub fn kit_for_launches(project: &Project, plan: &Plan, kit: &Kit) -> Result<()> {
    add_to(kit, &get(&plan.toolchain.shared, true)?, true)?;
    let probe =
        &kernels::compile(&project.paths, std::slice::from_ref(plan))?[0].fatbins()[PROBE_FILE];
    let mut catalog = project.config.catalog(archfit::VERSION);
    catalog.variant = Some(plan.variant.name.clone());
    catalog.kernels.insert(PROBE_FILE.to_owned(), checksum(probe));
    let folder = kit.folder.join(Kit::PACK);
    files::write(&folder.join(PROBE_FILE), probe)?;
    files::write(&folder.join(CATALOG_FILE), &serde_json::to_vec_pretty(&catalog)?)
}

/// Also the gate that images without a GPU get.
pub fn kit_for_a_release(project: &Project, plan: &Plan, kit: &Kit) -> Result<()> {
    add_to(kit, &get(&plan.toolchain.shared, false)?, false)?;
    kit_for_launches(project, plan, kit)
}

/// Copies a gate into `kit`, with its crates' licences.
fn add_to(kit: &Kit, gate: &Artifacts, for_gpus: bool) -> Result<()> {
    for (name_and_version, manifest) in &gate.crates {
        components::copy_crate(manifest, &kit.manifest_of(name_and_version))?;
    }
    let (copy, crates) = (kit.gate(for_gpus), Vec::from_iter(gate.crates.keys()));
    files::write(&copy.with_file_name(Kit::CRATES), &serde_json::to_vec(&crates)?)?;
    let binary = gate.binaries.get(GATE).context("Cargo did not build the gate")?;
    fs::copy(binary, &copy).map(drop).with_context(|| files::cannot_write(&copy))
}

/// A kit in the cache that has only that gate.
fn compiled(shared: &Prefix, for_gpus: bool) -> Result<Kit> {
    shared.check_default_rust()?;
    let (home, target) = (cache::folder()?.join("gate"), shared.target);
    files::write(&home.join("unwinder/libgcc_s.so"), STATIC_UNWINDER)?;
    let shell = Shell::new()?;
    shell.change_dir(&home);
    let rustc = || with_default_rust(shell.cmd("rustc"));
    let environment = Environment::shared(&Kit::compilers(shared)?, target)
        .searching_first(&home.join("unwinder"))
        .remapping(rustc, vec![(cargo::home(&home)?, "/cargo".to_owned())], target)?;
    let rustc = environment.apply(rustc())?.arg("--version").read()?;
    let sources =
        BTreeMap::from_iter(FILES.iter().map(|(path, text)| (path, Digest::of(text.as_bytes()))));
    let key = cache::key(&(&environment, rustc), &(sources, for_gpus));
    let kit = Kit { folder: home.join(key.short()) };

    let note = kit.folder.join("digest");
    let is_intact = || {
        let actual = cache::digest_of(&kit.gate(for_gpus)).map(|digest| digest.to_string());
        actual.is_ok_and(|actual| fs::read_to_string(&note).is_ok_and(|it| it == actual))
    };
    if is_intact() {
        return Ok(kit);
    }
    let lock = files::lock(&home.join("build.lock"))?;
    if !is_intact() {
        let kind = if for_gpus { "GPU" } else { "CPU" };
        progress::status("Building", format_args!("the gate for {kind} images on {target}"));
        let gate = compile(&home, &environment, target, for_gpus, &lock)?;
        files::remove_folder(&kit.folder)?;
        add_to(&kit, &gate, for_gpus)?;
        files::write(&note, Digest::of_file(&kit.gate(for_gpus))?.to_string().as_bytes())?;
    }
    Ok(kit)
}

fn compile(
    home: &Path,
    environment: &Environment,
    target: System,
    for_gpus: bool,
    lock: &fs::File,
) -> Result<Artifacts> {
    let (root, shell) = (unpack(home)?, Shell::new()?);
    let cargo = || environment.apply(with_default_rust(cargo::command(&shell, &root)));
    let mut selection = vec![format!("--target={}", target.rust_target)];
    if for_gpus {
        selection.push("--features=cuda".to_owned());
    }
    let folder = home.join("target").join(cache::key(environment, &target).short());
    let build = cargo()?.args(["build", "--release"]).args(writing_to(&folder)).args(&selection);
    let mut gate = Artifacts::default();
    gate.build(build, lock, "the gate")?;
    gate.keep_linked(&Graph::linked(cargo()?, &selection)?);
    Ok(gate)
}

/// The workspace may pin a Rust that is too old for the gate, and its profile is its own affair.
fn with_default_rust(command: Cmd) -> Cmd {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let profile = names.filter(|name| name.starts_with("CARGO_PROFILE_"));
    profile
        .fold(command, Cmd::env_remove)
        .env_remove("RUSTUP_TOOLCHAIN")
        .env_remove("RUSTC_BOOTSTRAP")
}

/// Writes the embedded crate anew, so that Cargo takes none of it for compiled. Its lock fixes every
/// version, and Cargo only drops the entries that belong to xtask.
fn unpack(home: &Path) -> Result<PathBuf> {
    let folder = home.join("crate");
    files::remove_folder(&folder)?;
    for &(path, text) in FILES {
        let text = if path == "Cargo.toml" { &standalone(text)? } else { text };
        files::write(&folder.join(path), text.as_bytes())?;
    }
    Ok(folder)
}

/// The manifest as a workspace of its own, whether it came from a checkout or a packaged crate.
fn standalone(manifest: &str) -> Result<String> {
    let mut manifest: toml::Table = manifest.parse()?;
    let workspace = manifest.entry("workspace").or_insert(toml::Table::new().into());
    workspace.as_table_mut().and_then(|workspace| workspace.remove("members"));
    for targets in ["example", "test", "bench"] {
        manifest.remove(targets);
    }
    if let Some(profiles) = manifest.get_mut("profile").and_then(toml::Value::as_table_mut) {
        profiles.remove("dev");
    }
    Ok(toml::to_string(&manifest)?)
}
