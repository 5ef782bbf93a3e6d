//! Whether what was read is built for the machine's OS and CPU.

use std::collections::{BTreeMap, BTreeSet};

use super::facts::File;
use super::question::Question;
use crate::cpu::Platform;
use crate::gpu::{AMD_GENERATIONS, Capability, Chip, Generation, Gfx, Vendor};

/// An image or file, and the system that it is for, such as `linux/arm64`.
pub(super) type BuiltFor<'a> = (&'a str, &'a str);

/// What must suit the machine: the images, and the files with GPU code. Where there is neither,
/// one of the programs and libraries must, because packages bring helpers for other systems.
pub(super) fn foreign<'a>(
    images: &'a [(String, String)],
    subjects: &[&'a File],
    all: &'a [File],
    machine: &str,
) -> Vec<BuiltFor<'a>> {
    let built_for =
        |file: &'a File| Some((&file.path[..], &file.facts.binary.as_ref()?.system[..]));
    let mut found: Vec<BuiltFor> =
        images.iter().map(|(name, system)| (&name[..], &system[..])).collect();
    found.extend(subjects.iter().copied().filter_map(built_for));
    if found.is_empty() && all.iter().filter_map(built_for).all(|(_, system)| system != machine) {
        found.extend(all.iter().filter_map(built_for));
    }
    found.retain(|&(_, system)| system != machine);
    found
}

/// The GPUs to list: those of each vendor that the files are for, and NVIDIA's if they are for none.
pub(super) fn generations(
    images: &[(String, String)],
    files: &[File],
    question: &Question,
) -> Vec<Chip> {
    let has_kernels = files.iter().any(|file| file.facts.has_kernels());
    let is_for = |vendor| {
        let mut facts = files.iter().map(|file| &file.facts);
        facts.any(|it| it.has_kernels_for(vendor) || !has_kernels && it.links_libraries_of(vendor))
    };
    let mut gpus = Vec::new();
    if is_for(Vendor::Nvidia) || !is_for(Vendor::Amd) {
        gpus.extend(capabilities(images, files, question).into_iter().map(Chip::from));
    }
    if is_for(Vendor::Amd) {
        let named = files.iter().flat_map(|file| file.facts.targets()).flat_map(Gfx::chips);
        let chips = AMD_GENERATIONS.iter().map(|known| known.gfx).chain(named);
        gpus.extend(BTreeSet::from_iter(chips.map(Chip::from)));
    }
    gpus
}

/// Those found with the CPU that is asked about, or else with the code's own. A bare fatbin or PTX
/// file has no CPU, so it gets x86-64's and each other one that it names.
fn capabilities(
    images: &[(String, String)],
    files: &[File],
    question: &Question,
) -> BTreeSet<Capability> {
    let known = |platform| Generation::on(platform).iter().map(|known| known.capability);
    if let Some(platform) = question.platform {
        return known(platform).collect();
    }
    let found_with = |system: &str| known(system.parse().unwrap_or(Platform::Amd64));
    let mut gpus: BTreeSet<_> = images.iter().flat_map(|(_, system)| found_with(system)).collect();
    if !gpus.is_empty() {
        return gpus;
    }
    for File { facts, .. } in files {
        match &facts.binary {
            _ if facts.code.is_empty() => {}
            Some(binary) => gpus.extend(found_with(&binary.system)),
            None => {
                let archs = facts.code.archs();
                let named = archs.sass.iter().chain(&archs.ptx).map(|target| target.capability);
                gpus.extend(named.filter(|&gpu| Generation::of(gpu).is_some()));
                gpus.extend(known(Platform::Amd64));
            }
        }
    }
    if gpus.is_empty() { known(Platform::Amd64).collect() } else { gpus }
}

/// The machine's system, and the words that say how it is known.
pub(super) fn machine(question: &Question) -> (String, &'static str) {
    if let Some(platform) = question.platform {
        return (platform.to_string(), "--platform is");
    }
    if question.gpus.iter().any(|card| card.needs_arm) {
        return (Platform::Arm64.to_string(), "that GPU comes only with");
    }
    let os = std::env::consts::OS.replace("macos", "darwin");
    let cpu = std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
    (format!("{os}/{cpu}"), "this machine is")
}

/// One note for each other system.
pub(super) fn notes(foreign: &[BuiltFor], question: &Question) -> Vec<String> {
    let (machine, known_by) = machine(question);
    let mut by_system: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for &(path, system) in foreign {
        by_system.entry(system).or_default().push(path);
    }
    let note = |(system, paths): (&str, Vec<&str>)| {
        let others = match paths.len() - 1 {
            0 => " is".to_owned(),
            more => format!(" and {more} more are"),
        };
        format!("{}{others} built for {system}, and {known_by} {machine}", paths[0])
    };
    by_system.into_iter().map(note).collect()
}

/// Of the file whose ELF note asks the most of the CPU.
pub(super) fn cpu_level_note(files: &[File]) -> Option<String> {
    // The loader takes from these folders only what the CPU can run.
    let files = files.iter().filter(|file| !file.path.contains("/glibc-hwcaps/"));
    let levels = files.filter_map(|it| Some((it.facts.binary.as_ref()?.cpu_level?, &it.path)));
    let (level, path) = levels.max()?;
    Some(format!("{path} needs a CPU of level {level} ({})", level.adds()))
}
