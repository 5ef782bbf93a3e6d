//! A made-up conda-forge in a workspace's folder `mirror`.

use archfit_xtask::oci::Digest;
use serde_json::json;

use super::{Run, Workspace};

const TOOLCHAINS: &str = "\
    gxx_linux-64 13.4 0: mutex
    mutex 4.5 gnu_1
    mutex 4.5 llvm_0
    sysroot_linux-64 2.34 0
    cuda-nvcc-impl 12.6.0 0: cuda-version 12.6.*
    cuda-nvcc-impl 12.9.0 0: cuda-version 12.9.*
    cuda-nvcc-impl 13.0.0 0: cuda-version 13.0.*
    cuda-version 12.6 0
    cuda-version 12.9 0
    cuda-version 13.0 0";

impl Workspace {
    /// Each line is `NAME VERSION BUILD: DEPENDENCY, …`, where a `?` starts a mere constraint. The
    /// build's number is at its end. Compilers and toolkits are added.
    pub fn write_channel(&self, lines: &str) {
        let mut packages = json!({});
        for line in TOOLCHAINS.lines().chain(lines.lines()) {
            let (package, needs) = line.split_once(": ").unwrap_or((line, ""));
            let [name, version, build] = Vec::from_iter(package.split_whitespace())[..] else {
                panic!("{line}");
            };
            let needs = Vec::from_iter(needs.split(", ").filter(|it| !it.is_empty()));
            let file = format!("{name}-{version}-{build}.conda");
            packages[&file] = json!({
                "name": name, "version": version, "build": build, "subdir": "linux-64",
                "build_number": build.rsplit('_').next().unwrap().parse::<u32>().unwrap(),
                "depends": Vec::from_iter(needs.iter().filter(|it| !it.starts_with('?'))),
                "constrains": Vec::from_iter(needs.iter().filter_map(|it| it.strip_prefix('?'))),
                "sha256": Digest::of(file.as_bytes()).hex(),
            });
        }
        for (subdir, packages) in [("linux-64", packages), ("noarch", json!({}))] {
            let index =
                json!({ "info": { "subdir": subdir }, "packages": {}, "packages.conda": packages });
            self.write(&format!("mirror/conda-forge/{subdir}/repodata.json"), index.to_string());
        }
    }

    /// Runs `lock` against that channel.
    pub fn lock(&self, arguments: &[&str]) -> Run {
        let mut tool = self.tool();
        tool.env("ARCHFIT_CONDA_MIRROR", format!("file://{}", self.path("mirror").display()));
        Run::of(tool.env("XDG_CACHE_HOME", self.path("cache")).arg("lock").args(arguments))
    }
}
