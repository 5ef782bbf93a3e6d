//! The environment in which Cargo and its build scripts see the locked toolchain.

use std::collections::BTreeMap;
use std::env;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;
use archfit::gpu::{ArchList, Suffix, Target};
use xshell::Cmd;

use super::{compilers, gencode_arguments};
use crate::config::Variant;
use crate::image::conventions::PRIVATE_LIBRARY_FOLDER;
use crate::platform::System;
use crate::support::quote::shell_word;
use crate::support::{cache, files};
use crate::toolchain::{Prefix, Toolchain};
use crate::workspace::{cargo, cpu_level};

/// A prefix's two library folders, and the toolkit's stubs.
const MOST_OWN_LIBRARY_FOLDERS: usize = 3;

const CULIBOS: &str = "libculibos.a";
const EMPTY_ARCHIVE: &[u8] = b"!<arch>\n";

/// They would change nvcc's output behind the config's back.
pub(super) const NVCC_FLAG_VARIABLES: [&str; 2] = ["NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS"];

#[derive(Clone, Debug)]
pub struct Environment {
    variables: BTreeMap<String, String>,
    rustflags: Vec<String>,
    /// Put in front of `PATH`.
    programs: Vec<PathBuf>,
    /// Where the linker finds the libraries of the variant's own packages.
    own_libraries: Vec<PathBuf>,
    /// The CUDA runtime to link in place of the static one, which cannot be simulated.
    shared_runtime: Option<PathBuf>,
    /// CUDA 13 has no libculibos, which crates still name. Only static CUDA libraries use it.
    lacks_culibos: bool,
}

impl Environment {
    /// The shared compilers, and nothing of any variant.
    pub fn shared(shared: &Prefix, target: System) -> Self {
        let target = target.rust_target.replace('-', "_");
        let tools = [("CC", "gcc"), ("CXX", "g++"), ("AR", "ar")];
        let variables =
            tools.map(|(name, tool)| (format!("{name}_{target}"), text(&shared.tool(tool))));
        let rustflags = vec![
            format!("-Clinker={}", shared.tool("gcc").display()),
            format!("-Clink-arg={}", shared.no_rpath_argument()),
            // The old kind of RPATH, which a library's own dependencies inherit.
            format!("-Clink-arg=-Wl,--disable-new-dtags,-rpath,{PRIVATE_LIBRARY_FOLDER}"),
        ];
        let mut environment = Self {
            variables: variables.into(),
            rustflags,
            programs: Vec::new(),
            own_libraries: Vec::new(),
            shared_runtime: None,
            lacks_culibos: false,
        };
        for folder in shared.library_folders().iter().filter(|folder| folder.is_dir()) {
            environment.rustflags.extend(link_flags(folder));
        }
        environment.add_prefix(shared);
        if let Some(rust) = shared.rust() {
            environment.set("RUSTC", text(&rust.join("rustc")));
        }
        if shared.is_cross() {
            let sysroot = text(&shared.glibc_folder().with_file_name(""));
            let sysroot = shell_word(&format!("--sysroot={sysroot}"));
            environment.set(&format!("BINDGEN_EXTRA_CLANG_ARGS_{target}"), sysroot);
            environment.set("PKG_CONFIG_ALLOW_CROSS", "1".to_owned());
        }
        environment
    }

    /// For building `variant` of the workspace at `root`.
    pub fn for_variant(root: &Path, variant: &Variant, toolchain: &Toolchain) -> Result<Self> {
        let mut environment = Self::shared(&toolchain.shared, variant.target);
        // With `cargo.per-arch`, each build has its own libraries beside it.
        environment.rustflags.push("-Clink-arg=-Wl,-rpath,$ORIGIN".to_owned());
        environment.add_users_rustflags(root, variant, toolchain)?;

        let gpu = if variant.cargo.uses_toolkit { variant.gpu.as_ref() } else { None };
        if let Some(own) = &toolchain.own
            && (gpu.is_some() || variant.has_own_packages())
        {
            environment.add_prefix(own);
            environment.own_libraries.extend(own.library_folders());
            if let Some(gpu) = gpu {
                environment.add_toolkit(own, toolchain.shared.for_nvcc(gpu.toolkit), &gpu.archs)?;
                let runtime_folder = own.cuda_target().join("lib");
                let runtime = runtime_folder.join("libcudart.so");
                if !variant.cargo.static_runtime && runtime.exists() {
                    environment.set("ARCHFIT_SHARED_RUNTIME", "1".to_owned());
                    environment.shared_runtime = Some(runtime);
                }
                environment.lacks_culibos = !runtime_folder.join(CULIBOS).exists();
                environment.set("CUDA_COMPUTE_CAP", compute_cap(root, &gpu.archs));
            }
        }
        for (name, value) in &variant.cargo.env {
            environment.set(name, expand(value, root, toolchain));
        }
        environment.variables.remove("RUSTFLAGS");
        environment.keep_portable(&toolchain.shared)?;
        Ok(environment)
    }

    /// Puts every C compiler that a build script can find behind the script that refuses `-march=native`.
    fn keep_portable(&mut self, shared: &Prefix) -> Result<()> {
        let locked = ["gcc", "g++", "cc", "c++"]
            .map(|name| format!("{}-{name}", shared.target.conda_triple));
        let names = ["cc", "c++", "gcc", "g++", "clang", "clang++"].map(str::to_owned);
        let path = self.path();
        let find = |name: String| {
            let real = path.iter().map(|folder| folder.join(&name)).find(|file| file.is_file())?;
            Some((name, real))
        };
        self.programs.insert(
            0,
            compilers::portable(&names.into_iter().chain(locked).filter_map(find).collect())?,
        );

        let names_compiler = |name: &str| {
            ["CC", "CXX", "NVCC_CCBIN", "CUDAHOSTCXX"].contains(&name)
                || name.split_once('_').is_some_and(|(tool, _)| ["CC", "CXX"].contains(&tool))
        };
        for (_, value) in self.variables.iter_mut().filter(|(name, _)| names_compiler(name)) {
            let real = PathBuf::from(&value);
            if real.is_absolute() && real.is_file() {
                let name = real.file_name().unwrap_or_default().display().to_string();
                *value = text(&compilers::portable(&[(name.clone(), real)].into())?.join(name));
            }
        }
        Ok(())
    }

    /// Without repeats, because rustup prepends to it and build scripts watch it.
    fn path(&self) -> indexmap::IndexSet<PathBuf> {
        let inherited = env::var_os("PATH").unwrap_or_default();
        self.programs.iter().cloned().chain(env::split_paths(&inherited)).collect()
    }

    /// Our flags go in a variable that overrides all others, so those are carried over.
    fn add_users_rustflags(
        &mut self,
        root: &Path,
        variant: &Variant,
        toolchain: &Toolchain,
    ) -> Result<()> {
        let flags = cpu_level::rustflags(root, variant)?;
        self.rustflags.splice(0..0, flags.iter().map(|flag| expand(flag, root, toolchain)));
        Ok(())
    }

    /// Gives the linker the variant's libraries through links in `folder`. The flags are then the
    /// same whatever the packages, as they must be for sccache to find a crate. Those of `kept`
    /// that the packages have are linked although no program calls them.
    pub(super) fn linking_through(mut self, folder: &Path, kept: &[&str]) -> Result<Self> {
        let links: Vec<PathBuf> =
            (0..MOST_OWN_LIBRARY_FOLDERS).map(|number| folder.join(number.to_string())).collect();
        files::remove_folder(folder)?;
        files::create_folder(folder)?;
        for (libraries, link) in self.own_libraries.iter().zip(&links) {
            symlink(libraries, link)?;
        }
        let own_libraries = std::mem::replace(&mut self.own_libraries, links);

        // rustc finds an empty static runtime first, and the linker is then given the shared one.
        let (first, script) = (folder.join("first"), folder.join("runtime.ld"));
        files::create_folder(&first)?;
        let mut inputs = "/* What archfit links besides. */\n".to_owned();
        if let Some(runtime) = &self.shared_runtime {
            files::write(&first.join("libcudart_static.a"), EMPTY_ARCHIVE)?;
            inputs += &format!("INPUT(AS_NEEDED(\"{}\"))\n", runtime.display());
        }
        if self.lacks_culibos {
            files::write(&first.join(CULIBOS), EMPTY_ARCHIVE)?;
        }
        let find = |name: &str| own_libraries.iter().map(|it| it.join(name)).find(|it| it.exists());
        // A shared library asks for the driver as libcuda.so.1, which no file of the toolkit is called.
        if let Some(stub) = find("libcuda.so") {
            inputs += &format!("INPUT(AS_NEEDED(\"{}\"))\n", stub.display());
        }
        for library in kept.iter().filter_map(|name| find(name)) {
            inputs += &format!("INPUT(\"{}\")\n", library.display());
        }
        files::write(&script, inputs.as_bytes())?;
        let script = text(&script);
        let arguments = ["-Wl,--push-state,--no-as-needed", &script, "-Wl,--pop-state"];
        self.rustflags.extend(arguments.map(|argument| format!("-Clink-arg={argument}")));
        Ok(self.searching_first(&first))
    }

    /// The linker looks for libraries in `folder` before anywhere else.
    pub(super) fn searching_first(mut self, folder: &Path) -> Self {
        self.rustflags.push(format!("-Lnative={}", folder.display()));
        self
    }

    /// Lets binaries and doctests run on this machine, straight from the toolchain's libraries.
    pub fn running_here(mut self, shared: &Prefix) -> Self {
        self.rustflags
            .push(format!("-Clink-arg=-Wl,-rpath,{}", shared.folder.join("lib").display()));
        self.set("CARGO_ENCODED_RUSTDOCFLAGS", self.encoded_rustflags());
        self
    }

    /// Keeps this machine's paths out of what `rustc` compiles. `names` says what to call each
    /// folder, besides Rust's own and the cache.
    pub(super) fn remapping<'a>(
        mut self,
        rustc: impl Fn() -> Cmd<'a>,
        mut names: Vec<(PathBuf, String)>,
        target: System,
    ) -> Result<Self> {
        names.push((cache::folder()?, "/cache".to_owned()));
        // Toolchains go by the cache's real path.
        names.push((cache::folder()?.canonicalize()?, "/cache".to_owned()));
        names.extend(rust_sources(|question| Ok(self.apply(rustc())?.arg(question).read()?))?);
        // The last that matches wins, and one folder can lie in another.
        names.sort();
        names.dedup();
        let maps = names.iter().map(|(folder, name)| format!("{}={name}", folder.display()));
        self.rustflags.extend(maps.clone().map(|map| format!("--remap-path-prefix={map}")));
        let flags = Vec::from_iter(maps.map(|map| shell_word(&format!("-ffile-prefix-map={map}"))));
        for name in ["CFLAGS", "CXXFLAGS"] {
            let name = format!("{name}_{}", target.rust_target.replace('-', "_"));
            let users = self.variables.get(&name).map(|it| format!(" {it}")).unwrap_or_default();
            self.set(&name, flags.join(" ") + &users);
        }
        self.variables.entry("CC_SHELL_ESCAPED_FLAGS".to_owned()).or_insert("1".to_owned());
        // What is compiled incrementally depends on the builds before it.
        self.set("CARGO_INCREMENTAL", "0".to_owned());
        Ok(self)
    }

    pub fn apply<'a>(&self, command: Cmd<'a>) -> Result<Cmd<'a>> {
        let command = NVCC_FLAG_VARIABLES.into_iter().fold(command, Cmd::env_remove);
        Ok(command
            .env("PATH", env::join_paths(self.path())?)
            .env("CARGO_ENCODED_RUSTFLAGS", self.encoded_rustflags())
            .envs(&self.variables))
    }

    fn encoded_rustflags(&self) -> String {
        let own = self.own_libraries.iter().flat_map(|folder| link_flags(folder));
        Vec::from_iter(self.rustflags.iter().cloned().chain(own)).join("\x1f")
    }

    fn set(&mut self, name: &str, value: String) {
        self.variables.insert(name.to_owned(), value);
    }

    fn add_prefix(&mut self, prefix: &Prefix) {
        for (name, folder) in [
            ("PKG_CONFIG_PATH", prefix.folder.join("lib/pkgconfig")),
            // In place of this machine's own folders, which no lock covers.
            ("PKG_CONFIG_LIBDIR", prefix.folder.join("share/pkgconfig")),
            ("CMAKE_PREFIX_PATH", prefix.folder.clone()),
        ] {
            let rest = self.variables.get(name).map(|rest| format!(":{rest}")).unwrap_or_default();
            self.set(name, text(&folder) + &rest);
        }
        self.programs.splice(0..0, prefix.program_folders());
    }

    fn add_toolkit(&mut self, toolkit: &Prefix, shared: &Prefix, archs: &ArchList) -> Result<()> {
        let (cmake, home) = (cmake_architectures(archs), compilers::cuda_home(toolkit)?);
        for (names, value) in [
            (&["NVCC", "CUDACXX"][..], text(&home.join("bin/nvcc"))),
            (&["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"], text(&home)),
            (&["CUDA_LIBRARY_PATH", "CUDA_TOOLKIT_PATH", "CUDA_TOOLKIT_ROOT_DIR"], text(&home)),
            (&["NVCC_CCBIN", "CUDAHOSTCXX"], text(&shared.tool("g++"))),
            (&["CUDAARCHS", "CMAKE_CUDA_ARCHITECTURES"], cmake),
            (&["TORCH_CUDA_ARCH_LIST"], torch_arch_list(archs)),
            (&["ARCHFIT_GENCODE"], gencode_arguments(archs).join(" ")),
        ] {
            names.iter().for_each(|name| self.set(name, value.clone()));
        }
        self.own_libraries.push(toolkit.cuda_target().join("lib/stubs"));
        // As `gcc`, a cross-compiler would also be given what build scripts make for this machine.
        self.programs
            .splice(0..0, [shared.for_this_machine().plain_compiler_folder(), home.join("bin")]);
        Ok(())
    }
}

/// Where rustup's `rust-src` is installed, rustc names its files in place of the usual ones.
fn rust_sources(ask_rustc: impl Fn(&str) -> Result<String>) -> Result<Option<(PathBuf, String)>> {
    let sysroot = ask_rustc("--print=sysroot")?;
    let sources = Path::new(&sysroot).join("lib/rustlib/src/rust");
    if !sources.exists() {
        return Ok(None);
    }
    let version = ask_rustc("-vV")?;
    let commit = version.lines().find_map(|line| line.strip_prefix("commit-hash: "));
    Ok(Some((sources, format!("/rustc/{}", commit.unwrap_or("unknown")))))
}

/// Through `-Xlinker`, because `-Wl` would split a path at a comma.
fn link_flags(folder: &Path) -> [String; 3] {
    let folder = folder.display();
    [format!("-L{folder}"), "-Xlinker".to_owned(), format!("-rpath-link={folder}")]
        .map(|argument| format!("-Clink-arg={argument}"))
}

/// The lowest arch, as the bare number that most build scripts can parse. cudaforge would turn that
/// into code for one GPU, so it is told of a family.
fn compute_cap(root: &Path, archs: &ArchList) -> String {
    match archs.sass.first() {
        Some(target) if target.suffix == Suffix::Family && cargo::has_locked(root, "cudaforge") => {
            target.to_string()
        }
        lowest => lowest.map(|target| target.capability.sm().to_string()).unwrap_or_default(),
    }
}

fn cmake_architectures(archs: &ArchList) -> String {
    // In CMake a bare number means machine code and PTX.
    let entry = |target: &Target| {
        format!("{target}{}", if archs.ptx.contains(target) { "" } else { "-real" })
    };
    archs.sass.iter().map(entry).collect::<Vec<_>>().join(";")
}

fn torch_arch_list(archs: &ArchList) -> String {
    let entry = |target: &Target| {
        let suffix = match target.suffix {
            Suffix::None => "",
            Suffix::Specific => "a",
            Suffix::Family => "f",
        };
        format!(
            "{}{suffix}{}",
            target.capability,
            if archs.ptx.contains(target) { "+PTX" } else { "" }
        )
    };
    archs.sass.iter().map(entry).collect::<Vec<_>>().join(";")
}

/// Fills in the placeholders. No shell is involved.
pub(super) fn expand(value: &str, root: &Path, toolchain: &Toolchain) -> String {
    value
        .replace("${prefix}", &text(&toolchain.shared.folder))
        .replace(
            "${variant-prefix}",
            &text(&toolchain.own.as_ref().unwrap_or(&toolchain.shared).folder),
        )
        .replace("${build-prefix}", &text(&toolchain.shared.for_this_machine().folder))
        .replace("${workspace}", &text(root))
}

fn text(path: &Path) -> String {
    path.display().to_string()
}
