//! Checks that the native locks match the config and agree with each other.

use std::collections::{BTreeMap, BTreeSet};

use wildmatch::WildMatch;

use super::may_differ;
use super::platforms;
use crate::config::{self, Config, Spec, Variant};
use crate::locks::{Lock, Package, spec_texts};
use crate::platform::System;
use crate::support::finding::Finding;
use crate::support::tool;
use crate::workspace::Paths;
use archfit::binary::gpu_libraries;

/// `used` holds the `may-differ` patterns that other locks have needed.
pub(super) fn check<'a>(
    config: &'a Config,
    paths: &Paths,
    used: BTreeSet<&'a String>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut locks = Vec::new();
    for variant in &config.variants {
        let path = paths.lock(variant);
        let own = match Lock::read(&path) {
            Ok(lock) => {
                let own = check_one(variant, &lock);
                locks.push((variant, lock));
                own
            }
            Err(_) if !path.exists() => {
                vec![relock(format!("{} is missing", Paths::lock_name(variant)))]
            }
            Err(error) => vec![Finding::of_error(&error, "see that you may read it")],
        };
        findings.extend(own.into_iter().map(|finding| variant.mark(finding)));
    }
    [findings, check_together(config, &locks, used)].concat()
}

pub(super) fn check_one(variant: &Variant, lock: &Lock) -> Vec<Finding> {
    [against_config, completeness, platforms::tools, cuda_in_cpu, cpu_in_gpu]
        .iter()
        .flat_map(|check| check(variant, lock))
        .collect()
}

pub(super) fn check_together<'a>(
    config: &'a Config,
    locks: &[(&Variant, Lock)],
    mut used: BTreeSet<&'a String>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for target in System::ALL {
        findings.extend(shared_everywhere(locks, target));
    }
    findings.extend(platforms::agreement(config, locks, &mut used));
    findings.extend(agreement(config, locks, used));
    findings
}

pub(super) fn relock(message: String) -> Finding {
    Finding::error(message, format!("run `{} lock`", tool::name()))
}

pub fn how_to_agree() -> String {
    format!("run `{} lock`; if they must differ, add it to `may-differ`", tool::name())
}

fn pin(package: &Package) -> String {
    format!("{} (sha256 {})", package.file, package.sha256)
}

fn against_config(variant: &Variant, lock: &Lock) -> Vec<Finding> {
    let list = |texts: &[String]| format!("[{}]", texts.join(", "));
    let base = |image: Option<&String>| image.map_or("no image".to_owned(), Clone::clone);
    let compared = [
        ("variant", lock.variant.clone(), variant.name.clone()),
        ("platform", lock.platform.clone(), variant.target.conda_subdir.to_owned()),
        ("shared packages", list(&lock.shared_specs), list(&spec_texts(&variant.shared_packages))),
        ("packages", list(&lock.variant_specs), list(&spec_texts(&variant.packages))),
        (
            "base",
            base(lock.base.as_ref().map(|base| &base.image)),
            base(variant.base.as_ref().and_then(|base| base.image.as_ref())),
        ),
    ];
    let stale = compared.into_iter().filter(|(_, locked, wanted)| locked != wanted).map(
        |(what, locked, wanted)| {
            relock(format!(
                "the lock is stale: it is for the {what} {locked}, and {} has {wanted}",
                config::PATH
            ))
        },
    );
    let unmet = variant.shared_packages.iter().chain(&variant.packages).filter_map(|spec| {
        let package = lock.package(&spec.package).filter(|package| !package.satisfies(spec))?;
        Some(relock(format!(
            "{} is locked to {}, and the config asks for `{}`",
            package.name, package.file, spec.text
        )))
    });
    stale.chain(unmet).collect()
}

fn completeness(variant: &Variant, lock: &Lock) -> Vec<Finding> {
    let specs = [&variant.shared_packages[..], &variant.packages].concat();
    let closure = lock.closure(&specs);
    let missing = closure.missing.iter().map(|(name, needed_by)| {
        let needed_by = needed_by.unwrap_or(config::PATH);
        relock(format!("the pin for {name} is missing from the lock, and {needed_by} needs it"))
    });
    // With a pin missing, what only it needed would be reported too, and bury the cause.
    let is_stray = |package: &&Package| {
        closure.missing.is_empty()
            && !closure.packages.iter().any(|kept| std::ptr::eq(*kept, *package))
    };
    let stray = lock.packages.iter().filter(is_stray);
    let stray = stray.map(|package| {
        relock(format!("{} is in the lock twice, or nothing needs it", package.file))
    });
    missing.chain(stray).collect()
}

fn cuda_in_cpu(variant: &Variant, lock: &Lock) -> Vec<Finding> {
    if variant.gpu.is_some() {
        return Vec::new();
    }
    let is_cuda = |package: &&Package| {
        gpu_libraries::is_cuda(&package.name) || gpu_libraries::is_cuda(package.build())
    };
    let found = lock.packages.iter().filter(is_cuda);
    let hint = format!("move what needs it under a GPU variant, then run `{} lock`", tool::name());
    found
        .map(|package| {
            Finding::error(format!("a CPU variant locks the CUDA package {}", package.file), &hint)
        })
        .collect()
}

/// The solver refuses these. Here, with no channel to ask, they are known by their build strings.
fn cpu_in_gpu(variant: &Variant, lock: &Lock) -> Vec<Finding> {
    if variant.gpu.is_none() {
        return Vec::new();
    }
    let specs = [&variant.shared_packages[..], &variant.packages].concat();
    let is_for_cpus = |package: &&Package| {
        package.build().split('_').any(|word| word == "cpu")
            && Spec::leave_build_open(&specs, &package.name)
    };
    let finding = |Package { name, file, .. }: &Package| {
        Finding::error(
            format!("a GPU variant locks {file}, a build without CUDA"),
            format!("run `{} lock`; to keep that build, write `{name} * *cpu*`", tool::name()),
        )
    };
    lock.packages.iter().filter(is_for_cpus).map(finding).collect()
}

/// Catches a shared package that one lock has lost along with the record of who needs it.
fn shared_everywhere(locks: &[(&Variant, Lock)], target: System) -> Vec<Finding> {
    let closures: Vec<_> = locks
        .iter()
        .filter(|(variant, _)| variant.target == target)
        .map(|(variant, lock)| (variant, lock, lock.closure(&variant.shared_packages)))
        .collect();
    let mut shared: BTreeMap<&str, (&str, &Package)> = BTreeMap::new();
    for (variant, _, closure) in &closures {
        shared.extend(
            closure.packages.iter().map(|package| (&*package.name, (&*variant.name, *package))),
        );
    }
    let mut findings = Vec::new();
    for (variant, lock, closure) in &closures {
        for (name, (holder, package)) in &shared {
            if lock.package(name).is_none() && !closure.missing.contains_key(name) {
                let message = format!(
                    "the pin for the shared package {name} is missing; {holder} has {}",
                    pin(package)
                );
                findings.push(variant.mark(relock(message)));
            }
        }
    }
    findings
}

fn agreement<'a>(
    config: &'a Config,
    locks: &[(&Variant, Lock)],
    mut used: BTreeSet<&'a String>,
) -> Vec<Finding> {
    let mut first_seen: BTreeMap<(System, &str), (&str, &Package)> = BTreeMap::new();
    let mut findings = Vec::new();
    for (variant, lock) in locks {
        for package in &lock.packages {
            let &mut (holder, first) = first_seen
                .entry((variant.target, &package.name))
                .or_insert((&variant.name, package));
            if (&first.sha256, &first.file) == (&package.sha256, &package.file) {
                continue;
            }
            let is_excuse = |pattern: &&String| WildMatch::new(pattern).matches(&package.name);
            let excuses: Vec<&String> = config.may_differ.iter().filter(is_excuse).collect();
            if excuses.is_empty() {
                let message = format!(
                    "{} is {} here, and {} in {holder}",
                    package.name,
                    pin(package),
                    pin(first)
                );
                findings.push(variant.mark(Finding::error(message, how_to_agree())));
            }
            used.extend(excuses);
        }
    }
    // A pattern may also be for a package that bases install, which only `images` sees.
    let bases = config.one_of_each().filter(|variant| variant.base.is_some()).count();
    let all_were_read = locks.len() == config.variants.len() && bases < 2;
    // With one GPU variant, there is nothing to compare its toolkit with.
    let is_for_one_lock = |pattern: &String| {
        let pattern = WildMatch::new(pattern);
        let holders = locks
            .iter()
            .filter(|(_, lock)| lock.packages.iter().any(|it| pattern.matches(&it.name)));
        BTreeSet::from_iter(holders.map(|(variant, _)| &variant.name)).len() == 1
    };
    let is_used = |pattern: &String| {
        used.contains(pattern) || may_differ::is_uid(pattern) || is_for_one_lock(pattern)
    };
    let idle = config.may_differ.iter().filter(|pattern| all_were_read && !is_used(pattern));
    findings.extend(idle.map(|pattern| {
        may_differ::idle(pattern, "`may-differ`", format!("delete it from {}", config::PATH))
    }));
    findings
}
