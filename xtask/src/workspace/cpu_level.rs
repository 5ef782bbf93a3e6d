//! How much of x86-64 a variant's programs may use, going by the flags that they are compiled with.

use std::env;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use archfit::cpu::CpuLevel;
use xshell::Shell;

use super::{Project, crate_table};
use crate::config::Variant;
use crate::platform::System;
use crate::support::hint::hinted;

/// What each level adds, highest first. The gate knows whole levels, so one feature asks for all.
const LEVELS: [(CpuLevel, &[&str]); 3] = [
    (CpuLevel::V4, &["avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"]),
    (CpuLevel::V3, &["avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "lzcnt", "movbe"]),
    (CpuLevel::V2, &["cmpxchg16b", "popcnt", "sse3", "sse4.1", "sse4.2", "ssse3"]),
];

/// The user's own flags for rustc: those under `cargo.env`, or else those that Cargo would find.
pub fn rustflags(root: &Path, variant: &Variant) -> Result<Vec<String>> {
    if let Some(flags) = variant.cargo.env.get("RUSTFLAGS") {
        return Ok(flags.split_whitespace().map(str::to_owned).collect());
    }
    let settings = cargo_config2::Config::load_with_cwd(root)?;
    Ok(settings.rustflags(variant.target.rust_target)?.unwrap_or_default().flags)
}

/// `None` where any x86-64 CPU will do.
pub fn of(project: &Project, variant: &Variant) -> Result<Option<CpuLevel>> {
    let root = &project.paths.root;
    if !variant.cargo.builds_something() {
        return Ok(None);
    }
    let mut lists = vec![("RUSTFLAGS", codegen_options(&rustflags(root, variant)?))];
    for name in ["CFLAGS", "CXXFLAGS"] {
        let flags = build_variable(variant, name);
        lists.push((name, as_rustc_options(&flags.unwrap_or_default())));
    }
    lists.push(("crates", set_by_crates(project, variant)));
    let mut level = None;
    for (name, options) in lists {
        ensure!(
            !options.iter().any(|option| option.ends_with("cpu=native")),
            hinted(
                format!(
                    "the {name} of {} compile for the native CPU, which would crash the image on older ones",
                    variant.label()
                ),
                format!(
                    "under `cargo.env`, set {name} to \"\" or to a level such as x86-64-v3; that replaces the value in .cargo/config.toml or your shell"
                ),
            )
        );
        if variant.target == System::AMD64 {
            level = level.max(of_flags(root, &options)?);
        }
    }
    Ok(level)
}

/// As a build script gets it.
fn build_variable(variant: &Variant, name: &str) -> Option<String> {
    variant.cargo.env.get(name).cloned().or_else(|| env::var(name).ok())
}

/// What crates turn on by themselves, unless a variable tells them not to.
fn set_by_crates(project: &Project, variant: &Variant) -> Vec<String> {
    let is_off = |name: &str| {
        let value = build_variable(variant, name);
        value.is_some_and(|it| ["OFF", "0", "FALSE", "NO"].contains(&&*it.to_ascii_uppercase()))
    };
    let rows = crate_table::rows_of(project, variant, |row| !row.cpu_features.is_empty());
    let features = rows.iter().flat_map(|it| &it.row.cpu_features);
    let features = features.filter(|(variable, _)| !is_off(variable));
    features.map(|(_, feature)| format!("-Ctarget-feature=+{feature}")).collect()
}

/// The options that choose instructions, in any of the spellings that rustc takes.
fn codegen_options(rustflags: &[String]) -> Vec<String> {
    let mut options = Vec::new();
    for flag in rustflags {
        let option = flag.trim_start_matches("--codegen=").trim_start_matches("-C").trim_start();
        let name = option.split('=').next().unwrap_or_default().replace('_', "-");
        if ["target-cpu", "target-feature"].contains(&&*name) {
            options.push(format!("-C{option}"));
        }
    }
    options
}

/// gcc and rustc have the same names for CPUs, and for these features.
fn as_rustc_options(cflags: &str) -> Vec<String> {
    let mut options = Vec::new();
    for option in cflags.split_whitespace().filter_map(|flag| flag.strip_prefix("-m")) {
        if let Some(cpu) = option.strip_prefix("arch=") {
            options.push(format!("-Ctarget-cpu={cpu}"));
        } else if LEVELS.iter().any(|(_, features)| features.contains(&option)) {
            options.push(format!("-Ctarget-feature=+{option}"));
        }
    }
    options
}

fn of_flags(root: &Path, options: &[String]) -> Result<Option<CpuLevel>> {
    if options.is_empty() {
        return Ok(None);
    }
    let shell = Shell::new()?;
    shell.change_dir(root);
    let rustc = shell.cmd("rustc").args(["--print=cfg", "--target", System::AMD64.rust_target]);
    let cfg = rustc.args(options).ignore_stderr().read();
    let cfg = cfg.with_context(|| format!("rustc cannot explain {}", options.join(" ")))?;
    let is_on = |feature: &&str| cfg.contains(&format!("target_feature=\"{feature}\""));
    Ok(LEVELS.iter().find(|(_, features)| features.iter().any(is_on)).map(|(level, _)| *level))
}

#[cfg(test)]
mod tests {
    use super::CpuLevel::{V2, V3, V4};
    use super::{as_rustc_options, codegen_options, of_flags};

    #[test]
    fn the_level_follows_from_any_spelling_of_the_flags() {
        let level = |options: Vec<String>| of_flags(".".as_ref(), &options).unwrap();
        for (flags, expected) in [
            ("-Copt-level=3 -C target-cpu=x86-64", None),
            ("-C target-cpu=x86-64-v2", Some(V2)),
            ("--codegen target-feature=+avx2,+fma", Some(V3)),
            ("--codegen=target_cpu=znver3", Some(V3)),
            ("-Ctarget-cpu=skylake-avx512", Some(V4)),
            ("-Ctarget-cpu=haswell -Ctarget-cpu=nehalem", Some(V2)),
        ] {
            let flags: Vec<String> = flags.split(' ').map(str::to_owned).collect();
            assert_eq!(level(codegen_options(&flags)), expected, "{flags:?}");
        }
        assert_eq!(level(as_rustc_options("-O2 -mtune=haswell -m64")), None);
        assert_eq!(level(as_rustc_options("-march=haswell")), Some(V3));
        assert_eq!(level(as_rustc_options("-msse4.2")), Some(V2));
    }
}
