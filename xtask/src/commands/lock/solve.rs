//! Solves each variant's lock, as close as it can to the others and to what was locked before.

use anyhow::{Context, Result, bail};
use indexmap::IndexSet;

use crate::config::{self, Role, Spec, Tools, Variant};
use crate::locks::{Lock, LockedBase, LockedTools, Package, certificates, needs};
use crate::platform::System;
use crate::registry;
use crate::support::hint::{Explain, Hinted, hinted};
use crate::support::progress;
use crate::toolchain::{Gpu, Solver};
use crate::workspace::Project;

pub(super) struct Request<'a, 'b> {
    pub project: &'a Project,
    pub solver: &'b Solver,
    pub earlier: &'b [(&'a Variant, Lock)],
    /// Those of `earlier` that stay as they are, and so settle the shared packages.
    pub kept: &'b [(&'a Variant, Lock)],
    /// The newest version that a package may have.
    pub limits: &'b [Spec],
}

pub(super) type Solved<'a> = Vec<(&'a Variant, Lock)>;

impl<'a> Request<'a, '_> {
    pub fn solve(&self) -> Result<Solved<'a>> {
        let mut solved = Solved::new();
        for target in System::ALL {
            let variants = self.project.config.variants.iter();
            let variants = Vec::from_iter(variants.filter(|it| it.target == target));
            let Some(first) = variants.first() else { continue };
            let solver = self.solver.on(target, self.limits);
            let shared = self.solve_shared(&solver, first)?;
            let solve_all = |shared: &[Package]| {
                let mut solved = solved.clone();
                for variant in &variants {
                    match self.kept.iter().find(|(other, _)| other.key() == variant.key()) {
                        Some(kept) => solved.push(kept.clone()),
                        None => self.solve_variant(&solver, variant, shared, &mut solved)?,
                    }
                }
                anyhow::Ok(solved)
            };
            solved = solve_all(&shared).or_else(|error| {
                let others = variants.iter().filter(|_| self.kept.is_empty());
                let others = others.filter_map(|it| shared_to_suit(&solver, it, &shared).ok());
                let mut others = others.filter(|other| other.iter().any(|it| !shared.contains(it)));
                others.find_map(|other| solve_all(&other).ok()).ok_or(error)
            })?;
        }
        Ok(solved)
    }

    fn solve_shared(&self, solver: &Solver, variant: &Variant) -> Result<Vec<Package>> {
        if let Some((_, lock)) = self.kept.iter().find(|(other, _)| other.target == variant.target)
        {
            return Ok(lock
                .closure(&variant.shared_packages)
                .packages
                .into_iter()
                .cloned()
                .collect());
        }
        let what = match variant.target {
            System::DEFAULT => "the shared packages".to_owned(),
            other => format!("the shared packages for {other}"),
        };
        let _step = progress::step("Solving", &what);
        let first = self.earlier.iter().find(|(other, _)| other.target == variant.target);
        let preferred = first.map_or(&[][..], |(_, lock)| &lock.packages);
        let shared = solver.solve(&variant.shared_packages, preferred);
        shared.explain(|| hinted(format!("cannot solve {what}"), hint(variant)))?.packages()
    }

    fn solve_variant(
        &self,
        solver: &Solver,
        variant: &'a Variant,
        shared: &[Package],
        solved: &mut Solved<'a>,
    ) -> Result<()> {
        let _step = progress::step("Solving", variant.label());
        let own = self
            .earlier
            .iter()
            .find(|(other, _)| other.key() == variant.key())
            .map(|(_, lock)| lock);
        let own_pins = own.map_or(&[][..], |lock| &lock.packages);
        // What an earlier variant chose comes first, so that the locks agree wherever they can.
        // The others' old pins come last, so that a new variant does not move them.
        let known: Vec<&Lock> = (solved.iter().chain(self.kept).map(|(_, lock)| lock))
            .chain(own)
            .chain(self.earlier.iter().map(|(_, lock)| lock))
            .collect();
        // But a package that may differ stays where this variant had it.
        let kept = own_pins.iter().filter(|package| self.project.config.lets_differ(&package.name));
        let same_platform =
            known.iter().filter(|lock| lock.platform == variant.target.conda_subdir);
        let preferred: Vec<Package> =
            kept.chain(same_platform.flat_map(|lock| &lock.packages)).cloned().collect();
        let specs = [&variant.shared_packages[..], &variant.packages].concat();
        let gpu = variant.gpu.as_ref().map(|gpu| Gpu { toolkit: gpu.toolkit, own_pins });
        let solution = solver.solve_for(gpu, &specs, shared, &preferred);
        let is_absent = |spec: &&Spec| solver.lacks(spec).unwrap_or(false);
        let solution = solution.explain(|| {
            let absent = variant.packages.iter().find(is_absent);
            let remedy =
                absent.and_then(|it| needs::other_release(self.project, variant, &it.package));
            hinted(
                format!("cannot solve {} with the shared packages pinned", variant.label()),
                remedy.unwrap_or_else(|| hint(variant)),
            )
        })?;
        if let Some(package) = solution.without_cuda.first() {
            bail!(self.without_cuda(variant, package, &solver.cuda_builds(package)?));
        }

        let (name, packages) = (&variant.name, solution.packages()?);
        let mut lock =
            Lock::new(name, variant.target, &variant.shared_packages, &variant.packages, packages);
        let base = variant.base.as_ref().and_then(|base| base.image.as_ref());
        lock.base = base.map(|image| pin_base(image, known.iter().copied())).transpose()?;
        let certificates = certificates::to_pin(&self.project.paths.root, variant, &lock);
        for tools in variant.tools.iter().chain(&certificates) {
            let settled = solved.iter().chain(self.kept);
            let done = settled.flat_map(|(_, lock)| &lock.tools).find(|it| it.is_for(tools));
            lock.tools.push(match done {
                Some(done) => done.clone(),
                None => self.solve_tools(variant, tools, &known)?,
            });
        }
        solved.push((variant, lock));
        Ok(())
    }

    /// The error for a `package` that has the CUDA `builds`, none of which fits `variant`.
    fn without_cuda(&self, variant: &Variant, package: &str, builds: &[Package]) -> Hinted {
        let name = |it: &Package| {
            let names_toolkit = |word: &&str| word.len() > "cuda".len() && word.starts_with("cuda");
            let toolkit = it.build().split('_').find(names_toolkit);
            format!("{} ({})", it.version, toolkit.unwrap_or(it.build()))
        };
        let newest = IndexSet::<String>::from_iter(builds.iter().map(name)).into_iter().take(4);
        let message = format!(
            "{} would get {package} without CUDA; the newest builds with it are {}",
            variant.label(),
            Vec::from_iter(newest).join(", ")
        );
        let mut specs = variant.packages.iter().filter(|spec| spec.package == package);
        let is_release_absent = specs.any(|spec| !builds.iter().any(|it| it.satisfies(spec)));
        let other_release = needs::other_release(self.project, variant, package);
        let remedy = match other_release.as_deref() {
            _ if variant.shared_packages.iter().any(|spec| spec.package == package) => {
                "move it from the top level to each variant's own `packages`"
            }
            Some(remedy) if is_release_absent => remedy,
            _ if is_release_absent => "ask for one of those versions",
            _ => "set `toolkit` to that of one of them",
        };
        hinted(message, format!("{remedy}; to keep the CPU build, write `{package} * *cpu*`"))
    }

    /// They prefer the packages of this variant on the machine that runs them, and so share its
    /// nvcc and its downloads.
    fn solve_tools(
        &self,
        variant: &Variant,
        tools: &Tools,
        known: &[&Lock],
    ) -> Result<LockedTools> {
        let mut native: Vec<&&Lock> =
            known.iter().filter(|lock| lock.platform == tools.host.conda_subdir).collect();
        native.sort_by_key(|lock| lock.variant != variant.name);
        let before = known.iter().flat_map(|lock| &lock.tools).filter(|it| it.is_for(tools));
        let (native, before) =
            (native.iter().flat_map(|lock| &lock.packages), before.flat_map(|it| &it.packages));
        let preferred: Vec<Package> = match tools.role {
            Role::Toolkit | Role::Build => native.chain(before).cloned().collect(),
            _ => before.chain(native).cloned().collect(),
        };
        let solution =
            self.solver.on(tools.host, &[]).solve(&tools.specs, &preferred).explain(|| {
                let key = match tools.role {
                    Role::Rust => {
                        "`rust`, to a release that has every platform's standard library,"
                    }
                    Role::Image => "`image.tools`",
                    _ => "`packages`, `toolkit` or `build-on`",
                };
                hinted(
                    format!(
                        "cannot solve {} of {}, to run on {}",
                        tools.role,
                        variant.label(),
                        tools.host
                    ),
                    format!("change {key} in {}", config::PATH),
                )
            })?;
        Ok(LockedTools::new(tools, solution.packages()?))
    }
}

fn hint(variant: &Variant) -> String {
    let general = format!("change `packages` or `toolkit` in {}", config::PATH);
    match variant.target {
        System::DEFAULT => general,
        _ => format!(
            "{general}; a package for one platform alone goes under that one in `platforms`, and one that only runs during the build in `build-packages`"
        ),
    }
}

/// The shared packages as `variant` would have them alone, and otherwise as in `shared`. libtorch,
/// say, needs another OpenMP than the compiler would choose.
fn shared_to_suit(solver: &Solver, variant: &Variant, shared: &[Package]) -> Result<Vec<Package>> {
    let gpu = variant.gpu.as_ref().map(|gpu| Gpu { toolkit: gpu.toolkit, own_pins: &[] });
    let specs = [&variant.shared_packages[..], &variant.packages].concat();
    let alone = solver.solve_for(gpu, &specs, &[], shared)?.packages()?;
    solver.solve(&variant.shared_packages, &alone)?.packages()
}

/// Keeps the digest that one of `known` already has for the image.
fn pin_base<'a>(image: &str, known: impl Iterator<Item = &'a Lock>) -> Result<LockedBase> {
    if let Some(base) = known.filter_map(|lock| lock.base.as_ref()).find(|base| base.image == image)
    {
        return Ok(base.clone());
    }
    let digest = registry::resolve(&image.parse()?)
        .with_context(|| format!("cannot pin the base {image}"))?;
    Ok(LockedBase { image: image.to_owned(), digest })
}
