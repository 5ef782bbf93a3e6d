//! The programs that build an image, where they are locked apart from its libraries.

use serde::{Deserialize, Serialize};

use super::conda::{Closure, Lock, Package, closure, spec_texts};
use crate::config::{Role, Spec, Tools};
use crate::platform::System;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockedTools {
    pub role: Role,
    /// The conda platform of the machine that runs them.
    pub host: String,
    pub specs: Vec<String>,
    /// Sorted by name.
    pub packages: Vec<Package>,
}

impl LockedTools {
    pub fn new(tools: &Tools, mut solved: Vec<Package>) -> Self {
        // conda-forge's Rust asks for a C compiler and its QEMU for a sysroot. Ours are elsewhere.
        let is_unused = |name: &String| match tools.role {
            Role::Rust => name.starts_with("gcc_impl_") || name.starts_with("sysroot_"),
            Role::Emulator => {
                name.starts_with("sysroot_") && !name.ends_with(tools.host.conda_subdir)
            }
            _ => false,
        };
        for package in &mut solved {
            package.depends.retain(|name| !is_unused(name));
        }
        Self {
            role: tools.role,
            host: tools.host.conda_subdir.to_owned(),
            specs: spec_texts(&tools.specs),
            packages: closure(&solved, &tools.specs).packages.into_iter().cloned().collect(),
        }
    }

    pub fn package(&self, name: &str) -> Option<&Package> {
        self.packages.iter().find(|package| package.name == name)
    }

    pub fn closure<'a>(&'a self, specs: &'a [Spec]) -> Closure<'a> {
        closure(&self.packages, specs)
    }

    /// Whether it was solved for exactly these tools.
    pub fn is_for(&self, tools: &Tools) -> bool {
        (self.role, &*self.host) == (tools.role, tools.host.conda_subdir)
            && self.specs == spec_texts(&tools.specs)
    }
}

impl Lock {
    pub fn tools_for(&self, role: Role, host: System) -> Option<&LockedTools> {
        self.tools.iter().find(|tools| tools.role == role && tools.host == host.conda_subdir)
    }

    /// The image's libraries first, then every tool.
    pub fn all_packages(&self) -> impl Iterator<Item = &Package> {
        self.packages.iter().chain(self.tools.iter().flat_map(|tools| &tools.packages))
    }

    /// What must have one version on every platform: the libraries, glibc and nvcc.
    pub fn comparable(&self) -> impl Iterator<Item = (&str, &Package)> {
        let tools = self.tools.iter().flat_map(|tools| {
            tools.packages.iter().filter(|package| match tools.role {
                Role::Compiler => package.name == format!("sysroot_{}", self.platform),
                Role::Toolkit => package.name.starts_with("cuda-"),
                _ => false,
            })
        });
        let ending = format!("_{}", self.platform);
        let packages = self.packages.iter().chain(tools);
        packages.map(move |package| (package.name.trim_end_matches(&ending), package))
    }
}
