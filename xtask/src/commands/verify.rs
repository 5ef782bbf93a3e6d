use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use archfit::gpu::{Branch, Capability, Chip, Vendor};
use indexmap::IndexMap;

use super::Report;
use crate::audit::{self, Audited, MayDiffer, Named};
use crate::config::Waiver;
use crate::engine::EngineChoice;
use crate::image::{Opened, Opener};
use crate::oci::Layout;
use crate::platform::System;
use crate::release::breaking;
use crate::report::verification::Verification;
use crate::support::finding::{self, Finding};
use crate::support::hint::hinted;
use crate::support::{cache, progress};
use crate::trial::Command;
use crate::trial::SmokeOptions;
use crate::trial::foreign::Trial;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Each image as `inspect` takes it, in order of preference. CLAIM is `cpu`, or an arch list
    /// such as 75,86,120+PTX or gfx1030,gfx1100. Without one, what the image covers is reported
    #[arg(value_name = "IMAGE[=CLAIM]", required = true)]
    images: Vec<String>,

    /// Let the packages whose names match differ between the images; repeat it for several
    #[arg(long, value_name = "GLOB")]
    may_differ: Vec<String>,

    /// Excuse the findings about the files that match; repeat it for several
    #[arg(long, value_name = "GLOB=REASON", value_parser = audit::parse_waiver)]
    waive: Vec<Waiver>,

    /// The last release of each image, in the same order; fail if a GPU, a CPU or a UID is lost
    #[arg(long, value_name = "IMAGE")]
    previous: Vec<String>,

    /// Only warn of what is lost since --previous
    #[arg(long, requires = "previous")]
    allow_breaking: bool,

    /// Read each tag's image for this platform, such as linux/arm64, and fail if it has none
    #[arg(long)]
    platform: Option<System>,

    /// Launch no kernel, so that no engine is needed
    #[arg(long, conflicts_with_all = ["require_gpu", "arguments", "entrypoint"])]
    no_smoke: bool,

    #[command(flatten, next_help_heading = "Running a command in each image")]
    command: Command,

    #[command(flatten, next_help_heading = "Containers")]
    smoke: SmokeOptions,

    #[command(flatten)]
    engine: EngineChoice,
}

pub(super) fn run(args: &Args, folder: &Path, report: &mut Report) -> Result<()> {
    let parse = |list: &[String]| -> Result<Vec<Named>> {
        list.iter().map(|text| Named::parse(text, folder)).collect()
    };
    let (images, previous) = (parse(&args.images)?, parse(&args.previous)?);
    ensure_paired(&images, &previous)?;
    let platform = args.platform.unwrap_or(System::DEFAULT).into();
    let opener = Opener { folder, engine: &args.engine, platform };
    let Command { entrypoint, arguments, env, volumes, .. } = &args.command;
    let command = (entrypoint.is_some() || !arguments.is_empty()).then_some(&args.command);
    ensure!(
        command.is_some() || env.is_empty() && volumes.is_empty(),
        hinted(
            "-e and -v are for a command, and none was given",
            "write it after --, or name it with --entrypoint"
        )
    );
    let trial =
        Trial { engine: &args.engine, options: &args.smoke, is_off: args.no_smoke, command };

    let is_helped =
        !volumes.is_empty() || env.iter().any(|it| it.starts_with("LD_") || it.starts_with("PATH"));
    let (mut family, mut trials, mut findings) = (Vec::new(), Vec::new(), Vec::new());
    let mut unmatched = Vec::from_iter(&args.waive);
    for named in &images {
        with_image(&opener, args.platform, named, |opened| {
            let Opened { image, contents, .. } = &opened;
            unmatched.retain(|waiver| !contents.files().any(|(path, _)| waiver.covers(path)));
            let mut audited = audit::image(named, image, contents, &args.waive, is_helped);
            let mut tried = trial.run(&audited, &opened, &named.image);
            findings.append(&mut audited.findings);
            findings.extend(tried.findings.drain(..).map(|it| it.in_variant(&audited.name)));
            family.push(audited);
            trials.push(tried);
        })?;
    }
    for Waiver { file, .. } in unmatched {
        let hint = "a glob with a slash must match the whole path, so start it with / or *";
        findings.push(Finding::warning(format!("--waive {file:?} matches no file"), hint));
    }
    let may_differ = MayDiffer { patterns: &args.may_differ, setting: "--may-differ" };
    let siblings = Vec::from_iter(family.iter().map(Audited::as_sibling));
    let (packages, disagreements) = audit::compare(&siblings, &may_differ);
    findings.extend(disagreements);
    for (named, new) in previous.iter().zip(&family) {
        let old = with_image(&opener, args.platform, named, |opened| {
            audit::image(named, &opened.image, &opened.contents, &args.waive, is_helped)
        })?;
        findings.extend(losses(&old, new, &family, args.allow_breaking));
    }

    report.verification = Some(Verification::new(&family, &trials, packages));
    report.warnings = finding::conclude("the verification", findings)?;
    Ok(())
}

fn ensure_paired(images: &[Named], previous: &[Named]) -> Result<()> {
    for (index, named) in images.iter().enumerate() {
        let is_new = images[..index].iter().all(|other| other.label() != named.label());
        ensure!(
            is_new,
            hinted(format!("{} is named twice", named.label()), "name each image once")
        );
    }
    let message = format!("there are {} images, and {} --previous", images.len(), previous.len());
    let hint = "give --previous once for each image, in the same order; for a new tag, name itself";
    ensure!(previous.is_empty() || previous.len() == images.len(), hinted(message, hint));
    Ok(())
}

/// Any copy of the image lives for as long as `examine` runs.
fn with_image<T>(
    opener: &Opener,
    platform: Option<System>,
    named: &Named,
    examine: impl FnOnce(Opened) -> T,
) -> Result<T> {
    let scratch = cache::scratch()?;
    let step = progress::step("Reading", named.label());
    let opened = opener.read(&named.image, &Layout::at(scratch.path()));
    drop(step);
    let opened = opened.and_then(|opened| {
        platform.map_or(Ok(()), |wanted| opened.ensure_platform(wanted)).map(|()| opened)
    });
    opened.map(examine).with_context(|| format!("cannot read the image {}", named.label()))
}

/// Bytes are held against bytes, because a tag keeps working on a GPU that its claim leaves out.
fn losses(old: &Audited, new: &Audited, release: &[Audited], are_allowed: bool) -> Vec<Finding> {
    // A wheel may bring both vendors' code into an image that is for one of them.
    let is_about = |vendor| [old, new].iter().any(|image| image.vendor() == Some(vendor));
    let mut breaks = Vec::new();
    if is_about(Vendor::Nvidia) {
        breaks.extend(breaking::lost_among(old, new, release, new.target.platform));
    }
    if is_about(Vendor::Amd) {
        breaks.extend(lost_targets(old, new, release));
    }
    if let (Some(before), Some(after)) = (old.user.uid, new.user.uid) {
        let (before, after) = (before.to_string(), after.to_string());
        breaks.extend(breaking::changed_uid(&new.name, &before, &after, &old.name));
    }
    for moved in old.user.moved_in(&new.user) {
        breaks.push(breaking::moved_uid(&new.name, &moved.what, moved.uids, &old.name));
    }
    let [before, after] = [old, new].map(|it| it.cpu_level.as_ref().map(|&(level, _)| level));
    breaks.extend(breaking::raised_level(&new.name, before, after, &old.name));
    let finding = |loss: breaking::Break| match are_allowed {
        true => Finding::warning(loss.message, loss.advice),
        false => {
            Finding::error(loss.message, format!("{}; --allow-breaking accepts that", loss.advice))
        }
    };
    let mut findings = Vec::from_iter(breaks.into_iter().map(finding));
    if let (Some(before), Some(after)) = (old.user.gid, new.user.gid)
        && before != after
        && old.user.uid == new.user.uid
    {
        findings.push(Finding::warning(
            format!("{} changes its GID from {before} to {after}", new.name),
            format!("users who share a volume through that group need `--group-add {before}`"),
        ));
    }
    findings
}

/// AMD's GPUs with one fate share an entry.
fn lost_targets(old: &Audited, new: &Audited, release: &[Audited]) -> Vec<breaking::Break> {
    let mut by_advice: IndexMap<String, Vec<String>> = IndexMap::new();
    for &gpu in old.coverage.amd_served.difference(&new.coverage.amd_served) {
        let serves = |image: &&Audited| {
            image.vendor() == Some(Vendor::Amd) && image.coverage.amd_served.contains(&gpu)
        };
        let advice = match release.iter().find(serves) {
            Some(image) => format!("they need {}", image.name),
            None => format!("they need {}: no tag of this release fits them", old.name),
        };
        by_advice
            .entry(advice)
            .or_default()
            .push(Chip::Amd(gpu).describe().unwrap_or(gpu.to_string()));
    }
    let loss = |(advice, gpus): (String, Vec<String>)| breaking::Break {
        message: format!("{} stops working on {}", new.name, gpus.join(", ")),
        advice,
    };
    by_advice.into_iter().map(loss).collect()
}

impl breaking::Served for Audited {
    fn tag(&self) -> &str {
        &self.name
    }

    fn pinned_tag(&self) -> String {
        self.name.clone()
    }

    fn gpus(&self) -> BTreeSet<Capability> {
        self.coverage.served.keys().copied().collect()
    }

    fn driver_needed(&self, gpu: Capability) -> Option<Branch> {
        self.coverage.served.get(&gpu).copied()
    }
}
