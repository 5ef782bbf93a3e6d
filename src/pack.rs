//! The pack: a folder with the catalog and this variant's kernels. No pack, no CUDA.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::catalog::Catalog;
use crate::gpu_code::GpuCode;

/// Where an image keeps its pack.
pub const DEFAULT_FOLDER: &str = "/usr/share/archfit";
pub const CATALOG_FILE: &str = "catalog.json";
pub const PROBE_FILE: &str = "probe.fatbin";
/// The CUDA source of the probe kernel, which every GPU variant's pack holds.
pub const PROBE_SOURCE: &str = include_str!("probe.cu");

/// A pack whose files have all been checked against its catalog.
#[derive(Clone, Debug)]
pub struct Pack {
    folder: PathBuf,
    catalog: Catalog,
}

/// Bytes that are one whole fatbin, and so are safe to hand to a driver, which takes no length.
#[derive(Clone, Debug)]
pub struct Fatbin(Vec<u8>);

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PackError {
    #[error("there is no kernel pack in {}", .0.display())]
    Absent(PathBuf),
    #[error("{} is damaged: {problem}", file.display())]
    Damaged { file: PathBuf, problem: String },
    #[error("the kernel pack is from archfit {0}, and this is archfit {version}", version = crate::VERSION)]
    OtherVersion(String),
}

impl Pack {
    pub fn open(folder: &Path) -> Result<Self, PackError> {
        let pack = Self { folder: folder.to_owned(), catalog: read_catalog(folder)? };
        let Some(variant) = pack.catalog.current() else {
            return Err(damaged(&folder.join(CATALOG_FILE), "it names no variant"));
        };
        if variant.gpu.is_some() {
            if pack.catalog.archfit != crate::VERSION {
                return Err(PackError::OtherVersion(pack.catalog.archfit));
            }
            let others = pack.catalog.kernels.keys().filter(|file| *file != PROBE_FILE);
            for file in [PROBE_FILE].into_iter().chain(others.map(String::as_str)) {
                pack.kernel(file)?;
            }
        }
        Ok(pack)
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// A fatbin such as `probe.fatbin`, checked against the catalog.
    pub fn kernel(&self, file: &str) -> Result<Fatbin, PackError> {
        let path = self.folder.join(file);
        let fatbin = Fatbin::read(&path)?;
        match self.catalog.kernels.get(file) {
            Some(expected) if *expected == checksum(fatbin.as_bytes()) => Ok(fatbin),
            Some(_) => Err(damaged(&path, "its SHA-256 is not the one in the catalog")),
            None => Err(damaged(&path, "the catalog does not list it")),
        }
    }
}

impl Fatbin {
    pub(crate) fn read(path: &Path) -> Result<Self, PackError> {
        let bytes = fs::read(path).map_err(|error| damaged(path, error))?;
        GpuCode::from_fatbin(&bytes).map_err(|error| damaged(path, error))?;
        Ok(Self(bytes))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// The value that [`Catalog::kernels`] holds for a file.
pub fn checksum(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The catalog alone, which stays useful when the kernels are not.
pub(crate) fn read_catalog(folder: &Path) -> Result<Catalog, PackError> {
    let path = folder.join(CATALOG_FILE);
    match fs::read(&path) {
        Ok(json) => Catalog::from_json(&json).map_err(|error| damaged(&path, error)),
        Err(error) if error.kind() == ErrorKind::NotFound && !folder.join(PROBE_FILE).exists() => {
            Err(PackError::Absent(folder.to_owned()))
        }
        Err(error) => Err(damaged(&path, error)),
    }
}

fn damaged(file: &Path, problem: impl ToString) -> PackError {
    PackError::Damaged { file: file.to_owned(), problem: problem.to_string() }
}
