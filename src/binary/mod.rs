//! What a program or library says of itself: the system that it is for, and what it links.

mod elf;
pub mod gpu_libraries;
pub mod opened;
mod pe;
pub mod rocm;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use object::{ReadCache, ReadRef};
use serde::{Deserialize, Serialize};

use crate::cpu::CpuLevel;

pub use elf::section;

const LONGEST_NAME: u64 = 4096;
/// How far from a table the names that it points to are looked for, in a file that passes once.
const NEARBY: u64 = 1 << 20;

/// An ELF, PE or Mach-O file for a CPU.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binary {
    /// As registries name it: `linux/arm64`.
    pub system: String,
    /// Whether it is a 64-bit ELF program or shared library. The other fields say little of the rest.
    pub is_linked_elf: bool,
    pub interpreter: Option<String>,
    pub soname: Option<String>,
    /// The libraries that the loader must find before it starts.
    pub needed: Vec<String>,
    /// The sonames that it is known to open later, and cannot use a GPU without.
    pub opened: Vec<String>,
    /// RUNPATH, or else RPATH, with `$ORIGIN` still in it.
    pub search_path: Vec<String>,
    /// A RUNPATH comes after `LD_LIBRARY_PATH`. An RPATH comes before it, and is inherited.
    pub has_runpath: bool,
    /// The functions of CUDA's libraries that it calls, if it links one.
    pub cuda_imports: Vec<String>,
    /// Those that it defines, if it is one.
    pub cuda_exports: Vec<String>,
    /// What its note says that the CPU needs, if that is above the baseline. Few files have one.
    pub cpu_level: Option<CpuLevel>,
    /// Pairs of a library and a symbol version, such as `libc.so.6` and `GLIBC_2.34`.
    pub needed_versions: Vec<(String, String)>,
    pub defined_versions: Vec<String>,
    /// Whether `strip` would make it smaller.
    pub has_symbols: bool,
    /// Whether kpack has moved its kernels for AMD's GPUs into an archive.
    pub has_kpack: bool,
    /// It is cut off, or names more than any real file does.
    pub is_damaged: bool,
}

impl Binary {
    /// `None` for any other kind of file, and for the ELF files that hold an accelerator's code.
    pub fn parse<'a>(file: impl ReadRef<'a>) -> Option<Self> {
        let start = file.read_bytes_at(0, 20).ok()?;
        let mut binary = Self::default();
        let (os, cpu) = match *start {
            [0x7f, b'E', b'L', b'F', ..] => {
                let cpu = elf::cpu(start)?;
                elf::read(file, &mut binary);
                ("linux", cpu)
            }
            [b'M', b'Z', ..] => {
                pe::read(file, &mut binary);
                ("windows", pe::cpu(file)?)
            }
            [0xcf, 0xfa, 0xed, 0xfe, 7, ..] => ("darwin", "amd64"),
            [0xcf, 0xfa, 0xed, 0xfe, 12, ..] => ("darwin", "arm64"),
            // A Java class starts alike, and goes on with a version of 45 or more.
            [0xca, 0xfe, 0xba, 0xbe, 0, 0, 0, ..20, ..] => ("darwin", "universal"),
            _ => return None,
        };
        Some(Self { system: format!("{os}/{cpu}"), ..binary })
    }

    /// The file at `path`, if it is an ELF program or shared library. Only its tables are read.
    pub fn linked_elf(path: &Path) -> io::Result<Option<Self>> {
        Ok(Self::parse(&ReadCache::new(File::open(path)?)).filter(|binary| binary.is_linked_elf))
    }

    /// The search path of a file that is in `folder`.
    pub fn search_folders(&self, folder: &str) -> impl Iterator<Item = String> {
        let entries = self.search_path.iter();
        entries.map(move |entry| entry.replace("${ORIGIN}", folder).replace("$ORIGIN", folder))
    }

    pub(crate) fn size_in_memory(&self) -> usize {
        let versions = self.needed_versions.iter().flat_map(|(library, name)| [library, name]);
        let names = self.needed.iter().chain(&self.search_path).chain(&self.defined_versions);
        let names = names.chain(&self.cuda_imports).chain(&self.cuda_exports);
        names.chain(versions).map(|name| name.len() + size_of::<String>()).sum()
    }
}

/// The parts in the middle of a file that will be needed, going by its first bytes.
pub(crate) fn tables(start: &[u8]) -> Vec<Range<u64>> {
    let offsets = elf::table_offsets(start).into_iter().chain(pe::imports_offset(start));
    offsets.map(|at| at.saturating_sub(NEARBY)..at.saturating_add(NEARBY)).collect()
}

fn name_at<'a>(file: impl ReadRef<'a>, offset: u64) -> Option<String> {
    let end = offset.checked_add(LONGEST_NAME)?.min(file.len().ok()?);
    Some(String::from_utf8_lossy(file.read_bytes_at_until(offset..end, 0).ok()?).into_owned())
}
