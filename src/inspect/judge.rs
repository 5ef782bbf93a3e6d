//! Adds up what each file can do to one verdict for a GPU.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::amd::Rocm;
use super::compilers::Compiler;
use super::facts::{File, folder};
use super::findings::Skipped;
use super::parts::Part;
use super::question::Question;
use super::report::{Cause, Reason, Row, Verdict};
use super::standing::{Outcome, Standing};
use super::systems::BuiltFor;
use crate::binary::gpu_libraries::is_idle_on;
use crate::gpu::{Branch, Chip};

/// The distributions in which a part has code for the GPU. `None` stands for all other files.
type Served<'a> = HashSet<Option<&'a str>>;

/// All that a verdict for one vendor's GPUs rests on.
pub(super) struct Case<'a> {
    pub question: &'a Question,
    /// The files that a row has a tally of.
    pub listed: &'a [&'a File],
    /// Whether the parts have kernels. If no file has, they are those that link its libraries.
    pub has_kernels: bool,
    pub parts: Vec<Part<'a>>,
    pub compilers: Vec<Compiler<'a>>,
    /// What is built for another system than `--platform`, and is not one of the parts.
    pub foreign: Vec<BuiltFor<'a>>,
    pub skipped: &'a [Skipped],
    pub rocm: &'a Rocm<'a>,
    /// Those that hold on every GPU.
    pub standing_reasons: Vec<Reason>,
}

impl Case<'_> {
    pub(super) fn row(&self, gpu: Chip) -> Row {
        let standings = self.standings(gpu);
        let with_code = standings.iter().filter(|(_, standing)| standing.has_code());
        let served: Served = with_code.clone().map(|(part, _)| part.distribution).collect();
        let mut reasons = self.about_machine(gpu);
        reasons.extend(self.about_parts(&standings, &served, gpu));
        reasons.extend(self.about_compilers(gpu));
        reasons.extend(self.standing_reasons.iter().cloned());
        for skipped in self.skipped.iter().filter(|skipped| skipped.may_hide_code) {
            let text = format!("was not read: {}", skipped.reason);
            reasons.push(Reason::new(Verdict::Unknown, Cause::Unread, &skipped.path, text));
        }
        reasons.sort_by_key(|reason| Reverse(reason.verdict));
        if let Some(first) = reasons.first_mut().filter(|reason| reason.verdict == Verdict::No) {
            first.text.extend(self.workaround(gpu));
        }

        let otherwise = if self.has_kernels { Verdict::Yes } else { Verdict::NoGpuCode };
        let verdict = reasons.first().map_or(otherwise, |reason| reason.verdict);
        let lacks_code = standings.iter().any(|(part, standing)| {
            !standing.has_code() && self.excuse(part, &served, gpu).is_none()
        });
        let floor = with_code
            .filter_map(|(_, standing)| Some((standing.floor?, &standing.file.path)))
            .max();
        let floor = if lacks_code { None } else { floor };
        let limited_by = match reasons.first() {
            Some(reason) => reason.file.clone(),
            None => floor.map(|(_, path)| path.clone()),
        };
        Row {
            gpu,
            verdict,
            runs: (verdict != Verdict::Unknown).then_some(verdict != Verdict::No),
            min_driver: floor.map(|(floor, _)| floor),
            min_driver_set_by: floor.map(|(_, path)| path.clone()),
            limited_by,
            reasons,
            files: self.listed.iter().map(|file| file.tally(gpu)).collect(),
        }
    }

    /// Where the files would run if the GPU passed for another, in a way that is known to be used.
    fn workaround(&self, gpu: Chip) -> Option<String> {
        let (other, version) = gpu.gfx()?.known_override()?;
        matches!(self.row(other.into()).verdict, Verdict::Yes | Verdict::Partly).then(|| {
            format!("; HSA_OVERRIDE_GFX_VERSION={version} is a known workaround, which AMD does not support")
        })
    }

    /// Each part with its best build. The one that limits most comes first.
    fn standings(&self, gpu: Chip) -> Vec<(&Part<'_>, Standing<'_>)> {
        let mut standings = Vec::new();
        for part in &self.parts {
            let builds =
                part.builds.iter().map(|file| Standing::of(file, gpu, self.question, self.rocm));
            let best = builds.min_by_key(|standing| {
                // Code that is there and cannot be used says more than a file for another chip.
                let is_beside_the_point = standing.outcome == Outcome::NoCode(Cause::NoCode);
                (part.is_set && is_beside_the_point, standing.outcome, standing.floor)
            });
            standings.extend(best.map(|best| (part, best)));
        }
        standings.sort_by_key(|(part, standing)| {
            let floor =
                if standing.outcome == Outcome::WrongDriver { standing.floor } else { None };
            let modules = standing.file.facts.code.containers.len();
            Reverse((
                !standing.has_code(),
                standing.outcome == Outcome::WrongDriver,
                floor,
                part.is_linked,
                modules,
            ))
        });
        standings
    }

    fn about_machine(&self, gpu: Chip) -> Vec<Reason> {
        let mut reasons = Vec::new();
        if let Some(platform) = self.question.platform {
            let text = |system| format!("is built for {system}, not {platform}");
            let about = |&(path, system): &BuiltFor| {
                Reason::new(Verdict::No, Cause::Platform, path, text(system.to_owned()))
            };
            reasons.extend(self.foreign.iter().map(about));
        }
        let (Chip::Nvidia(gpu), Some(driver), [_, ..]) =
            (gpu, self.question.driver, &self.parts[..])
        else {
            return reasons;
        };
        let text = match (Branch::first_for(gpu), Branch::last_for(gpu)) {
            (_, Some(last)) if driver > last => {
                format!("driver {driver} has dropped {gpu}; {last} is the last that supports it")
            }
            (Some(first), _) if driver < first => {
                format!(
                    "driver {driver} is older than {gpu}; {first} is the first that supports it"
                )
            }
            _ => return reasons,
        };
        reasons.push(Reason { verdict: Verdict::No, file: None, text, cause: Cause::Driver });
        reasons
    }

    fn about_compilers(&self, gpu: Chip) -> Vec<Reason> {
        let Chip::Nvidia(gpu) = gpu else { return Vec::new() };
        let mut reasons: Vec<Reason> =
            self.compilers.iter().filter_map(|compiler| compiler.objection(gpu)).collect();
        // The kernels that are compiled already still run.
        for reason in reasons.iter_mut().filter(|reason| reason.verdict == Verdict::No) {
            reason.verdict = if self.has_kernels { Verdict::Partly } else { Verdict::No };
        }
        reasons
    }

    fn about_parts(
        &self,
        standings: &[(&Part, Standing)],
        served: &Served,
        gpu: Chip,
    ) -> Vec<Reason> {
        let mut reasons = Vec::new();
        for (part, standing) in standings {
            let (mut path, mut text) = (&standing.file.path[..], standing.why.clone());
            if part.is_set && part.builds.len() > 1 {
                if standing.outcome == Outcome::NoCode(Cause::NoCode) {
                    path = folder(path).strip_suffix('/').unwrap_or(path);
                    text += &format!(", in {} files for single chips", part.builds.len());
                }
            } else if part.builds.len() > 1 {
                text += &format!(", and none of its {} builds does better", part.builds.len());
            }
            let (verdict, cause) = match standing.outcome {
                Outcome::Runs => continue,
                Outcome::FallsBack => (Verdict::Partly, Cause::Fallback),
                Outcome::Unsure => (Verdict::Unknown, Cause::Unsure),
                Outcome::WrongDriver => (Verdict::No, Cause::Driver),
                Outcome::NoCode(cause) => match self.excuse(part, served, gpu) {
                    Some(excuse) => {
                        text += &format!("; {excuse}");
                        (Verdict::Partly, cause)
                    }
                    None => (Verdict::No, cause),
                },
            };
            reasons.push(Reason::new(verdict, cause, path, text));
        }
        reasons
    }

    /// Why the rest may do without a part that has no code for `gpu`. Python imports some modules only
    /// on the GPUs that they are for, but a distribution in which nothing has code has no such excuse.
    fn excuse(&self, part: &Part, served: &Served, gpu: Chip) -> Option<&'static str> {
        if part.builds.iter().all(|file| is_idle_on(&file.path, gpu)) {
            let why = gpu.gfx().map_or(
                "programs call it only on newer GPUs",
                |_| "programs call it only on other GPUs",
            );
            return (!served.is_empty()).then_some(why);
        }
        let is_optional = !self.question.needs_every_file
            && part.distribution.is_some()
            && !part.is_linked
            && served.contains(&part.distribution);
        is_optional.then_some("no other file links it")
    }
}
