//! What a run has to show for itself, as text or JSON.

use std::path::PathBuf;

use anyhow::Result;
use archfit::catalog::Catalog;
use archfit::cpu::Platform;
use archfit::text::printable;
use serde::Serialize;

use crate::config::Variant;
use crate::image::contents::Reader;
use crate::image::conventions::{FILES_LAYER, LAYER_ANNOTATION};
use crate::image::program::{Program, Reach, Run};
use crate::image::record::{Built, Proof};
use crate::image::{conventions, platforms};
use crate::oci::{Change, Digest, Image, Kind};
use crate::report::gpu_table;
use crate::support::size::ByteSize;
use crate::workspace::Project;

/// More than this are left to the JSON.
const MOST_FILES: usize = 20;

#[derive(Serialize)]
pub struct Summary {
    images: Vec<ImageSummary>,
    coverage: Vec<gpu_table::Row>,
    #[serde(skip)]
    catalog: Catalog,
}

#[derive(Serialize)]
struct ImageSummary {
    variant: String,
    platform: Platform,
    #[serde(skip)]
    label: String,
    tags: Vec<String>,
    digest: Digest,
    /// Compressed, in bytes.
    size: u64,
    /// The files and links that `image.files` copied, by their paths in the image.
    files: Vec<String>,
    #[serde(flatten)]
    evidence: Option<Proof>,
    #[serde(flatten)]
    program: Option<Program>,
    run: Option<Run>,
    #[serde(skip)]
    is_for_gpu: bool,
    layout: PathBuf,
    pack: PathBuf,
}

impl Summary {
    pub fn new(project: &Project, images: &[(&Variant, Built)], reader: &Reader) -> Result<Self> {
        let mut catalog = project.catalog()?;
        let mut summaries = Vec::new();
        for (variant, built) in images {
            // An image's own entry has the driver floor that its content implies.
            let own = conventions::own_variant(&built.image)?;
            for entry in catalog.variants.iter_mut().filter(|entry| entry.name == own.name) {
                platforms::adopt(entry, &own, variant.target);
            }
            summaries.push(ImageSummary {
                variant: variant.name.clone(),
                platform: variant.target.platform,
                label: variant.label(),
                tags: own.all_tags(),
                digest: built.image.digest().clone(),
                size: built.image.compressed_size(),
                files: copied_files(&built.image, reader),
                evidence: built.record.proof(),
                program: built.record.program().cloned(),
                run: built.record.run.clone(),
                is_for_gpu: variant.gpu.is_some(),
                layout: built.image.layout.folder.clone(),
                pack: project.paths.pack(variant),
            });
        }
        Ok(Self { images: summaries, coverage: gpu_table::rows(&catalog), catalog })
    }

    pub fn to_text(&self) -> String {
        let mut text = String::new();
        for image in &self.images {
            let evidence = image
                .evidence
                .as_ref()
                .map_or("none: no check has passed".to_owned(), Proof::to_string);
            text += &format!(
                "{}\n  tags      {}\n  digest    {}\n  size      {} compressed\n  evidence  {evidence}\n",
                image.label,
                image.tags.join(", "),
                image.digest,
                ByteSize(image.size),
            );
            if let Some(program) = &image.program
                && image.is_for_gpu
            {
                text += &format!("  program   {program}\n");
            }
            for (index, row) in image.run.iter().flat_map(|run| &run.gpus).enumerate() {
                text += &format!("  {:10}{row}\n", if index == 0 { "run" } else { "" });
            }
            for (index, path) in image.files.iter().take(MOST_FILES).enumerate() {
                text +=
                    &format!("  {:10}{}\n", if index == 0 { "files" } else { "" }, printable(path));
            }
            if let rest @ 1.. = image.files.len().saturating_sub(MOST_FILES) {
                text += &format!("  {:10}and {rest} more that --json lists\n", "");
            }
            text += "\n";
        }
        text += &gpu_table::text(&self.catalog);
        let has_only_probe = |image: &&ImageSummary| {
            image.is_for_gpu
                && image.program.as_ref().is_some_and(|program| program.reach == Reach::None)
        };
        let bare: Vec<&str> =
            self.images.iter().filter(has_only_probe).map(|image| &*image.label).collect();
        if !bare.is_empty() {
            text += &format!(
                "\n\nFor {}, the table shows only where archfit's own probe runs.",
                bare.join(", ")
            );
        }
        text
    }
}

/// Read from the layer, so that it is what ships. The audit reports a layer that cannot be read.
fn copied_files(image: &Image, reader: &Reader) -> Vec<String> {
    let mut files = Vec::new();
    for layer in image.layers() {
        if layer.descriptor.annotations.get(LAYER_ANNOTATION).is_some_and(|it| it == FILES_LAYER)
            && let Ok(changes) = reader.layer(&image.layout, &layer)
        {
            for change in changes.iter() {
                if let Change::Put(path, entry) = change
                    && !matches!(entry.kind, Kind::Folder)
                {
                    files.push(path.clone());
                }
            }
        }
    }
    files
}
