//! What the dynamic loader needs to know about an ELF file.

use std::path::Path;

use anyhow::Result;
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, ReadCache, ReadRef, StringTable, elf};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Linkage {
    pub interpreter: Option<String>,
    pub soname: Option<String>,
    pub needed: Vec<String>,
    /// RPATH and RUNPATH, with `$ORIGIN` still in them.
    pub search_path: Vec<String>,
    /// Pairs of a library and a symbol version, such as `libc.so.6` and `GLIBC_2.34`.
    pub needed_versions: Vec<(String, String)>,
    pub defined_versions: Vec<String>,
    /// Whether `strip` would make it smaller.
    pub has_symbols: bool,
}

impl Linkage {
    /// Reads only the headers and the dynamic section.
    pub fn of_file(path: &Path) -> Result<Option<Self>> {
        Ok(Self::parse(&ReadCache::new(std::fs::File::open(path)?)))
    }

    /// `None` for anything but a 64-bit program or shared library for a CPU.
    pub fn parse<'a>(data: impl ReadRef<'a>) -> Option<Self> {
        let header = elf::FileHeader64::<Endianness>::parse(data).ok()?;
        let endian = header.endian().ok()?;
        let is_linked = matches!(header.e_type(endian), elf::ET_EXEC | elf::ET_DYN);
        if !is_linked || header.e_machine(endian) == elf::EM_CUDA {
            return None;
        }
        let sections = header.sections(endian, data).ok()?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let mut segments = header.program_headers(endian, data).ok()?.iter();
        let mut linkage = Self {
            interpreter: segments
                .find_map(|segment| segment.interpreter(endian, data).ok()?)
                .map(text),
            has_symbols: sections.iter().any(|section| section.sh_type(endian) == elf::SHT_SYMTAB),
            ..Self::default()
        };
        let Some((entries, link)) = sections.dynamic(endian, data).ok()? else {
            return Some(linkage);
        };
        // Read whole: through a cache, each string would be a read of its own.
        let table = sections.section(link).ok()?.data(endian, data).ok()?;
        let strings: StringTable = StringTable::new(table);
        for entry in entries {
            let value = || entry.string(endian, strings).ok().map(text);
            match entry.tag(endian) {
                elf::DT_NEEDED => linkage.needed.push(value()?),
                elf::DT_SONAME => linkage.soname = value(),
                elf::DT_RPATH | elf::DT_RUNPATH => {
                    linkage.search_path.extend(value()?.split(':').map(str::to_owned))
                }
                _ => {}
            }
        }
        if let Ok(Some((needs, _))) = sections.gnu_verneed(endian, data) {
            for (need, versions) in needs.map_while(Result::ok) {
                for version in versions.map_while(Result::ok) {
                    let (library, name) =
                        (need.file(endian, strings).ok()?, version.name(endian, strings).ok()?);
                    linkage.needed_versions.push((text(library), text(name)));
                }
            }
        }
        if let Ok(Some((definitions, _))) = sections.gnu_verdef(endian, data) {
            for (_, mut names) in definitions.map_while(Result::ok) {
                linkage
                    .defined_versions
                    .push(text(names.next().ok()??.name(endian, strings).ok()?));
            }
        }
        Some(linkage)
    }

    /// The search path of a file that is in `folder`.
    pub fn search_folders(&self, folder: &str) -> impl Iterator<Item = String> {
        self.search_path
            .iter()
            .map(move |entry| entry.replace("${ORIGIN}", folder).replace("$ORIGIN", folder))
    }
}
