//! Reads an image's layers into what matters about each file: its hash, what it links and its GPU code.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use archfit::gpu_code::GpuCode;
use archfit::inspect::Findings;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::image::packages::{self, Installed, Package};
use crate::image::script::{HEAD_LENGTH, Script};
use crate::image::{accounts, loader_settings};
use crate::oci::{Change, Digest, Filesystem, Hashing, Image, Layer, Layout, file_name};
use crate::support::{cache, files, tool};
use archfit::binary::Binary;
use archfit::binary::gpu_libraries::is_forward_compat;

/// A larger file is spooled to disk and mapped, which bounds our memory.
const LARGEST_IN_MEMORY: u64 = 48 << 20;
const MOST_KEPT: usize = 16 << 20;
const WORTH_REMEMBERING: u64 = 100_000;
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
/// Files whose paths start with these are kept whole, because audits and attestations parse them.
const KEPT_PREFIXES: [&str; 6] = [
    "/usr/share/archfit/",
    "/usr/share/doc/archfit/",
    "/etc/ld.so.",
    "/etc/ld-musl-",
    "/etc/passwd",
    "/etc/group",
];

#[derive(Debug, Serialize, Deserialize)]
pub struct FileFacts {
    pub digest: Digest,
    pub script: Option<Script>,
    /// All that a verdict needs, the members of an archive included.
    pub findings: Findings,
    pub bytes: Option<Vec<u8>>,
    /// What it says is installed, if it is a package manager's record.
    pub packages: Vec<Package>,
    /// The folders that it searches last, if it is the dynamic loader.
    pub loader_folders: Vec<String>,
}

impl FileFacts {
    /// What it says of itself, if it is a Linux program or shared library.
    pub fn linked_elf(&self) -> Option<&Binary> {
        self.findings.binary().filter(|binary| binary.is_linked_elf)
    }

    /// NVIDIA's.
    pub fn has_gpu_code(&self) -> bool {
        self.findings.gpu_code().is_some_and(|code| !code.is_empty())
    }

    pub fn soname(&self) -> Option<&str> {
        self.linked_elf()?.soname.as_deref()
    }

    /// The sonames that the loader must find for it.
    pub fn links(&self) -> impl Iterator<Item = &str> {
        self.linked_elf().into_iter().flat_map(|elf| &elf.needed).map(String::as_str)
    }
}

pub type Contents = Filesystem<FileFacts>;
pub type Changes = Arc<Vec<Change<FileFacts>>>;

impl Contents {
    pub fn installed(&self) -> Installed {
        Installed::among(self, |file| &file.packages)
    }

    /// Each file with GPU code of its own, but for the driver's. An archive has none.
    pub fn gpu_code(&self) -> impl Iterator<Item = (&str, &GpuCode)> {
        let code = self.files().filter_map(|(path, file)| Some((path, file.findings.gpu_code()?)));
        code.filter(|(path, code)| !code.is_empty() && !is_forward_compat(path))
    }

    /// The file at `path`, if it is one of those that are kept whole.
    pub fn text(&self, path: &str) -> Option<&str> {
        str::from_utf8(self.file(path)?.bytes.as_ref()?).ok()
    }

    /// Whether any of its files links a library whose soname is `wanted`.
    pub fn links(&self, wanted: impl Fn(&str) -> bool) -> bool {
        self.files().flat_map(|(_, file)| file.links()).any(wanted)
    }

    /// Whether any folder has a shared library whose name matches the glob.
    pub fn has_library(&self, pattern: &str) -> bool {
        let pattern = WildMatch::new(pattern);
        let mut names = self.entries().map(|(path, _)| file_name(path));
        names.any(|name| name.contains(".so") && pattern.matches(name))
    }
}

/// Reads each distinct layer once, however many images share it.
#[derive(Default)]
pub struct Reader {
    /// By the blob's inode and time stamps: another copy of it says nothing about this one.
    known: Mutex<HashMap<Digest, Changes>>,
    /// Where what was read of large layers is kept between runs.
    memory: Option<PathBuf>,
}

impl Reader {
    /// It remembers large layers for every workspace on this machine, and still checks their digests.
    pub fn remembering() -> Result<Self> {
        let folder = cache::folder()?.join("layers/contents");
        let memory = folder.join(tool::identity()?.short());
        // Each build of the tool has its own memory, so a new one drops those that have gone quiet.
        if !memory.exists() {
            for other in fs::read_dir(&folder).into_iter().flatten().flatten() {
                let modified = other.metadata().and_then(|folder| folder.modified());
                if matches!(modified.map(|time| time.elapsed()), Ok(Ok(age)) if age > KEPT_FOR) {
                    let _ = files::remove_folder(&other.path());
                }
            }
        }
        Ok(Self { memory: Some(memory), ..Self::default() })
    }

    pub fn image(&self, image: &Image) -> Result<Contents> {
        let mut contents = Contents::default();
        self.layers(image)?.iter().for_each(|layer| contents.apply(layer));
        Ok(contents)
    }

    pub fn layers(&self, image: &Image) -> Result<Vec<Changes>> {
        image.layers().par_iter().map(|layer| self.layer(&image.layout, layer)).collect()
    }

    pub fn layer(&self, layout: &Layout, layer: &Layer) -> Result<Changes> {
        let digest = &layer.descriptor.digest;
        let blob = fs::metadata(layout.blob_path(digest))
            .with_context(|| format!("layer {digest} is missing"))?;
        let identity = Digest::of_debug(&(
            digest,
            &layer.diff_id,
            blob.dev(),
            blob.ino(),
            blob.len(),
            blob.modified()?,
        ));
        if let Some(changes) = self.known.lock().expect("no reader panics").get(&identity) {
            return Ok(changes.clone());
        }
        let memo = match &self.memory {
            Some(folder) if blob.len() >= WORTH_REMEMBERING => {
                let key = cache::key(&tool::identity()?, &(digest, &layer.diff_id));
                Some(folder.join(key.short()))
            }
            _ => None,
        };
        let remembered =
            memo.as_ref().and_then(|memo| serde_json::from_slice(&fs::read(memo).ok()?).ok());
        let changes: Changes = match remembered {
            Some(changes) if layout.has_untouched(digest) => changes,
            _ => {
                let changes = read_layer(layout, layer)
                    .with_context(|| format!("cannot read layer {digest}"))?;
                memo.map_or(Ok(()), |memo| files::write(&memo, &serde_json::to_vec(&changes)?))?;
                Arc::new(changes)
            }
        };
        self.known.lock().expect("no reader panics").insert(identity, changes.clone());
        Ok(changes)
    }
}

fn read_layer(layout: &Layout, layer: &Layer) -> Result<Vec<Change<FileFacts>>> {
    layer.read(layout, file_reader())
}

/// Reads the files of one layer.
pub(super) fn file_reader() -> impl FnMut(&str, u64, &mut dyn Read) -> Result<FileFacts> {
    let mut kept = 0;
    move |path, size, file| {
        let facts = read_file(path, size, file, kept < MOST_KEPT / 2)?;
        kept += facts.bytes.as_ref().map_or(0, Vec::len);
        ensure!(
            kept <= MOST_KEPT,
            "its settings files, such as {path}, exceed {} MiB",
            MOST_KEPT >> 20
        );
        Ok(facts)
    }
}

/// With `has_room`, a file is also kept on the chance that /etc/passwd is a link to it.
fn read_file(path: &str, size: u64, file: &mut dyn Read, has_room: bool) -> Result<FileFacts> {
    if size <= LARGEST_IN_MEMORY {
        let mut bytes = Vec::with_capacity(size as usize);
        file.read_to_end(&mut bytes)?;
        let is_kept = KEPT_PREFIXES.iter().any(|prefix| path.starts_with(prefix))
            && !path.ends_with(".fatbin")
            || has_room && accounts::is_list(&bytes);
        return Ok(FileFacts {
            digest: Digest::of(&bytes),
            script: Script::of(&bytes),
            findings: Findings::of_bytes(path, &bytes),
            packages: packages::recorded_in(path, &bytes),
            loader_folders: loader_settings::built_in_folders(path, &bytes),
            bytes: is_kept.then_some(bytes),
        });
    }
    let folder = cache::spool()?;
    // It has no name, so a run that is killed does not leave it behind.
    let spool = tempfile::tempfile_in(&folder).with_context(|| files::cannot_write(&folder))?;
    let mut spool = Hashing::new(spool);
    io::copy(&mut io::BufReader::with_capacity(1 << 20, file), &mut spool)
        .with_context(|| format!("cannot copy {path} to {}", folder.display()))?;
    let (digest, _, spool) = spool.finish();
    let mut head = [0; HEAD_LENGTH];
    spool.read_exact_at(&mut head, 0)?;
    Ok(FileFacts {
        digest,
        script: Script::of(&head),
        findings: Findings::of_file(path, &spool),
        bytes: None,
        packages: Vec::new(),
        loader_folders: Vec::new(),
    })
}
