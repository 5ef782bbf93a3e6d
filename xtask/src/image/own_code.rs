//! The GPU code that the workspace's own build compiled. A program needs all of its modules, so
//! they are judged one by one, and not counted as a library's are.

use std::collections::BTreeMap;

use archfit::gpu::{Capability, Target};
use archfit::gpu_code::Container;
use serde::{Deserialize, Serialize};

use super::contents::{Contents, FileFacts};
use super::conventions::OWN_CODE_LABEL;
use crate::oci::Digest;
use crate::oci::spec::RunConfig;

/// The files that the workspace compiled, by their path in the image. It is kept in [`OWN_CODE_LABEL`].
#[derive(Default, Serialize, Deserialize)]
pub struct Listing(pub BTreeMap<String, Listed>);

#[derive(Serialize, Deserialize)]
pub struct Listed {
    pub digest: Digest,
    /// Without repeats, and without those that came whole from a locked static library.
    pub modules: Vec<Place>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Place {
    /// Among the file's containers.
    pub index: usize,
    pub offset: usize,
}

/// A file with at least one module of the workspace's own.
pub struct OwnFile<'a> {
    pub path: &'a str,
    pub modules: Vec<&'a Container>,
    places: Vec<Place>,
}

impl Listing {
    /// `None` for an image that archfit did not build.
    pub fn of(run: &RunConfig) -> Option<Self> {
        serde_json::from_str(run.labels.get(OWN_CODE_LABEL)?).ok()
    }

    /// Whether each file that it lists is there, unchanged.
    pub fn is_true_of(&self, contents: &Contents) -> bool {
        self.0
            .iter()
            .all(|(path, listed)| contents.file(path).is_some_and(|it| it.digest == listed.digest))
    }

    /// Without the files that a later layer has replaced.
    pub fn files<'a>(&self, contents: &'a Contents) -> Vec<OwnFile<'a>> {
        let own_file = |(path, file): (&'a str, &'a FileFacts)| {
            let listed = self.0.get(path).filter(|listed| listed.digest == file.digest)?;
            OwnFile::new(path, file, listed.modules.clone())
        };
        contents.files().filter_map(own_file).collect()
    }
}

impl<'a> OwnFile<'a> {
    /// A file that is one fatbin, as the pack's are.
    pub fn whole(path: &'a str, file: &'a FileFacts) -> Option<Self> {
        Self::new(path, file, vec![Place { index: 0, offset: 0 }])
    }

    fn new(path: &'a str, file: &'a FileFacts, places: Vec<Place>) -> Option<Self> {
        let containers = &file.findings.gpu_code()?.containers;
        let modules = Vec::from_iter(places.iter().filter_map(|it| containers.get(it.index)));
        (!modules.is_empty()).then_some(Self { path, modules, places })
    }

    /// Of its modules, among the file's containers.
    pub fn indexes(&self) -> Vec<usize> {
        self.places.iter().map(|place| place.index).collect()
    }

    pub fn has_module_at(&self, offset: usize) -> bool {
        self.places.iter().any(|place| place.offset == offset)
    }

    /// The modules that have no code for `gpu`.
    pub fn gaps(&self, gpu: Capability) -> Vec<&'a Container> {
        self.modules.iter().copied().filter(|module| module.choose(gpu).is_none()).collect()
    }
}

/// Whether a module was compiled for `arch`, whatever the suffix, and does not merely run on it.
pub fn is_compiled_for(module: &Container, arch: Target) -> bool {
    module.entries.iter().any(|entry| entry.target.capability == arch.capability)
}
