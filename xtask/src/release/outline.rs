//! A plan, or what came of it, as text, Markdown or JSON.

use archfit::cpu::Platform;
use serde::Serialize;

use super::attestation::Attested;
use super::candidate::Waived;
use super::plan::Plan;
use super::plan::{Action, TagStep};
use super::{Release, VariantImages};
use crate::image::program::Program;
use crate::image::record::Proof;
use crate::oci::Digest;
use crate::report::gpu_table;
use crate::support::finding::Finding;
use crate::support::quote::as_text;
use crate::support::size::ByteSize;

#[derive(Serialize)]
pub struct Outline {
    version: String,
    images: Vec<ImageOutline>,
    #[serde(flatten)]
    main: Destination,
    /// The repositories that get a copy.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    also: Vec<Destination>,
    #[serde(skip)]
    coverage: String,
}

/// What happens in one repository.
#[derive(Serialize)]
pub struct Destination {
    repository: String,
    /// True only once everything is pushed and read back.
    published: bool,
    /// Whether a push stopped with some tags on this release, or perhaps on it.
    partly_published: bool,
    /// In the order of writing.
    tags: Vec<TagStep>,
    blobs: Blobs,
}

#[derive(Serialize)]
struct ImageOutline {
    variant: String,
    platform: Platform,
    #[serde(skip)]
    label: String,
    /// Of the manifest that was tested.
    digest: Digest,
    /// Of the index that the tags point at.
    index: Digest,
    #[serde(flatten)]
    evidence: Proof,
    #[serde(flatten)]
    program: Option<Program>,
    waivers: Vec<Waived>,
}

#[derive(Serialize)]
struct Blobs {
    present: usize,
    missing: usize,
    missing_bytes: u64,
}

impl Outline {
    pub fn new(release: &Release, plan: &Plan) -> Self {
        let mut images = Vec::new();
        for VariantImages { images: own, index } in &release.variants {
            images.extend(own.iter().map(|Attested { candidate, .. }| ImageOutline {
                variant: candidate.variant.name.clone(),
                platform: candidate.settings.target.platform,
                label: candidate.settings.label(),
                digest: candidate.image.digest().clone(),
                index: index.digest.clone(),
                evidence: candidate.smoke.clone(),
                program: candidate.program.clone(),
                waivers: candidate.waived.clone(),
            }));
        }
        Self {
            version: release.catalog.version.clone(),
            images,
            main: Destination::new(release, plan),
            also: Vec::new(),
            coverage: gpu_table::markdown(&release.catalog),
        }
    }

    /// For a release that has been aimed at another repository.
    pub fn add_copy(&mut self, release: &Release, plan: &Plan) {
        self.also.push(Destination::new(release, plan));
    }

    pub fn destinations(&mut self) -> impl Iterator<Item = &mut Destination> {
        [&mut self.main].into_iter().chain(&mut self.also)
    }

    pub fn to_text(&self) -> String {
        let mut text = format!("{}\n\n", self.title(&self.main));
        for ImageOutline { label, digest, index, evidence, program, waivers, .. } in &self.images {
            text += &format!("{label}\n  image     {digest}\n  index     {index}\n");
            text += &format!("  evidence  {evidence}\n");
            text.extend(program.iter().map(|program| format!("  program   {program}\n")));
            for waived in waivers {
                text += &format!("  gap       {waived}\n");
            }
            text += "\n";
        }
        text += &self.main.to_text();
        for copy in &self.also {
            text += &format!("\n\n{}\n\n{}", self.title(copy), copy.to_text());
        }
        text
    }

    /// What went wrong comes first.
    pub fn to_markdown(&self, findings: &[Finding]) -> String {
        let destinations = || [&self.main].into_iter().chain(&self.also);
        let mut text =
            String::from_iter(destinations().map(|it| format!("## {}\n\n", self.title(it))));
        for finding in findings {
            text += &format!("- {}\n", as_text(&finding.to_string()).replace('\n', "  \n"));
        }
        if !findings.is_empty() {
            text += "\n";
        }
        for Destination { tags, .. } in destinations().filter(|it| it.partly_published) {
            text += "| Tag | State |\n| --- | --- |\n";
            text.extend(tags.iter().map(|it| format!("| `{}` | {} |\n", it.tag, outcome(it))));
            text += "\n";
        }
        text += &format!("{}\n", self.coverage);
        text += "| Variant | Index | Smoke test | Program |\n| --- | --- | --- | --- |\n";
        for ImageOutline { label, index, evidence, program, .. } in &self.images {
            let program = as_text(&program.as_ref().map(Program::to_string).unwrap_or_default());
            let evidence = as_text(&evidence.to_string());
            text += &format!("| {label} | `{index}` | {evidence} | {program} |\n");
        }
        for ImageOutline { label, waivers, .. } in &self.images {
            for waived in waivers {
                text += &format!("\n- {label}: {}", as_text(&waived.to_string()));
            }
        }
        text + "\n"
    }

    fn title(&self, destination: &Destination) -> String {
        let state = match (destination.published, destination.partly_published) {
            (true, _) => "published and verified",
            (_, true) => "partly published",
            _ => "the plan, not published",
        };
        format!("{} {}: {state}", destination.repository, self.version)
    }
}

impl Destination {
    fn new(release: &Release, plan: &Plan) -> Self {
        let (present, missing): (Vec<_>, Vec<_>) =
            plan.blobs.iter().partition(|blob| blob.is_present);
        Self {
            repository: release.catalog.repository.clone(),
            published: false,
            partly_published: false,
            tags: plan.tags.clone(),
            blobs: Blobs {
                present: present.len(),
                missing: missing.len(),
                missing_bytes: missing.iter().map(|blob| blob.descriptor.size).sum(),
            },
        }
    }

    /// Takes what a push noted in `plan`.
    pub fn record_push(&mut self, plan: &Plan, is_complete: bool) {
        self.tags.clone_from(&plan.tags);
        let is_live = |step: &TagStep| step.written != Some(false) || step.action == Action::Keep;
        self.published = is_complete;
        self.partly_published = !is_complete && self.tags.iter().any(is_live);
    }

    fn to_text(&self) -> String {
        let Blobs { present, missing, missing_bytes } = self.blobs;
        let size = ByteSize(missing_bytes);
        let mut text = format!("upload  {missing} blobs, {size}; the registry had {present} more");
        for step in &self.tags {
            let verb = match step.action {
                Action::Create => "create",
                Action::Move => "move",
                Action::Keep => "keep",
                Action::Leave => "leave",
            };
            text += &format!("\n{verb:<8}{}", step.tag);
            if self.partly_published {
                text += &format!("  ({})", outcome(step));
            }
        }
        text
    }
}

fn outcome(step: &TagStep) -> &'static str {
    match (step.action, step.written) {
        (Action::Keep, _) => "already on this release",
        (Action::Leave, _) => "left alone",
        (_, Some(true)) => "written",
        (_, Some(false)) => "not written",
        (_, None) => "perhaps written",
    }
}
