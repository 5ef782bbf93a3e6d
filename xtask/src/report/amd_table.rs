//! The table of AMD's GPUs against the images that are for them. The host's driver sets no floor.

use std::collections::{BTreeMap, BTreeSet};

use archfit::gpu::{AMD_GENERATIONS, Chip, Gfx};
use archfit::inspect::Verdict;
use serde::Serialize;

use super::gpu_table::{heading, markdown_rows};
use crate::audit::{Audited, Claim};

#[derive(Serialize)]
pub struct Row {
    generation: &'static str,
    pub target: Gfx,
    examples: &'static str,
    /// By image.
    verdicts: BTreeMap<String, Verdict>,
}

impl Row {
    pub fn is_served(&self) -> bool {
        self.verdicts.values().any(|verdict| matches!(verdict, Verdict::Yes | Verdict::Partly))
    }
}

/// One for each well-known chip, and each other one that an image is meant for.
pub fn rows(images: &[&Audited]) -> Vec<Row> {
    let mut gpus = BTreeSet::new();
    for image in images {
        gpus.extend(match &image.claim {
            Some(Claim::Amd(claimed)) => claimed,
            _ => &image.coverage.amd_served,
        });
    }
    // A claim of `gfx90a:xnack-` is the row of that chip.
    let is_listed = |known: &Gfx| gpus.iter().any(|gpu: &Gfx| gpu.chip() == *known);
    let others =
        Vec::from_iter(AMD_GENERATIONS.iter().map(|it| it.gfx).filter(|it| !is_listed(it)));
    gpus.extend(others);
    let row = |target: Gfx| {
        let verdict = |image: &Audited| match image.coverage.row(target) {
            Some(row) if image.is_meant_for(target) => row.verdict,
            _ => Verdict::No,
        };
        let (generation, examples) = Chip::Amd(target).generation().unwrap_or_default();
        let verdicts = images.iter().map(|image| (image.name.clone(), verdict(image))).collect();
        Row { generation, target, examples, verdicts }
    };
    gpus.into_iter().map(row).collect()
}

pub fn markdown(images: &[&Audited], rows: &[Row]) -> String {
    let head = ["AMD GPU", "Target", "For example"].map(str::to_owned).into_iter();
    let mut cells = vec![Vec::from_iter(head.chain(images.iter().map(|it| heading(&it.name))))];
    for row in rows {
        let labels = [row.generation.to_owned(), row.target.to_string(), row.examples.to_owned()];
        let verdicts = images.iter().map(|image| row.verdicts[&image.name].to_string());
        cells.push(labels.into_iter().chain(verdicts).collect());
    }
    markdown_rows(cells)
}
