//! Turns a workspace into one OCI layout and one pack for each variant.

mod base;
mod cargo;
mod compilers;
mod components;
mod environment;
mod extra_files;
mod gate;
mod glibc_note;
mod image_config;
mod kernels;
mod layers;
mod layout;
mod libraries;
mod no_driver;
mod own_code;
mod pack;
mod per_arch;
mod rust;
mod sccache;
mod service;
mod skeleton;
mod stack;

use std::path::Path;

use anyhow::{Context, Result};

use crate::config::{Tags, Variant};
use crate::engine::EngineChoice;
use crate::image::contents::Reader;
use crate::image::conventions::{BIN_FOLDER, FILES_LAYER, GATE, OWN_CODE_LABEL};
use crate::image::record::{Built, Source};
use crate::locks::{Lock, needs};
use crate::oci::{Node, Tree};
use crate::platform::System;
use crate::support::finding::Finding;
use crate::support::{files, progress};
use crate::toolchain::Toolchain;
use crate::workspace::{Checkout, Project};
use extra_files::Surroundings;
use kernels::Kernels;
use layers::LayerCache;
use layout::Assembled;
use rust::Compiler;
use service::Service;
use stack::Stack;

pub use components::crate_licences;
pub use environment::Environment;
pub use gate::{kit_for_a_release, kit_for_launches};
pub use kernels::gencode_arguments;

/// Everything that one image is built from, settled before its first step runs.
pub struct Plan<'a> {
    pub variant: &'a Variant,
    pub lock: Lock,
    pub toolchain: Toolchain,
}

impl<'a> Plan<'a> {
    /// Installs the toolchain for building on `host`, unless the cache has it.
    pub fn prepare(project: &Project, variant: &'a Variant, host: System) -> Result<Self> {
        let lock = Lock::read(&project.paths.lock(variant))?;
        let toolchain = Toolchain::install(host, variant, &lock)?;
        if variant.cargo.builds_something() {
            toolchain.shared.check_rust(&project.paths.root, &[])?;
        }
        Ok(Self { variant, lock, toolchain })
    }
}

pub struct Builder<'a> {
    project: &'a Project,
    reader: &'a Reader,
    engine: &'a EngineChoice,
    compiler: Compiler<'a>,
    layers: LayerCache,
    known_crates: components::KnownCrates,
    /// What `checkout` was read from: `project`, or what that is a copy of.
    original: &'a Project,
    checkout: Checkout,
    warnings: Vec<Finding>,
}

impl<'a> Builder<'a> {
    /// The caller holds [`crate::workspace::Paths::exclusive`].
    pub fn new(project: &'a Project, reader: &'a Reader, engine: &'a EngineChoice) -> Result<Self> {
        files::check_temporary_folder()?;
        let checkout = Checkout::read(project)?;
        Ok(Self {
            project,
            reader,
            engine,
            compiler: Compiler::new(project),
            layers: LayerCache::new(&project.paths)?,
            original: project,
            checkout,
            known_crates: Default::default(),
            warnings: Vec::new(),
        })
    }

    /// For a copy of `original`'s sources, which has no git history of its own and must
    /// compress every layer again.
    pub fn at_commit_of(self, original: &'a Project) -> Result<Self> {
        let layers = LayerCache::apart(&self.project.paths);
        Ok(Self { layers, original, checkout: Checkout::read(original)?, ..self })
    }

    /// In the order of `plans`. They come before any image, since they can be compiled side by side.
    pub fn kernels(&self, plans: &[Plan]) -> Result<Vec<Kernels>> {
        kernels::compile(&self.project.paths, plans)
    }

    pub fn build(&mut self, plan: &Plan) -> Result<Built> {
        self.build_with(plan, &self.kernels(std::slice::from_ref(plan))?[0])
    }

    pub fn build_with(&mut self, plan: &Plan, kernels: &Kernels) -> Result<Built> {
        let (project, paths) = (self.project, &self.project.paths);
        let Plan { variant, lock, toolchain } = plan;
        let base = base::fetch(paths, variant, lock, self.engine)?;
        let compiled = self.compiler.compile(variant, toolchain)?;

        let step = progress::step("Assembling", variant.label());
        let mut binaries = per_arch::tree(&compiled);
        for (name, path) in &compiled.common.binaries {
            binaries.insert(format!("{BIN_FOLDER}/{name}"), Node::program(path.clone()));
        }
        let mut stack = Stack::new(&self.layers, self.reader, toolchain, base.as_ref(), &step)?;
        let Service { time_zones, certificates, tools, ca_bundle, warnings } =
            Service::collect(plan, &compiled, stack.contents())?;
        warn_once(&mut self.warnings, warnings.into_iter().map(|it| variant.mark(it)).collect());
        let image = Surroundings {
            variant,
            base: stack.contents(),
            below: [&time_zones, &certificates, &tools],
            binaries: &binaries,
            compiled: &compiled,
        };
        let checkout = std::ptr::eq(project, self.original).then_some(&self.checkout);
        let extra_files = extra_files::collect(paths, checkout, toolchain, &image)?;
        let libraries = libraries::collect(variant, toolchain, &compiled, [&extra_files, &tools])?;
        binaries.0.extend(libraries.of_builds.0);
        let shipped = [
            &libraries.glibc,
            &libraries.shared,
            &libraries.own,
            &extra_files,
            &time_zones,
            &certificates,
            &tools,
        ];
        let components =
            components::describe(&shipped, &compiled, toolchain, lock, &mut self.known_crates)?;
        let trees = [&binaries, &libraries.own, &extra_files].map(Tree::clone);
        let own_files = own_code::compiled_in(&paths.work(), &trees.each_ref());
        let builds = compiled.per_arch.values().chain([&compiled.common]);
        let kept_ptx =
            builds.filter_map(|build| build.kept_ptx.as_ref()).chain(kernels.ptx_folders());
        let kept_ptx = Vec::from_iter(kept_ptx.cloned());
        if let Some(toolkit) = &toolchain.own {
            compilers::check_own_ptx(variant, toolkit, &own_files, &kept_ptx)
                .with_context(|| format!("cannot build {}", variant.label()))?;
        }

        // From what changes least to what changes most, so that variants and releases share layers.
        stack.push("system", skeleton::system(libraries.glibc, stack.contents(), variant))?;
        stack.push("time zones", time_zones)?;
        stack.push("certificates", certificates)?;
        stack.push("tools", tools)?;
        stack.push_libraries("libraries", libraries.shared)?;
        stack.push_libraries("variant libraries", libraries.own)?;
        stack.push("user", skeleton::user(variant, stack.contents()))?;
        stack.push(FILES_LAYER, extra_files)?;
        stack.push("licences", components)?;
        let gate = binaries.0.remove_entry(&format!("{BIN_FOLDER}/{GATE}"));
        stack.push("gate", Tree(gate.into_iter().collect()))?;
        stack.push("binaries", binaries)?;
        stack.push(
            "driver stand-in",
            no_driver::tree(variant, stack.contents(), &toolchain.shared)?,
        )?;
        let contents = stack.contents();
        let has_files_in = |folder: &str| {
            let folder = contents.real_path(folder).unwrap_or_else(|| folder.to_owned());
            contents.files().any(|(path, _)| Path::new(path).starts_with(&folder))
        };
        needs::check_image(project, variant, |glob| contents.has_library(glob), has_files_in)?;
        let own_code = own_code::list(&own_files, stack.contents(), variant, toolchain)?;
        let pack = pack::assemble(
            project.catalog_for(variant)?,
            variant,
            kernels.fatbins(),
            stack.contents(),
            &own_code,
        )?;
        stack.push("pack", pack.tree())?;

        let mut config = image_config::write(
            project,
            variant,
            &pack.catalog,
            &self.checkout,
            base.as_ref(),
            &stack,
            ca_bundle,
        )?;
        config.config.labels.insert(OWN_CODE_LABEL.to_owned(), serde_json::to_string(&own_code)?);
        pack.write_to(&project.paths.pack(variant))?;
        let tags = Tags::of(pack.catalog.current().context("the catalog names no variant")?)?;
        let source = Source::read(self.original, &self.checkout, variant)?;
        if let Some(changed) = source.change_during_build() {
            let warning = Finding::warning(
                format!("{changed}, so it cannot be published"),
                "build again; a build script must write to OUT_DIR, or only what differs",
            );
            warn_once(&mut self.warnings, vec![variant.mark(warning)]);
        }
        layout::write(
            project,
            variant,
            &Assembled { tags, stack: &stack, config, kept_ptx: &kept_ptx, source },
        )
    }

    /// Drops the intermediate files that no image uses any more, and returns the warnings.
    pub fn finish(self) -> Result<Vec<Finding>> {
        self.layers.prune().map(|()| self.warnings)
    }
}

/// Variants share most settings, and so most warnings.
fn warn_once(given: &mut Vec<Finding>, warnings: Vec<Finding>) {
    for warning in warnings {
        if !given.iter().any(|given| given.message == warning.message) {
            progress::line(&warning);
            given.push(warning);
        }
    }
}
