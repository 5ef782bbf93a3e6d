//! Checks that a variant's packages are built for its hardware, and can be installed together.

use super::build::Build;
use super::flavour::{Flavour, Label};
use super::pin::{Listing, Pin};
use super::{Locked, Origin};
use crate::locks::{Manager, may_differ};
use crate::support::finding::Finding;

/// What a GPU variant is for, if it has them. conda has CPU builds of much else, such as Arrow.
const FRAMEWORKS: [&str; 6] =
    ["cpuonly", "jaxlib", "tensorflow", "torch", "torchaudio", "torchvision"];
/// Their builds differ by name, and overwrite each other's files.
const RIVALS: [&str; 10] = [
    "cupy",
    "faiss",
    "mxnet",
    "nvidia-cudnn",
    "nvidia-nccl",
    "onnxruntime",
    "onnxruntime-genai",
    "paddlepaddle",
    "tensorflow",
    "xgboost",
];
const CPU_BY_DEFAULT: [&str; 3] = ["jaxlib", "onnxruntime", "paddlepaddle"];
const LOCK_CPU: &str = "lock the CPU build of it, or of the package that needs it";

struct Check<'a> {
    variant: &'a Locked<'a>,
    origin: Origin,
    /// Without those that `allow-builds` names.
    builds: Vec<Build<'a>>,
    /// Whether any package, allowed or not, can use a GPU.
    uses_gpu: bool,
}

pub(super) fn check(variant: &Locked, listing: &Listing, origin: Origin) -> Vec<Finding> {
    let offered = listing.indexes.iter().map(|(label, _)| *label).max();
    let mut builds = Vec::from_iter(listing.pins.iter().map(|pin| Build::of(pin, offered)));
    let uses_gpu = builds.iter().any(Build::uses_gpu);
    builds.retain(|Build { pin, .. }| {
        let mut patterns = variant.locks.iter().flat_map(|lock| &lock.allow_builds);
        !patterns.any(|pattern| may_differ::excuses(pattern, pin.manager, &pin.name, [""; 2]))
    });
    let check = Check { variant, origin, builds, uses_gpu };

    let mut findings = Vec::new();
    if variant.flavour == Flavour::Cpu {
        for (label, place) in listing.indexes.iter().filter(|(it, _)| it.flavour != Flavour::Cpu) {
            findings.push(Finding::error(
                format!("a CPU variant uses a {} index ({place})", label.flavour),
                "pip prefers that index's builds; use the CPU index, or none",
            ));
        }
        findings.extend(check.builds.iter().filter_map(|build| check.in_cpu(build)));
    } else {
        findings.extend(check.builds.iter().filter_map(|build| check.in_gpu(build)));
        findings.extend(check.rivals());
        findings.extend(check.majors());
    }
    findings
}

impl Check<'_> {
    fn in_cpu(&self, build: &Build) -> Option<Finding> {
        let (pin, name) = (build.pin, &build.pin.name);
        let kind = if pin.manager == Manager::Conda { "package" } else { "wheel" };
        let (message, hint) = match (build.cuda_extra(), build.flavour(), pin.index) {
            (Some(extra), ..) => {
                (format!("asks for CUDA with {name}[{extra}] {pin}"), "leave that extra out")
            }
            // That index has been reported.
            _ if build.is_by_offer => return None,
            (_, Some(Flavour::Cpu), _) => return None,
            (_, Some(flavour), _) => (format!("locks the {flavour} {kind} {name} {pin}"), LOCK_CPU),
            _ if build.is_named_for_cuda() => {
                (format!("locks the CUDA {kind} {name} {pin}"), LOCK_CPU)
            }
            (.., Some(Label { flavour, .. })) if flavour != Flavour::Cpu => (
                format!("takes {name} {pin} from a {flavour} index"),
                "use the CPU index, or the default one",
            ),
            (.., None) if build.is_cuda_by_default(self.variant.target) => (
                format!("locks {name} {pin}, whose default build is for CUDA"),
                if name == "torch" {
                    "pin its `+cpu` build, or use the CPU index"
                } else {
                    "lock xgboost-cpu"
                },
            ),
            _ => return None,
        };
        Some(self.error(format!("a CPU variant {message}"), hint, pin))
    }

    fn in_gpu(&self, build: &Build) -> Option<Finding> {
        let (pin, own) = (build.pin, self.variant.flavour);
        let is_cpu_by_name = match pin.manager {
            Manager::Conda => pin.name == "cpuonly",
            _ => CPU_BY_DEFAULT.contains(&&*pin.name),
        };
        // Triton has one wheel for both vendors, and XGBoost's is happy on the CPU.
        let is_cuda_unlabelled = match &*pin.name {
            "triton" | "xgboost" => false,
            _ => {
                build.is_named_for_cuda()
                    || pin.index.is_none() && build.is_cuda_by_default(self.variant.target)
            }
        };
        let flavour = (build.flavour().or(is_cpu_by_name.then_some(Flavour::Cpu)))
            .or((own == Flavour::Rocm && is_cuda_unlabelled).then_some(Flavour::Cuda))?;
        // Many a program has faiss-cpu or onnxruntime beside the framework that uses the GPU.
        let is_beside = match pin.manager {
            Manager::Conda if FRAMEWORKS.contains(&&*pin.common_name()) => false,
            Manager::Conda => self.uses_gpu || !RIVALS.contains(&build.stem()),
            _ => self.uses_gpu && (is_cpu_by_name || Label::of(&pin.name).is_some()),
        };
        if flavour == own || flavour == Flavour::Cpu && is_beside {
            return None;
        }
        let message = format!("a {own} variant locks the {flavour} build of {} {pin}", pin.name);
        let naming = self.origin.choose("", " (a CPU variant's NAME starts with `cpu`)");
        let naming = if flavour == Flavour::Cpu { naming } else { "" };
        Some(self.error(message, &format!("lock its {own} build{naming}"), pin))
    }

    fn rivals(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for stem in RIVALS {
            let is_one =
                |build: &Build| build.pin.manager == Manager::Python && build.stem() == stem;
            let pair = self.pair(is_one, |a, b| a.pin.name != b.pin.name);
            findings.extend(pair.map(|[a, b]| {
                let message =
                    format!("{} {a} and {} {b} are two builds of one package", a.name, b.name);
                self.error(message, "they overwrite each other's files, so lock only one", b)
            }));
        }
        findings
    }

    /// The worst sign of two majors of CUDA, or of ROCm.
    fn majors(&self) -> Option<Finding> {
        let own = self.variant.flavour;
        let major = |build: &Build| build.label.filter(|label| label.flavour == own)?.major;
        let has_major = |build: &Build| major(build).is_some();
        let has_libraries = |wanted: &Build| {
            self.builds.iter().any(|build| build.is_library() && major(build) == major(wanted))
        };
        let differ = |a: &Build, b: &Build| major(a) != major(b);
        let message = |[a, b]: [&Pin; 2]| {
            format!("{} {a} and {} {b} are for different major versions of {own}", a.name, b.name)
        };
        let is_unserved =
            |a: &Build, b: &Build| !a.is_library() && (!b.is_library() || !has_libraries(a));
        // Rivals have been reported as that.
        let are_rivals = |a: &Build, b: &Build| {
            a.stem() == b.stem() && a.pin.name != b.pin.name && RIVALS.contains(&a.stem())
        };
        let broken =
            self.pair(has_major, |a, b| differ(a, b) && is_unserved(a, b) && !are_rivals(a, b));
        if let Some(pins) = broken {
            return Some(self.error(message(pins), "lock both for one major version", pins[1]));
        }
        // CTranslate2 is often given the libraries of CUDA 12, beside a PyTorch for 13.
        let pins =
            self.pair(has_major, |a, b| differ(a, b) && b.is_library() && !are_rivals(a, b))?;
        let Finding { message, hint, .. } =
            self.error(message(pins), "lock both for one major version", pins[1]);
        Some(Finding::warning(message, hint))
    }

    /// The first two of a kind that clash, and that one environment could be given.
    fn pair(
        &self,
        is_one: impl Fn(&Build) -> bool,
        clash: impl Fn(&Build, &Build) -> bool,
    ) -> Option<[&Pin; 2]> {
        let all = Vec::from_iter(self.builds.iter().filter(|build| is_one(build)));
        let mut pairs = all.iter().flat_map(|a| all.iter().map(move |b| (a, b)));
        pairs.find(|(a, b)| clash(a, b) && a.pin.overlaps(b.pin)).map(|(a, b)| [a.pin, b.pin])
    }

    fn error(&self, message: String, remedy: &str, pin: &Pin) -> Finding {
        let setting = self.origin.setting("allow-builds");
        Finding::error(
            message,
            format!("{remedy}; if it is meant, add \"{}\" to {setting}", pin.name),
        )
    }
}
