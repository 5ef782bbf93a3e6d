//! Which modules each GPU accepted, as JSON, as text and as an exit code.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use crate::catalog::Catalog;
use crate::cpu::Platform;
use crate::decision::{self, Decision, EXIT_BROKEN, EXIT_WRONG_IMAGE, Gpu};
use crate::gpu::{ArchList, Capability, Fit};
use crate::gpu_code::{Form, GpuCode, Module};
use crate::probe::ModuleFile;
use crate::probe::facts::Failure;
use crate::probe::loading::{self, Answers};
use crate::probe::worker::Isolation;
use crate::text::printable;

/// The JSON lists every one.
const MOST_REFUSALS_SHOWN: usize = 5;

#[derive(Serialize)]
pub(super) struct Loads {
    files: Vec<File>,
    loads: Vec<Load>,
}

#[derive(Serialize)]
struct File {
    file: String,
    modules: usize,
    skipped: usize,
}

/// One file on one GPU.
#[derive(Serialize)]
struct Load {
    gpu: String,
    uuid: Option<String>,
    capability: Option<Capability>,
    file: String,
    modules: usize,
    accepted: usize,
    refused: Vec<Refused>,
    /// Why some modules were neither accepted nor refused.
    error: Option<String>,
}

#[derive(Serialize)]
struct Refused {
    offset: usize,
    kind: &'static str,
    #[serde(flatten)]
    archs: ArchList,
    /// `None` where the driver crashed or hung.
    code: Option<u32>,
    error: String,
}

impl Loads {
    pub fn on_no_gpu(files: &[ModuleFile]) -> Self {
        let list = |file: &ModuleFile| File {
            file: file.path.display().to_string(),
            modules: file.modules.len(),
            skipped: file.skipped,
        };
        Self { files: files.iter().map(list).collect(), loads: Vec::new() }
    }

    pub fn on_claimed_gpus(
        files: &[ModuleFile],
        decision: &Decision,
        catalog: &Catalog,
        timeout: Duration,
    ) -> Self {
        let claimed = decision.gpus.iter().filter(|gpu| is_claimed(gpu, decision, catalog));
        let claimed: Vec<(&Gpu, u32)> =
            claimed.filter_map(|gpu| Some((gpu, gpu.ordinal?))).collect();
        let mut report = Self::on_no_gpu(files);
        // GPUs that get the same files are loaded together. Only a build for one arch sets them apart.
        let is_for = |file: &ModuleFile, gpu: &Gpu| {
            gpu.capability.is_none_or(|sm| catalog.may_use_on(&file.path.to_string_lossy(), sm))
        };
        let has_same_files = |one: &(&Gpu, u32), other: &(&Gpu, u32)| {
            files.iter().all(|file| is_for(file, one.0) == is_for(file, other.0))
        };
        for group in claimed.chunk_by(has_same_files) {
            let own: Vec<&ModuleFile> =
                files.iter().filter(|file| is_for(file, group[0].0)).collect();
            let ordinals: Vec<u32> = group.iter().map(|&(_, ordinal)| ordinal).collect();
            let answers = loading::load(&Isolation::of_the_gate(), &ordinals, &own, timeout);
            for ((gpu, _), Answers { modules, stopped_by, .. }) in group.iter().zip(answers) {
                let mut answers = modules.into_iter();
                for file in &own {
                    report.loads.push(Load::new(gpu, file, &mut answers, stopped_by.as_ref()));
                }
            }
        }
        report
    }

    /// A GPU that could not be opened fails nothing, if another of its kind took every module.
    pub fn exit_code(&self) -> u8 {
        let refused = || self.loads.iter().flat_map(|load| &load.refused);
        let has_twin = |load: &Load| {
            let is_twin =
                |other: &&Load| other.capability == load.capability && other.file == load.file;
            self.loads.iter().filter(is_twin).any(|twin| twin.accepted == twin.modules)
        };
        if refused().any(|refused| refused.code.is_some_and(decision::blames_the_image)) {
            EXIT_WRONG_IMAGE
        } else if refused().next().is_some() {
            EXIT_BROKEN
        } else {
            u8::from(!self.loads.iter().all(has_twin))
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for File { file, modules, .. } in &self.files {
            if *modules == 0 {
                lines.push(format!("{file} has no GPU code that a driver could load"));
            } else if self.loads.iter().all(|load| load.file != *file) {
                lines.push(format!("{file}: none of its {modules} modules was loaded"));
            }
        }
        for load in self.loads.iter().filter(|load| load.modules > 0) {
            let Load { gpu, file, modules, accepted, .. } = load;
            lines.push(format!("{gpu} accepted {accepted} of {modules} modules of {file}"));
            for Refused { offset, kind, archs, error, .. } in
                load.refused.iter().take(MOST_REFUSALS_SHOWN)
            {
                lines.push(format!("  refused the {kind} at byte {offset}, with {archs}: {error}"));
            }
            if let Some(more @ 1..) = load.refused.len().checked_sub(MOST_REFUSALS_SHOWN) {
                lines.push(format!("  and {more} more, which --json lists"));
            }
            lines.extend(
                load.error.iter().map(|error| format!("  the rest was not loaded: {error}")),
            );
        }
        lines
    }
}

/// Each line after a line break, to follow a heading.
impl fmt::Display for Loads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines().iter().try_for_each(|line| write!(f, "\n  {}", printable(line)))
    }
}

/// A GPU that the arch list covers stays claimed though it refused the probe.
fn is_claimed(gpu: &Gpu, decision: &Decision, catalog: &Catalog) -> bool {
    let driver = decision.driver.as_ref().and_then(|version| version.parse().ok());
    let own = catalog.current().and_then(|own| own.on(Platform::THIS));
    let floor = own.zip(gpu.capability).and_then(|(own, gpu)| own.driver_needed(gpu));
    gpu.fits != Fit::No || floor.is_some_and(|floor| driver.is_none_or(|driver| floor <= driver))
}

impl Load {
    /// Takes the answers that belong to `file`.
    fn new(
        gpu: &Gpu,
        file: &ModuleFile,
        answers: &mut impl Iterator<Item = Result<(), Failure>>,
        stopped_by: Option<&Failure>,
    ) -> Self {
        let (mut accepted, mut refused) = (0, Vec::new());
        for (module, answer) in file.modules.iter().zip(answers) {
            match answer {
                Ok(()) => accepted += 1,
                Err(failure) => refused.push(Refused::new(module, &failure)),
            }
        }
        let is_cut_short = accepted + refused.len() < file.modules.len();
        Self {
            gpu: gpu.name.clone(),
            uuid: gpu.uuid.clone(),
            capability: gpu.capability,
            file: file.path.display().to_string(),
            modules: file.modules.len(),
            accepted,
            refused,
            error: if is_cut_short { stopped_by.map(Failure::to_string) } else { None },
        }
    }
}

impl Refused {
    fn new(module: &Module, failure: &Failure) -> Self {
        let kind = match module.container.form {
            Form::Fatbin => "fatbin",
            Form::Cubin => "cubin",
            Form::Ptx => "ptx",
        };
        let mut code = GpuCode::default();
        code.containers.push(module.container.clone());
        Self {
            offset: module.range.start,
            kind,
            archs: code.archs(),
            code: failure.code(),
            error: failure.to_string(),
        }
    }
}
