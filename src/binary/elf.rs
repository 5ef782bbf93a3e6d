//! ELF files. What a file links is read from its segments, as the loader reads it.

use std::ops::Range;

use object::elf::{self, FileHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{Endianness, ReadRef};

use super::gpu_libraries::{is_cuda, is_cuda_symbol};
use super::{Binary, name_at};
use crate::cpu::CpuLevel;

type Header = FileHeader64<Endianness>;

/// Many entries can point at one long string. No real file names this much.
const MOST_TEXT: usize = 1 << 20;

/// `start` is the file's first 20 bytes.
pub(super) fn cpu(start: &[u8]) -> Option<&'static str> {
    let (machine, is_big_endian) = (start.get(18..20)?.try_into().ok()?, start[5] == 2);
    let number = if is_big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
    Some(match number(machine) {
        3 => "386",
        8 => "mips",
        21 if is_big_endian => "ppc64",
        21 => "ppc64le",
        22 => "s390x",
        40 => "arm",
        62 => "amd64",
        183 => "arm64",
        243 => "riscv64",
        258 => "loong64",
        _ => return None,
    })
}

/// Fills in as much as can be read.
pub(super) fn read<'a>(file: impl ReadRef<'a>, binary: &mut Binary) -> Option<()> {
    let header = Header::parse(file).ok()?;
    let endian = header.endian().ok()?;
    binary.is_linked_elf = matches!(header.e_type(endian), elf::ET_EXEC | elf::ET_DYN);
    let mut names = Names { file, size: 0 };
    let strings = read_links(header, &mut names, binary);
    read_sections(header, strings, &mut names, binary);
    binary.is_damaged = names.size > MOST_TEXT || header.e_shoff(endian) > file.len().ok()?;
    binary.cpu_level = cpu_level(header, file);
    read_cuda_symbols(header, file, strings?, binary)
}

/// Where the section `name` lies, in a program or shared library.
pub fn section<'a>(file: impl ReadRef<'a>, name: &str) -> Option<Range<u64>> {
    let header = Header::parse(file).ok()?;
    let endian = header.endian().ok()?;
    if header.e_type(endian) == elf::ET_REL {
        return None;
    }
    let sections = header.sections(endian, file).ok()?;
    let (_, section) = sections.section_by_name(endian, name.as_bytes())?;
    let (start, length) = section.file_range(endian)?;
    Some(start..start.checked_add(length)?)
}

/// Of the dynamic segment and the section headers.
pub(super) fn table_offsets(start: &[u8]) -> Vec<u64> {
    let Ok(header) = Header::parse(start) else { return Vec::new() };
    let Ok(endian) = header.endian() else { return Vec::new() };
    let mut segments = header.program_headers(endian, start).unwrap_or_default().iter();
    let dynamic = segments.find(|segment| segment.p_type(endian) == elf::PT_DYNAMIC);
    dynamic.map(|it| it.p_offset(endian)).into_iter().chain([header.e_shoff(endian)]).collect()
}

/// Reads names until they add up to [`MOST_TEXT`].
struct Names<R> {
    file: R,
    size: usize,
}

impl<'a, R: ReadRef<'a>> Names<R> {
    fn at(&mut self, table: u64, offset: impl Into<u64>) -> Option<String> {
        let name = name_at(self.file, table.checked_add(offset.into())?)?;
        self.size += name.len() + 1;
        (self.size <= MOST_TEXT).then_some(name)
    }
}

/// Returns the offset of the dynamic strings.
fn read_links<'a>(
    header: &Header,
    names: &mut Names<impl ReadRef<'a>>,
    binary: &mut Binary,
) -> Option<u64> {
    let (endian, file) = (header.endian().ok()?, names.file);
    let segments = header.program_headers(endian, file).ok()?;
    let of_type = |kind| segments.iter().filter(move |segment| segment.p_type(endian) == kind);
    binary.interpreter = of_type(elf::PT_INTERP)
        .find(|segment| segment.p_filesz(endian) > 0)
        .and_then(|segment| names.at(segment.p_offset(endian), 0_u64));

    let entries = segments.iter().find_map(|segment| segment.dynamic(endian, file).ok()?)?;
    let address = entries.iter().find(|entry| entry.tag(endian) == elf::DT_STRTAB)?.val(endian);
    let strings = of_type(elf::PT_LOAD).find_map(|segment| {
        let within = address.checked_sub(segment.p_vaddr(endian))?;
        (within < segment.p_filesz(endian)).then(|| segment.p_offset(endian).checked_add(within))?
    })?;
    for entry in entries {
        let mut value = || names.at(strings, entry.val(endian));
        match entry.tag(endian) {
            elf::DT_NULL => break,
            elf::DT_NEEDED => binary.needed.push(value()?),
            elf::DT_SONAME => binary.soname = Some(value()?),
            tag @ (elf::DT_RPATH | elf::DT_RUNPATH) if !binary.has_runpath => {
                binary.search_path = value()?.split(':').map(str::to_owned).collect();
                binary.has_runpath = tag == elf::DT_RUNPATH;
            }
            _ => {}
        }
    }
    Some(strings)
}

fn read_sections<'a>(
    header: &Header,
    strings: Option<u64>,
    names: &mut Names<impl ReadRef<'a>>,
    binary: &mut Binary,
) -> Option<()> {
    let (endian, file) = (header.endian().ok()?, names.file);
    let sections = header.sections(endian, file).ok()?;
    binary.has_symbols = sections.iter().any(|section| section.sh_type(endian) == elf::SHT_SYMTAB);
    binary.has_kpack = sections.section_by_name(endian, b".rocm_kpack_ref").is_some();
    let strings = strings?;
    if let Ok(Some((needs, _))) = sections.gnu_verneed(endian, file) {
        for (need, versions) in needs.map_while(Result::ok) {
            for version in versions.map_while(Result::ok) {
                let library = names.at(strings, need.vn_file.get(endian))?;
                let name = names.at(strings, version.vna_name.get(endian))?;
                binary.needed_versions.push((library, name));
            }
        }
    }
    let (definitions, _) = sections.gnu_verdef(endian, file).ok()??;
    for (_, mut own_names) in definitions.map_while(Result::ok) {
        let name = own_names.next().ok()??.vda_name.get(endian);
        binary.defined_versions.push(names.at(strings, name)?);
    }
    Some(())
}

fn cpu_level<'a>(header: &Header, file: impl ReadRef<'a>) -> Option<CpuLevel> {
    let endian = header.endian().ok()?;
    if header.e_machine(endian) != elf::EM_X86_64 {
        return None;
    }
    let segments = header.program_headers(endian, file).ok()?.iter();
    let notes = segments.filter_map(|segment| segment.notes(endian, file).ok()?);
    let lists = notes.flat_map(|notes| notes.map_while(Result::ok));
    let needed = lists
        .filter_map(|note| note.gnu_properties(endian))
        .flat_map(|properties| properties.map_while(Result::ok))
        .find(|property| property.pr_type() == elf::GNU_PROPERTY_X86_ISA_1_NEEDED)?;
    // One bit for each level, from the baseline up.
    match needed.data_u32(endian).ok()? & 0xf {
        8.. => Some(CpuLevel::V4),
        4.. => Some(CpuLevel::V3),
        2.. => Some(CpuLevel::V2),
        _ => None,
    }
}

/// They tell which of two copies of a library is the older, since both have one soname.
fn read_cuda_symbols<'a>(
    header: &Header,
    file: impl ReadRef<'a>,
    strings: u64,
    binary: &mut Binary,
) -> Option<()> {
    let is_library = binary.soname.as_deref().is_some_and(is_cuda);
    if !is_library && !binary.needed.iter().any(|name| is_cuda(name)) {
        return None;
    }
    let endian = header.endian().ok()?;
    let symbols =
        header.sections(endian, file).ok()?.symbols(endian, file, elf::SHT_DYNSYM).ok()?;
    let mut names = Names { file, size: 0 };
    for symbol in symbols.iter() {
        let list = match symbol.is_undefined(endian) {
            true if !symbol.is_weak() => &mut binary.cuda_imports,
            false if is_library => &mut binary.cuda_exports,
            _ => continue,
        };
        let offset = symbol.st_name(endian);
        if file.read_bytes_at(strings.checked_add(offset.into())?, 4).is_ok_and(is_cuda_symbol) {
            list.push(names.at(strings, offset)?);
        }
    }
    Some(())
}
