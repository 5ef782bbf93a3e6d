//! AMD's chips as LLVM numbers and groups them, and the ones that tables list.

use super::Processor::{self, Chip, Generic};
use super::{Fit, Gfx};

/// One row of a table of AMD's GPUs against images or files.
#[derive(Debug)]
#[non_exhaustive]
pub struct AmdGeneration {
    /// AMD's name for the architecture.
    pub name: &'static str,
    /// The chip that its cards share.
    pub gfx: Gfx,
    /// Well-known cards, separated by commas.
    pub examples: &'static str,
}

const fn row(name: &'static str, chip: Processor, examples: &'static str) -> AmdGeneration {
    AmdGeneration { name, gfx: Gfx::of(chip), examples }
}

/// The chips that people run ROCm on, in the order of their names.
pub const AMD_GENERATIONS: &[AmdGeneration] = &[
    row("Vega", Chip(9, 0, 0), "RX Vega 64"),
    row("Vega", Chip(9, 0, 6), "Radeon VII, MI50"),
    row("CDNA", Chip(9, 0, 8), "MI100"),
    row("CDNA 2", Chip(9, 0, 10), "MI210, MI250X"),
    row("CDNA 3", Chip(9, 4, 2), "MI300X, MI325X"),
    row("CDNA 4", Chip(9, 5, 0), "MI355X"),
    row("RDNA", Chip(10, 1, 0), "RX 5700 XT"),
    row("RDNA 2", Chip(10, 3, 0), "RX 6800, RX 6900 XT"),
    row("RDNA 2", Chip(10, 3, 1), "RX 6700 XT"),
    row("RDNA 2", Chip(10, 3, 2), "RX 6600"),
    row("RDNA 2", Chip(10, 3, 5), "Radeon 680M"),
    row("RDNA 3", Chip(11, 0, 0), "RX 7900 XTX"),
    row("RDNA 3", Chip(11, 0, 1), "RX 7800 XT"),
    row("RDNA 3", Chip(11, 0, 2), "RX 7600"),
    row("RDNA 3", Chip(11, 0, 3), "Radeon 780M"),
    row("RDNA 3.5", Chip(11, 5, 0), "Radeon 890M"),
    row("RDNA 3.5", Chip(11, 5, 1), "Radeon 8060S"),
    row("RDNA 4", Chip(12, 0, 0), "RX 9060 XT"),
    row("RDNA 4", Chip(12, 0, 1), "RX 9070 XT"),
];

/// Each processor, and the low byte of `e_flags` in its code objects.
const ELF_NUMBERS: &str = "803=2a 900=2c 902=2d 904=2e 906=2f 908=30 909=31 90a=3f 90c=32 940=40 \
    941=4b 942=4c 950=4f 1010=33 1011=34 1012=35 1013=42 1030=36 1031=37 1032=38 1033=39 1034=3e \
    1035=3d 1036=45 1100=41 1101=46 1102=47 1103=44 1150=43 1151=4a 1152=55 1153=58 1200=48 \
    1201=4e 1250=49 1251=5a 9-generic=51 9-4-generic=5f 10-1-generic=52 10-3-generic=53 \
    11-generic=54 12-generic=59";

impl AmdGeneration {
    /// The one that has this chip.
    pub fn of(gpu: Gfx) -> Option<&'static Self> {
        AMD_GENERATIONS.iter().find(|known| known.gfx == gpu.chip())
    }
}

fn numbered() -> impl Iterator<Item = (Gfx, u8)> {
    ELF_NUMBERS.split_whitespace().filter_map(|pair| {
        let (name, number) = pair.split_once('=')?;
        Some((Gfx::of(super::processor(name)?), u8::from_str_radix(number, 16).ok()?))
    })
}

pub(super) fn all() -> impl Iterator<Item = Gfx> {
    numbered().map(|(gfx, _)| gfx)
}

pub(super) fn by_elf_number(wanted: u8) -> Option<Gfx> {
    numbered().find(|&(_, number)| number == wanted).map(|(gfx, _)| gfx)
}

pub(super) fn generic_fit(generic: Processor, chip: Processor) -> Fit {
    match (generic, chip) {
        (Generic(9, None), Chip(9, 0, 0 | 2 | 4 | 6 | 9 | 12))
        | (Generic(9, Some(4)), Chip(9, 4, 2) | Chip(9, 5, 0))
        | (Generic(10, Some(1)), Chip(10, 1, 0..=3))
        | (Generic(10, Some(3)), Chip(10, 3, 0..=6))
        | (Generic(11, None), Chip(11, 0, 0..=3) | Chip(11, 5, 0..=1))
        | (Generic(12, None), Chip(12, 0, 0..=1)) => Fit::Yes,
        // LLVM lists these, and HIP 6.4 refuses them.
        (Generic(11, None), Chip(11, 5, 2..=3)) => Fit::Unknown,
        // A family or a chip that is newer than this table.
        (Generic(family, _), Chip(major, ..)) if family == major => {
            if Gfx::of(generic).is_known() && Gfx::of(chip).is_known() {
                Fit::No
            } else {
                Fit::Unknown
            }
        }
        _ => Fit::No,
    }
}
