//! The GPUs that an image's bytes serve, whatever it claims, and an arch list that says so.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use archfit::gpu::{
    ArchList, Branch, Capability, FUTURE_GPU, Fit, GENERATIONS, Suffix, Target, claims,
};
use archfit::gpu_code::{GpuCode, Kind};
use archfit::inspect::{Inspection, Question, Reason, Report, Row, Verdict};

use crate::image::contents::Contents;
use crate::image::cuda_names::is_nvidias;

/// That of CUDA 9, the oldest toolkit that is known. It stands in where the code names none.
const OLDEST_DRIVER: Branch = Branch(384);

pub struct Coverage {
    /// It has a row for each generation, each claimed GPU, and the GPUs still to come.
    pub report: Report,
    /// The oldest driver for each GPU that the image runs on, wholly or partly.
    pub served: BTreeMap<Capability, Branch>,
    pub archs: ArchList,
    pub overwrites: Vec<Reason>,
}

impl Coverage {
    pub fn new(inspection: &Inspection, contents: &Contents, claimed: Option<&ArchList>) -> Self {
        let known = GENERATIONS.iter().map(|generation| generation.capability);
        let claimed = claimed.into_iter().flat_map(claims).map(|claim| claim.gpu);
        let gpus: BTreeSet<Capability> = known.chain(claimed).chain([FUTURE_GPU]).collect();
        let report =
            inspection.report(&Question::new(gpus.into_iter().map(Into::into).collect(), None));

        let mut served = BTreeMap::new();
        let mut reached = BTreeSet::new();
        for row in report.generations.iter().filter(|_| !report.files.is_empty()) {
            if matches!(row.verdict, Verdict::Yes | Verdict::Partly) {
                let floor = row.min_driver.max(Branch::first_for(row.capability));
                served.insert(row.capability, floor.unwrap_or(OLDEST_DRIVER));
            }
            // A file that was not read leaves the verdict open, but not what the others hold.
            reached.extend((row.runs && row.min_driver.is_some()).then_some(row.capability));
        }
        let listed = report.files.iter().map(|file| &*file.path);
        let files = listed.filter_map(|path| Some((path, &contents.file(path)?.gpu_code)));
        let archs = arch_list(&Vec::from_iter(files), &report, &reached);
        Self { report, served, archs, overwrites: inspection.overwrites() }
    }

    pub fn has_code(&self) -> bool {
        !self.report.files.is_empty()
    }

    pub fn row(&self, gpu: Capability) -> Option<&Row> {
        self.report.generations.iter().find(|row| row.capability == gpu)
    }
}

/// The file in the image, for a path that leads into an archive.
pub(super) fn outermost(path: &str) -> &str {
    path.split("!/").next().unwrap_or(path)
}

/// The list that the image's own program was compiled for, cut to the GPUs that all files reach.
/// Many lists reach the same GPUs, and this is the one that its makers would recognise.
fn arch_list(
    files: &[(&str, &GpuCode)],
    report: &Report,
    reached: &BTreeSet<Capability>,
) -> ArchList {
    let fits = |archs: &ArchList| {
        let asked = report.generations.iter().map(|row| row.capability);
        BTreeSet::from_iter(asked.filter(|&gpu| archs.fit(gpu) == Fit::Yes))
    };
    let candidates = files.iter().map(|&(path, code)| (path, usual_targets(code), code));
    let main = candidates.min_by_key(|(path, archs, code)| {
        let own = fits(archs);
        (!own.is_superset(reached), is_nvidias(path), own.len(), Reverse(code.containers.len()))
    });
    let mut archs = main.map(|(_, archs, _)| archs).unwrap_or_default();

    let is_true = |alone: ArchList| !fits(&alone).is_empty() && fits(&alone).is_subset(reached);
    let machine_code = |target| ArchList { sass: [target].into(), ptx: [].into() };
    archs.sass.retain(|&target| is_true(machine_code(target)));
    let portable = |target| ArchList { sass: [].into(), ptx: [target].into() };
    archs.ptx.retain(|&target| is_true(portable(target)));
    // Otherwise each GPU that only PTX reaches would be listed as if it had been compiled for.
    if archs.fit(FUTURE_GPU) != Fit::Yes {
        let last = archs.sass.iter().rfind(|target| target.suffix == Suffix::None).copied();
        archs.ptx.extend(last.filter(|&target| is_true(portable(target))));
    }
    for &capability in reached {
        if archs.fit(capability) == Fit::Yes {
            continue;
        } else if capability == FUTURE_GPU {
            archs.ptx.extend(archs.sass.last().filter(|last| last.suffix == Suffix::None).copied());
        } else {
            let plain = Target { capability, suffix: Suffix::None };
            let suffix = if is_true(machine_code(plain)) { Suffix::None } else { Suffix::Specific };
            archs.sass.insert(Target { capability, suffix });
        }
    }
    archs
}

/// The targets that most of a file's modules have. The others are extras for single GPUs.
fn usual_targets(code: &GpuCode) -> ArchList {
    let modules: Vec<_> = code.containers.iter().filter(|module| module.is_runnable()).collect();
    let is_usual = |target: Target, is_sass: bool| {
        let holders = modules.iter().filter(|module| {
            let mut entries = module.entries.iter();
            entries.any(|entry| entry.target == target && (entry.kind == Kind::Sass) == is_sass)
        });
        holders.count() * 2 > modules.len()
    };
    let mut archs = code.archs();
    archs.sass.retain(|&target| is_usual(target, true));
    archs.ptx.retain(|&target| is_usual(target, false));
    archs
}
