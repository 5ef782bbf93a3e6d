use std::collections::BTreeSet;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Report;
use crate::config;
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

    /// Copy the same digests, under the same tags, to this repository; repeat it for several
    #[arg(long, value_name = "REPOSITORY", value_parser = config::parse_repository)]
    also: Vec<String>,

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

impl Args {
    fn access(&self) -> Access {
        if self.dry_run { Access::Pull } else { Access::Push }
    }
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
    let copies = open_copies(project, args)?;
    let staging = project.paths.work().join("release");
    files::remove_folder(&staging)?;
    progress::status("Checking", "the images and their records");
    let mut outputs = Vec::from_iter(summary.clone());
    outputs.extend(assets.iter().flat_map(|folder| release::assets::written_to(folder)));
    let mut release = Release::prepare(
        project,
        Layout::at(&staging),
        &outputs,
        args.overrides,
        &mut report.warnings,
    )?;
    // Before the push, so that a bad pack cannot leave a release without its files.
    if let Some(folder) = &assets {
        release::assets::write(&project.paths, &release, &args.also, folder)?;
    }

    // Every repository is compared before any is written to.
    let plan = Plan::new(&release, readable(registry.as_ref(), report)?, args.overrides)?;
    let mut outline = Outline::new(&release, &plan);
    let mut pushes = vec![(registry, plan)];
    for (name, registry) in args.also.iter().zip(copies) {
        release.aim_at(name);
        let plan = Plan::new(&release, readable(Some(&registry), report)?, args.overrides)?;
        outline.add_copy(&release, &plan);
        pushes.push((Some(registry), plan));
    }
    let outline = report.release.insert(outline);
    let compared = Vec::from_iter(pushes.iter().flat_map(|(_, plan)| plan.findings.clone()));
    let mut findings = [&report.warnings[..], &compared].concat();
    let stage = "nothing was pushed: the comparison with the registry";
    let result = finding::conclude(stage, compared).and_then(|warnings| {
        report.warnings.extend(warnings);
        for ((registry, plan), destination) in pushes.iter_mut().zip(outline.destinations()) {
            if let Some(registry) = registry
                && !args.dry_run
            {
                let pushed = release::push(&release, plan, registry);
                destination.record_push(plan, pushed.is_ok());
                pushed
                    .inspect_err(|it| findings.insert(0, Finding::of_error(it, "run it again")))?;
            }
        }
        Ok(())
    });
    result.and(summary.map_or(Ok(()), |path| append(&path, &outline.to_markdown(&findings))))
}

fn open_copies<'a>(project: &'a Project, args: &'a Args) -> Result<Vec<Repository>> {
    let mut seen = BTreeSet::from([&project.config.repository]);
    let open = |name: &'a String| {
        ensure!(
            seen.insert(name),
            hinted(format!("{name} is named twice"), "leave out that --also")
        );
        ensure!(
            name.contains('/'),
            hinted(format!("the repository `{name}` names no registry"), "write --also HOST/PATH")
        );
        Repository::open(&name.parse()?, args.access())
    };
    args.also.iter().map(open).collect()
}

/// `None` for a dry run of a name such as `app`, which only a local engine can have.
fn open_registry(
    project: &Project,
    args: &Args,
    report: &mut Report,
) -> Result<Option<Repository>> {
    let name = &project.config.repository;
    if name.contains('/') {
        return Repository::open(&name.parse()?, args.access()).map(Some);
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
