//! What a run has to show for itself, as text or JSON.

use std::path::PathBuf;

use anyhow::Result;
use archfit::catalog::Catalog;
use serde::Serialize;

use crate::config::{ByteSize, Variant};
use crate::finding::Finding;
use crate::oci::Digest;
use crate::project::Project;
use crate::record::{Built, Evidence};
use crate::release::Outline;
use crate::{conventions, coverage};

#[derive(Serialize)]
pub struct Summary {
    images: Vec<ImageSummary>,
    coverage: Vec<coverage::Row>,
    #[serde(skip)]
    catalog: Catalog,
}

#[derive(Serialize)]
struct ImageSummary {
    variant: String,
    tags: Vec<String>,
    digest: Digest,
    /// Compressed, in bytes.
    size: u64,
    #[serde(flatten)]
    evidence: Option<Evidence>,
    layout: PathBuf,
    pack: PathBuf,
}

/// What `--json` prints, whether or not the command succeeded.
#[derive(Serialize)]
pub struct Outcome<'a> {
    pub schema: u32,
    pub passed: bool,
    pub error: Option<String>,
    pub findings: &'a [Finding],
    #[serde(flatten)]
    pub summary: Option<&'a Summary>,
    #[serde(flatten)]
    pub release: Option<&'a Outline>,
}

impl Summary {
    pub fn new(project: &Project, images: &[(&Variant, Built)]) -> Result<Self> {
        let mut catalog = project.catalog()?;
        let mut summaries = Vec::new();
        for (variant, built) in images {
            // An image's own entry has the driver floor that its content implies.
            let own = conventions::own_variant(&built.image)?;
            catalog
                .variants
                .iter_mut()
                .filter(|entry| entry.name == own.name)
                .for_each(|entry| *entry = own.clone());
            summaries.push(ImageSummary {
                variant: variant.name.clone(),
                tags: own.tags,
                digest: built.image.digest().clone(),
                size: built.image.compressed_size(),
                evidence: built.record.evidence().cloned(),
                layout: built.image.layout.folder.clone(),
                pack: project.pack_folder(&variant.name)?,
            });
        }
        Ok(Self { images: summaries, coverage: coverage::rows(&catalog), catalog })
    }

    pub fn to_text(&self) -> String {
        let mut text = String::new();
        for image in &self.images {
            let evidence = image
                .evidence
                .as_ref()
                .map_or("none: no gate has passed".to_owned(), Evidence::to_string);
            text += &format!(
                "{}\n  tags      {}\n  digest    {}\n  size      {} compressed\n  evidence  {evidence}\n\n",
                image.variant,
                image.tags.join(", "),
                image.digest,
                ByteSize(image.size),
            );
        }
        text + &coverage::text(&self.catalog)
    }
}
