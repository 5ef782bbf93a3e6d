mod needs;
mod section;
mod template;
mod workflow;

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::config::{self, Arch, Config};
use crate::support::finding::Finding;
use crate::support::hint::hinted;
use crate::support::{files, progress, tool};
use crate::workspace::cargo::{Metadata, Package, bins};
use needs::Needs;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Write only the GitHub workflow, for a workspace that has its config
    #[arg(long)]
    only_workflow: bool,
    /// Compile for these GPUs only, such as 80,90+PTX
    #[arg(long, value_name = "LIST", value_delimiter = ',', conflicts_with = "only_workflow")]
    archs: Vec<Arch>,
}

pub(super) fn run(start: &Path, repository: Option<&str>, args: &Args) -> Result<()> {
    let start = start.canonicalize().with_context(|| format!("cannot open {}", start.display()))?;
    let metadata = Metadata::read(
        start.ancestors().find(|folder| folder.join("Cargo.toml").exists()).unwrap_or(&start),
    )?;
    if args.only_workflow {
        return workflow::write(&metadata.workspace_root);
    }
    let path = metadata.workspace_root.join(config::PATH);
    ensure!(
        !path.exists(),
        hinted(
            format!("{} exists, and was left as it is", path.display()),
            "edit it, or delete it first"
        )
    );

    let is_product =
        |package: &&Package| bins(package).next().is_some() && !package.name.contains("xtask");
    let package = metadata
        .packages
        .iter()
        .filter(is_product)
        .min_by_key(|package| !package.features.contains_key("cuda"));
    let folder_name = metadata.workspace_root.file_name().unwrap_or_default().to_string_lossy();
    let name = package.map_or(&*folder_name, |package| package.name.as_str()).to_ascii_lowercase();
    let repository = repository.map(str::to_owned).or_else(|| config::parse_repository(&name).ok());
    let needs =
        package.map(|package| Needs::read(&metadata.workspace_root, package)).transpose()?;
    let program = package.zip(needs.as_ref());
    let text = template::write(repository.as_deref().unwrap_or("app"), program, &args.archs)?;
    Config::parse(text.as_bytes())?;
    files::write(&path, text.as_bytes())?;

    let command = tool::name();
    progress::status("Wrote", path.display());
    workflow::write(&metadata.workspace_root)?;
    for need in needs.iter().flat_map(|needs| &needs.gpu_rows).filter(|it| it.lacks_release()) {
        progress::line(Finding::warning(
            format!("{}, and archfit does not know which for this version", need.reason()),
            "look it up in the crate's README, and add it to that package in each variant",
        ));
    }
    progress::line(format_args!("next: read it, then run `{command} lock` and `{command} images`"));
    Ok(())
}
