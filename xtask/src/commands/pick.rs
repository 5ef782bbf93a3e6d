use anyhow::Result;
use archfit::cli::PickQuery;

use crate::image::conventions;
use crate::oci::Layout;
use crate::registry;
use crate::support::cache;
use crate::support::hint::{Explain, hinted};
use crate::support::reference::Reference;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Any tag of the flavour that you want, such as docker://ghcr.io/you/app:latest
    #[arg(value_name = "docker://IMAGE")]
    image: String,

    #[command(flatten)]
    query: PickQuery,
}

pub(super) fn run(args: &Args) -> Result<u8> {
    // A bare name looks like a local image, and would be sent to Docker Hub.
    let name = args.image.strip_prefix("docker://").explain(|| {
        hinted(
            "pick reads an image in a registry",
            "write docker://IMAGE; for a local one, run `docker run --rm IMAGE pick`",
        )
    })?;
    let name: Reference = name.parse()?;
    let scratch = cache::scratch()?;
    let image = registry::describe_any(&name, &Layout::at(scratch.path()))?;
    let catalog = conventions::labelled_catalog(&image).explain(|| {
        hinted(format!("{name} does not list its variants"), "name an image that archfit built")
    })?;
    args.query.answer(&catalog)
}
