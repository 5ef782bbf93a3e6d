//! A GitHub workflow for the user's repository: archfit's own, with the ready binary.

use std::path::Path;

use anyhow::Result;

use crate::support::{files, progress};

const OWN_WORKFLOW: &str = include_str!("../../../../.github/workflows/release.yml");
const ACTION: &str = include_str!("action.yml");
const WORKFLOW_PATH: &str = ".github/workflows/images.yml";
const ACTION_FOLDER: &str = ".github/actions/archfit";
/// Where this release's archives are. A build from source has no release.
const RELEASE: Option<&str> = option_env!("ARCHFIT_RELEASE_URL");

/// Files that exist are left as they are.
pub(super) fn write(root: &Path) -> Result<()> {
    if !root.join(".git").exists() && root.ancestors().any(|it| it.join(".git").exists()) {
        progress::status(
            "Skipped",
            "the GitHub workflow, which needs the workspace at the repository's top",
        );
        return Ok(());
    }
    let release = RELEASE.filter(|address| !address.is_empty());
    let action = ACTION.replace("@RELEASE@", release.unwrap_or_default());
    let action_path = format!("{ACTION_FOLDER}/action.yml");
    for (name, text) in [(WORKFLOW_PATH, workflow()), (&action_path, action)] {
        let path = root.join(name);
        if path.symlink_metadata().is_ok() {
            progress::status("Keeping", format_args!("{}, which exists", path.display()));
        } else {
            files::write(&path, text.as_bytes())?;
            progress::status("Wrote", path.display());
        }
    }
    progress::line(
        "note: once committed, that workflow publishes each `v*` tag to ghcr.io, and as a GitHub release",
    );
    if release.is_none() {
        progress::line(format_args!(
            "note: this archfit was built from source, so give RELEASE in {action_path} the address of a release's files"
        ));
    }
    Ok(())
}

fn workflow() -> String {
    let paragraphs =
        OWN_WORKFLOW.split_inclusive("\n\n").filter(|it| !it.contains("\n  binaries:"));
    let text = String::from_iter(paragraphs).replace("        with:\n          cache: xtask\n", "");
    String::from_iter(text.split_inclusive('\n').filter(|line| !line.contains("binaries")))
        .replacen("name: Release", "name: Images", 1)
        .replace("group: release-", "group: images-")
        .replace(".github/actions/setup", ACTION_FOLDER)
        .replace("cargo xtask", "cargo archfit")
}
