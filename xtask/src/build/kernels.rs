//! Compiles a variant's kernels with its own nvcc, for exactly its arch list.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use archfit::catalog::GpuSupport;
use archfit::gpu::ArchList;
use indexmap::IndexMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use xshell::{Cmd, Shell};

use super::environment::NVCC_FLAG_VARIABLES;
use super::{Plan, compilers};
use crate::oci::Digest;
use crate::support::{cache, files, progress, tool};
use crate::toolchain::Toolchain;
use crate::workspace::Paths;

const WORKSPACE_LINK: &str = "workspace";
const HEADER: &str = "kernel.h";

/// A variant's kernels, by their names in the pack.
#[derive(Default)]
pub struct Kernels(BTreeMap<String, Kernel>);

#[derive(Clone)]
struct Kernel {
    fatbin: Vec<u8>,
    /// Where nvcc's script has left what each cubin was assembled from.
    ptx: PathBuf,
}

/// What a cached fatbin was made from.
#[derive(Serialize, Deserialize)]
struct Stamp {
    fatbin: Digest,
    inputs: Inputs,
}

impl Kernels {
    pub fn fatbins(&self) -> BTreeMap<String, Vec<u8>> {
        self.0.iter().map(|(name, kernel)| (name.clone(), kernel.fatbin.clone())).collect()
    }

    pub fn ptx_folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.values().map(|kernel| &kernel.ptx)
    }
}

/// One source, for one toolchain and arch list.
struct Job<'a> {
    plan: &'a Plan<'a>,
    gpu: &'a GpuSupport,
    folder: &'a Path,
    source: &'a str,
}

/// One item for each plan. nvcc has long stretches on one core, so the jobs run side by side.
pub(super) fn compile(paths: &Paths, plans: &[Plan]) -> Result<Vec<Kernels>> {
    let cache = paths.work().join("kernels");
    let (mut jobs, mut wanted) = (IndexMap::new(), Vec::new());
    for (index, plan) in plans.iter().enumerate() {
        let Some(gpu) = &plan.variant.gpu else { continue };
        files::write(&cache.join("probe.cu"), archfit::pack::PROBE_SOURCE.as_bytes())?;
        for (name, source) in plan.variant.fatbins() {
            let (folder, source) =
                source.map_or((&cache, "probe.cu"), |source| (&paths.root, source));
            let key =
                cache::key(&(tool::identity()?, &plan.toolchain), &(folder, source, &gpu.archs));
            let job = jobs.entry(cache.join(key.short()));
            wanted.push((index, name, job.index()));
            job.or_insert(Job { plan, gpu, folder, source });
        }
    }
    let jobs = Vec::from_iter(jobs);
    let results: Vec<Result<Kernel>> =
        jobs.par_iter().with_max_len(1).map(|(output, job)| job.run(output)).collect();
    let compiled: Vec<Kernel> = results.into_iter().collect::<Result<_>>()?;
    let mut all = Vec::from_iter(plans.iter().map(|_| Kernels::default()));
    for (index, name, job) in wanted {
        all[index].0.insert(name, compiled[job].clone());
    }
    Ok(all)
}

impl Job<'_> {
    fn run(&self, output: &Path) -> Result<Kernel> {
        let Self { plan: Plan { variant, toolchain, .. }, gpu, folder, source } = self;
        if let Some(kernel) = cached(output) {
            return Ok(kernel);
        }
        let name = &variant.name;
        let _step = progress::step(
            "Compiling",
            format_args!("{source} for {name} with nvcc {}", gpu.toolkit),
        );
        nvcc(folder, source, &gpu.archs, toolchain, output)
            .with_context(|| format!("cannot compile {source} for {name}"))
    }
}

pub fn gencode_arguments(archs: &ArchList) -> Vec<String> {
    let sass =
        archs.sass.iter().map(|target| format!("-gencode=arch=compute_{target},code=sm_{target}"));
    let ptx = archs
        .ptx
        .iter()
        .map(|target| format!("-gencode=arch=compute_{target},code=compute_{target}"));
    sass.chain(ptx).collect()
}

fn cached(output: &Path) -> Option<Kernel> {
    let stamp: Stamp =
        serde_json::from_slice(&files::read(&output.with_extension("json")).ok()?).ok()?;
    let fatbin = files::read(&output.with_extension("fatbin")).ok()?;
    let is_current = stamp.inputs.are_current() && Digest::of(&fatbin) == stamp.fatbin;
    is_current.then_some(Kernel { fatbin, ptx: output.with_extension("ptx") })
}

fn nvcc(
    folder: &Path,
    source: &str,
    archs: &ArchList,
    toolchain: &Toolchain,
    output: &Path,
) -> Result<Kernel> {
    // nvcc hands its source's real path to a shell, and hashes it into the kernels' names. So it
    // compiles nothing, in a folder of its own, and the source comes in as a header.
    let (scratch, ptx) = (tempfile::tempdir()?, output.with_extension("ptx"));
    files::remove_folder(&ptx)?;
    symlink(folder, scratch.path().join(WORKSPACE_LINK))?;
    let header = format!("#include \"{}\"\n", Path::new(WORKSPACE_LINK).join(source).display());
    files::write(&scratch.path().join(HEADER), header.as_bytes())?;

    let started = SystemTime::now();
    let shell = Shell::new()?;
    shell.change_dir(scratch.path());
    let toolkit = toolchain.own.as_ref().context("the lock has no toolkit")?;
    let nvcc = shell.cmd(compilers::cuda_home(toolkit)?.join("bin/nvcc"));
    let result = (NVCC_FLAG_VARIABLES.into_iter().fold(nvcc, Cmd::env_remove))
        .env(compilers::PTX_VARIABLE, &ptx)
        .args(["--fatbin", "--threads=0", "-Wno-deprecated-gpu-targets", "-ccbin"])
        .arg(toolchain.shared.for_this_machine().tool("g++"))
        .args(gencode_arguments(archs))
        .args(["-MD", "-MT", "fatbin", "-MF", "rule", "-o", "fatbin"])
        .args(["-include", HEADER, "-x", "cu", "/dev/null"])
        .ignore_status()
        .output()?;
    let messages =
        String::from_utf8_lossy(&[result.stdout, result.stderr].concat()).trim().to_owned();
    ensure!(result.status.success(), "nvcc failed:\n{messages}");
    if !messages.is_empty() {
        progress::line(messages);
    }

    let kernel = Kernel { fatbin: files::read(&scratch.path().join("fatbin"))?, ptx };
    files::write(&output.with_extension("fatbin"), &kernel.fatbin)?;
    let rule = String::from_utf8_lossy(&files::read(&scratch.path().join("rule"))?).into_owned();
    let real_path = |path: String| {
        let path = path.trim_start_matches("./");
        let below = Path::new(path).strip_prefix(WORKSPACE_LINK);
        (![HEADER, "/dev/null"].contains(&path))
            .then(|| folder.join(below.unwrap_or(path.as_ref())))
    };
    let read: Vec<PathBuf> = (prerequisites(&rule).filter_map(real_path))
        .filter(|path| !toolchain.prefixes().any(|prefix| prefix.holds(path)))
        // The probe is part of this tool, and so of the key.
        .filter(|path| path.parent() != output.parent())
        .collect();
    if let Some(inputs) = Inputs::record(&read, started) {
        let stamp = Stamp { fatbin: Digest::of(&kernel.fatbin), inputs };
        files::write(&output.with_extension("json"), &serde_json::to_vec(&stamp)?)?;
    }
    Ok(kernel)
}

/// nvcc writes a Make rule with one path a line.
fn prerequisites(rule: &str) -> impl Iterator<Item = String> {
    let paths = rule.split_once(':').unwrap_or_default().1.lines();
    paths
        .map(|line| line.trim_end_matches('\\').trim().replace("\\ ", " "))
        .filter(|path| !path.is_empty())
}

/// The files on which a compile depended: each one's digest, or `None` for one that was not there.
#[derive(Serialize, Deserialize)]
struct Inputs(BTreeMap<PathBuf, Option<Digest>>);

impl Inputs {
    /// `read` is what the compiler read, apart from the toolchain's headers. `None` means that the
    /// result must not be cached.
    ///
    /// A file that the compiler looked for and did not find matters too: `__has_include` may ask
    /// for it, or it may hide one of the toolkit's headers. Such a name is in quotes somewhere.
    fn record(read: &[PathBuf], started: SystemTime) -> Option<Self> {
        let folders: BTreeSet<&Path> = read.iter().filter_map(|path| path.parent()).collect();
        let mut paths: BTreeSet<PathBuf> = read.iter().cloned().collect();
        for path in read {
            let text = String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned();
            if probes_a_computed_name(&text) {
                return None;
            }
            let directives =
                text.lines().filter(|line| line.contains('#') || line.contains("include"));
            for name in directives.flat_map(|line| line.split('"').skip(1).step_by(2)) {
                paths.extend(folders.iter().map(|folder| folder.join(name)));
            }
        }
        // A file that was saved during the compile may not be the one that nvcc read.
        if paths.iter().any(|path| path.is_file() && files::was_changed_since(path, started)) {
            return None;
        }
        Some(Self(paths.into_iter().map(|path| (path.clone(), digest(&path))).collect()))
    }

    fn are_current(&self) -> bool {
        self.0.iter().all(|(path, then)| digest(path) == *then)
    }
}

fn digest(path: &Path) -> Option<Digest> {
    path.is_file().then(|| Digest::of_file(path).ok())?
}

/// Whether `__has_include` is given a macro, whose value only the compiler knows.
fn probes_a_computed_name(text: &str) -> bool {
    let mut arguments = text
        .split("__has_include")
        .skip(1)
        .filter_map(|rest| rest.trim_start_matches("_next").trim_start().strip_prefix('('));
    arguments.any(|argument| !argument.trim_start().starts_with(['"', '<']))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::{Duration, SystemTime};

    use super::Inputs;

    #[test]
    fn a_header_that_appears_later_is_a_change() {
        for (source, header, is_change) in [
            ("#if __has_include(\"tuning.h\")\n#endif", "tuning.h", true),
            (
                "#if defined(__has_include) && \\\n __has_include( \"tuning.h\" )\n#endif",
                "tuning.h",
                true,
            ),
            ("#include \"cuda_fp16.h\"", "cuda_fp16.h", true),
            ("#if __has_include(\"tuning.h\")\n#endif", "other.h", false),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let read = [folder.path().join("kernel.cu")];
            fs::write(&read[0], source).unwrap();
            let inputs = Inputs::record(&read, SystemTime::now() + Duration::from_secs(1)).unwrap();
            assert!(inputs.are_current());
            fs::write(folder.path().join(header), "").unwrap();
            assert_eq!(inputs.are_current(), !is_change, "{source} and {header}");
        }
    }

    #[test]
    fn a_probe_for_a_macro_is_never_cached() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "#if __has_include(QUOTE(TUNING))\n#endif").unwrap();
        assert!(Inputs::record(&[file.path().to_owned()], SystemTime::now()).is_none());
    }
}
