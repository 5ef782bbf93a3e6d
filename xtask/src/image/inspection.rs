//! An image's files, as `archfit inspect` judges them.

use std::collections::BTreeSet;

use archfit::inspect::Inspection;

use super::contents::{Contents, FileFacts};
use crate::oci::Image;

pub fn inspect(image: &Image, contents: &Contents) -> Inspection {
    inspect_where(image, contents, |_| true)
}

/// Of the files whose paths `counts` accepts.
pub fn inspect_where(
    image: &Image,
    contents: &Contents,
    counts: impl Fn(&str) -> bool,
) -> Inspection {
    let mut inspection = contents.inspection(counts);
    inspection.add_image("the image".to_owned(), image.config.platform.to_string());
    inspection
}

impl Contents {
    /// No link is listed as skipped, because every file that one can lead to is read.
    pub fn inspection(&self, counts: impl Fn(&str) -> bool) -> Inspection {
        let mut inspection = Inspection::default();
        for (path, file) in self.files().filter(|(path, _)| counts(path)) {
            inspection.add_findings(path, &file.findings);
        }
        inspection
    }

    /// Its files, without the GPU code that only a Python package's tests use.
    pub fn files_but_test_data(&self) -> impl Iterator<Item = (&str, &FileFacts)> {
        let ignored = BTreeSet::from_iter(self.inspection(|_| true).test_data().map(str::to_owned));
        self.files().filter(move |(path, _)| !ignored.contains(*path))
    }
}
