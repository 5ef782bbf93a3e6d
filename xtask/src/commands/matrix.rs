use anyhow::Result;
use archfit::cpu::Platform;
use archfit::gpu::CudaVersion;
use serde::Serialize;

use crate::workspace::Project;

#[derive(Serialize)]
struct Matrix<'a> {
    schema: u32,
    repository: &'a str,
    version: &'a str,
    prerelease: bool,
    /// One job for each variant and platform, under the name that GitHub gives such a list.
    include: Vec<Job<'a>>,
    /// Those with an amd64 image.
    gpu_variants: Vec<&'a str>,
    toolchain_crates: &'a [String],
}

#[derive(Serialize)]
struct Job<'a> {
    variant: &'a str,
    platform: Platform,
    /// Differs between all jobs, and is safe in a file's name.
    key: String,
    gpu: bool,
    toolkit: Option<CudaVersion>,
    tags: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    flavour: Option<&'a str>,
}

/// On one line, as a step's output must be.
pub(super) fn run(project: &Project) -> Result<()> {
    let catalog = project.catalog()?;
    let mut include = Vec::new();
    for (entry, images) in catalog.variants.iter().zip(project.config.by_name()) {
        include.extend(images.iter().map(|variant| Job {
            variant: &variant.name,
            platform: variant.target.platform,
            key: variant.key(),
            gpu: variant.gpu.is_some(),
            toolkit: variant.gpu.as_ref().map(|gpu| gpu.toolkit),
            tags: entry.all_tags(),
            flavour: variant.flavour.as_deref(),
        }));
    }
    let for_gpu_runner = include.iter().filter(|job| job.gpu && job.platform == Platform::Amd64);
    super::print(serde_json::to_string(&Matrix {
        schema: 1,
        repository: &catalog.repository,
        version: &catalog.version,
        prerelease: catalog.is_prerelease(),
        gpu_variants: for_gpu_runner.map(|job| job.variant).collect(),
        include,
        toolchain_crates: &project.config.toolchain_crates,
    })?)
}
