use std::path::Path;

use anyhow::{Context, Result};
use archfit::inspect::Question;

use super::print;
use crate::engine::EngineChoice;
use crate::image::{self, Opener};
use crate::oci::Layout;
use crate::platform::System;
use crate::support::{cache, progress};

#[derive(clap::Args)]
pub(super) struct Args {
    /// An OCI layout, an archive, an image in the engine, or one in a registry, tried in that
    /// order. With `docker://` in front, only the registry is asked
    image: String,

    #[command(flatten)]
    question: Question,

    #[command(flatten)]
    engine: EngineChoice,
}

pub(super) fn run(args: &Args, folder: &Path, json: bool) -> Result<u8> {
    let scratch = cache::scratch()?;
    let step = progress::step("Reading", &args.image);
    let question = &args.question;
    let wanted = question.platform.and_then(System::of);
    let opener =
        Opener { folder, engine: &args.engine, platform: wanted.unwrap_or(System::DEFAULT).into() };
    let read = || {
        let opened = opener.read(&args.image, &Layout::at(scratch.path()))?;
        // With a GPU to ask about, an image for another platform gets a `no`.
        if let Some(wanted) = wanted
            && question.gpus.is_empty()
        {
            opened.ensure_platform(wanted)?;
        }
        anyhow::Ok(image::inspection(&opened.image, &opened.contents, |_| true))
    };
    let inspection = read().with_context(|| format!("cannot read the image {}", args.image))?;
    drop(step);

    let report = inspection.report(question);
    print(if json { serde_json::to_string_pretty(&report)? } else { report.to_text(question) })?;
    Ok(report.exit_code(question))
}
