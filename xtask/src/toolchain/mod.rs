//! The locked compilers and libraries, installed in the cache.
//!
//! What all locks share is one prefix, and each variant's own packages are another. So the linker
//! has one path, and sccache finds a crate that another variant compiled.

mod conda;
mod kit;
mod mirror;
mod tools;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use xshell::Shell;

use crate::config::{Role, Variant};
use crate::locks::{Lock, Package};
use crate::platform::System;
use crate::support::digest::Digest;
use crate::support::hint::{Explain, hinted};
use crate::support::size::ByteSize;
use crate::support::{cache, files, progress, tool};

pub use conda::{Gpu, Solver, older};
pub use kit::Kit;
pub use tools::TOOLS_FOLDER;

/// gcc's built-in specs. conda-forge's own would write the prefix into every binary's RPATH.
const PLAIN_SPECS: &str = "archfit.specs";

/// An installed set of packages. Its folder is named after their hashes, and never changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prefix {
    pub folder: PathBuf,
    /// What its compilers and libraries are for.
    pub target: System,
    /// The programs that go with it, where they are locked apart from it.
    tools: BTreeMap<Role, Prefix>,
    /// Whether its own programs are for another CPU than this machine's.
    pub is_foreign: bool,
}

#[derive(Clone, Debug)]
pub struct Toolchain {
    pub shared: Prefix,
    /// The variant's own packages, a GPU variant's toolkit among them.
    pub own: Option<Prefix>,
    /// What only ships, and no build sees.
    pub for_image: BTreeMap<Role, Prefix>,
}

/// What the installer recorded about a package.
#[derive(Deserialize)]
struct Installed {
    extracted_package_dir: PathBuf,
    paths_data: InstalledFiles,
}

#[derive(Deserialize)]
struct InstalledFiles {
    paths: Vec<InstalledFile>,
}

#[derive(Deserialize)]
struct InstalledFile {
    #[serde(rename = "_path")]
    path: PathBuf,
    sha256: Option<String>,
    /// Where installing wrote the prefix into it.
    sha256_in_prefix: Option<String>,
}

/// Where an installed file comes from.
#[derive(Serialize, Deserialize)]
pub struct Origin {
    pub package: String,
    /// The folder that the package was extracted to.
    pub extracted: PathBuf,
    sha256: Option<String>,
}

impl Toolchain {
    /// Installs what the lock names, unless the cache has it.
    pub fn install(host: System, variant: &Variant, lock: &Lock) -> Result<Self> {
        let shared = Prefix::install_shared(host, variant, lock)?;
        let own = lock.closure(&variant.packages).packages;
        let has_own = !own.is_empty() || lock.tools_for(Role::Toolkit, host).is_some();
        let label = format!("the packages of {}", variant.label());
        let install = || {
            Prefix::install(&label, &own, host, variant.target)?.with_tools(
                &[Role::Toolkit],
                host,
                lock,
            )
        };
        let mut for_image = BTreeMap::new();
        for role in [Role::Image, Role::Certificates] {
            if let Some(tools) = lock.tools_for(role, variant.target) {
                for_image.insert(role, Prefix::install_for_image(tools, variant.target)?);
            }
        }
        Ok(Self { shared, own: has_own.then(install).transpose()?, for_image })
    }

    /// The variant's own first, and the tools last.
    pub fn prefixes(&self) -> impl Iterator<Item = &Prefix> {
        let libraries = || self.own.iter().chain([&self.shared]);
        let tools = libraries().flat_map(|prefix| prefix.tools.values());
        libraries().chain(tools).chain(self.for_image.values())
    }

    /// The first of the prefixes' own files or folders at `path`.
    pub fn find(&self, path: &str) -> Option<PathBuf> {
        self.prefixes().find_map(|prefix| prefix.folder.join(path).canonicalize().ok())
    }
}

impl Prefix {
    pub fn install_shared(host: System, variant: &Variant, lock: &Lock) -> Result<Self> {
        tools::check_host(host, variant)?;
        let packages = lock.closure(&variant.shared_packages).packages;
        let label = match variant.target {
            System::DEFAULT => "the shared toolchain".to_owned(),
            other => format!("the shared libraries for {other}"),
        };
        let prefix = Self::install(&label, &packages, host, variant.target)?;
        prefix.with_tools(&[Role::Compiler, Role::Build, Role::Rust], host, lock)
    }

    /// For use on `host`.
    pub fn install(
        label: &str,
        packages: &[&Package],
        host: System,
        target: System,
    ) -> Result<Self> {
        Self::install_as(None, label, packages, host, target)
    }

    /// Files that name their own folder will name `other_folder` instead.
    fn install_as(
        other_folder: Option<&str>,
        label: &str,
        packages: &[&Package],
        host: System,
        target: System,
    ) -> Result<Self> {
        let cache = cache::folder()?;
        let hashes = Vec::from_iter(packages.iter().map(|it| &*it.sha256).chain(other_folder));
        files::create_folder(&cache)?;
        // Without symlinks, so that a library's real path shows which prefix it is in.
        let folder =
            cache.canonicalize()?.join("toolchains").join(Digest::of_debug(&hashes).short());
        let is_foreign =
            packages.iter().any(|it| ![host.conda_subdir, "noarch"].contains(&&*it.subdir));
        let prefix = Self { folder, target, tools: BTreeMap::new(), is_foreign };
        files::fill_once(&prefix.folder, || {
            let size = ByteSize(packages.iter().map(|package| package.size).sum());
            let step = progress::step(
                "Installing",
                format_args!("{label} ({} packages, {size})", packages.len()),
            );
            let named = other_folder.map_or(&*prefix.folder, Path::new);
            conda::install(packages, &prefix.folder, named, host, &cache, step.reporter())
                .explain(|| {
                    hinted(
                        format!("cannot install {label}"),
                        format!("run it again; behind a mirror, set {}", mirror::VARIABLE),
                    )
                })?;
            if other_folder.is_none() {
                prefix.add_compiler_aids()?;
            }
            Ok(())
        })?;
        Ok(prefix)
    }

    /// A compiler or binutils program, such as `gcc` or `strip`.
    pub fn tool(&self, name: &str) -> PathBuf {
        self.for_role(Role::Compiler)
            .folder
            .join(format!("bin/{}-{name}", self.target.conda_triple))
    }

    pub fn nvcc(&self) -> PathBuf {
        self.for_role(Role::Toolkit).folder.join("bin/nvcc")
    }

    /// The toolkit's headers and libraries.
    pub fn cuda_target(&self) -> PathBuf {
        self.folder.join("targets").join(self.target.cuda_target)
    }

    /// The toolkit as NVIDIA's installer lays it out, which is what build scripts expect.
    pub fn cuda_home(&self) -> Result<PathBuf> {
        if let Some(toolkit) = self.tools.get(&Role::Toolkit) {
            return self.cuda_home_with(toolkit);
        }
        let home = self.folder.join("archfit-cuda");
        files::fill_once(&home, || {
            let target = self.cuda_target();
            for (name, folder) in [
                ("include", target.join("include")),
                ("lib", target.join("lib")),
                ("lib64", target.join("lib")),
            ] {
                symlink(folder, home.join(name))?;
            }
            ["bin", "nvvm", "targets"]
                .iter()
                .try_for_each(|name| Ok(symlink(self.folder.join(name), home.join(name))?))
        })?;
        Ok(home)
    }

    pub fn glibc_folder(&self) -> PathBuf {
        self.for_role(Role::Compiler).folder.join(self.target.conda_triple).join("sysroot/lib64")
    }

    pub fn library_folders(&self) -> [PathBuf; 2] {
        [self.folder.join("lib"), self.cuda_target().join("lib")]
    }

    /// The gcc argument that keeps this prefix out of a binary's RPATH.
    pub fn no_rpath_argument(&self) -> String {
        format!("-specs={}", self.for_role(Role::Compiler).folder.join(PLAIN_SPECS).display())
    }

    /// Has the locked compilers as `gcc` and `g++`, which is what nvcc looks for.
    pub fn plain_compiler_folder(&self) -> PathBuf {
        self.for_role(Role::Compiler).folder.join("archfit-bin")
    }

    /// The origin of each of `shipped` that lies in this prefix. Fails unless the file is as its
    /// package installed it.
    pub fn check_files(&self, shipped: &BTreeSet<PathBuf>, lock: &Lock) -> Result<Vec<Origin>> {
        let own = shipped.iter().filter_map(|path| path.strip_prefix(&self.folder).ok()).collect();
        let origins = self.origins(&own, lock)?;
        for name in own {
            let path = self.folder.join(name);
            let expected = origins.get(name).and_then(|origin| origin.sha256.as_deref());
            ensure!(
                expected == Some(cache::digest_of(&path)?.hex()),
                hinted(
                    format!("{} is damaged: no locked package has those bytes", path.display()),
                    format!("run `{} cache clear packages`, and build again", tool::name())
                )
            );
        }
        Ok(origins.into_values().collect())
    }

    fn origins(&self, wanted: &BTreeSet<&Path>, lock: &Lock) -> Result<BTreeMap<PathBuf, Origin>> {
        let mut origins = BTreeMap::new();
        if wanted.is_empty() {
            return Ok(origins);
        }
        // The installer's records run to tens of megabytes, and the answer never changes.
        let key = cache::key(&tool::identity()?, wanted);
        let memo = self.folder.join("archfit-origins").join(key.short());
        if let Some(origins) =
            fs::read(&memo).ok().and_then(|json| serde_json::from_slice(&json).ok())
        {
            return Ok(origins);
        }
        for package in lock.all_packages() {
            let Ok(json) = fs::read(self.record_of(package)) else { continue };
            let Installed { extracted_package_dir, paths_data } = serde_json::from_slice(&json)?;
            for file in paths_data.paths.into_iter().filter(|it| wanted.contains(&*it.path)) {
                let origin = Origin {
                    package: package.name.clone(),
                    extracted: extracted_package_dir.clone(),
                    sha256: file.sha256_in_prefix.or(file.sha256),
                };
                origins.insert(file.path, origin);
            }
        }
        files::write(&memo, &serde_json::to_vec(&origins)?).map(|()| origins)
    }

    /// What `package` installed, by path below this prefix.
    pub fn files_of(&self, package: &Package) -> Result<Vec<PathBuf>> {
        let record: Installed = serde_json::from_slice(&files::read(&self.record_of(package))?)?;
        Ok(record.paths_data.paths.into_iter().map(|file| file.path).collect())
    }

    fn record_of(&self, package @ Package { name, version, .. }: &Package) -> PathBuf {
        self.folder.join(format!("conda-meta/{name}-{version}-{}.json", package.build()))
    }

    pub fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.folder)
    }

    fn add_compiler_aids(&self) -> Result<()> {
        if !self.tool("gcc").exists() {
            return Ok(());
        }
        files::create_folder(&self.plain_compiler_folder())?;
        for name in ["gcc", "g++"] {
            symlink(self.tool(name), self.plain_compiler_folder().join(name))?;
        }
        let specs = Shell::new()?.cmd(self.tool("gcc")).arg("-dumpspecs").output()?.stdout;
        ensure!(!specs.is_empty(), "the locked gcc printed no specs");
        files::write(&self.folder.join(PLAIN_SPECS), &specs)
    }
}
