//! Tells the packages that run during a build from those that an image links.
//!
//! An amd64 image is built on amd64, so one set of packages does both jobs. For arm64 they are
//! apart: the libraries are locked for the image, and the tools for each machine that builds it.

use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::platforms::shared_packages;
use super::spec::with_defaults;
use super::{Spec, Variant, schema};
use crate::platform::System;
use crate::support::yaml::Document;

/// The packages that are tools without being listed under `build-packages`.
const KNOWN_TOOLS: &str = "gcc_* gxx_* gfortran_* binutils* sysroot_* kernel-headers_* clang clang-* \
    clangxx clangdev libclang libclang1? lld mold cmake make meson ninja nasm yasm perl pkg-config \
    pkgconf cuda-nvcc cuda-nvcc-impl cuda-nvcc-tools cuda-cuobjdump";
/// CUDA accepts it from 12.8 on.
const CROSS_GCC: &str = "14.*";
/// What Rust and C++ programs link. On amd64 the compiler brings them.
const RUNTIME_LIBRARIES: [&str; 2] = ["libgcc", "libstdcxx"];
/// The programs that a tool calls. conda-forge counts on the system for them, and so lists none.
const HELPERS: [(&str, &str); 1] = [("git", "bash coreutils grep less sed")];
/// The `rust-version` of the gate and the simulator.
pub const OLDEST_RUST: &str = "1.94";

/// What a set of tools is for. Each is solved and installed by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// gcc and glibc for the image's CPU.
    Compiler,
    /// gcc for the building machine's CPU where that is another, and the shared tools.
    Build,
    /// nvcc, and the variant's own tools.
    Toolkit,
    Rust,
    /// Runs the image where the building machine cannot.
    Emulator,
    /// `image.tools`, which run in the image.
    Image,
    /// Mozilla's bundle, which `lock` adds for a TLS client. A lock is whole without it.
    Certificates,
}

/// One set of tools, to run on `host`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tools {
    pub role: Role,
    pub host: System,
    pub specs: Vec<Spec>,
}

/// Gives each variant its shared packages and its tools.
pub(super) fn assign(
    document: &Document,
    file: &schema::File,
    variants: &mut [Variant],
) -> Result<()> {
    let rust = file.rust.as_ref().map(|text| rust_version(document, &text.0)).transpose()?;
    let has_arm = variants.iter().any(|variant| variant.target == System::ARM64);
    let builders = file.build_on.as_ref().map(|hosts| Vec::from_iter(hosts.systems()));
    for variant in variants {
        let shared = [shared_packages(file, variant.target), file.build_packages.clone()].concat();
        let mut hosts = vec![System::DEFAULT];
        if variant.target == System::DEFAULT {
            variant.shared_packages = with_defaults(shared, &variant.target.default_packages());
        } else {
            hosts = builders.clone().unwrap_or(hosts);
            let listed: Vec<&Spec> = (file.variants.values())
                .flat_map(|own| &own.build_packages)
                .chain(&file.build_packages)
                .collect();
            separate(variant, shared, &listed, &hosts);
        }
        for (tool, helpers) in HELPERS {
            let tools = &mut variant.image.tools;
            if variant.base.is_none() && tools.iter().any(|spec| spec.package == tool) {
                *tools = with_defaults(
                    tools.clone(),
                    &Vec::from_iter(helpers.split(' ').map(str::to_owned)),
                );
            }
        }
        if !variant.image.tools.is_empty() {
            let specs = variant.image.tools.clone();
            variant.tools.push(Tools { role: Role::Image, host: variant.target, specs });
        }
        let Some(version) = rust else { continue };
        for host in hosts {
            let mut specs = vec![format!("rust {version}.*")];
            // In every lock, so that all images have one compiler.
            if has_arm && host != System::ARM64 {
                specs.push(format!("rust-std-{} {version}.*", System::ARM64.rust_target));
            }
            let specs = with_defaults(Vec::new(), &specs);
            variant.tools.push(Tools { role: Role::Rust, host, specs });
        }
    }
    Ok(())
}

fn separate(variant: &mut Variant, shared: Vec<Spec>, listed: &[&Spec], hosts: &[System]) {
    let target = variant.target;
    let is_tool = |spec: &Spec| {
        let matches = |pattern| WildMatch::new(pattern).matches(&spec.package);
        listed.contains(&spec) || KNOWN_TOOLS.split_whitespace().any(matches)
    };
    let split = |specs: Vec<Spec>| {
        let (tools, mut libraries): (Vec<Spec>, Vec<Spec>) = specs.into_iter().partition(is_tool);
        libraries.retain(|spec| made_for(spec).is_none_or(|system| system == target));
        (tools, libraries)
    };
    let (shared_tools, shared_libraries) = split(shared);
    let (mut own_tools, own_libraries) = split(std::mem::take(&mut variant.packages));
    own_tools.extend(own_libraries.iter().filter(|spec| spec.package == "cuda-version").cloned());
    variant.shared_packages =
        with_defaults(shared_libraries, &RUNTIME_LIBRARIES.map(str::to_owned));
    variant.packages = own_libraries;

    let named_for = |tools: &[Spec], system: Option<System>| -> Vec<Spec> {
        tools.iter().filter(|spec| made_for(spec) == system).cloned().collect()
    };
    let all_tools = [&shared_tools[..], &own_tools].concat();
    let compiler =
        with_defaults(named_for(&all_tools, Some(target)), &same_glibc(&all_tools, target));
    for &host in hosts {
        let mut add = |role, specs: Vec<Spec>| variant.tools.push(Tools { role, host, specs });
        let general = named_for(&shared_tools, None);
        if host == target {
            let specs = [compiler.clone(), general].concat();
            add(Role::Compiler, with_defaults(specs, &host.default_packages()));
        } else {
            let [_, sysroot] = target.default_packages();
            let cross = [format!("gxx_{} {CROSS_GCC}", target.conda_subdir), sysroot];
            add(Role::Compiler, with_defaults(compiler.clone(), &cross));
            let specs = [named_for(&shared_tools, Some(host)), general].concat();
            add(Role::Build, with_defaults(specs, &host.default_packages()));
            let qemu = ["qemu-execve-aarch64".to_owned()];
            let specs = with_defaults(Vec::new(), &[&qemu[..], &host.default_packages()].concat());
            add(Role::Emulator, specs);
        }
        let own = named_for(&own_tools, None);
        if !own.is_empty() {
            add(Role::Toolkit, own);
        }
    }
}

/// The platform in a name such as `gxx_linux-64`.
fn made_for(spec: &Spec) -> Option<System> {
    let is_named = |system: &System| spec.package.ends_with(&format!("_{}", system.conda_subdir));
    System::ALL.into_iter().find(is_named)
}

/// The spec that gives `target` the glibc that the config chose for amd64, if it chose one.
fn same_glibc(tools: &[Spec], target: System) -> Vec<String> {
    let name = |system: System| format!("sysroot_{}", system.conda_subdir);
    let chosen = tools.iter().filter(|spec| spec.package == name(System::DEFAULT));
    chosen.map(|spec| spec.text.replacen(&spec.package, &name(target), 1)).collect()
}

fn rust_version<'a>(document: &Document, text: &'a str) -> Result<&'a str> {
    let numbers = |text: &str| -> Option<Vec<u32>> {
        text.split('.').map(|part| part.parse().ok()).collect()
    };
    let (message, hint) = match numbers(text) {
        Some(given) if !(2..=3).contains(&given.len()) => not_a_release(text),
        None => not_a_release(text),
        given if given < numbers(OLDEST_RUST) => (
            format!("Rust {text} cannot compile the gate"),
            format!("use \"{OLDEST_RUST}\" or later"),
        ),
        _ => return Ok(text),
    };
    Err(document.error(&["rust"], message, hint))
}

fn not_a_release(text: &str) -> (String, String) {
    (format!("`{text}` is not a release of Rust"), format!("write it like \"{OLDEST_RUST}\""))
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Compiler => "the compiler",
            Self::Build => "the build tools",
            Self::Toolkit => "the toolkit",
            Self::Rust => "Rust",
            Self::Emulator => "the emulator",
            Self::Image => "`image.tools`",
            Self::Certificates => "the CA bundle",
        })
    }
}
