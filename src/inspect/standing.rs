//! How one file stands with one GPU.

use super::amd::Rocm;
use super::facts::File;
use super::question::Question;
use super::report::Cause;
use crate::binary::gpu_libraries::has_fallback_kernels;
use crate::gpu::{Branch, Capability, Chip, Vendor};
use crate::gpu_code::{GpuCode, Support};

/// Fewer than one module in this many are strays, even in a library that has fallback kernels.
const FALLBACK_SHARE: usize = 50;

/// From best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outcome {
    Runs,
    /// Only its fallback kernels run.
    FallsBack,
    Unsure,
    /// It has code for the GPU, which the driver or the HIP runtime cannot load.
    WrongDriver,
    NoCode(Cause),
}

pub(super) struct Standing<'a> {
    pub file: &'a File,
    pub outcome: Outcome,
    pub floor: Option<Branch>,
    /// What follows the file's name in a sentence. Empty if it runs.
    pub why: String,
}

impl<'a> Standing<'a> {
    pub(super) fn has_code(&self) -> bool {
        !matches!(self.outcome, Outcome::NoCode(_))
    }

    pub(super) fn of(file: &'a File, gpu: Chip, question: &Question, rocm: &Rocm) -> Self {
        let (facts, vendor) = (&file.facts, gpu.vendor());
        let is_for = |vendor| {
            facts.has_kernels_for(vendor)
                || !facts.has_kernels() && facts.links_libraries_of(vendor)
        };
        let (outcome, why) = match (gpu, &facts.binary, question.platform) {
            (_, Some(binary), Some(platform)) if binary.system != platform.to_string() => (
                Outcome::NoCode(Cause::Platform),
                format!("is built for {}, not {platform}", binary.system),
            ),
            _ if !is_for(vendor) => (
                Outcome::NoCode(Cause::NoCode),
                format!("has no code for {gpu}: it is for {}'s GPUs", vendor.other()),
            ),
            (Chip::Amd(gpu), ..) => rocm.outcome(file, gpu),
            (Chip::Nvidia(gpu), ..) => return Self::on_nvidia(file, gpu, question),
        };
        Self { file, outcome, floor: None, why }
    }

    fn on_nvidia(file: &'a File, gpu: Capability, question: &Question) -> Self {
        let tally = file.tally(gpu.into());
        let (matching, total) = (tally.matching, tally.total);
        let falls_back = tally.support == Support::Doubtful
            && has_fallback_kernels(&file.path)
            && matching * FALLBACK_SHARE >= total;
        let linked = file.facts.linked_toolkit();
        let linked_floor = linked.map(|(toolkit, _)| toolkit.sass_floor());
        let own_floor = file.own_modules().filter_map(|it| it.choose(gpu)?.min_driver).max();
        let floor = tally.min_driver.max(linked_floor).max(own_floor);
        let standing = |outcome, why| Self { file, outcome, floor, why };

        let gaps = file.own_modules().filter(|module| module.choose(gpu).is_none());
        let gaps = GpuCode { containers: gaps.cloned().collect() };
        match (tally.support, linked) {
            (Support::None, _) => {
                return standing(Outcome::NoCode(Cause::NoCode), format!("has no code for {gpu}"));
            }
            _ if !gaps.is_empty() => {
                let (lacking, total) = (gaps.containers.len(), file.own_modules.len());
                let why = format!(
                    "has no code for {gpu} in {lacking} of the program's {total} modules, which hold {}",
                    gaps.archs()
                );
                return standing(Outcome::NoCode(Cause::Gaps), why);
            }
            (Support::Doubtful, _) if !falls_back => {
                let why =
                    format!("has only stray code for {gpu}, in {matching} of {total} modules");
                return standing(Outcome::NoCode(Cause::Gaps), why);
            }
            (Support::Unchecked, Some((toolkit, name))) if toolkit.has_dropped(gpu) => {
                let why = format!("links {name}, and CUDA {} has dropped {gpu}", toolkit.major);
                return standing(Outcome::NoCode(Cause::Driver), why);
            }
            _ => {}
        }

        let cause = match linked {
            Some((_, name)) if linked_floor > tally.min_driver => format!(" (it links {name})"),
            _ if tally.native == 0 => " (its code is PTX)".to_owned(),
            _ => String::new(),
        };
        let sure_floor = tally.min_driver_without_loose.max(linked_floor).max(own_floor);
        match (sure_floor, question.driver, Branch::last_for(gpu)) {
            (Some(floor), _, Some(last)) if floor > last => standing(
                Outcome::WrongDriver,
                format!(
                    "needs driver {floor}{cause}, and drivers after {last} do not support {gpu}"
                ),
            ),
            (Some(floor), Some(driver), _) if driver < floor => standing(
                Outcome::WrongDriver,
                format!("needs driver {floor} on {gpu}, not {driver}{cause}"),
            ),
            (_, Some(driver), _) if Some(driver) < floor => standing(
                Outcome::Unsure,
                format!(
                    "has loose modules that are too new for driver {driver}, though it may never load them"
                ),
            ),
            _ if tally.support == Support::Unchecked
                && file.facts.has_kernels_for(Vendor::Nvidia) =>
            {
                standing(
                    Outcome::Unsure,
                    "holds only LTO-IR or Tile IR, whose targets are not read".to_owned(),
                )
            }
            _ if tally.is_disputed => standing(
                Outcome::Unsure,
                format!("has code only for neighbours of {gpu}, which a Jetson may not share"),
            ),
            (_, Some(driver), _) if tally.has_unknown_floor && linked.is_none() => standing(
                Outcome::Unsure,
                format!("does not name its toolkit, so driver {driver} may be too old"),
            ),
            _ if falls_back => standing(
                Outcome::FallsBack,
                format!("has only fallback kernels for {gpu}, in {matching} of {total} modules"),
            ),
            _ => standing(Outcome::Runs, String::new()),
        }
    }
}
