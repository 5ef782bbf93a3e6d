//! The cache that all workspaces share, and the one meaning of "unchanged": the same content, made
//! into a result by the same tool.

use std::env;
use std::fmt::Debug;
use std::fs::{self, File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::support::digest::Digest;
use crate::support::files;
use crate::support::hint::{Explain, hinted};
use crate::support::interrupt::{OnInterrupt, on_interrupt};

/// Every run that uses the cache holds a shared lock on it.
const IN_USE_FILE: &str = "in-use.lock";
const SCRATCH_PREFIX: &str = "run ";
/// A smaller file is hashed in well under a millisecond.
const WORTH_REMEMBERING: u64 = 256 << 10;
/// Within one tick of a filesystem's clock, a second write leaves the time stamps as they are.
const COARSEST_TICK: Duration = Duration::from_secs(2);

/// A folder for large temporary files. It goes when it is dropped or the run is interrupted, and
/// after a kill the next one takes it away.
pub struct Scratch {
    folder: TempDir,
    _held: File,
    _cleanup: OnInterrupt,
}

/// Names what `tool` makes of `content`. A file counts by its [`digest_of`], and never by its path or
/// date. A toolchain counts by its folder, which is named after its packages' hashes.
pub fn key(tool: &impl Debug, content: &impl Debug) -> Digest {
    Digest::of_debug(&(tool, content))
}

/// The folder for `key` in one part of the cache. The first run to ask for it fills it.
pub fn entry(part: &str, key: &Digest, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let entry = folder()?.join(part).join(key.short());
    files::fill_once(&entry, || fill(&entry)).map(|()| entry)
}

/// Like [`Digest::of_file`], but a large file is read again only once its inode has changed, which
/// no program can hide.
pub fn digest_of(path: &Path) -> Result<Digest> {
    let look = || fs::metadata(path).with_context(|| format!("cannot read {}", path.display()));
    let state = |file: &Metadata| {
        let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
        format!("{} {times:?} ", file.len())
    };
    let before = look()?;
    if before.len() < WORTH_REMEMBERING {
        return Digest::of_file(path);
    }
    let Ok(cache) = folder() else { return Digest::of_file(path) };
    let note = cache.join(format!("digests/{}-{}", before.dev(), before.ino()));
    let noted = fs::read_to_string(&note).unwrap_or_default();
    if let Some(digest) = noted.strip_prefix(&state(&before)).and_then(|it| it.parse().ok()) {
        return Ok(digest);
    }
    let was_settled = !files::was_changed_since(path, SystemTime::now() - COARSEST_TICK);
    let digest = Digest::of_file(path)?;
    if was_settled && state(&look()?) == state(&before) {
        let _ = files::write(&note, format!("{}{digest}", state(&before)).as_bytes());
    }
    Ok(digest)
}

/// From the first call on, `cache clear` leaves the cache to this process.
pub fn folder() -> Result<PathBuf> {
    static IN_USE: OnceLock<Option<File>> = OnceLock::new();
    let folder = location()?;
    // A cache that cannot be written can still be read, and nobody can clear it.
    IN_USE.get_or_init(|| {
        let file = in_use_file(&folder).ok()?;
        if file.try_lock().is_ok() {
            remove_interrupted_downloads(&folder);
        }
        file.lock_shared().ok().map(|()| file)
    });
    Ok(folder)
}

/// Where it is, for a caller that does not use what is in it.
pub fn location() -> Result<PathBuf> {
    let from_xdg =
        env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let base = from_xdg.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(base
        .explain(|| hinted("there is no cache folder", "set XDG_CACHE_HOME or HOME"))?
        .join("archfit"))
}

/// Keeps every other run out of the cache for as long as it lives.
pub fn exclusive() -> Result<File> {
    let file = in_use_file(&location()?)?;
    ensure!(
        file.try_lock().is_ok(),
        hinted("another run is using the cache", "wait until it has finished")
    );
    Ok(file)
}

/// For large temporary files, because /tmp is often in memory.
pub fn spool() -> Result<PathBuf> {
    let spool = folder()?.join("spool");
    files::create_folder(&spool).map(|()| spool)
}

pub fn scratch() -> Result<Scratch> {
    let spool = spool()?;
    // Keeps a sweep from taking a folder that has been made and not yet locked.
    let turn = File::open(&spool)?;
    turn.lock()?;
    sweep(&spool);
    let folder = tempfile::Builder::new().prefix(SCRATCH_PREFIX).tempdir_in(&spool);
    let folder = folder.with_context(|| files::cannot_write(&spool))?;
    let held = File::open(folder.path())?;
    held.lock()?;
    let path = folder.path().to_owned();
    let cleanup = on_interrupt(move || {
        // Other threads may still be adding files.
        let _ = (0..10).any(|_| files::remove_folder(&path).is_ok());
    });
    Ok(Scratch { folder, _held: held, _cleanup: cleanup })
}

impl Scratch {
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

fn sweep(spool: &Path) {
    for entry in fs::read_dir(spool).into_iter().flatten().flatten() {
        let is_scratch = entry.file_name().to_string_lossy().starts_with(SCRATCH_PREFIX);
        if is_scratch && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
            let _ = files::remove_folder(&entry.path());
        }
    }
}

/// The caller is the only run that uses the cache, so whoever began these was killed.
fn remove_interrupted_downloads(cache: &Path) {
    // rattler unpacks each package into a hidden folder, and then renames that.
    for entry in fs::read_dir(cache.join("packages")).into_iter().flatten().flatten() {
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        if is_hidden && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            let _ = files::remove_folder(&entry.path());
        }
    }
    for part in ["bases", "repodata"] {
        let entries = WalkDir::new(cache.join(part)).into_iter().flatten();
        for folder in entries.filter(|entry| entry.file_type().is_dir()) {
            files::remove_temporaries(folder.path());
        }
    }
}

fn in_use_file(folder: &Path) -> Result<File> {
    files::create_folder(folder)?;
    let path = folder.join(IN_USE_FILE);
    File::create(&path).with_context(|| files::cannot_write(&path))
}
