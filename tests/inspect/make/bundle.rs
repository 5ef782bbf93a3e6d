use std::io::Write;

use super::put;

/// One of clang's offload bundles. `targets` are separated by spaces.
pub fn bundle(targets: &str) -> Vec<u8> {
    let ids = targets.split(' ').map(|target| format!("hipv4-amdgcn-amd-amdhsa--{target}"));
    let ids = Vec::from_iter(ids);
    let code = 32 + ids.iter().map(|id| 24 + id.len()).sum::<usize>();
    let mut bytes = b"__CLANG_OFFLOAD_BUNDLE__".to_vec();
    bytes.extend((ids.len() as u64).to_le_bytes());
    for (index, id) in ids.iter().enumerate() {
        bytes.extend([code + 4 * index, 4, id.len()].map(|it| (it as u64).to_le_bytes()).concat());
        bytes.extend(id.bytes());
    }
    [bytes, b"code".repeat(ids.len())].concat()
}

/// With zlib, as ROCm 6.2 did, in version 1 or 2 of the format.
pub fn compressed(bundle: &[u8], version: u8) -> Vec<u8> {
    let mut header = [&b"CCOB"[..], &[version, 0, 0, 0]].concat();
    header.resize(if version == 1 { 20 } else { 24 }, 0);
    let mut encoder = flate2::write::ZlibEncoder::new(header, flate2::Compression::fast());
    encoder.write_all(bundle).unwrap();
    let mut bytes = encoder.finish().unwrap();
    let length = if version == 1 { bundle.len() } else { bytes.len() };
    put::<4>(&mut bytes, 8, length);
    bytes
}

/// Adds a table of sections to an ELF file. The one section is the table of names.
pub fn with_section(mut elf: Vec<u8>, name: &str) -> Vec<u8> {
    let names = elf.len();
    elf.extend(format!("\0{name}\0").bytes());
    let table = elf.len();
    elf.resize(table + 128, 0);
    (elf[58], elf[60], elf[62], elf[table + 64], elf[table + 68]) = (64, 2, 1, 1, 3);
    for (at, value) in [(40, table), (table + 88, names), (table + 96, table - names)] {
        put::<8>(&mut elf, at, value);
    }
    elf
}
