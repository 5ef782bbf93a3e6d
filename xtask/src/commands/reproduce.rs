use anyhow::Result;

use super::Report;
use crate::build::{Builder, Plan};
use crate::engine::EngineChoice;
use crate::image::contents::{Contents, FileFacts, Reader};
use crate::locks;
use crate::oci::{Entry, Image, Kind};
use crate::platform::System;
use crate::support::finding::{self, Finding};
use crate::support::{cache, progress};
use crate::workspace::Project;
use crate::workspace::{Paths, check_self_contained, copy_sources};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The variants to build twice [default: all]
    #[arg(value_name = "VARIANT")]
    variants: Vec<String>,

    #[command(flatten)]
    only: super::OnlyPlatform,

    #[command(flatten)]
    engine: EngineChoice,
}

/// The second build is from scratch, in a copy of the workspace at another path.
pub(super) fn run(project: &Project, args: &Args, report: &mut Report) -> Result<()> {
    let variants = project.config.images(&args.variants, args.only.platform)?;
    report.warnings = finding::conclude("the lock check", locks::check(project))?;
    let _exclusive = project.paths.exclusive()?;
    check_self_contained(project, &variants)?;
    let scratch = cache::scratch()?;
    let root = scratch.path();
    copy_sources(&project.paths, root)?;
    let paths = Paths { root: root.to_owned(), target: root.join("target") };
    let copy = project.copied_to(paths);

    let reader = Reader::default();
    let mut first = Builder::new(project, &reader, &args.engine)?;
    let mut second = Builder::new(&copy, &reader, &args.engine)?.at_commit_of(project)?;
    let mut findings = Vec::new();
    for variant in variants {
        let plan = Plan::prepare(project, variant, System::host()?)?;
        let (one, other) = (first.build(&plan)?.image, second.build(&plan)?.image);
        if one.digest() == other.digest() {
            progress::status("Reproduced", format_args!("{} as {}", variant.label(), one.digest()));
        } else {
            let message =
                format!("two builds differ, first in {}", first_difference(&one, &other, &reader)?);
            let hint = "look for a time, a path or a random value that a build script puts there";
            findings.push(variant.mark(Finding::error(message, hint)));
        }
    }
    report.warnings.extend(first.finish()?);
    finding::conclude("the comparison", findings).map(drop)
}

fn first_difference(one: &Image, other: &Image, reader: &Reader) -> Result<String> {
    let identity = |entry: &Entry<FileFacts>| {
        let content = match &entry.kind {
            Kind::File(file) => file.digest.to_string(),
            other => format!("{other:?}"),
        };
        (content, entry.mode, entry.uid, entry.gid)
    };
    let listing = |contents: Contents| {
        contents
            .entries()
            .map(|(path, entry)| (path.to_owned(), identity(entry)))
            .collect::<std::collections::BTreeSet<_>>()
    };
    let (one, other) = (listing(reader.image(one)?), listing(reader.image(other)?));
    let first = one.symmetric_difference(&other).next();
    Ok(first.map_or("the image's config".to_owned(), |(path, _)| archfit::text::printable(path)))
}
