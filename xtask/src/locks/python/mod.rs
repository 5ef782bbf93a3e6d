//! Checks that the Python lock files under `locks` are pinned, and agree across the variants.

mod agreement;
mod pin;
mod poetry;
mod pylock;
mod requirements;
mod selection;
mod uv;

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::config::{Config, OtherLock, Variant};
use crate::support::finding::Finding;
use crate::support::hint::hinted;
use archfit::binary::gpu_libraries::is_cuda_wheel;
use pin::{Pin, read_text};
use selection::Selection;

const REGENERATE: &str = "write it again with the tool that made it";

/// Adds the `may-differ` patterns that were needed to `used`.
pub(super) fn check<'a>(
    config: &'a Config,
    root: &Path,
    used: &mut BTreeSet<&'a String>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut locked = Vec::new();
    let mut known: HashMap<(&OtherLock, &str), Vec<Pin>> = HashMap::new();
    for variant in config.one_of_each() {
        let mut pins = Vec::new();
        let mut own = Vec::new();
        // A file that several variants share has its faults reported once.
        for lock in &variant.locks {
            let key = (lock, variant.target.rust_target);
            let listed = known.entry(key).or_insert_with(|| match read(root, lock, variant) {
                Ok(listed) => {
                    own.extend(gaps(lock, &listed));
                    listed
                }
                Err(error) => {
                    own.push(Finding::of_error(&error, REGENERATE));
                    Vec::new()
                }
            });
            pins.extend(listed.iter().cloned());
        }
        own.extend(pins.iter().filter(|_| variant.gpu.is_none()).filter_map(cuda_in_cpu));
        findings.extend(own.into_iter().map(|finding| finding.in_variant(&variant.name)));
        locked.push((&*variant.name, pins));
    }
    findings.extend(agreement::check(&locked, &config.may_differ, used));
    findings
}

/// The packages that the variant would install. People rename lock files, so the keys tell the format.
fn read(root: &Path, lock: &OtherLock, variant: &Variant) -> Result<Vec<Pin>> {
    let (file, text) = (&*lock.file, read_text(root, &lock.file)?);
    let selection = Selection::new(lock, variant.target);
    let has_tables = text.lines().any(|line| line.starts_with('['));
    let pins = if has_tables || file.ends_with(".toml") {
        from_toml(root, &text, &selection).with_context(|| format!("cannot use {file}"))?
    } else {
        requirements::read(root, &selection)?
    };
    Ok(pins.into_iter().filter(|pin| !pin.condition.is_false()).collect())
}

fn from_toml(root: &Path, text: &str, selection: &Selection) -> Result<Vec<Pin>> {
    let table: toml::Table = text.parse()?;
    if table.contains_key("lock-version") {
        pylock::read(table.try_into()?, selection)
    } else if table.contains_key("metadata") {
        poetry::read(table.try_into()?, selection)
    } else if table.contains_key("version") {
        uv::read(table.try_into()?, root, selection)
    } else {
        bail!(hinted("it is not a lock file", pin::FORMATS))
    }
}

fn gaps(lock: &OtherLock, pins: &[Pin]) -> Vec<Finding> {
    let mut findings = Vec::new();
    if pins.is_empty() {
        let message = format!("{} locks no package, so nothing in it was compared", lock.file);
        findings.push(Finding::warning(message, "check the file, and its `extras` and `groups`"));
    }
    for pin in pins.iter().filter(|pin| pin.version.is_none()) {
        findings.push(Finding::error(
            format!("{}: {} is not pinned, so it cannot be compared", pin.place, pin.name),
            "pin it with `==`, or name the file that `uv pip compile` or `pip-compile` makes of this one",
        ));
    }
    findings
}

fn cuda_in_cpu(pin: &Pin) -> Option<Finding> {
    let name = &pin.name;
    // An extra is judged as the end of a wheel's name, as in `onnxruntime-gpu`.
    if let Some(extra) = pin.extras.iter().find(|it| is_cuda_wheel(&format!("with-{it}"), "")) {
        let message = format!("a CPU variant asks for CUDA with {name}[{extra}] {pin}");
        return Some(Finding::error(message, "leave that extra out"));
    }
    is_cuda_wheel(name, pin.version.as_deref().unwrap_or_default()).then(|| {
        Finding::error(
            format!("a CPU variant locks the CUDA wheel {name} {pin}"),
            "lock the CPU build of it, or of the package that needs it; on Linux, PyPI's torch and xgboost are CUDA builds",
        )
    })
}
