use anyhow::Result;

use super::Report;
use crate::build::Builder;
use crate::contents::{Contents, FileFacts, Reader};
use crate::engine::EngineChoice;
use crate::finding::{self, Finding};
use crate::oci::{Entry, Image, Kind};
use crate::project::Project;
use crate::{cache, lock, progress};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The variants to build twice [default: all]
    #[arg(value_name = "VARIANT")]
    variants: Vec<String>,

    #[command(flatten)]
    engine: EngineChoice,
}

/// The second build is from scratch, in a copy of the workspace at another path.
pub(super) fn run(project: &Project, args: &Args, report: &mut Report) -> Result<()> {
    let variants = project.variants(&args.variants)?;
    report.warnings = finding::conclude("the lock check", lock::check(project))?;
    let _exclusive = project.exclusive()?;
    let scratch = tempfile::Builder::new().prefix("second build ").tempdir_in(cache::spool()?)?;
    project.copy_sources(scratch.path())?;
    let copy = project.copied_to(scratch.path())?;

    let reader = Reader::default();
    let mut first = Builder::new(project, &reader, &args.engine)?;
    let mut second = Builder::new(&copy, &reader, &args.engine)?.at_commit_of(project)?;
    let mut findings = Vec::new();
    for variant in variants {
        let (one, other) = (first.build(variant)?.image, second.build(variant)?.image);
        if one.digest() == other.digest() {
            progress::status("Reproduced", format_args!("{} as {}", variant.name, one.digest()));
        } else {
            let message =
                format!("two builds differ, first in {}", first_difference(&one, &other, &reader)?);
            let hint = "look for a time, a path or a random value that a build script puts there";
            findings.push(Finding::error(message, hint).in_variant(&variant.name));
        }
    }
    first.finish()?;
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
    Ok(first.map_or("the image's config".to_owned(), |(path, _)| path.clone()))
}
