//! Makes a package's library fit for an image: small, and the same on every machine.

use std::path::Path;

use anyhow::{Result, ensure};
use memchr::memmem;
use xshell::Shell;

use crate::support::files;
use crate::toolchain::Prefix;
use archfit::binary::Binary;
use archfit::binary::gpu_libraries;

/// Strips a package's library, and takes the install prefix out of it. Says whether it wrote `copy`.
pub(super) fn write_copy(
    library: &Path,
    prefix: &Prefix,
    shared: &Prefix,
    copy: &Path,
) -> Result<bool> {
    let name = library.file_name().unwrap_or_default().to_string_lossy();
    // NVIDIA's libraries are huge, have neither, and may be passed on only unchanged.
    let Some(linkage) = Binary::linked_elf(library)?.filter(|_| !gpu_libraries::is_cuda(&name))
    else {
        return Ok(false);
    };
    let mut bytes = files::read(library)?;
    let was_patched = replace_prefix(&mut bytes, prefix.folder.as_os_str().as_encoded_bytes());
    if !was_patched && !linkage.has_symbols {
        return Ok(false);
    }
    files::write(copy, &bytes)?;
    if linkage.has_symbols {
        let shell = Shell::new()?;
        let strip = shell.cmd(shared.tool("strip")).arg("--strip-unneeded").arg(copy);
        let output = strip.ignore_status().output()?;
        ensure!(
            output.status.success(),
            "cannot strip {name}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
    Ok(true)
}

/// Rewrites each C string that names `prefix` to name `/usr`, padded with NULs as the installer pads.
fn replace_prefix(bytes: &mut [u8], prefix: &[u8]) -> bool {
    const REPLACEMENT: &[u8] = b"/usr";
    let starts: Vec<usize> = memmem::find_iter(bytes, prefix).collect();
    for &start in starts.iter().rev() {
        let end = memchr::memchr(0, &bytes[start..]).map_or(bytes.len(), |length| start + length);
        let rewritten = [REPLACEMENT, &bytes[start + prefix.len()..end]].concat();
        bytes[start..end].fill(0);
        bytes[start..start + rewritten.len()].copy_from_slice(&rewritten);
    }
    !starts.is_empty()
}
