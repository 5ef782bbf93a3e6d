//! Accepts or refuses GPU code as a driver would, and finds the PTX to interpret for it.

mod cubin;
mod fatbin;
mod kept;

use std::borrow::Cow;
use std::sync::Arc;

pub use cubin::Cubin;
pub use fatbin::{CONTAINER_BYTES, MAGIC, container_size};

use crate::error::{Code, Failure};
use crate::host::{Gpu, HOST, leading_number};
use crate::ptx;
use fatbin::Payload;

pub const PROBE: &str = "archfit_probe";
pub const ELF_MAGIC: &[u8] = b"\x7fELF";
pub const ELF_HEADER_BYTES: usize = 64;
const ELF_MACHINE_CUDA: u64 = 190;
/// The OS ABI of cubins from before CUDA 13, which keep their arch and toolkit elsewhere.
const OLD_ABI: u8 = 0x33;

/// A fatbin, a cubin or PTX text that a GPU has accepted.
pub struct Image {
    bytes: Arc<[u8]>,
    entries: Vec<Entry>,
    pub chosen: Entry,
}

/// The code for one target.
#[derive(Clone)]
pub struct Entry {
    /// 86 is sm_86.
    pub arch: u32,
    suffix: &'static str,
    /// 85 is 8.5. Machine code has none.
    ptx_version: Option<u32>,
    /// 0 where the bytes do not say.
    toolkit_major: u32,
    payload: Payload,
}

/// PTX, and the report's word for where it came from.
pub struct Source {
    pub text: String,
    pub origin: &'static str,
}

impl Image {
    pub fn load(bytes: Arc<[u8]>, gpu: &Gpu) -> Result<Self, Code> {
        let entries = entries(&bytes)?;
        let fitting =
            entries.iter().rev().filter(|entry| HOST.accepts_all || entry.runs_on(gpu.arch()));
        let best = fitting.max_by_key(|entry| (!entry.is_ptx(), entry.arch));
        // Text goes straight to the driver's compiler, which is then what refuses it.
        let is_text = !bytes.starts_with(MAGIC) && !bytes.starts_with(ELF_MAGIC);
        let refusal = if is_text { Code::INVALID_PTX } else { Code::NO_BINARY_FOR_GPU };
        let chosen = best.ok_or(refusal)?.clone();
        if !HOST.accepts_all {
            chosen.check_driver()?;
        }
        Ok(Self { bytes, entries, chosen })
    }

    /// Whether the driver was handed text, and no container.
    pub fn is_text(&self) -> bool {
        self.chosen.is_ptx() && !self.bytes.starts_with(MAGIC)
    }

    /// The PTX of the chosen code. Machine code has some only if the PTX for the very same target
    /// was kept, or lies beside it in the fatbin.
    pub fn source(&self) -> Result<Option<Source>, Failure> {
        let target = self.chosen.target();
        if !self.chosen.is_ptx()
            && let Some(text) = kept::find(&self.bytes, &target)
        {
            return Ok(Some(Source { text, origin: "kept" }));
        }
        let beside = self.entries.iter().find(|entry| entry.is_ptx() && entry.target() == target);
        if let Some(entry) = beside {
            let text =
                String::from_utf8_lossy(&self.unpack(entry)?).trim_end_matches('\0').to_owned();
            return Ok(Some(Source { text, origin: "program" }));
        }
        Ok(None)
    }

    /// For a pack whose PTX was not kept. The probe's source never changes.
    pub fn stored_probe(&self) -> Source {
        let arch = (self.chosen.arch * 10).to_string();
        Source { text: include_str!("probe.ptx").replace("__CUDA_ARCH__", &arch), origin: "stored" }
    }

    /// The tables of the chosen code, unless that is PTX.
    pub fn cubin(&self) -> Result<Cubin, Failure> {
        if self.chosen.is_ptx() {
            return Ok(Cubin::default());
        }
        let unread =
            || Code::NOT_SUPPORTED.because("the tables of its machine code cannot be read");
        Cubin::read(&self.unpack(&self.chosen)?).ok_or_else(unread)
    }

    fn unpack(&self, entry: &Entry) -> Result<Cow<'_, [u8]>, Failure> {
        let damaged = || Code::INVALID_IMAGE.because("its code cannot be decompressed");
        entry.payload.unpack(&self.bytes).ok_or_else(damaged)
    }
}

impl Source {
    /// The arch that the compiler's front end saw, which may be older than the machine code's.
    pub fn arch(&self) -> Option<u32> {
        leading_number(ptx::version_and_target(&self.text)?.1.split_once('_')?.1)
    }
}

impl Entry {
    pub fn is_ptx(&self) -> bool {
        self.ptx_version.is_some()
    }

    pub fn target(&self) -> String {
        format!("sm_{}{}", self.arch, self.suffix)
    }

    fn runs_on(&self, device: u32) -> bool {
        if self.is_ptx() && self.suffix.is_empty() {
            return device >= self.arch;
        }
        // 101 is the old name of 110.
        let [target, device] = [self.arch, device].map(|arch| if arch == 101 { 110 } else { arch });
        let is_tegra = |arch| matches!(arch, 53 | 62 | 72 | 87 | 88);
        if self.suffix == "a" || is_tegra(target) || is_tegra(device) {
            return device == target;
        }
        device / 10 == target / 10 && device >= target
    }

    fn check_driver(&self) -> Result<(), Code> {
        let lacks_zstd = self.payload.is_zstd() && HOST.cuda_version < 12040;
        if lacks_zstd || self.toolkit_major > HOST.cuda_version / 1000 {
            return Err(Code::INVALID_IMAGE);
        }
        if self.ptx_version > Some(HOST.ptx_version) {
            return Err(Code::UNSUPPORTED_PTX_VERSION);
        }
        Ok(())
    }
}

/// The code in a fatbin, a cubin or PTX text.
pub fn entries(bytes: &[u8]) -> Result<Vec<Entry>, Code> {
    let entries = if bytes.starts_with(MAGIC) {
        fatbin::entries(bytes)
    } else if bytes.starts_with(ELF_MAGIC) {
        cubin_entry(bytes).map(|entry| vec![entry])
    } else {
        ptx_entry(bytes).map(|entry| vec![entry])
    };
    entries.ok_or(Code::INVALID_IMAGE)
}

/// The size of a cubin up to the end of its section headers, from its ELF header.
pub fn cubin_size(header: &[u8]) -> Option<usize> {
    let size = number(header, 40, 8)?.checked_add(number(header, 60, 2)? * 64)?;
    is_cubin(header).then_some(size as usize)
}

fn is_cubin(bytes: &[u8]) -> bool {
    bytes.len() >= ELF_HEADER_BYTES
        && bytes.starts_with(ELF_MAGIC)
        && number(bytes, 18, 2) == Some(ELF_MACHINE_CUDA)
}

fn cubin_entry(bytes: &[u8]) -> Option<Entry> {
    Some(Entry {
        toolkit_major: toolkit_major(bytes)?,
        arch: bytes[if bytes[7] == OLD_ABI { 48 } else { 49 }].into(),
        suffix: after(bytes, b"-arch sm_").map_or("", suffix),
        ptx_version: None,
        payload: Payload::whole(bytes),
    })
}

/// `None` if the bytes are no cubin.
fn toolkit_major(cubin: &[u8]) -> Option<u32> {
    if !is_cubin(cubin) {
        return None;
    }
    if cubin[7] == OLD_ABI {
        return Some(number(cubin, 20, 4)? as u32 / 10);
    }
    let release = after(cubin, b"release ").and_then(|rest| str::from_utf8(rest.get(..2)?).ok());
    Some(release.and_then(leading_number).unwrap_or(0))
}

fn ptx_entry(bytes: &[u8]) -> Option<Entry> {
    let text = String::from_utf8_lossy(bytes);
    let (version, target) = ptx::version_and_target(&text)?;
    let (major, minor) = version.split_once('.')?;
    let target = target.strip_prefix("sm_").or(target.strip_prefix("compute_"))?;
    Some(Entry {
        arch: leading_number(target)?,
        suffix: suffix(target.as_bytes()),
        ptx_version: Some(
            leading_number(major)?.checked_mul(10)?.checked_add(leading_number(minor)?)?,
        ),
        toolkit_major: 0,
        payload: Payload::whole(bytes),
    })
}

/// What follows the digits of a target.
fn suffix(target: &[u8]) -> &'static str {
    match target.iter().find(|byte| !byte.is_ascii_digit()) {
        Some(b'a') => "a",
        Some(b'f') => "f",
        _ => "",
    }
}

fn after<'a>(bytes: &'a [u8], wanted: &[u8]) -> Option<&'a [u8]> {
    let is_here = |window: &[u8]| window[0] == wanted[0] && window == wanted;
    Some(&bytes[bytes.windows(wanted.len()).position(is_here)? + wanted.len()..])
}

/// A little-endian field.
fn number(bytes: &[u8], at: usize, length: usize) -> Option<u64> {
    let field = bytes.get(at..)?.get(..length)?;
    Some(field.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}
