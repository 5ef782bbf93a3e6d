use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Report;
use crate::oci::Layout;
use crate::registry::{Access, Repository};
use crate::release::{self, Outline, Overrides, Plan, Release};
use crate::support::finding::{self, Finding};
use crate::support::hint::hinted;
use crate::support::{files, progress};
use crate::workspace::Project;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Make every check and show the plan, but write nothing to the registry
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    overrides: Overrides,

    /// Fail unless this git tag, such as v1.2.0, names the images' version
    #[arg(long, value_name = "TAG")]
    git_tag: Option<String>,

    /// Write the catalog, the packs and the list of digests to sign into this folder
    #[arg(long, value_name = "FOLDER")]
    assets: Option<PathBuf>,

    /// Append the coverage table, the digests and the findings to this Markdown file
    #[arg(long, value_name = "FILE")]
    summary: Option<PathBuf>,
}

/// Paths in `args` start at `folder`.
pub(super) fn run(
    project: &Project,
    args: &Args,
    folder: &Path,
    report: &mut Report,
) -> Result<()> {
    let [assets, summary] =
        [&args.assets, &args.summary].map(|it| it.as_ref().map(|it| folder.join(it)));
    if let Some(tag) = &args.git_tag {
        let version = project.version()?;
        ensure!(
            tag.strip_prefix('v').unwrap_or(tag) == version,
            hinted(
                format!("the git tag is {tag}, but the version is {version}"),
                format!("tag this commit v{version}, or change the version")
            )
        );
    }
    let _exclusive = project.paths.exclusive()?;
    let registry = open_registry(project, args, report)?;
    let staging = project.paths.work().join("release");
    files::remove_folder(&staging)?;
    progress::status("Checking", "the images and their records");
    let mut outputs = Vec::from_iter(summary.clone());
    outputs.extend(assets.iter().flat_map(|folder| release::assets::written_to(folder)));
    let release = Release::prepare(
        project,
        Layout::at(&staging),
        &outputs,
        args.overrides,
        &mut report.warnings,
    )?;
    // Before the push, so that a bad pack cannot leave a release without its files.
    if let Some(folder) = &assets {
        release::assets::write(&project.paths, &release, folder)?;
    }

    let mut plan = Plan::new(&release, readable(registry.as_ref(), report)?, args.overrides)?;
    let mut findings = [&report.warnings[..], &plan.findings].concat();
    let outline = report.release.insert(Outline::new(&release, &plan));
    let stage = "nothing was pushed: the comparison with the registry";
    let result = finding::conclude(stage, plan.findings.clone()).and_then(|warnings| {
        report.warnings.extend(warnings);
        if let Some(registry) = registry
            && !args.dry_run
        {
            let pushed = release::push(&release, &mut plan, &registry);
            outline.record_push(&plan, pushed.is_ok());
            if let Err(error) = &pushed {
                findings.insert(0, Finding::of_error(error, "run it again"));
            }
            return pushed;
        }
        Ok(())
    });
    result.and(summary.map_or(Ok(()), |path| append(&path, &outline.to_markdown(&findings))))
}

/// `None` for a dry run of a name such as `app`, which only a local engine can have.
fn open_registry(
    project: &Project,
    args: &Args,
    report: &mut Report,
) -> Result<Option<Repository>> {
    let name = &project.config.repository;
    if name.contains('/') {
        let access = if args.dry_run { Access::Pull } else { Access::Push };
        return Repository::open(&name.parse()?, access).map(Some);
    }
    let problem = format!("the repository `{name}` names no registry");
    let hint = "give `images` and `publish` the same --repository HOST/PATH";
    ensure!(args.dry_run, hinted(problem, hint));
    let warning = Finding::warning(format!("{problem}, so nothing was compared"), hint);
    progress::line(&warning);
    report.warnings.push(warning);
    Ok(None)
}

/// `None` where the registry will not say what the repository holds.
fn readable<'a>(
    registry: Option<&'a Repository>,
    report: &mut Report,
) -> Result<Option<&'a Repository>> {
    let Some(registry) = registry else { return Ok(None) };
    if !registry.is_concealed()? {
        return Ok(Some(registry));
    }
    let warning = Finding::warning(
        format!(
            "{} does not exist yet or may not be read, so nothing was compared",
            registry.name()
        ),
        "before a first release that is as it should be; otherwise log in as one who may read it",
    );
    progress::line(&warning);
    report.warnings.push(warning);
    Ok(None)
}

fn append(path: &Path, text: &str) -> Result<()> {
    let file = OpenOptions::new().create(true).append(true).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| files::cannot_write(path))
}
