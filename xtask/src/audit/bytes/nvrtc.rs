//! An NVRTC in the image compiles for every GPU that is claimed.

use std::collections::BTreeMap;

use archfit::gpu::claims_on;
use archfit::inspect::Verdict;

use super::Subject;
use crate::support::finding::Finding;

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let Some(declared) = subject.claim else { return Vec::new() };
    let inspection = subject.contents.inspection(|path| path.contains("nvrtc"));
    let mut by_file = BTreeMap::new();
    let mut claims = claims_on(&declared.archs, subject.target.platform);
    // A GPU that the list only reaches can be newer than the toolkit itself, so those come last.
    let is_listed = |gpu| declared.archs.sass.iter().any(|target| target.capability == gpu);
    claims.sort_by_key(|claim| !is_listed(claim.gpu));
    for claim in claims {
        for limit in inspection.nvrtc_limits(claim.gpu) {
            let Some(file) = limit.file.clone() else { continue };
            let finding = if limit.verdict == Verdict::No && is_listed(claim.gpu) {
                let hint = "ship an NVRTC that knows this GPU, declare fewer `archs` or, if the \
                            program compiles nothing as it runs, list the file under `waivers`";
                Finding::error(limit.to_string(), hint)
            } else {
                Finding::warning(
                    limit.to_string(),
                    "code that is compiled at run time can fail there",
                )
            };
            by_file.entry(file.clone()).or_insert(finding.about(&file));
        }
    }
    by_file.into_values().collect()
}
