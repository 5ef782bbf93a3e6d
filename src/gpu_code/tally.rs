//! Whether a file runs on a GPU. Real libraries keep many modules for one GPU only, so neither
//! "every container matches" nor "any container matches" is the right test.

use serde::Serialize;

use super::GpuCode;
use super::module::{Container, Entry, Form, Kind};
use crate::gpu::{Branch, Capability, Fit, Suffix};

/// How much of a file runs on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Support {
    /// No container has code for it.
    None,
    /// Only extras have, or a minority of the main containers as PTX: strays, and not support.
    Doubtful,
    /// Some of the main containers have machine code for it, or at least half have PTX.
    Partial,
    /// Every container has code for it.
    Full,
    /// It holds no kernel that a driver could run as it is: only LTO-IR, for example.
    Unchecked,
}

/// A file's code, as one GPU sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Tally {
    /// What the counts amount to.
    pub support: Support,
    /// Containers with code for the GPU.
    pub matching: usize,
    /// Those of them that have machine code for it.
    pub native: usize,
    /// Containers with any runnable code.
    pub total: usize,
    /// The oldest driver that loads the code that the GPU needs, where the bytes say so.
    pub min_driver: Option<Branch>,
    /// The same without the loose code beside fatbins of several generations, which a library
    /// may hand to a compiler of its own.
    #[serde(skip)]
    pub(crate) min_driver_without_loose: Option<Branch>,
    /// Whether some of that code names no toolkit, so that it may need a newer driver still.
    pub has_unknown_floor: bool,
    /// Whether the support rests on machine code that a Jetson may or may not share with its
    /// neighbours. NVIDIA's tools disagree on that.
    pub is_disputed: bool,
}

impl Tally {
    /// For AMD's code, which is all machine code and names no driver.
    pub(crate) fn without_driver(support: Support, matching: usize, total: usize) -> Self {
        Self {
            support,
            matching,
            native: matching,
            total,
            min_driver: None,
            min_driver_without_loose: None,
            has_unknown_floor: false,
            is_disputed: false,
        }
    }
}

/// How surely a container is one of the file's main modules, and no extra for a single GPU.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Loose,
    OneGeneration,
    SeveralGenerations,
}

impl GpuCode {
    /// The same as [`tally`](Self::tally), for a file that is not known to choose among its modules.
    /// Where the main ones are far outnumbered, the others are no extras, and must fit too.
    pub(crate) fn wary_tally(&self, gpu: Capability) -> Tally {
        let tally = self.tally(gpu);
        let runnable = self.containers.iter().filter(|container| container.is_runnable());
        let (main, others): (Vec<_>, Vec<_>) =
            runnable.partition(|container| container.rank() == Rank::SeveralGenerations);
        // Tuned kernels for one GPU are mostly loose, or have a suffix such as 90a.
        let is_plain = |container: &&&Container| {
            container.form == Form::Fatbin
                && container.entries.iter().all(|entry| entry.target.suffix == Suffix::None)
        };
        let is_outnumbered = !main.is_empty()
            && (others.iter().filter(is_plain).count() > 2 * main.len()
                || others.len() > 8 * main.len());
        let is_stray = choose(&others, gpu, Fit::Unknown).len() * 10 < others.len();
        if tally.support == Support::Partial && is_outnumbered && is_stray {
            return Tally { support: Support::Doubtful, is_disputed: false, ..tally };
        }
        tally
    }

    /// Counts the containers that have code for `gpu`. The main ones decide: the fatbins that span
    /// several generations if there are any, or else all fatbins, or else the loose code.
    pub fn tally(&self, gpu: Capability) -> Tally {
        let all: Vec<&Container> =
            self.containers.iter().filter(|container| container.is_runnable()).collect();
        let best_rank = all.iter().map(|container| container.rank()).max();
        let mut main = all.clone();
        main.retain(|container| Some(container.rank()) == best_rank);

        let chosen = choose(&all, gpu, Fit::Unknown);
        let chosen_main = choose(&main, gpu, Fit::Unknown);
        let support = match chosen.len() {
            _ if all.is_empty() => Support::Unchecked,
            0 => Support::None,
            matching if matching == all.len() => Support::Full,
            _ if is_support(&chosen_main, main.len()) => Support::Partial,
            _ => Support::Doubtful,
        };

        // A library that picks among its modules does not need the few that only PTX reaches.
        let mut needed = chosen.clone();
        if support == Support::Partial && native(&chosen_main) * 2 >= chosen_main.len() {
            needed.retain(|entry| entry.kind == Kind::Sass);
        }
        let min_driver = floor(&needed);
        let mut fatbins = all.clone();
        fatbins.retain(|container| container.form == Form::Fatbin);
        let fatbins_floor = floor(&choose(&fatbins, gpu, Fit::Unknown));
        let has_extras = best_rank == Some(Rank::SeveralGenerations);
        Tally {
            support,
            matching: chosen.len(),
            native: native(&chosen),
            total: all.len(),
            min_driver,
            min_driver_without_loose: if has_extras {
                fatbins_floor.min(min_driver)
            } else {
                min_driver
            },
            has_unknown_floor: needed.iter().any(|entry| entry.min_driver.is_none()),
            is_disputed: matches!(support, Support::Partial | Support::Full)
                && !is_support(&choose(&main, gpu, Fit::Yes), main.len()),
        }
    }
}

fn is_support(chosen: &[&Entry], containers: usize) -> bool {
    native(chosen) > 0 || chosen.len() * 2 >= containers
}

fn floor(entries: &[&Entry]) -> Option<Branch> {
    entries.iter().filter_map(|entry| entry.min_driver).max()
}

fn native(chosen: &[&Entry]) -> usize {
    chosen.iter().filter(|entry| entry.kind == Kind::Sass).count()
}

/// From each container, the entry that a driver takes among those that fit at least so well.
fn choose<'a>(containers: &[&'a Container], gpu: Capability, least: Fit) -> Vec<&'a Entry> {
    let chosen = containers.iter().filter_map(|container| container.choose(gpu));
    chosen.filter(|entry| entry.fit(gpu) >= least).collect()
}

impl Entry {
    fn fit(&self, gpu: Capability) -> Fit {
        match self.kind {
            Kind::Sass => self.target.sass_fit(gpu),
            Kind::Ptx(_) => self.target.ptx_fit(gpu),
        }
    }
}

impl Container {
    /// The entry that a driver takes: machine code before PTX, and the nearest target. Code that
    /// surely fits comes before code that a Jetson may not share.
    pub fn choose(&self, gpu: Capability) -> Option<&Entry> {
        let fitting = self.entries.iter().filter(|entry| entry.fit(gpu) != Fit::No);
        fitting.max_by_key(|entry| (entry.fit(gpu), entry.kind == Kind::Sass, entry.target))
    }

    fn rank(&self) -> Rank {
        let mut majors = self.entries.iter().map(|entry| entry.target.capability.major());
        let first = majors.next();
        if self.form != Form::Fatbin {
            Rank::Loose
        } else if majors.any(|major| Some(major) != first) {
            Rank::SeveralGenerations
        } else {
            Rank::OneGeneration
        }
    }
}
