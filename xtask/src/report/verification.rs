//! What `verify` found out, as JSON or as text that is also Markdown.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use archfit::catalog::{Catalog, GpuSupport, Variant};
use archfit::cpu::CpuLevel;
use archfit::gpu::{ArchList, Branch, Chip, CudaVersion, FUTURE_GPU, Vendor};
use archfit::inspect::{Skipped, Verdict};
use archfit::text::printable;
use serde::{Serialize, Serializer};

use crate::audit::{Audited, Claim, Comparison};
use crate::image::program::{Program, Run};
use crate::image::record::Evidence;
use crate::oci::Digest;
use crate::report::{amd_table, gpu_table};
use crate::support::quote::{as_code, as_text};
use crate::trial::foreign::{Launch, Tried};

/// More names than this are left to the JSON.
const MOST_NAMES: usize = 40;

#[derive(Serialize)]
pub struct Verification {
    images: Vec<ImageReport>,
    packages: Comparison,
    coverage: Vec<CoverageRow>,
    /// The generations that no image is known to serve.
    #[serde(serialize_with = "as_names")]
    unserved: Vec<Chip>,
    /// For the README.
    table: String,
}

#[derive(Serialize)]
#[serde(untagged)]
enum CoverageRow {
    Nvidia(gpu_table::Row),
    Amd(amd_table::Row),
}

#[derive(Serialize)]
struct ImageReport {
    image: String,
    id: Digest,
    platform: String,
    claim: Option<String>,
    /// A claim that passes. `None` where there is none.
    covers: Option<String>,
    #[serde(flatten)]
    archs: ArchList,
    /// The Python distributions that hold GPU code.
    gpu_code_in: BTreeSet<String>,
    /// From an ELF note, if that is above the baseline.
    cpu_level: Option<CpuLevel>,
    cpu_level_set_by: Option<String>,
    notes: Vec<String>,
    #[serde(skip)]
    has_code: bool,
    /// What its code is for, whether or not that passes as a claim.
    #[serde(skip)]
    code_is_for: Option<Claim>,
    uid: Option<u32>,
    gid: Option<u32>,
    #[serde(flatten)]
    evidence: Evidence,
    launch: LaunchReport,
    #[serde(flatten)]
    program: Program,
    run: Option<Run>,
    generations: Vec<Generation>,
    skipped: Vec<Skipped>,
}

#[derive(Serialize)]
struct LaunchReport {
    result: &'static str,
    reason: Option<String>,
}

#[derive(Serialize)]
struct Generation {
    #[serde(flatten)]
    gpu: Chip,
    verdict: Verdict,
    min_driver: Option<Branch>,
    limited_by: Option<String>,
}

impl Verification {
    pub fn new(family: &[Audited], trials: &[Tried], packages: Comparison) -> Self {
        // The table takes only names and kinds from this. Its drivers are each GPU's own.
        let any = GpuSupport::new(CudaVersion { major: 0, minor: 0 }, ArchList::default());
        let variant = |image: &Audited| {
            let gpu = image.is_for_gpus().then(|| any.clone());
            Variant::new(image.name.clone(), vec![image.name.clone()], gpu)
        };
        let (for_amd, others): (Vec<_>, Vec<_>) =
            family.iter().partition(|image| image.vendor() == Some(Vendor::Amd));
        let catalog = Catalog::new(
            String::new(),
            String::new(),
            others.iter().copied().map(variant).collect(),
        );

        let platform = family[0].target.platform;
        let (mut rows, mut table) = gpu_table::filled(&catalog, platform, |row| {
            let gpu = row.capability.unwrap_or(FUTURE_GPU);
            for image in others.iter().filter(|image| image.is_for_gpus()) {
                row.min_driver.insert(image.name.clone(), image.offered().get(&gpu).copied());
                let verdict = image.coverage.row(gpu).map(|row| row.verdict);
                if let Some(verdict @ (Verdict::Partly | Verdict::Unknown)) = verdict
                    && image.is_meant_for(gpu)
                {
                    row.caveats.insert(image.name.clone(), verdict);
                }
            }
        });
        let unserved = rows.iter().filter(|row| row.min_driver.values().all(Option::is_none));
        let mut unserved =
            Vec::from_iter(unserved.filter_map(|row| row.capability).map(Chip::from));
        if !others.iter().any(|image| image.is_for_gpus()) {
            rows.clear();
            table.clear();
        }
        let mut coverage = Vec::from_iter(rows.into_iter().map(CoverageRow::Nvidia));
        if !for_amd.is_empty() {
            let rows = amd_table::rows(&for_amd);
            let own = amd_table::markdown(&for_amd, &rows);
            table = if table.is_empty() {
                unserved.clear();
                format!("{own}{}\n", gpu_table::what_to_pull(&catalog))
            } else {
                format!("{table}\n{own}")
            };
            unserved
                .extend(rows.iter().filter(|row| !row.is_served()).map(|it| Chip::from(it.target)));
            coverage.extend(rows.into_iter().map(CoverageRow::Amd));
        }
        Self {
            images: family.iter().zip(trials).map(ImageReport::new).collect(),
            packages,
            unserved,
            table,
            coverage,
        }
    }

    pub fn to_text(&self) -> String {
        let mut text = String::new();
        for image in &self.images {
            image.write(&mut text);
        }
        if self.images.len() > 1 {
            self.write_packages(&mut text);
        }
        if self.table.is_empty() {
            return text.trim_end().to_owned();
        }
        let unserved = Vec::from_iter(self.unserved.iter().filter_map(|gpu| gpu.describe()));
        let last = match &unserved[..] {
            [] => "Every generation of GPU has a tag.".to_owned(),
            _ => format!("No tag serves {}.", unserved.join(", ")),
        };
        format!("{text}\n{}\n{last}", self.table)
    }

    fn write_packages(&self, text: &mut String) {
        let Comparison { agreeing, differing, only_in_some, .. } = &self.packages;
        let excused = differing.iter().filter(|it| it.excused).map(|it| &*it.name);
        let _ = writeln!(text, "- Packages: {agreeing} agree, and {} differ", differing.len());
        let mut lists = vec![("may differ".to_owned(), Vec::from_iter(excused))];
        let mut by_images: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for package in only_in_some {
            let title = format!("only in {} ({})", package.images.join(", "), package.manager);
            by_images.entry(title).or_default().push(&package.name);
        }
        lists.extend(by_images);
        for (title, mut names) in lists.into_iter().filter(|(_, names)| !names.is_empty()) {
            let rest = names.split_off(names.len().min(MOST_NAMES)).len();
            let rest = if rest > 0 {
                format!(", and {rest} more that --json lists")
            } else {
                String::new()
            };
            let _ = writeln!(text, "  - {}: {}{rest}", shown(&title), shown(&names.join(", ")));
        }
    }
}

impl ImageReport {
    fn new((image, tried): (&Audited, &Tried)) -> Self {
        let (report, archs) = (&image.coverage.report, &image.coverage.archs);
        let is_whole = !report.skipped.iter().any(|skipped| skipped.may_hide_code);
        let covers = match image.coverage.has_code() {
            _ if !is_whole || !image.is_claimable => None,
            false => Some(Claim::Cpu),
            true => image.coverage.claim(),
        };
        let (evidence, result, reason) = match &tried.launch {
            Launch::Passed(evidence) => (evidence.clone(), "passed", None),
            Launch::Skipped(why) => (Evidence::Inspected, "skipped", Some(why.clone())),
            Launch::Failed => (Evidence::Inspected, "failed", None),
            Launch::NotNeeded => (Evidence::Inspected, "not-needed", None),
        };
        let known = report.generations.iter().filter(|row| {
            row.gpu != FUTURE_GPU.into() && row.gpu.vendor() == image.coverage.vendor
        });
        let generations = known.map(|row| Generation {
            gpu: row.gpu,
            verdict: row.verdict,
            min_driver: row.min_driver,
            limited_by: row.limited_by.clone(),
        });
        Self {
            image: image.name.clone(),
            id: image.id.clone(),
            platform: image.platform.to_string(),
            claim: image.claim.as_ref().map(Claim::to_string),
            covers: covers.as_ref().map(Claim::to_string),
            archs: archs.clone(),
            gpu_code_in: image.gpu_code_in.clone(),
            cpu_level: image.cpu_level.as_ref().map(|&(level, _)| level),
            cpu_level_set_by: image.cpu_level.as_ref().map(|(_, path)| path.clone()),
            notes: image.notes.clone(),
            has_code: image.coverage.has_code(),
            code_is_for: image.coverage.claim(),
            uid: image.user.uid,
            gid: image.user.gid,
            evidence,
            launch: LaunchReport { result, reason },
            program: tried.program.clone(),
            run: tried.run.clone(),
            generations: generations.collect(),
            skipped: report.skipped.clone(),
        }
    }

    fn write(&self, text: &mut String) {
        let was_read = !self.skipped.iter().any(|skipped| skipped.may_hide_code);
        let is_unsure = self.generations.iter().any(|it| it.verdict == Verdict::Unknown);
        let covers = match (&self.covers, &self.code_is_for) {
            (Some(covers), _) => covers.clone(),
            (_, Some(claim)) if !was_read => {
                format!("unknown; the files that were read cover {claim}")
            }
            _ if !was_read => "unknown, since some files were not read".to_owned(),
            _ if !self.has_code => {
                "no GPU, and it has too much of CUDA or ROCm for a CPU image".to_owned()
            }
            (_, Some(claim)) => {
                format!("no GPU until its findings are mended; its code is for {claim}")
            }
            _ if is_unsure => {
                "unknown, since the bytes do not say where some of its code runs".to_owned()
            }
            _ => "no GPU, since its files have none in common".to_owned(),
        };
        let evidence = match (&self.evidence, self.launch.result, &self.launch.reason) {
            (Evidence::Simulated, ..) => {
                "inspected, and the probe ran on a simulated driver".to_owned()
            }
            (Evidence::Launched { gpu }, ..) => {
                format!("inspected, and the probe was launched on {gpu}")
            }
            (_, _, Some(why)) => format!("inspected only; the launch was skipped: {}", shown(why)),
            (_, "failed", _) => "inspected only; the launch failed".to_owned(),
            _ => "inspected".to_owned(),
        };
        let uid = self.uid.map_or("unknown".to_owned(), |uid| uid.to_string());
        let claim = self.claim.as_deref().unwrap_or("nothing");
        let _ = writeln!(
            text,
            "- {}\n  - platform: {}\n  - claims: {claim}\n  - covers: {covers}\n  - UID: {uid}\n  - evidence: {evidence}",
            as_code(&self.image),
            shown(&self.platform)
        );
        if !self.gpu_code_in.is_empty() {
            let names = Vec::from_iter(self.gpu_code_in.iter().map(|name| as_code(name)));
            let _ = writeln!(text, "  - GPU code in: {}", names.join(", "));
        }
        if let (Some(level), Some(path)) = (self.cpu_level, &self.cpu_level_set_by) {
            let _ = writeln!(text, "  - CPU: {level} ({}), for {}", level.adds(), as_code(path));
        }
        for note in &self.notes {
            let _ = writeln!(text, "  - note: {note}");
        }
        if let Some(run) = &self.run {
            if run.gpus.iter().any(|row| row.capability.is_some()) {
                let _ = writeln!(text, "  - program: {}", shown(&self.program.to_string()));
            }
            for row in &run.gpus {
                let _ = writeln!(text, "  - run {}", shown(&row.to_string()));
            }
        }
    }
}

fn as_names<S: Serializer>(gpus: &[Chip], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(gpus.iter().map(Chip::to_string))
}

/// For what comes from an image: the report goes to a terminal, and into a job's summary.
fn shown(text: &str) -> String {
    as_text(&printable(text))
}
