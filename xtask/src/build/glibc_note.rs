//! Names glibc's package in an ELF note, which is where scanners look when there is no package
//! database: <https://systemd.io/ELF_PACKAGE_METADATA>.

use std::path::Path;

use anyhow::{Context, Result};
use memchr::memmem;
use serde_json::{Value, json};
use xshell::Shell;

use crate::support::files;
use crate::toolchain::Prefix;

const SECTION: &str = ".note.package";
const OWNER: &[u8] = b"FDO\0";
const KIND: u32 = 0xcafe_1a7e;

/// `copy` is a copy of libc.so.6, which had the bytes `original` in its package.
pub(super) fn add(copy: &Path, original: &[u8], shared: &Prefix) -> Result<()> {
    if memmem::find(original, SECTION.as_bytes()).is_some() {
        return Ok(());
    }
    let text = format!("{}\0", describe(original).context("libc.so.6 names no version")?);
    let header = [OWNER.len() as u32, text.len() as u32, KIND].map(u32::to_le_bytes).concat();
    let mut note = [&header, OWNER, text.as_bytes()].concat();
    note.resize(note.len().next_multiple_of(4), 0);

    let (shell, file) = (Shell::new()?, copy.with_extension("note"));
    files::write(&file, &note)?;
    let objcopy = shell.cmd(shared.tool("objcopy")).quiet();
    Ok(objcopy.arg(format!("--add-section={SECTION}={}", file.display())).arg(copy).run()?)
}

/// From 2.28 on, conda-forge's glibc is AlmaLinux's RPM. The name of its debug file has the release,
/// which tells a scanner what has been fixed.
fn describe(libc: &[u8]) -> Option<Value> {
    let after = |words: &str| {
        let rest = &libc[memmem::rfind(libc, words.as_bytes())? + words.len()..];
        str::from_utf8(rest.split(|byte| b"\0\n,".contains(byte)).next()?).ok()
    };
    let version = after(" release version ")?.trim_end_matches('.');
    let cpe = format!("cpe:2.3:a:gnu:glibc:{version}:*:*:*:*:*:*:*");
    let rpm = || {
        let (release, architecture) =
            after(&format!("-{version}-"))?.strip_suffix(".debug")?.rsplit_once('.')?;
        let major = release.split_once(".el")?.1.split(['_', '.']).next()?;
        Some(json!({
            "type": "rpm", "name": "glibc", "version": format!("{version}-{release}"),
            "architecture": architecture, "os": "almalinux", "osVersion": major,
            "osCpe": format!("cpe:/o:almalinux:almalinux:{major}"), "appCpe": cpe,
        }))
    };
    Some(rpm().unwrap_or_else(|| json!({ "name": "glibc", "version": version, "appCpe": cpe })))
}

#[cfg(test)]
mod tests {
    use super::describe;

    #[test]
    fn the_release_comes_from_the_name_of_the_debug_file() {
        let seen = |version, debug_file| {
            let libc = format!("stable release version {version}\nCopyright\0{debug_file}\0\0u");
            let package = describe(libc.as_bytes()).unwrap();
            format!("{} {}", package["version"], package["osVersion"]).replace('"', "")
        };
        let nine = "libc.so.6-2.34-125.el9_5.8.alma.1.x86_64.debug";
        assert_eq!(seen("2.34.", nine), "2.34-125.el9_5.8.alma.1 9");
        assert_eq!(seen("2.28.", "libc-2.28.so-2.28-251.el8.aarch64.debug"), "2.28-251.el8 8");
        assert_eq!(seen("2.17, by its authors.", "libc-2.17.so.debug"), "2.17 null");
    }
}
