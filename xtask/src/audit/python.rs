//! What is known of Python distributions: which hold GPU code, which CUDA each needs, and which
//! are CPU builds.

use std::collections::{BTreeMap, BTreeSet};

use archfit::binary::gpu_libraries::{VersionedName, is_nvidias};
use archfit::binary::opened::Framework;
use archfit::text::file_name;

use super::libraries::folder;
use super::{Audited, Subject};
use crate::image::packages::{Installation, Installed};
use crate::locks::{Manager, normalise};
use crate::support::finding::Finding;

/// A distribution that is a CPU build unless one of these folders has GPU code, and what to install.
const CPU_BUILDS: [(&str, &[&str], &str); 8] = [
    ("faiss-cpu", &["faiss"], "faiss-gpu"),
    ("jaxlib", &["jaxlib", "jax_plugins", "jax_cuda"], "jax[cuda12] or jax[cuda13]"),
    ("llama-cpp-python", &["llama_cpp", "lib/"], "a build with CMAKE_ARGS=-DGGML_CUDA=on"),
    ("mxnet", &["mxnet"], "its CUDA build"),
    ("onnxruntime", &["onnxruntime"], "onnxruntime-gpu"),
    ("paddlepaddle", &["paddle/"], "paddlepaddle-gpu"),
    ("tensorflow-cpu", &["tensorflow/"], "tensorflow[and-cuda]"),
    ("xgboost-cpu", &["xgboost"], "xgboost"),
];

impl Subject<'_> {
    /// The distribution of the file at `path` or, where nothing lists it, its package's folder.
    pub(super) fn distribution_of(&self, path: &str) -> Option<String> {
        let name = match self.whole.distribution_of(path).filter(|it| it.ends_with("-info")) {
            Some(record) => file_name(record).split('-').next()?,
            None => path.rsplit_once("-packages/")?.1.split_once('/')?.0,
        };
        Some(normalise(name.trim_end_matches(".libs").trim_end_matches(".egg")))
    }
}

/// `earlier` are the findings about single files, which need no repeating.
pub(super) fn check(subject: &Subject, audited: &Audited, earlier: &[Finding]) -> Vec<Finding> {
    let mut findings = absent_majors(subject, earlier);
    for Installation { package, record } in distributions(&audited.installed) {
        let site = folder(folder(record));
        let code_in = |start: &str| {
            let (start, files) = (format!("{site}/{start}"), audited.coverage.report.files.iter());
            files.filter(|file| file.path.starts_with(&start)).max_by_key(|file| file.containers)
        };
        let (name, version) = (&package.name, &package.version);
        let is_condas =
            subject.contents.file(&format!("{site}/../../../conda-meta/history")).is_some()
                && audited.installed.packages.contains_key(&(Manager::Conda, name.clone()));
        if let Some(framework) = Framework::of(name, version, !is_condas && !version.contains('+'))
            && (name.starts_with("jax") || code_in(&format!("{}/", framework.folder)).is_some())
        {
            findings.extend(unopened(subject, &framework, &format!("{name} {version}"), record));
        }

        let known = CPU_BUILDS.iter().find(|(cpu_build, ..)| cpu_build == name);
        let has_plugin = name == "jaxlib"
            && distributions(&audited.installed).any(|it| it.package.name.starts_with("jax-cuda"));
        let instead = match known {
            // conda keeps a package's GPU code outside site-packages.
            Some(_) if is_condas || has_plugin => continue,
            Some((_, folders, _)) if folders.iter().any(|it| code_in(it).is_some()) => continue,
            Some((.., instead)) => instead,
            None if version.contains("+cpu") => "its CUDA build",
            None => continue,
        };
        let message = format!("{name} {version} is a CPU build, and will not use the GPU");
        let hint = format!("install {instead} in its place, or {}", subject.how_to_waive(record));
        findings.push(Finding::warning(message, hint).about(record));
    }
    findings
}

fn distributions(installed: &Installed) -> impl Iterator<Item = &Installation> {
    let pythons = installed.packages.iter().filter(|((manager, _), _)| *manager == Manager::Python);
    pythons.flat_map(|(_, copies)| copies)
}

/// These frameworks look in NVIDIA's wheels by themselves, so a library counts in any folder.
fn unopened(
    subject: &Subject,
    framework: &Framework,
    title: &str,
    record: &str,
) -> Option<Finding> {
    let names = framework.opens.iter().map(String::as_str);
    let missing = Vec::from_iter(names.filter(|soname| !subject.libraries.has(soname))).join(", ");
    (!missing.is_empty()).then(|| {
        let message = format!("{title} opens {missing} at run time, which the image lacks");
        let hint =
            format!("install {}, or {}", framework.requirement, subject.how_to_waive(record));
        Finding::error(message, hint).about(record)
    })
}

/// A single library that is absent may be optional, as CuPy's cuDNN is. A whole CUDA major is not.
fn absent_majors(subject: &Subject, earlier: &[Finding]) -> Vec<Finding> {
    let major = |name: &str| VersionedName::of(name).map(|name| name.toolkit.major);
    let is_real = |name: &&str| !name.starts_with("libcupti");
    let present = BTreeSet::from_iter(subject.libraries.names().filter(is_real).filter_map(major));
    let mut linked: BTreeMap<String, Vec<(&str, &str, u32)>> = BTreeMap::new();
    for (path, file) in subject.contents.files() {
        for (soname, major) in file.links().filter_map(|name| Some((name, major(name)?))) {
            if !is_nvidias(path)
                && subject.is_run(path)
                && let Some(distribution) = subject.distribution_of(path)
            {
                linked.entry(distribution).or_default().push((path, soname, major));
            }
        }
    }
    for path in earlier.iter().filter(|it| it.is_error()).filter_map(|it| it.file.as_ref()) {
        if let Some(distribution) = subject.distribution_of(path) {
            linked.remove(&distribution);
        }
    }
    linked.retain(|_, links| !links.iter().any(|(.., major)| present.contains(major)));

    let finding = |(name, links): (String, Vec<(&str, &str, u32)>)| {
        let (path, soname, major) = links[0];
        let message = format!(
            "{name} is built for CUDA {major}, and the image has no library of that major: {path} links {soname}"
        );
        let hint = match present.last() {
            Some(other) => {
                format!("install its build for CUDA {other}, or CUDA {major}'s libraries")
            }
            None => format!("install CUDA {major}'s libraries, or {}", subject.how_to_waive(path)),
        };
        Finding::error(message, hint).about(path)
    };
    linked.into_iter().map(finding).collect()
}
