use std::path::PathBuf;

use anyhow::{Context, Result};

use super::shared::print;
use crate::inspect::{Inspection, Question};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Files, folders, wheels, zips, tarballs or conda packages, or - for standard input; links
    /// inside them are not followed
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    question: Question,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(super) fn run(Args { paths, question, json }: &Args) -> Result<u8> {
    let mut inspection = Inspection::default();
    for path in paths {
        inspection.read(path).with_context(|| format!("cannot read {}", path.display()))?;
    }
    let report = inspection.report(question);
    print(if *json { serde_json::to_string_pretty(&report)? } else { report.to_text(question) })?;
    Ok(report.exit_code(question))
}
