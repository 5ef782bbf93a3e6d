//! The GPUs that an image's bytes serve, whatever it claims, and an arch list that says so.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use archfit::gpu::{
    AMD_GENERATIONS, ArchList, Branch, Capability, Chip, FUTURE_GPU, Fit, Generation, Gfx, Suffix,
    Target, Vendor, claims_on,
};
use archfit::gpu_code::{GpuCode, Kind};
use archfit::inspect::{Cause, FileReport, Inspection, Question, Report, Row, Verdict};

use super::{Claim, Subject, variables};
use archfit::binary::gpu_libraries::is_nvidias;

/// That of CUDA 9, the oldest toolkit that is known. It stands in where the code names none.
const OLDEST_DRIVER: Branch = Branch(384);

pub struct Coverage {
    /// Whose GPUs it is claimed for or, without a claim, seems to be for.
    pub vendor: Vendor,
    /// It has a row for each generation, each claimed GPU, and the GPUs still to come.
    pub report: Report,
    /// The oldest driver for each GPU that the image runs on, wholly or partly.
    pub served: BTreeMap<Capability, Branch>,
    /// The same as the code has it, before NVIDIA's runtime is asked.
    pub supported: BTreeMap<Capability, Branch>,
    /// As a claim that its GPU code passes.
    pub archs: ArchList,
    /// AMD's GPUs that it runs on, wholly or partly.
    pub amd_served: BTreeSet<Gfx>,
    /// Those that its GPU code passes a claim of.
    pub amd_passing: BTreeSet<Gfx>,
    /// A file with GPU code, if all such files are in caches or packed, and none is installed.
    pub stored_code: Option<String>,
}

impl Coverage {
    /// Of the files that are installed and not waived.
    pub(super) fn new(subject: &Subject) -> Self {
        let (whole, stored) = (Self::of(subject, &subject.whole), &subject.stored);
        let is_cpu = subject.claim == Some(&Claim::Cpu);
        let is_stored = |file: &FileReport| stored.has(outermost(&file.path));
        if let Some(first) = whole.files().next()
            && !is_cpu
            && whole.files().all(is_stored)
        {
            let installed =
                subject.inspection(|path| !subject.is_waived(path) && !stored.has(path));
            let stored_code = Some(first.path.clone());
            return Self { stored_code, ..Self::of(subject, &installed) };
        }
        if subject.waivers.is_empty() {
            return whole;
        }
        // A waiver of all its GPU code does not make it serve any GPU, nor make it a CPU image.
        let rest = Self::of(subject, &subject.inspection(|path| !subject.is_waived(path)));
        if is_cpu || rest.has_code() == whole.has_code() { rest } else { whole }
    }

    fn of(subject: &Subject, inspection: &Inspection) -> Self {
        let platform = subject.target.platform;
        let known = Generation::on(platform).iter().map(|generation| generation.capability);
        let mut gpus: BTreeSet<Capability> = known.chain([FUTURE_GPU]).collect();
        if let Some(Claim::Gpus(archs)) = subject.claim {
            gpus.extend(claims_on(archs, platform).iter().map(|claim| claim.gpu));
        }
        let mut report = inspection.report(&Question::of_chips(gpus.iter().copied()));
        let amd_gpus = amd_gpus(subject, &report);
        if !amd_gpus.is_empty() {
            let all = gpus
                .iter()
                .map(|&gpu| Chip::from(gpu))
                .chain(amd_gpus.iter().map(|&gpu| gpu.into()));
            report = inspection.report(&Question::of_chips(all));
        }
        let serving = report.generations.iter().filter(|row| is_served(row));
        let mut coverage = Self {
            vendor: subject
                .claim
                .and_then(Claim::vendor)
                .unwrap_or_else(|| likely_vendor(subject, &report)),
            amd_served: serving.filter_map(|row| row.gpu.gfx()).collect(),
            amd_passing: BTreeSet::new(),
            report,
            served: BTreeMap::new(),
            supported: BTreeMap::new(),
            archs: ArchList::default(),
            stored_code: None,
        };
        if !coverage.has_code() {
            return coverage;
        }
        let conditions = variables::conditions(&subject.image.config.config);
        for row in &mut coverage.report.generations {
            let (true, Chip::Nvidia(gpu)) = (is_served(row), row.gpu) else { continue };
            let floor = row.min_driver.max(Branch::first_for(gpu)).unwrap_or(OLDEST_DRIVER);
            coverage.supported.insert(gpu, floor);
            let admitted = variables::first_admitted(&conditions, gpu, floor);
            coverage.served.extend(admitted.map(|driver| (gpu, driver)));
            if admitted != Some(floor) {
                row.min_driver = admitted;
                row.limited_by = conditions.first().map(|condition| condition.name.to_owned());
                row.verdict = if admitted.is_some() { row.verdict } else { Verdict::No };
            }
        }
        match coverage.vendor {
            Vendor::Nvidia => coverage.archs = passing_claim(subject, inspection, gpus),
            Vendor::Amd => coverage.amd_passing = passing_targets(inspection, &coverage.amd_served),
        }
        coverage
    }

    /// Those with code for the vendor's GPUs that a program may run.
    pub fn files(&self) -> impl Iterator<Item = &FileReport> {
        files_for(&self.report, self.vendor)
    }

    pub fn has_code(&self) -> bool {
        self.files().next().is_some()
    }

    pub fn row(&self, gpu: impl Into<Chip> + Copy) -> Option<&Row> {
        self.report.generations.iter().find(|row| row.gpu == gpu.into())
    }

    /// The widest claim that its GPU code passes, if there is one.
    pub fn claim(&self) -> Option<Claim> {
        match self.vendor {
            Vendor::Nvidia => {
                (self.archs != ArchList::default()).then(|| Claim::shortest(&self.archs))
            }
            Vendor::Amd => {
                (!self.amd_passing.is_empty()).then(|| Claim::Amd(self.amd_passing.clone()))
            }
        }
    }
}

pub(super) fn files_for(report: &Report, vendor: Vendor) -> impl Iterator<Item = &FileReport> {
    report.files.iter().filter(move |file| file.is_judged && file.vendors.contains(&vendor))
}

fn is_served(row: &Row) -> bool {
    matches!(row.verdict, Verdict::Yes | Verdict::Partly)
}

/// None, unless the image has code for one or a claim of one.
fn amd_gpus(subject: &Subject, report: &Report) -> BTreeSet<Gfx> {
    let mut gpus = BTreeSet::new();
    if let Some(Claim::Amd(claimed)) = subject.claim {
        gpus.extend(claimed);
    } else if files_for(report, Vendor::Amd).next().is_none() {
        return gpus;
    }
    gpus.extend(report.files.iter().flat_map(|file| &file.gfx).flat_map(|target| target.chips()));
    gpus.extend(AMD_GENERATIONS.iter().map(|known| known.gfx));
    gpus
}

/// Wheels such as bitsandbytes bring both vendors' code into either's image, so the runtime decides.
fn likely_vendor(subject: &Subject, report: &Report) -> Vendor {
    let has_code = |vendor| files_for(report, vendor).next().is_some();
    let serves_nvidia =
        report.generations.iter().any(|row| row.gpu.gfx().is_none() && is_served(row));
    let has = |soname| subject.libraries.has(soname);
    let has_only_hip = has("libamdhip64.so") && !(serves_nvidia && has("libcudart.so"));
    match has_code(Vendor::Amd) && (!has_code(Vendor::Nvidia) || has_only_hip) {
        true => Vendor::Amd,
        false => Vendor::Nvidia,
    }
}

/// Those of `gpus` that every file passes.
pub(super) fn passing_targets(inspection: &Inspection, gpus: &BTreeSet<Gfx>) -> BTreeSet<Gfx> {
    let report = inspection.report(&Question::of_claim(gpus.iter().copied()));
    let rows = report.generations.iter().take(gpus.len());
    rows.filter(|row| is_reached(row)).filter_map(|row| row.gpu.gfx()).collect()
}

/// The widest claim that every file passes.
fn passing_claim(
    subject: &Subject,
    inspection: &Inspection,
    gpus: BTreeSet<Capability>,
) -> ArchList {
    let report = inspection.report(&Question::of_claim(gpus));
    let rows = report.generations.iter().filter(|row| is_reached(row) && row.min_driver.is_some());
    let reached = BTreeSet::from_iter(rows.filter_map(|row| row.gpu.capability()));
    let judged = files_for(&report, Vendor::Nvidia).map(|file| &*file.path);
    let files = judged.filter_map(|it| Some((it, subject.contents.file(it)?.findings.gpu_code()?)));
    let archs = arch_list(&Vec::from_iter(files), &report, &reached);

    // The list may claim a GPU that has no row, such as one of another platform.
    let claimed = claims_on(&archs, subject.target.platform).into_iter().map(|claim| claim.gpu);
    let unasked = Vec::from_iter(claimed.filter(|gpu| !reached.contains(gpu)));
    let passes = unasked.is_empty()
        || inspection.report(&Question::of_claim(unasked)).generations.iter().all(is_reached);
    if passes { archs } else { subject.passing(inspection, &archs) }
}

/// A file that was not read leaves the verdict open, but not what the others hold.
pub(super) fn is_reached(row: &Row) -> bool {
    row.reasons.iter().all(|reason| {
        reason.verdict == Verdict::Partly
            || matches!(reason.cause, Cause::Unread | Cause::Overwritten)
    })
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
        let asked = report.generations.iter().filter_map(|row| row.gpu.capability());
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
