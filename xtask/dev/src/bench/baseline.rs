//! What users do today: docker/baseline.Dockerfile under BuildKit, one build and one run a variant,
//! all variants at once, as `docker buildx bake` would have them.

use std::collections::BTreeSet;
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use xshell::Shell;

use archfit_xtask::internals::{
    Explain, Plan, Project, System, cargo, gencode_arguments, hinted, progress,
};
use archfit_xtask::oci::Digest;

const BUILDER: &str = "archfit-bench-builder";
/// What the Dockerfile's scripts and nvcc call, taken from this machine.
const PROGRAMS: [&str; 4] = ["/bin/sh", "/bin/cp", "/bin/mkdir", "/bin/rm"];

pub(super) struct Baseline {
    docker: String,
    /// The tag and the build arguments of each variant.
    builds: Vec<(String, Vec<String>)>,
}

/// `named`, or else the first `docker` on `PATH` that can build with BuildKit. A newer client needs
/// the buildx plugin for that.
pub(super) fn client(named: Option<&str>) -> Result<String> {
    let (shell, path) = (Shell::new()?, std::env::var_os("PATH").unwrap_or_default());
    let on_path = std::env::split_paths(&path).map(|it| it.join("docker").display().to_string());
    let clients = named.map_or_else(|| Vec::from_iter(on_path), |named| vec![named.to_owned()]);
    let has_buildkit = |client: &String| {
        let build = shell.cmd(client).env("DOCKER_BUILDKIT", "1").stdin("FROM scratch\nENV A=1");
        super::quietly(build.args(["build", "--output=type=tar,dest=-", "-"])).is_ok()
    };
    clients.into_iter().find(has_buildkit).explain(|| {
        hinted(
            "no Docker client here can build with BuildKit, which the baseline needs",
            "start Docker and install its buildx plugin, or name another client with --docker",
        )
    })
}

impl Baseline {
    /// Makes the builder image, unless the engine has it for this toolchain.
    pub fn prepare(project: &Project, docker: &str) -> Result<Self> {
        let shell = Shell::new()?;
        // The baseline builds offline, from what Cargo has downloaded here.
        let fetch = ["fetch", "--locked", "--target", System::host()?.rust_target];
        super::quietly(cargo::command(&shell, &project.paths.root).args(fetch))?;
        let rust = PathBuf::from(shell.cmd("rustc").args(["--print", "sysroot"]).read()?);
        let cargo = cargo_config2::Config::load_with_cwd(&project.paths.root)?;
        let cargo_home = cargo.cargo_home().context("there is no CARGO_HOME")?;
        let registry = ["registry/index", "registry/cache"].map(|folder| cargo_home.join(folder));
        let mut folders: BTreeSet<PathBuf> =
            [rust.join("bin"), rust.join("lib")].into_iter().chain(registry).collect();
        let crates = Digest::of_file(&project.paths.root.join("Cargo.lock"))?;
        let mut builds = Vec::new();
        for variant in &project.config.variants {
            let toolchain = Plan::prepare(project, variant, System::host()?)?.toolchain;
            folders.extend(toolchain.prefixes().map(|prefix| prefix.folder.clone()));
            let nvcc = variant.gpu.as_ref().zip(toolchain.own.as_ref()).map(|(gpu, toolkit)| {
                let gencode = gencode_arguments(&gpu.archs).join(" ");
                format!("{} --fatbin --threads=0 {gencode}", toolkit.nvcc().display())
            });
            let arguments = [
                format!("PREFIX={}", toolchain.shared.folder.display()),
                format!("RUST={}", rust.display()),
                format!("CARGO_HOME={}", cargo_home.display()),
                format!("CRATES={}", crates.short()),
                format!("FEATURES={}", variant.cargo.features.join(",")),
                format!("NVCC={}", nvcc.unwrap_or_default()),
                format!("VARIANT={}", variant.name),
            ];
            builds.push((
                format!("archfit-bench-baseline:{}", variant.name),
                arguments.map(|argument| format!("--build-arg={argument}")).into(),
            ));
        }

        let tag = format!("{BUILDER}:{}", Digest::of_debug(&(&folders, crates)).short());
        let retag = || shell.cmd(docker).args(["tag", &tag, BUILDER]).quiet().ignore_stderr().run();
        if retag().is_err() {
            let _step = progress::step("Importing", "the baseline's builder image");
            import(docker, &tag, &folders, &[rust.join("bin/rustc"), rust.join("bin/cargo")])?;
            retag()?;
        }
        Ok(Self { docker: docker.to_owned(), builds })
    }

    pub fn build_and_run(&self, workspace: &Path) -> Result<()> {
        super::side_by_side(&self.builds, |(tag, arguments)| {
            let shell = Shell::new()?;
            shell.change_dir(workspace);
            let build = shell.cmd(&self.docker).env("DOCKER_BUILDKIT", "1");
            let build = build.args(["build", "--file=docker/baseline.Dockerfile", "--tag", tag]);
            super::quietly(build.args(arguments).arg(".")).context("the baseline failed")?;
            super::quietly(shell.cmd(&self.docker).args(["run", "--rm", "--pull=never", tag]))
                .map(drop)
        })
    }
}

/// Everything keeps its path, because the toolchain's prefixes cannot be moved.
fn import(docker: &str, tag: &str, folders: &BTreeSet<PathBuf>, linked: &[PathBuf]) -> Result<()> {
    let listing = Shell::new()?.cmd("ldd").args(PROGRAMS).args(linked).read()?;
    let libraries = listing
        .split_whitespace()
        .filter(|word| word.starts_with('/') && word.contains(".so"))
        .map(Path::new);
    let is_system = |path: &&Path| !folders.iter().any(|folder| path.starts_with(folder));
    let files: BTreeSet<&Path> =
        libraries.filter(is_system).chain(PROGRAMS.map(Path::new)).collect();

    let mut import = Command::new(docker)
        .args(["import", "-", tag])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()?;
    let mut tar = tar::Builder::new(BufWriter::new(import.stdin.take().context("no stdin")?));
    tar.append_dir("tmp", "/tmp")?;
    for file in files {
        tar.append_path_with_name(file, file.strip_prefix("/")?)?;
    }
    tar.follow_symlinks(false);
    for folder in folders {
        tar.append_dir_all(folder.strip_prefix("/")?, folder)?;
    }
    drop(tar.into_inner()?.into_inner()?);
    ensure!(import.wait()?.success(), "{docker} could not import the builder image");
    Ok(())
}
