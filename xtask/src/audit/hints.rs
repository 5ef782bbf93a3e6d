//! The next step for a finding. It is a key of images.yaml where archfit built the image, and
//! otherwise a flag of `verify` or a line of the Dockerfile.

use archfit::gpu::{ArchList, Claim, Fit, Suffix, Target, claims_on};
use archfit::inspect::{Cause, Inspection, Question};
use archfit::text::file_name;

use super::Subject;
use super::coverage::{is_reached, passing_targets};
use super::layout::Recipe;
use super::libraries::folder;
use crate::config;
use crate::image::conventions::is_in_pack;
use crate::image::own_code::Listing;
use crate::support::quote::shell_word;

impl Subject<'_> {
    pub(super) fn how_to_waive(&self, path: &str) -> String {
        match self.recipe {
            Some(_) => "list it under `waivers`, if the program can do without it".to_owned(),
            None => {
                // Every distribution has a file of this name.
                let record =
                    path.strip_suffix("/METADATA").map(|it| format!("*/{}/*", file_name(it)));
                let is_folder = self.contents.files().any(|(it, _)| folder(it) == path);
                let record = record.or(is_folder.then(|| format!("{path}*")));
                // An `=` would end the glob, and a control character cannot be pasted.
                let glob = record.as_deref().unwrap_or(file_name(path));
                let glob = glob.replace(|it: char| it == '=' || it.is_control(), "?");
                format!("excuse it with --waive {}", shell_word(&format!("{glob}=REASON")))
            }
        }
    }

    pub(super) fn how_to_keep_out_of_cpu_image(&self, path: &str) -> String {
        match self.recipe {
            Some(_) => {
                "move the feature, package or file that brings it under a GPU variant".to_owned()
            }
            None if path.contains("/ctranslate2") => {
                "CTranslate2 has one wheel for CPUs and GPUs, so excuse it with --waive '*/ctranslate2*=REASON'".to_owned()
            }
            None => format!("install a CPU build instead, or {}", self.how_to_waive(path)),
        }
    }

    pub(super) fn how_to_add_library(&self) -> &'static str {
        match self.recipe {
            Some(_) => "use a `base` that has it",
            None => "install it in the last stage of the Dockerfile",
        }
    }

    /// How to make the loader search `folders`, which are joined by colons.
    pub(super) fn how_to_reach(&self, folders: &str) -> String {
        let mut configured = self.loader.configured_folders.iter();
        if configured.any(|it| it.trim_end_matches('/') == folders) && self.recipe.is_none() {
            return "put `RUN ldconfig` after the step that adds it".to_owned();
        }
        let variables = self.image.config.config.variables();
        let rest = match (self.recipe, variables.get("LD_LIBRARY_PATH")) {
            (None, Some(_)) => ":$LD_LIBRARY_PATH",
            _ => "",
        };
        self.how_to_set("LD_LIBRARY_PATH", Some(&format!("{folders}{rest}")))
    }

    /// With `None`, how to remove it.
    pub(super) fn how_to_set(&self, name: &str, value: Option<&str>) -> String {
        match (self.recipe, value) {
            (Some(_), Some(value)) => format!("put `{name}: {value}` under `image.env`"),
            (Some(_), None) => format!("remove it with `{name}: null` under `image.env`"),
            (None, Some(value)) => format!("put `ENV {name}={value}` in the Dockerfile"),
            (None, None) => "take that `ENV` out of the Dockerfile".to_owned(),
        }
    }

    /// For the file at `path`, which holds code for `held` and falls short of `claim`. `narrower`
    /// is how to claim less.
    pub(super) fn how_to_cover(
        &self,
        path: &str,
        cause: Cause,
        held: Option<&ArchList>,
        claim: &super::Claim,
        narrower: Option<&str>,
    ) -> String {
        let lacks_code = matches!(cause, Cause::NoCode | Cause::Gaps);
        let mut steps = vec![how_to_mend(cause, claim)];
        if let Some(recipe) = self.recipe.filter(|_| lacks_code) {
            // Claiming less would hide a mistake in the user's own build.
            if Listing::of(&self.image.config.config).is_some_and(|own| own.0.contains_key(path)) {
                return how_to_compile(recipe, held);
            }
            steps.retain(|_| narrower.is_none());
        }
        let waive = self.how_to_waive(path);
        steps.extend(narrower.into_iter().chain([&*waive]));
        steps.join("; or ")
    }

    /// `None` if no narrower list would pass.
    pub(super) fn how_to_claim_less(&self, claim: &super::Claim) -> Option<String> {
        // archfit would compile the pack again for the new list.
        let is_fixed = |path: &str| self.recipe.is_none() || !is_in_pack(path);
        let inspection = self.inspection(|path| is_fixed(path) && !self.is_waived(path));
        let claimed = match claim {
            super::Claim::Cpu => return None,
            super::Claim::Gpus(archs) => archs,
            super::Claim::Amd(gpus) => {
                let passing = passing_targets(&inspection, gpus);
                let is_narrower = !passing.is_empty() && passing != *gpus;
                return is_narrower.then(|| format!("claim only {}", super::Claim::Amd(passing)));
            }
        };
        let passing = self.passing(&inspection, claimed);
        let reach = |archs| claims_on(archs, self.target.platform).len();
        if passing.sass.is_empty() || reach(&passing) >= reach(claimed) {
            return None;
        }
        let list = super::Claim::Gpus(passing).to_string();
        Some(match self.recipe {
            Some(_) => format!("declare only `archs: [{}]`", list.replace(',', ", ")),
            None => format!("claim only {list}"),
        })
    }

    /// As much of `claimed` as every file serves. A target that claims too much gives way to
    /// narrower ones: 80 to 86, or 100 to 100a.
    pub(super) fn passing(&self, inspection: &Inspection, claimed: &ArchList) -> ArchList {
        let passes = |archs: &ArchList| {
            let gpus = claims_on(archs, self.target.platform).into_iter().map(|claim| claim.gpu);
            inspection.report(&Question::of_claim(gpus)).generations.iter().all(is_reached)
        };
        let alone = |target| ArchList { sass: [target].into(), ..ArchList::default() };

        let mut passing = ArchList::default();
        for &target in claimed.sass.iter().filter(|&&target| passes(&alone(target))) {
            passing.sass.insert(target);
            let with_ptx = ArchList { ptx: [target].into(), ..alone(target) };
            if claimed.ptx.contains(&target) && passes(&with_ptx) {
                passing.ptx.insert(target);
            }
        }
        let toolkit = self.recipe.and_then(|recipe| Some(recipe.variant.gpu.as_ref()?.toolkit));
        for Claim { gpu: capability, .. } in claims_on(claimed, self.target.platform) {
            if passing.fit(capability) == Fit::Yes || capability == archfit::gpu::FUTURE_GPU {
                continue;
            }
            let narrower =
                [Suffix::None, Suffix::Specific].map(|suffix| Target { capability, suffix });
            passing.sass.extend(narrower.into_iter().find(|&target| {
                toolkit.is_none_or(|toolkit| config::compiles(toolkit, target))
                    && passes(&alone(target))
            }));
        }
        passing
    }
}

fn how_to_mend(cause: Cause, claim: &super::Claim) -> &'static str {
    match (claim, cause) {
        (super::Claim::Gpus(_), Cause::Compiler) => "ship an NVRTC that knows this GPU",
        (super::Claim::Gpus(_), Cause::Unsure) => "ship machine code or PTX for those very GPUs",
        (super::Claim::Amd(_), Cause::Driver) => {
            "install a ROCm that knows those GPUs, and is the one that it was built for"
        }
        (_, Cause::Unsure) => "ship code objects for those very GPUs",
        _ => "install a build for those GPUs",
    }
}

/// For code that the workspace compiled, and got for `held`.
fn how_to_compile(recipe: &Recipe, held: Option<&ArchList>) -> String {
    let variant = recipe.variant;
    let has_several = variant.gpu.as_ref().is_some_and(|gpu| gpu.archs.sass.len() > 1);
    let mut targets = held.into_iter().flat_map(|held| held.sass.union(&held.ptx)).peekable();
    match recipe.one_arch_builder {
        Some(name) if has_several && !variant.cargo.per_arch => {
            format!("{name} compiles for one arch at a time, so set `one-per-arch: true` on the variant")
        }
        _ if targets.peek().is_some() && targets.all(|it| it.suffix == Suffix::Specific) => {
            "its code is for one GPU only, so declare that arch with its `a` suffix".to_owned()
        }
        _ => "take the arch out of the build script's call to nvcc, which then compiles for the variant's `archs`"
            .to_owned(),
    }
}
