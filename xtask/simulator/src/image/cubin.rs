//! The kernels and variables of machine code, from its ELF section and symbol tables.

use std::collections::BTreeMap;
use std::ffi::CStr;

use super::number;

const SECTION_BYTES: usize = 64;
const SYMBOL_BYTES: usize = 24;
const SYMBOL_TABLE: usize = 2;
/// The ELF header's way to say that the first section has the number.
const LARGE_INDEX: usize = 0xffff;

#[derive(Default)]
pub struct Cubin {
    /// Each with the size of its section of shared memory.
    pub kernels: BTreeMap<String, usize>,
    pub variables: BTreeMap<String, Variable>,
}

pub struct Variable {
    pub size: usize,
    /// Empty for one that starts as zeros.
    pub initial: Vec<u8>,
}

struct Section {
    name: usize,
    kind: usize,
    offset: usize,
    size: usize,
    link: usize,
}

impl Cubin {
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let (sections, names) = sections(bytes)?;
        let name_of = |section: &Section| text(names, section.name);
        let mut cubin = Self::default();
        for section in &sections {
            if let Some(kernel) = name_of(section)?.strip_prefix(".text.") {
                cubin.kernels.insert(kernel.to_owned(), 0);
            }
        }
        for section in &sections {
            if let Some(kernel) = name_of(section)?.strip_prefix(".nv.shared.")
                && let Some(shared_bytes) = cubin.kernels.get_mut(kernel)
            {
                *shared_bytes = section.size;
            }
        }
        for table in sections.iter().filter(|section| section.kind == SYMBOL_TABLE) {
            let symbol_names = sections.get(table.link)?.content(bytes)?;
            for symbol in table.content(bytes)?.chunks_exact(SYMBOL_BYTES) {
                let (start, size) = (field(symbol, 8, 8)?, field(symbol, 16, 8)?);
                let Some(home) = sections.get(field(symbol, 6, 2)?) else { continue };
                let initial = match name_of(home)? {
                    _ if size == 0 => continue,
                    ".nv.global" => &[],
                    ".nv.global.init" | ".nv.constant3" => {
                        home.content(bytes)?.get(start..)?.get(..size)?
                    }
                    _ => continue,
                };
                let name = text(symbol_names, field(symbol, 0, 4)?)?;
                cubin.variables.insert(name.to_owned(), Variable { size, initial: initial.into() });
            }
        }
        Some(cubin)
    }
}

impl Section {
    fn read(header: &[u8]) -> Option<Self> {
        Some(Self {
            name: field(header, 0, 4)?,
            kind: field(header, 4, 4)?,
            offset: field(header, 24, 8)?,
            size: field(header, 32, 8)?,
            link: field(header, 40, 4)?,
        })
    }

    fn content<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        bytes.get(self.offset..)?.get(..self.size)
    }
}

/// The sections, and the table of their names.
fn sections(bytes: &[u8]) -> Option<(Vec<Section>, &[u8])> {
    let headers = bytes.get(field(bytes, 40, 8)?..)?;
    let first = Section::read(headers)?;
    let count = match field(bytes, 60, 2)? {
        0 => first.size,
        count => count,
    };
    let names = match field(bytes, 62, 2)? {
        LARGE_INDEX => first.link,
        index => index,
    };
    let headers = headers.get(..count.checked_mul(SECTION_BYTES)?)?.chunks(SECTION_BYTES);
    let sections: Vec<Section> = headers.map(Section::read).collect::<Option<_>>()?;
    let names = sections.get(names)?.content(bytes)?;
    Some((sections, names))
}

fn field(bytes: &[u8], at: usize, length: usize) -> Option<usize> {
    number(bytes, at, length).map(|field| field as usize)
}

fn text(table: &[u8], at: usize) -> Option<&str> {
    CStr::from_bytes_until_nul(table.get(at..)?).ok()?.to_str().ok()
}
