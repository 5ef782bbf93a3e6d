//! An image's files, as `archfit inspect` judges them.

use archfit::binary::gpu_libraries::{is_driver_library, is_forward_compat};
use archfit::inspect::Inspection;

use super::contents::Contents;
use super::own_code::Listing;
use super::start;
use crate::oci::{Image, file_name};

/// Of the files whose paths `counts` accepts.
pub fn inspection(image: &Image, contents: &Contents, counts: impl Fn(&str) -> bool) -> Inspection {
    let own_code = Listing::of(&image.config.config).unwrap_or_default();
    let mut inspection = contents.inspection(&own_code, counts);
    inspection.add_image("the image".to_owned(), image.config.platform.to_string());
    let run = &image.config.config;
    if run.variables().get("HSA_XNACK") == Some(&"1") {
        inspection.turn_xnack_on();
    }
    for (variable, name) in
        [("TRITON_PTXAS_PATH", "ptxas"), ("TRITON_PTXAS_BLACKWELL_PATH", "ptxas-blackwell")]
    {
        // Triton keeps to its own where the variable names no program.
        if let Some(path) =
            run.variables().get(variable).and_then(|it| start::find(contents, run, it))
        {
            inspection.replace_ptxas(name, path);
        }
    }
    inspection
}

impl Contents {
    /// No link is listed as skipped, because every file that one can lead to is read.
    pub fn inspection(&self, own_code: &Listing, counts: impl Fn(&str) -> bool) -> Inspection {
        let mut inspection = Inspection::default();
        // The driver's own kernels say nothing about where a program runs.
        let is_drivers = |path| is_forward_compat(path) || is_driver_library(file_name(path));
        for (path, file) in self.files().filter(|(path, _)| !is_drivers(path) && counts(path)) {
            inspection.add_findings(path, &file.findings);
        }
        for file in own_code.files(self) {
            inspection.add_own_modules(file.path, file.indexes());
        }
        inspection
    }
}
