//! Reads a plain file that passes once, such as a member of an archive, in bounded memory.

use std::io::{self, Read};
use std::ops::Range;

use object::ReadRef;

use super::format::read_start;
use crate::binary;
use crate::gpu_code::{LARGEST_VIEW, Search, Window};
use crate::inspect::facts::Facts;

/// A larger file keeps this much of its start, which is where a library has the names it links.
const LARGEST_WHOLE: usize = 2 * LARGEST_VIEW;

pub(super) fn facts(path: &str, stream: &mut dyn Read) -> io::Result<Facts> {
    let start = read_start(stream, LARGEST_WHOLE)?;
    if start.len() < LARGEST_WHOLE {
        return Ok(Facts::of_bytes(path, &start));
    }
    let wanted = binary::tables(&start).into_iter().map(|range| (range, Vec::new())).collect();
    let mut keeper = Keeper { stream: (&start[..]).chain(stream), offset: 0, wanted };
    let mut window = Window::new(&mut keeper);
    let search = Search::run(&mut window);
    let (end_offset, end) = window.finish()?;

    let mut parts = vec![(0, &start[..]), (end_offset as u64, &end[..])];
    parts.extend(keeper.wanted.iter().map(|(range, bytes)| (range.start, &bytes[..])));
    Ok(Facts::new(path, search, Excerpts { parts: &parts, length: keeper.offset }, &start))
}

/// Copies the wanted ranges of a stream as they pass.
struct Keeper<R> {
    stream: R,
    offset: u64,
    wanted: Vec<(Range<u64>, Vec<u8>)>,
}

impl<R: Read> Read for Keeper<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        let within = |offset: u64| offset.saturating_sub(self.offset).min(count as u64) as usize;
        for (range, kept) in &mut self.wanted {
            kept.extend_from_slice(&buffer[within(range.start)..within(range.end)]);
        }
        self.offset += count as u64;
        Ok(count)
    }
}

/// A file of which only some parts, each with its offset, can be read.
#[derive(Clone, Copy)]
struct Excerpts<'a> {
    parts: &'a [(u64, &'a [u8])],
    length: u64,
}

impl<'a> Excerpts<'a> {
    /// As much as is known from `offset` on.
    fn at(self, offset: u64) -> &'a [u8] {
        let rest = |&(start, bytes): &(u64, &'a [u8])| {
            bytes.get(usize::try_from(offset.checked_sub(start)?).ok()?..)
        };
        self.parts.iter().filter_map(rest).max_by_key(|rest| rest.len()).unwrap_or_default()
    }
}

impl<'a> ReadRef<'a> for Excerpts<'a> {
    fn len(self) -> Result<u64, ()> {
        Ok(self.length)
    }

    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        self.at(offset).read_bytes_at(0, size)
    }

    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'a [u8], ()> {
        let rest = self.at(range.start);
        let length = range.end.saturating_sub(range.start).min(rest.len() as u64);
        rest.read_bytes_at_until(0..length, delimiter)
    }
}
