//! Windows programs and DLLs.

use object::read::pe::{ImageNtHeaders, SectionTable};
use object::{LittleEndian, ReadRef, pe};

use super::{Binary, name_at};

const MOST_LINKS: usize = 1000;

pub(super) fn cpu<'a>(file: impl ReadRef<'a>) -> Option<&'static str> {
    let offset = pe::ImageDosHeader::parse(file).ok()?.nt_headers_offset();
    match file.read_bytes_at(offset.into(), 6).ok()?.strip_prefix(b"PE\0\0")? {
        [0x4c, 0x01] => Some("386"),
        [0x64, 0x86] => Some("amd64"),
        [0x64, 0xaa] => Some("arm64"),
        _ => None,
    }
}

/// Fills in as much as can be read.
pub(super) fn read<'a>(file: impl ReadRef<'a>, binary: &mut Binary) -> Option<()> {
    let (sections, mut offset) = imports(file)?;
    binary.is_damaged = sections.max_section_file_offset() > file.len().ok()?;
    while binary.needed.len() < MOST_LINKS {
        let import: &pe::ImageImportDescriptor = file.read(&mut offset).ok()?;
        // The entry that ends the table has no name.
        let (name, _) = sections.pe_file_range_at(import.name.get(LittleEndian))?;
        binary.needed.push(name_at(file, name.into())?.to_ascii_lowercase());
    }
    Some(())
}

pub(super) fn imports_offset(start: &[u8]) -> Option<u64> {
    imports(start).map(|(_, offset)| offset)
}

/// The sections, and the offset of the import table.
fn imports<'a>(file: impl ReadRef<'a>) -> Option<(SectionTable<'a>, u64)> {
    let mut offset = pe::ImageDosHeader::parse(file).ok()?.nt_headers_offset().into();
    let (headers, directories) = pe::ImageNtHeaders64::parse(file, &mut offset).ok()?;
    let sections = headers.sections(file, offset).ok()?;
    let (address, _) = directories.get(pe::IMAGE_DIRECTORY_ENTRY_IMPORT)?.address_range();
    let (imports, _) = sections.pe_file_range_at(address)?;
    Some((sections, imports.into()))
}
