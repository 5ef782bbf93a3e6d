//! What decides whether a file runs on one of AMD's GPUs: its bundles, the HIP runtime that loads
//! them, and Tensile's indexes.

use std::collections::BTreeSet;

use super::facts::{File, folder};
use super::report::{Cause, Reason, Verdict};
use super::standing::Outcome;
use crate::binary::gpu_libraries::library_name;
use crate::binary::rocm::{HipRuntime, hip_version};
use crate::gpu::{Fit, Gfx};
use crate::gpu_code::{Bundle, Support, Tally};
use crate::text::{file_name, join};

/// The first release that loads generic targets, and version 3 of the compression.
const HIP_6_4: (u32, u32) = (6, 4);
/// The first release that starts on these chips, for a runtime whose own list was not found.
const FIRST_RELEASES: [(&str, (u32, u32)); 3] =
    [("gfx950", (7, 0)), ("gfx1152", HIP_6_4), ("gfx1153", HIP_6_4)];

/// The files of an inspection that other files depend on.
pub(super) struct Rocm<'a> {
    runtimes: Vec<(&'a str, &'a HipRuntime)>,
    indexes: Vec<&'a str>,
    has_rocblas: bool,
}

/// The HIP runtime that a file gets, as far as that is known.
struct Hip<'a> {
    /// Without a minor, it may be any.
    major: Option<u32>,
    minor: Option<u32>,
    targets: &'a [Gfx],
    /// Whether it is among the files. If not, the user may install the newest of its major.
    is_shipped: bool,
}

/// Whether the file at `path` tells Tensile, which is in rocBLAS and hipBLASLt, what kernels it has.
pub(super) fn is_index(path: &str) -> bool {
    let Some((stem, end)) = file_name(path).split_once('.') else { return false };
    let rest = stem.strip_prefix("TensileLibrary").map(|it| it.trim_start_matches("_lazy"));
    (end.starts_with("dat") || end == "yaml")
        && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with("_gfx"))
}

/// For a file that is one of a set with some for each chip, the folder of that set.
pub(super) fn set_of(file: &File) -> Option<&str> {
    if file.facts.binary.is_some() || file.facts.bundles.is_empty() {
        return None;
    }
    let own = file.facts.targets();
    let names_own_chip = |name: &str| {
        Gfx::named_in(name).any(|named| own.iter().any(|target| target.chip() == named))
    };
    let parent = folder(&file.path).trim_end_matches('/');
    if names_own_chip(file_name(parent)) {
        Some(folder(parent))
    } else {
        names_own_chip(file_name(&file.path)).then(|| folder(&file.path))
    }
}

fn is_rocblas(file: &File) -> bool {
    let is_named = library_name(file_name(&file.path)).is_some_and(|(stem, _)| stem == "rocblas");
    is_named && !file.facts.bundles.is_empty()
}

fn is_tensiles(path: &str) -> bool {
    ["TensileLibrary", "Kernels.so-"].iter().any(|start| file_name(path).starts_with(start))
}

impl<'a> Rocm<'a> {
    pub(super) fn among(files: &'a [File]) -> Self {
        let runtime = |file: &'a File| Some((&file.path[..], file.facts.hip.as_ref()?));
        Self {
            runtimes: files.iter().filter_map(runtime).collect(),
            indexes: files.iter().map(|file| &*file.path).filter(|path| is_index(path)).collect(),
            has_rocblas: files.iter().any(is_rocblas),
        }
    }

    /// With what follows the file's name in a sentence.
    pub(super) fn outcome(&self, file: &File, gpu: Gfx) -> (Outcome, String) {
        let bundles = deciding(file);
        if bundles.is_empty() {
            let library = file.facts.linked_rocm().unwrap_or_default();
            let why = "and has no kernels: they are in other packages, or are compiled at run time";
            return (Outcome::Unsure, format!("links {library}, {why}"));
        }
        let hip = self.runtime_of(file);
        let by_chip = |bundle: &Bundle| fit(bundle, gpu, |target, gpu| target.fit(gpu));
        let by_runtime = |bundle: &Bundle| {
            fit(bundle, gpu, |target, gpu| target.fit(gpu).min(hip.loads(bundle, target, gpu)))
        };
        // The runtime needs every module of a program. Of bare objects, a library picks one.
        let overall = |each: &dyn Fn(&Bundle) -> Fit| {
            let fits = bundles.iter().map(|bundle| each(bundle));
            if bundles[0].is_loose { fits.max() } else { fits.min() }.unwrap_or(Fit::No)
        };
        let lacking = bundles.iter().filter(|bundle| by_chip(bundle) == Fit::No).count();
        match (overall(&by_chip), overall(&by_runtime)) {
            (Fit::No, _) if lacking == bundles.len() => (
                Outcome::NoCode(Cause::NoCode),
                format!("has no code for {gpu}{}", near_miss(file, gpu)),
            ),
            (Fit::No, _) => (
                Outcome::NoCode(Cause::Gaps),
                format!("has no code for {gpu} in {lacking} of its {} modules", bundles.len()),
            ),
            _ if self.lacks_index(file, gpu) => (
                Outcome::NoCode(Cause::Gaps),
                format!(
                    "has no TensileLibrary_lazy_{}.dat beside it, so it is never loaded",
                    gpu.chip()
                ),
            ),
            _ if !hip.is_shipped && !self.runtimes.is_empty() => {
                (Outcome::WrongDriver, format!("links {hip}, and only another major is there"))
            }
            _ if hip.starts_on(gpu) == Fit::No => {
                (Outcome::WrongDriver, format!("gets {hip}, which does not know {}", gpu.chip()))
            }
            (_, Fit::No) => {
                (Outcome::WrongDriver, format!("{}, and it gets {hip}", need(&bundles, gpu)))
            }
            (Fit::Unknown, _) => (Outcome::Unsure, doubt(&bundles, gpu)),
            (_, Fit::Unknown) => {
                (Outcome::Unsure, format!("{}, and its {hip} may not load it", need(&bundles, gpu)))
            }
            _ if hip.starts_on(gpu) == Fit::Unknown => {
                (Outcome::Unsure, format!("gets {hip}, which may not know {}", gpu.chip()))
            }
            _ => (Outcome::Runs, String::new()),
        }
    }

    /// rocBLAS aborts at its first product where an image has the library and not its folder.
    pub(super) fn lost_kernels(&self, files: &[File]) -> Option<Reason> {
        let library = files.iter().find(|file| is_rocblas(file))?;
        let is_own = |file: &File| is_tensiles(&file.path) && !file.path.contains("/hipblaslt/");
        (!files.iter().any(is_own)).then(|| {
            let text = "has most of its kernels in rocblas/library, and that folder is missing";
            Reason::new(Verdict::No, Cause::Gaps, &library.path, text.to_owned())
        })
    }

    /// Where no runtime is there to be judged, what the one that the user brings must be.
    pub(super) fn note(&self, files: &[&File]) -> Option<String> {
        let need = |bundle: &Bundle| match bundle.compression {
            Some(1) => Some("HIP 6.3 cannot read"),
            Some(3) => Some("needs HIP 6.4 or later"),
            _ => {
                bundle.targets.iter().any(|it| it.is_generic()).then_some("needs HIP 6.4 or later")
            }
        };
        let is_open = |file: &&&File| {
            self.runtimes.is_empty() && self.runtime_of(file).major.is_none_or(|major| major == 6)
        };
        files.iter().filter(is_open).find_map(|file| {
            Some(format!(
                "{} has code that {}",
                file.path,
                file.facts.bundles.iter().find_map(need)?
            ))
        })
    }

    /// The nearest of the major that it links.
    fn runtime_of(&self, file: &File) -> Hip<'a> {
        let linked = file.facts.links().iter().find_map(|name| hip_version(name)?.first().copied());
        let shared =
            |path: &str| path.bytes().zip(file.path.bytes()).take_while(|(a, b)| a == b).count();
        let suitable = self
            .runtimes
            .iter()
            .filter(|(_, it)| linked.is_none() || it.major.is_none() || it.major == linked);
        match suitable.max_by_key(|(path, _)| shared(path)) {
            Some((_, HipRuntime { major, minor, targets })) => {
                Hip { major: major.or(linked), minor: *minor, targets, is_shipped: true }
            }
            None => Hip { major: linked, minor: None, targets: &[], is_shipped: false },
        }
    }

    /// A few of Tensile's files that are inspected by themselves need no index.
    fn lacks_index(&self, file: &File, gpu: Gfx) -> bool {
        let Some(set) = set_of(file) else { return false };
        let mut indexes = self.indexes.iter().filter(|path| path.starts_with(set)).peekable();
        (self.has_rocblas && is_tensiles(&file.path) || indexes.peek().is_some())
            && !indexes.any(|path| Gfx::named_in(file_name(path)).all(|named| named == gpu.chip()))
    }
}

impl Hip<'_> {
    fn is_at_least(&self, (major, minor): (u32, u32)) -> Fit {
        match (self.major, self.minor) {
            (Some(own), _) if own != major => (own > major).into(),
            (Some(_), Some(own)) => (own >= minor).into(),
            (Some(_), None) if minor == 0 => Fit::Yes,
            _ if !self.is_shipped => Fit::Yes,
            _ if (major, minor) == HIP_6_4 && !self.targets.is_empty() => {
                self.targets.iter().any(|target| target.is_generic()).into()
            }
            _ => Fit::Unknown,
        }
    }

    fn starts_on(&self, gpu: Gfx) -> Fit {
        if !self.targets.is_empty() {
            return self.targets.contains(&gpu.chip()).into();
        }
        let name = gpu.chip().to_string();
        let first = FIRST_RELEASES.iter().find(|(chip, _)| *chip == name && self.is_shipped);
        first.map_or(Fit::Yes, |&(_, release)| self.is_at_least(release))
    }

    fn loads(&self, bundle: &Bundle, target: Gfx, gpu: Gfx) -> Fit {
        match bundle.compression {
            // Only later releases may take LLVM's word on what a generic target covers.
            _ if target.is_generic() && target.fit(gpu) == Fit::Unknown && self.is_shipped => {
                self.is_at_least((7, 0))
            }
            _ if target.is_generic() => self.is_at_least(HIP_6_4),
            Some(3) => self.is_at_least(HIP_6_4),
            // It was tried on that one release.
            Some(1) if self.is_shipped => match (self.major, self.minor) {
                (Some(6), Some(3)) => Fit::No,
                _ => self.is_at_least((6, 0)).min(Fit::Unknown),
            },
            Some(_) => self.is_at_least((6, 0)),
            None => Fit::Yes,
        }
    }
}

impl std::fmt::Display for Hip<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.major {
            Some(major) => write!(f, "HIP {}", join([major].into_iter().chain(self.minor), ".")),
            None => f.write_str("a HIP runtime"),
        }
    }
}

/// A file's bundles or, if it has none, its bare objects.
fn deciding(file: &File) -> Vec<&Bundle> {
    let all = &file.facts.bundles;
    let are_all_loose = all.iter().all(|bundle| bundle.is_loose);
    all.iter().filter(|bundle| are_all_loose || !bundle.is_loose).collect()
}

/// A GPU whose mode is not known needs code for each mode that it may be in.
fn fit(bundle: &Bundle, gpu: Gfx, of_target: impl Fn(Gfx, Gfx) -> Fit) -> Fit {
    let least = if bundle.opaque.is_some() { Fit::Unknown } else { Fit::No };
    let in_mode = |gpu| bundle.targets.iter().map(|&it| of_target(it, gpu)).fold(least, Fit::max);
    let fits = BTreeSet::from_iter(gpu.modes().into_iter().map(in_mode));
    if fits.len() == 1 { in_mode(gpu.modes()[0]) } else { Fit::Unknown }
}

pub(super) fn tally(file: &File, gpu: Gfx) -> Tally {
    let bundles = deciding(file);
    let has_code = |bundle: &&&Bundle| fit(bundle, gpu, Gfx::fit) == Fit::Yes;
    let (matching, total) = (bundles.iter().filter(has_code).count(), bundles.len());
    let support = match matching {
        0 if bundles.iter().any(|it| fit(it, gpu, Gfx::fit) == Fit::Unknown) => Support::Unchecked,
        0 => Support::None,
        _ if matching == total => Support::Full,
        _ if bundles[0].is_loose => Support::Partial,
        _ => Support::Doubtful,
    };
    Tally::without_driver(support, matching, total)
}

/// Where only a feature keeps the code from fitting.
fn near_miss(file: &File, gpu: Gfx) -> String {
    let near = file.facts.targets().into_iter().filter(|target| target.chip() == gpu.chip());
    let near = join(near, ", ");
    if near.is_empty() { near } else { format!(", only for {near}") }
}

fn need(bundles: &[&Bundle], gpu: Gfx) -> String {
    let has_own = |it: &&Bundle| it.targets.iter().any(|target| target.chip() == gpu.chip());
    match bundles.iter().filter_map(|bundle| bundle.compression).max() {
        _ if !bundles.iter().all(has_own) => {
            format!("has only generic code for {gpu}, which needs a newer HIP")
        }
        Some(3) => "is compressed in a way that needs HIP 6.4".to_owned(),
        Some(1) => "is compressed in clang 18's way, which HIP 6.3 cannot read".to_owned(),
        _ => "is compressed, which needs HIP 6".to_owned(),
    }
}

fn doubt(bundles: &[&Bundle], gpu: Gfx) -> String {
    let unsure = bundles.iter().find(|bundle| fit(bundle, gpu, Gfx::fit) == Fit::Unknown);
    let targets = unsure.iter().flat_map(|bundle| &bundle.targets);
    let nearest = targets.filter(|target| target.fit(gpu) != Fit::No).min();
    match (nearest, unsure.and_then(|bundle| bundle.opaque)) {
        (Some(target), _) if target.is_generic() => {
            format!("has only {target} code, which a HIP runtime may not take for {gpu}")
        }
        (Some(target), _) => {
            format!("has code only for {target}; ask for that, if rocminfo prints it")
        }
        (None, opaque) => format!("holds {}", opaque.map_or("other code", |it| it.describe())),
    }
}
