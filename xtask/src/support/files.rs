//! Writes that survive being killed, and that two runs can make at once.

use std::fmt::Display;
use std::fs::{self, File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::support::hint::{Explain, hinted};
use crate::support::progress;

const COMPLETE: &str = ".archfit-complete";

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// The text of the file `name`: UTF-8, or what its byte order mark says.
pub fn text(name: impl Display, bytes: &[u8]) -> Result<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // PowerShell's `>>` appends UTF-16 to any file, and that is valid UTF-8 with NULs in it.
    ensure!(
        !is_malformed && !text.contains('\0'),
        hinted(format!("{name} is not UTF-8 text"), "save it as UTF-8")
    );
    Ok(text.into_owned())
}

/// Whether a file, or the link to it, was written, renamed or given another date since `time`.
pub fn was_changed_since(path: &Path, time: SystemTime) -> bool {
    // The kernel stamps files by a clock that can be a tick behind.
    let since = time - Duration::from_millis(10);
    [path.metadata(), path.symlink_metadata()].into_iter().flatten().any(|file| {
        let changed = Duration::new(file.ctime().unsigned_abs(), file.ctime_nsec() as u32);
        SystemTime::UNIX_EPOCH + changed >= since
    })
}

pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| cannot_write(path))
}

pub fn remove_folder(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error).context(cannot_write(path)),
        _ => Ok(()),
    }
}

/// A file in `folder` that vanishes unless it is persisted.
pub fn temporary_in(folder: &Path) -> Result<NamedTempFile> {
    create_folder(folder)?;
    let mut builder = tempfile::Builder::new();
    builder.permissions(Permissions::from_mode(0o666));
    builder.tempfile_in(folder).with_context(|| cannot_write(folder))
}

/// Removes what [`temporary_in`] left in `folder` for a run that was killed. The caller must be
/// the only one that writes there.
pub fn remove_temporaries(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(".tmp") {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Compilers write there, and few of them say so when they cannot.
pub fn check_temporary_folder() -> Result<()> {
    let written = tempfile::tempfile().and_then(|mut file| file.write_all(&[0; 1 << 16]));
    written.explain(|| {
        hinted(
            format!("cannot write to the temporary folder {}", std::env::temp_dir().display()),
            "set TMPDIR to a folder that exists and has free space",
        )
    })
}

/// Readers see the old bytes or the new ones, never a part. An equal file keeps its time stamp.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    let mut file = temporary_in(path.parent().unwrap_or(Path::new(".")))?;
    file.write_all(bytes).with_context(|| cannot_write(path))?;
    file.persist(path).with_context(|| cannot_write(path))?;
    Ok(())
}

/// A hard link where the filesystem allows one.
pub fn link_or_copy(from: &Path, to: &Path) -> Result<()> {
    let _ = fs::remove_file(to);
    fs::hard_link(from, to)
        .or_else(|_| fs::copy(from, to).map(drop))
        .with_context(|| cannot_write(to))
}

/// For a folder that is mounted into containers, whose user is not ours, whatever the umask.
pub fn open_to_all(folder: &Path) -> Result<()> {
    for entry in walkdir::WalkDir::new(folder) {
        let path = entry?.into_path();
        fs::set_permissions(&path, Permissions::from_mode(0o755))
            .with_context(|| cannot_write(&path))?;
    }
    Ok(())
}

/// Fills a sibling of `folder`, and then puts it in its place.
pub fn replace_folder(folder: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let partial = sibling(folder, "partial");
    remove_folder(&partial)?;
    create_folder(&partial)?;
    fill(&partial)?;
    remove_folder(folder)?;
    fs::rename(&partial, folder).with_context(|| cannot_write(folder))
}

/// Fills `folder` in place unless an earlier run finished doing so. Its name must say what it holds.
pub fn fill_once(folder: &Path, fill: impl FnOnce() -> Result<()>) -> Result<()> {
    let marker = folder.join(COMPLETE);
    if marker.exists() {
        return Ok(());
    }
    let _lock = lock(&sibling(folder, "lock"))?;
    if !marker.exists() {
        remove_folder(folder)?;
        create_folder(folder)?;
        fill()?;
        write(&marker, b"")?;
    }
    Ok(())
}

/// Held until it is dropped or the process dies.
pub fn lock(path: &Path) -> Result<File> {
    create_folder(path.parent().unwrap_or(Path::new(".")))?;
    let file = File::create(path).with_context(|| cannot_write(path))?;
    if file.try_lock().is_err() {
        let _step = progress::step(
            "Waiting",
            format_args!("for another run, which holds {}", path.display()),
        );
        file.lock().with_context(|| format!("cannot lock {}", path.display()))?;
    }
    Ok(file)
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {} (check the free space and the permissions)", path.display())
}

fn sibling(path: &Path, purpose: &str) -> PathBuf {
    path.with_file_name(format!(".{}.{purpose}", path.file_name().unwrap_or_default().display()))
}
