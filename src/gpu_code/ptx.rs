//! Reads the header of a PTX module that is stored as text.

use super::{Entry, Kind};
use crate::arch::number;
use crate::driver::PtxIsa;

pub(super) const MAGIC: &[u8] = b".version";
const LONGEST_HEADER: usize = 512;

/// The module whose `.version` line starts `bytes`. Its next line of code must be `.target`.
pub(super) fn parse(bytes: &[u8]) -> Option<Entry> {
    if !matches!(bytes.get(MAGIC.len())?, b' ' | b'\t') {
        return None;
    }
    let header = String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST_HEADER)]);
    let mut words = header
        .lines()
        .map(|line| line.split("//").next().unwrap_or_default())
        .flat_map(|line| line.split([' ', '\t', ',', '\0']))
        .filter(|word| !word.is_empty())
        .skip(1);
    let (major, minor) = words.next()?.split_once('.')?;
    let isa = PtxIsa { major: number(major)?, minor: number(minor)? };
    if words.next()? != ".target" {
        return None;
    }
    let target = words.next()?.strip_prefix("sm_")?.parse().ok()?;
    Some(Entry { kind: Kind::Ptx(isa), target, min_driver: Some(isa.floor()) })
}
