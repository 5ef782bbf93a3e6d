use std::path::{self, PathBuf};

use anyhow::{Context, Result};

use super::print;
use crate::image::record::Built;
use crate::locks::Lock;
use crate::platform::System;
use crate::support::progress;
use crate::toolchain::Prefix;
use crate::trial::simulator::bundle::{self, FOLDER};
use crate::workspace::Project;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The variants whose packs it runs [default: every GPU variant]
    variants: Vec<String>,

    /// The machines that it is for, linux/amd64 or linux/arm64 [default: this one's]
    #[arg(long)]
    platform: Option<System>,

    /// The archive to write [default: archfit-bundle.tar.gz in the target folder]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub(super) fn run(project: &Project, args: &Args, json: bool) -> Result<()> {
    let paths = &project.paths;
    let _exclusive = paths.exclusive()?;
    let mut variants = project
        .config
        .images(&args.variants, Some(args.platform.map_or_else(System::host, Ok)?))?;
    variants.retain(|variant| variant.gpu.is_some());
    let first = variants.first().context("a bundle needs a GPU variant")?;
    let built: Vec<Built> =
        variants.iter().map(|variant| Built::open(paths, variant)).collect::<Result<_>>()?;
    let images: Vec<_> =
        variants.iter().zip(&built).map(|(variant, built)| (*variant, &built.image)).collect();

    let lock = Lock::read(&paths.lock(first))?;
    let shared = Prefix::install_shared(System::host()?, first, &lock)?;
    let default = || paths.target.join(format!("{FOLDER}.tar.gz"));
    let output = path::absolute(args.output.clone().unwrap_or_else(default))?;
    bundle::write(paths, &images, &shared, &output)?;
    progress::status(
        "Bundled",
        format_args!("unpack it on a machine with a GPU, and run {FOLDER}/compare"),
    );
    if json {
        print(serde_json::json!({ "schema": 1, "bundle": output }))
    } else {
        print(output.display())
    }
}
