//! Solves specs on conda-forge, and installs locked packages, through rattler.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, anyhow};
use archfit::binary::gpu_libraries;
use archfit::gpu::CudaVersion;
use rattler::install::{Installer, Reporter, Transaction};
use rattler::package_cache::PackageCache;
use rattler_conda_types::{
    GenericVirtualPackage, MatchSpec, PrefixRecord, RepoDataRecord, Subdir, Version,
};
use rattler_repodata_gateway::{Gateway, RepoData};
use rattler_solve::{SolverImpl, SolverTask, resolvo};
use tokio::runtime::Runtime;

use super::mirror::{self, channel};
use crate::config::Spec;
use crate::locks::Package;
use crate::platform::System;
use crate::support::hint::{Explain, hinted};

const CHANNEL: &str = "conda-forge";
/// What packages may assume of the machine. Fixed, so that every machine writes the same lock.
const VIRTUAL_PACKAGES: [(&str, &str); 3] =
    [("__unix", "0"), ("__linux", "5.14"), ("__glibc", "2.34")];

/// The virtual package that stands for a driver. Every CUDA build depends on it.
const CUDA: &str = "__cuda";

/// The one with the lower version.
pub fn older<'a>(one: &'a Package, other: &'a Package) -> &'a Package {
    let version = |package: &Package| package.version.parse::<Version>().ok();
    if version(one) <= version(other) { one } else { other }
}

pub struct Solution {
    records: Vec<RepoDataRecord>,
    /// The packages that a GPU variant names and got without CUDA, though they have a build with it.
    pub without_cuda: Vec<String>,
}

/// What a solve for a GPU variant may assume.
#[derive(Clone, Copy)]
pub struct Gpu<'a> {
    pub toolkit: CudaVersion,
    /// Only these can hold a dependency to a build without CUDA. Another variant's choice cannot.
    pub own_pins: &'a [Package],
}

#[derive(Clone)]
pub struct Solver {
    runtime: Arc<Runtime>,
    gateway: Gateway,
    system: System,
    /// They bind a package if it is chosen, and never ask for it.
    limits: Vec<Spec>,
}

impl Solver {
    /// For packages that run on `system`.
    pub fn new(cache: &Path, system: System) -> Result<Self> {
        let gateway = Gateway::builder().with_client(mirror::client()?);
        let gateway = gateway.with_cache_dir(cache.join("repodata")).finish();
        Ok(Self { runtime: Runtime::new()?.into(), gateway, system, limits: Vec::new() })
    }

    /// It shares what this one has read of the channel.
    pub fn on(&self, system: System, limits: &[Spec]) -> Self {
        Self { system, limits: limits.to_vec(), ..self.clone() }
    }

    /// The packages of `preferred` stay as they are unless the specs forbid it.
    pub fn solve(&self, specs: &[Spec], preferred: &[Package]) -> Result<Solution> {
        self.solve_for(None, specs, &[], preferred)
    }

    /// Whether the channel has nothing that matches.
    pub fn lacks(&self, spec: &Spec) -> Result<bool> {
        Ok(self.query(vec![spec.match_spec()?], false)?.iter().all(RepoData::is_empty))
    }

    /// Every CUDA build of `package`, newest first.
    pub fn cuda_builds(&self, package: &str) -> Result<Vec<Package>> {
        let found = self.query(vec![Spec::new(package)?.match_spec()?], false)?;
        let builds = found.iter().flat_map(|repodata| repodata.iter());
        let mut builds = Vec::from_iter(builds.filter(|it| needs_cuda(&with_driver_stated(it))));
        builds.sort_by(|one, other| other.package_record.cmp(&one.package_record));
        builds.into_iter().map(locked).collect()
    }

    fn query(&self, specs: Vec<MatchSpec>, with_dependencies: bool) -> Result<Vec<RepoData>> {
        let subdirs = [self.system.conda_subdir.parse::<Subdir>()?, Subdir::NoArch];
        let query = self.gateway.query([channel(CHANNEL)?], subdirs, specs);
        let query = query.recursive(with_dependencies).into_future();
        let available = self.runtime.block_on(query).explain(|| {
            hinted(
                format!("cannot read {CHANNEL}"),
                format!("behind a mirror, set {}", mirror::VARIABLE),
            )
        })?;
        Ok(available.into_iter().collect())
    }

    /// Keeps every package of `pinned`. With a `gpu`, conda-forge's CUDA builds can be chosen too.
    pub fn solve_for(
        &self,
        gpu: Option<Gpu>,
        named: &[Spec],
        pinned: &[Package],
        preferred: &[Package],
    ) -> Result<Solution> {
        let specs: Vec<MatchSpec> = named.iter().map(Spec::match_spec).collect::<Result<_>>()?;
        let found = self.query(specs.clone(), true)?;
        let available = found.iter().flat_map(|repodata| repodata.iter());
        let available: Vec<_> = available.map(with_driver_stated).collect();
        let records = || available.iter().map(|record| &**record);
        let cuda_builds: HashSet<(&str, String)> =
            records().filter(|record| needs_cuda(record)).map(name_and_file).collect();
        let mut with_cuda: HashSet<&str> = cuda_builds.iter().map(|(name, _)| *name).collect();
        // The query left out the versions that a spec rules out.
        for name in named.iter().map(|spec| &*spec.package).filter(|_| gpu.is_some()) {
            if !self.cuda_builds(name)?.is_empty() {
                with_cuda.insert(name);
            }
        }
        let lacks_cuda = |name: &str, file: &str| {
            with_cuda.contains(name) && !cuda_builds.contains(&(name, file.to_owned()))
        };
        let may_stay = |package: &&Package| {
            gpu.is_none_or(|gpu| {
                !lacks_cuda(&package.name, &package.file)
                    || gpu.own_pins.contains(package)
                        && !Spec::leave_build_open(named, &package.name)
            })
        };
        let pinned: HashSet<(&str, String)> =
            pinned.iter().map(|package| (&*package.name, package.file.clone())).collect();
        let pinned = Vec::from_iter(records().filter(|it| pinned.contains(&name_and_file(it))));
        // Reversed, so that the first of a name is the one that stays.
        let mut files: HashMap<&str, &str> = (preferred.iter().rev().filter(may_stay))
            .map(|package| (&*package.name, &*package.file))
            .collect();
        files.retain(|&name, _| {
            !pinned.iter().any(|pin| pin.package_record.name.as_normalized() == name)
        });
        let is_preferred = |record: &&RepoDataRecord| {
            files
                .get(record.package_record.name.as_normalized())
                .is_some_and(|&file| record.identifier.to_string() == file)
        };
        let virtual_package = |(name, version): (&str, &str)| {
            Ok(GenericVirtualPackage {
                name: name.parse()?,
                version: version.parse()?,
                build_string: "0".parse()?,
            })
        };
        let toolkit = gpu.map(|gpu| gpu.toolkit.to_string());
        let machine = VIRTUAL_PACKAGES.into_iter().chain(toolkit.as_deref().map(|it| (CUDA, it)));
        let machine: Vec<_> = machine.map(virtual_package).collect::<Result<_>>()?;
        // The packages in `insisted` can only be CUDA builds.
        let solve = |insisted: &[String]| -> Result<Solution> {
            let is_offered = |record: &&RepoDataRecord| {
                let name = record.package_record.name.as_normalized();
                needs_cuda(record) || !insisted.iter().any(|other| other == name)
            };
            let task = SolverTask {
                specs: specs.clone(),
                constraints: self.limits.iter().map(Spec::match_spec).collect::<Result<_>>()?,
                locked_packages: records().filter(is_preferred).collect(),
                pinned_packages: pinned.clone(),
                virtual_packages: machine.clone(),
                ..SolverTask::from_iter([records().filter(is_offered)])
            };
            let records = resolvo::Solver.solve(task)?.records;
            let mut without_cuda = Vec::new();
            for (name, file) in records.iter().map(name_and_file) {
                if gpu.is_some() && Spec::leave_build_open(named, name) && lacks_cuda(name, &file) {
                    without_cuda.push(name.to_owned());
                }
            }
            Ok(Solution { records, without_cuda })
        };

        // The solver goes by the version first, and the newest may have no CUDA build yet.
        let (mut solution, mut insisted) = (solve(&[])?, Vec::new());
        for name in solution.without_cuda.clone() {
            let is_pinned =
                pinned.iter().any(|pin| pin.package_record.name.as_normalized() == name);
            if !is_pinned
                && let Ok(better) = solve(&[&insisted[..], slice::from_ref(&name)].concat())
            {
                solution = better;
                insisted.push(name);
            }
        }
        Ok(solution)
    }
}

/// So that a record depends on the driver if it is a CUDA build, and is free of it otherwise.
fn with_driver_stated(record: &RepoDataRecord) -> Cow<'_, RepoDataRecord> {
    let mut record = Cow::Borrowed(record);
    // Some of libtorch's have only their build string to say so.
    if gpu_libraries::is_cuda(record.package_record.build.as_ref()) && !needs_cuda(&record) {
        record.to_mut().package_record.depends.push(CUDA.to_owned());
    }
    // ffmpeg, say, only constrains the driver, for a feature that it can do without. That must not
    // keep it out of a variant with an older toolkit.
    if record.package_record.constrains.iter().any(|spec| spec.starts_with(CUDA)) {
        record.to_mut().package_record.constrains.retain(|spec| !spec.starts_with(CUDA));
    }
    record
}

fn needs_cuda(record: &RepoDataRecord) -> bool {
    record.package_record.depends.iter().any(|dependency| dependency.starts_with(CUDA))
}

fn name_and_file(record: &RepoDataRecord) -> (&str, String) {
    (record.package_record.name.as_normalized(), record.identifier.to_string())
}

impl Solution {
    pub fn packages(&self) -> Result<Vec<Package>> {
        self.records.iter().map(locked).collect()
    }
}

/// Downloads what the cache lacks. rattler checks each archive against its locked SHA-256.
pub(super) fn install(
    packages: &[&Package],
    prefix: &Path,
    prefix_in_files: &Path,
    system: System,
    cache: &Path,
    report: impl Fn(String) + Send + Sync + 'static,
) -> Result<()> {
    let records: Vec<RepoDataRecord> =
        packages.iter().map(|package| download_record(package)).collect::<Result<_>>()?;
    let installer = Installer::new()
        .with_download_client(mirror::client()?)
        .with_package_cache(PackageCache::new(cache.join("packages")))
        .with_target_platform(system.conda_subdir.parse()?)
        .with_alternative_target_prefix(prefix_in_files)
        .with_execute_link_scripts(false)
        .with_reporter(Counter { done: AtomicUsize::new(0), total: records.len(), report });
    Runtime::new()?.block_on(installer.install(prefix, records))?;
    Ok(())
}

fn locked(record: &RepoDataRecord) -> Result<Package> {
    let package = &record.package_record;
    let file = record.identifier.to_string();
    let mut depends: Vec<String> =
        package.depends.iter().map(|text| Ok(Spec::new(text)?.package)).collect::<Result<_>>()?;
    depends.retain(|name| !name.starts_with("__"));
    depends.sort();
    depends.dedup();
    Ok(Package {
        name: package.name.as_normalized().to_owned(),
        version: package.version.to_string(),
        channel: CHANNEL.to_owned(),
        subdir: package.subdir.clone(),
        sha256: hex::encode(
            package.sha256.ok_or_else(|| anyhow!("{CHANNEL} gives no sha256 for {file}"))?,
        ),
        file,
        size: package.size.unwrap_or(0),
        license: package.license.clone(),
        depends,
    })
}

fn download_record(package: &Package) -> Result<RepoDataRecord> {
    let url = channel(&package.channel)?
        .base_url
        .url()
        .join(&format!("{}/{}", package.subdir, package.file))?;
    let identifier = package
        .file
        .parse()
        .map_err(|_| anyhow!("{} is not a package's file name", package.file))?;
    Ok(RepoDataRecord { package_record: package.record()?, identifier, url, channel: None })
}

struct Counter<F> {
    done: AtomicUsize,
    total: usize,
    report: F,
}

/// rattler's `Reporter` has no default methods.
macro_rules! ignore_events {
    ($($method:ident($($kind:ty),*) $(-> $result:ty)?;)*) => {$(
        fn $method(&self $(, _: $kind)*) $(-> $result)? {
            $(<$result>::default())?
        }
    )*};
}

impl<F: Fn(String) + Send + Sync> Reporter for Counter<F> {
    fn on_transaction_operation_complete(&self, _: usize) {
        (self.report)(format!(
            "{} of {}",
            self.done.fetch_add(1, Ordering::Relaxed) + 1,
            self.total
        ));
    }

    ignore_events! {
        on_transaction_start(&Transaction<PrefixRecord, RepoDataRecord>);
        on_transaction_operation_start(usize);
        on_populate_cache_start(usize, &RepoDataRecord) -> usize;
        on_validate_start(usize) -> usize;
        on_validate_complete(usize);
        on_download_start(usize) -> usize;
        on_download_progress(usize, u64, Option<u64>);
        on_download_completed(usize);
        on_populate_cache_complete(usize);
        on_unlink_start(usize, &PrefixRecord) -> usize;
        on_unlink_complete(usize);
        on_link_start(usize, &RepoDataRecord) -> usize;
        on_link_complete(usize);
        on_transaction_complete();
        on_post_link_start(&str, &str) -> usize;
        on_post_link_complete(usize, bool);
        on_pre_unlink_start(&str, &str) -> usize;
        on_pre_unlink_complete(usize, bool);
    }
}
