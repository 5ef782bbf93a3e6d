pub const AMD64: usize = 62;
pub const ARM64: usize = 183;

pub fn library(links: &[&str], body: &[u8]) -> Vec<u8> {
    elf(AMD64, links, body, b"")
}

/// A shared library whose dynamic section lies between `body` and `tail`, and its names at the end,
/// which is where patchelf leaves them.
pub fn elf(machine: usize, links: &[&str], body: &[u8], tail: &[u8]) -> Vec<u8> {
    let mut file = vec![0; 64 + 2 * 56];
    file[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
    (file[16], file[20], file[32], file[54], file[56]) = (3, 1, 64, 56, 2);
    put::<2>(&mut file, 18, machine);
    file.extend(body);

    let (dynamic, dynamic_size) = (file.len(), 16 * (links.len() + 2));
    let (mut entries, mut names) = (vec![5, dynamic + dynamic_size + tail.len()], Vec::new());
    for link in links {
        entries.extend([1, names.len()]);
        names.extend(link.bytes().chain([0]));
    }
    file.extend(entries.into_iter().chain([0, 0]).flat_map(|word| (word as u64).to_le_bytes()));
    file.extend(tail);
    file.extend(names);

    let length = file.len();
    for (at, kind, offset, size) in [(64, 1, 0, length), (120, 2, dynamic, dynamic_size)] {
        put::<4>(&mut file, at, kind);
        put::<8>(&mut file, at + 8, offset);
        put::<8>(&mut file, at + 16, offset);
        put::<8>(&mut file, at + 32, size);
    }
    file
}

/// For Windows on x86-64, with one section that holds `body` and the import table.
pub fn dll(links: &[&str], body: &[u8]) -> Vec<u8> {
    const SECTION: usize = 512;
    let mut file = vec![0; SECTION];
    file[..2].copy_from_slice(b"MZ");
    file[60] = 64;
    file[64..72].copy_from_slice(b"PE\0\0\x64\x86\x01\0");
    (file[84], file[196]) = (240, 16);
    put::<2>(&mut file, 88, 0x20b);
    file.extend(body);

    let imports = file.len();
    file.resize(imports + 20 * (links.len() + 1), 0);
    for (index, link) in links.iter().enumerate() {
        let name = file.len();
        put::<4>(&mut file, imports + 20 * index + 12, name);
        file.extend(link.bytes().chain([0]));
    }
    let size = file.len() - SECTION;
    for (at, value) in [(208, imports), (336, size), (340, SECTION), (344, size), (348, SECTION)] {
        put::<4>(&mut file, at, value);
    }
    file
}

/// Writes `value` over the `N` bytes at `offset`, little endian.
pub fn put<const N: usize>(bytes: &mut [u8], offset: usize, value: usize) {
    bytes[offset..offset + N].copy_from_slice(&(value as u64).to_le_bytes()[..N]);
}
