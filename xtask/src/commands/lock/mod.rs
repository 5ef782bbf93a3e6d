mod agree;
mod solve;

use anyhow::{Context, Result};

use super::Report;
use crate::locks;
use crate::locks::Lock;
use crate::report::readme;
use crate::support::{finding, progress};
use crate::workspace::Project;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Move every package and base to its newest allowed version, instead of keeping what is locked
    #[arg(long)]
    update: bool,
}

pub(super) fn run(project: &Project, args: &Args, report: &mut Report) -> Result<()> {
    let mut earlier = Vec::new();
    for variant in &project.config.variants {
        let path = project.paths.lock(variant);
        if path.exists() {
            earlier.push((variant, Lock::read(&path).context("no lock was changed")?));
        }
    }
    earlier.retain(|_| !args.update);
    let mut current = earlier.clone();
    current.retain(|(variant, lock)| locks::is_current(project, variant, lock));
    let is_whole = current.len() == project.config.variants.len();
    let stage = if is_whole && locks::agree(&project.config, &current) {
        progress::status("Keeping", "the locks, which fit the config");
        "the locks were kept, but their check"
    } else {
        // Written only once all are solved, so that a failure leaves the old set whole.
        for (variant, lock) in agree::solve(project, earlier, &current)? {
            lock.write(&project.paths.lock(variant))?;
            let count = lock.all_packages().count();
            progress::status("Locked", format_args!("{} with {count} packages", variant.label()));
        }
        "the locks were written, but their check"
    };
    readme::write(project)?;
    let mut findings = locks::check(project);
    for finding in findings.iter_mut().filter(|finding| finding.hint == locks::how_to_agree()) {
        finding.hint = "no version suits both, so add it to `may-differ`".to_owned();
    }
    report.warnings = finding::conclude(stage, findings)?;
    Ok(())
}
