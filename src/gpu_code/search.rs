//! Searches a file from start to end for every form of GPU code.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::bundle::{self, Bundle, Found, Opaque};
use super::module::{Container, Form, Module};
use super::source::{LARGEST_VIEW, Source};
use super::{cubin, fatbin, ptx};

/// Small enough to stay in the CPU's cache while each magic number is looked for.
const STRETCH: usize = LARGEST_VIEW / 256;
const LONGEST_MAGIC: usize = bundle::MAGIC.len();
/// How often damaged containers may cover a file. Without a limit, a crafted one takes quadratic time.
const MOST_PASSES: usize = 8;

/// Real libraries have a few thousand, and each is kept in memory.
pub(crate) const MOST_ENTRIES: usize = 1_000_000;

/// Reading the list of a compressed bundle costs about as much as this many entries.
const COMPRESSED_WEIGHT: usize = 16;

/// What a magic number may be the start of.
#[derive(Clone, Copy)]
enum Magic {
    Fatbin,
    Elf,
    Ptx,
    Bundle,
    CompressedBundle,
}

const ALL: [Magic; 5] =
    [Magic::Fatbin, Magic::Elf, Magic::Ptx, Magic::Bundle, Magic::CompressedBundle];
static MAGIC: LazyLock<[Finder; 5]> = LazyLock::new(|| {
    [&fatbin::MAGIC[..], cubin::MAGIC, ptx::MAGIC, bundle::MAGIC, bundle::COMPRESSED_MAGIC]
        .map(Finder::new)
});

#[derive(Default)]
pub(crate) struct Search {
    pub(super) modules: Vec<Module>,
    /// AMD's modules.
    pub bundles: Vec<Bundle>,
    /// Whether one of those could not be read.
    pub found_damaged_bundle: bool,
    /// Where loose modules start that repeat an earlier one. Compilers copy embedded constants.
    pub(super) copies: HashSet<usize>,
    /// Whether a module began well and then could not be read to its end, or the search gave up.
    pub found_damage: bool,
    /// Whether it stopped at [`MOST_ENTRIES`].
    pub has_too_many: bool,
    /// For each form, the offset before which no further module of that form starts.
    searched: [usize; 5],
    loose_hashes: HashSet<(usize, u32)>,
    entries: usize,
    bytes_retried: usize,
    fatbins: fatbin::Reader,
}

impl Search {
    pub(crate) fn run(source: &mut impl Source) -> Self {
        let mut search = Self::default();
        if bundle::is_kpack(source.view(0, 8)) {
            search.bundles.push(Bundle::opaque(Opaque::Kpack));
            return search;
        }
        while let Some((form, start)) = search.next_magic(source) {
            search.searched[form as usize] = start + 1;
            match form {
                Magic::Fatbin => search.read_fatbin(source, start),
                Magic::Elf if bundle::is_object(source.view(start, cubin::HEADER)) => {
                    search.add_bundle(bundle::read_object(source, start));
                }
                Magic::Elf => search.read_cubin(source, start),
                Magic::Ptx => search.read_ptx(source, start),
                Magic::Bundle => search.add_bundle(bundle::read_plain(source, start)),
                Magic::CompressedBundle => search.read_compressed_bundle(source, start),
            }
            if search.entries > MOST_ENTRIES {
                (search.found_damage, search.has_too_many) = (true, true);
                break;
            }
        }
        search
    }

    fn next_magic(&mut self, source: &mut impl Source) -> Option<(Magic, usize)> {
        loop {
            let unsearched = self.searched.into_iter().min()?;
            // Only a length that led nowhere makes a stream pass bytes that were not searched.
            self.found_damage |= unsearched < source.earliest();
            let start = unsearched.max(source.earliest());
            let view = source.view(start, STRETCH + LONGEST_MAGIC);
            if view.is_empty() {
                return None;
            }
            // Each form is looked for only up to the best hit so far, so no fatbin's body is read.
            let (mut end, mut first) = (view.len().min(STRETCH), None);
            for form in ALL {
                let (magic, searched) = (&MAGIC[form as usize], &mut self.searched[form as usize]);
                let from = searched.saturating_sub(start);
                if from < end {
                    let stretch = &view[from..view.len().min(end + magic.needle().len() - 1)];
                    if let Some(found) = magic.find(stretch) {
                        (end, first) = (from + found, Some(form));
                    }
                    *searched = start + end;
                }
            }
            if let Some(form) = first {
                return Some((form, start + end));
            }
        }
    }

    fn read_fatbin(&mut self, source: &mut impl Source, start: usize) {
        match self.fatbins.read(source, start) {
            Ok((container, end)) => {
                self.entries += container.entries.len().max(1);
                self.modules.push(Module { range: start..end, container });
                self.skip_to(&ALL, end);
            }
            Err(failure) => {
                self.found_damage |= failure.began_well || start == 0;
                // A cut-off container can cover whole ones, so the search goes on inside it.
                self.bytes_retried = self.bytes_retried.saturating_add(failure.offset - start);
                if self.bytes_retried > failure.offset.saturating_mul(MOST_PASSES) {
                    self.skip_to(&[Magic::Fatbin], failure.offset);
                }
            }
        }
    }

    fn read_cubin(&mut self, source: &mut impl Source, start: usize) {
        let Some(length) = cubin::length(source.view(start, cubin::HEADER)) else { return };
        let in_view = length.min(LARGEST_VIEW);
        let bytes = source.view(start, in_view).get(..in_view);
        let parsed = bytes.map(|bytes| (cubin::parse(bytes), hash(bytes)));
        let end = start.saturating_add(length);
        let is_whole = parsed.is_some() && (length == in_view || source.reaches(end));
        match if is_whole { parsed } else { None } {
            Some((Some(entry), hash)) => {
                self.add_loose(start..end, Container::loose(Form::Cubin, entry), hash);
                if length > in_view {
                    self.skip_to(&ALL, end);
                }
            }
            Some((None, _)) => {}
            None => self.found_damage |= start == 0,
        }
        // A cubin built for debugging quotes its PTX.
        if parsed.is_some() {
            self.skip_to(&[Magic::Elf, Magic::Ptx], start + in_view);
        }
    }

    fn read_ptx(&mut self, source: &mut impl Source, start: usize) {
        let Some(entry) = ptx::parse(source.view(start, ptx::LONGEST_HEADER)) else { return };
        let text = source.view(start, LARGEST_VIEW);
        let length = ptx::length(text);
        let hash = hash(&text[..length]);
        self.add_loose(start..start + length, Container::loose(Form::Ptx, entry), hash);
    }

    fn read_compressed_bundle(&mut self, source: &mut impl Source, start: usize) {
        let found = bundle::read_compressed(source, start);
        match found {
            Found::Nothing => {}
            // The answer is open now, and each further try could unpack the same bytes again.
            Found::Damaged => self.skip_to(&[Magic::CompressedBundle], usize::MAX),
            Found::Whole(..) => self.entries += COMPRESSED_WEIGHT,
        }
        self.add_bundle(found);
    }

    fn add_bundle(&mut self, found: Found) {
        match found {
            Found::Nothing => {}
            Found::Damaged => {
                self.entries += COMPRESSED_WEIGHT;
                self.found_damaged_bundle = true;
            }
            Found::Whole(bundle, end) => {
                self.entries += bundle.targets.len().max(1);
                self.skip_to(&ALL, end);
                if bundle.is_amds() {
                    self.bundles.push(bundle);
                }
            }
        }
    }

    fn add_loose(&mut self, range: Range<usize>, container: Container, hash: u32) {
        self.entries += 1;
        if !self.loose_hashes.insert((range.len(), hash)) {
            self.copies.insert(range.start);
        }
        self.modules.push(Module { range, container });
    }

    fn skip_to(&mut self, forms: &[Magic], offset: usize) {
        for &form in forms {
            self.searched[form as usize] = self.searched[form as usize].max(offset);
        }
    }
}

fn hash(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}
