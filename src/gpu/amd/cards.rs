//! The chip behind the name of one of AMD's cards or APUs.

use std::collections::BTreeSet;

use super::Gfx;
use crate::gpu::LookupError;

/// Models that differ only in XT, XTX, GRE or XL share a chip. From the MI100 on, ECC is on.
const CARDS: &[(&str, &str)] = &[
    ("gfx803", "RX 460, RX 470, RX 480, RX 550, RX 560, RX 570, RX 580, RX 590, MI6, MI8, WX 7100"),
    ("gfx900", "Vega 56, Vega 64, Vega Frontier, MI25, WX 8200, WX 9100, V340"),
    ("gfx906", "VII, MI50, MI60"),
    ("gfx908:sramecc+", "MI100"),
    ("gfx90a:sramecc+", "MI200, MI210, MI250, MI250X"),
    ("gfx942:sramecc+", "MI300, MI300A, MI300X, MI308, MI308X, MI325, MI325X"),
    ("gfx950:sramecc+", "MI350, MI350X, MI355, MI355X"),
    ("gfx1010", "5600, 5600M, 5700, 5700M, W5700, W5700X"),
    ("gfx1011", "Pro 5600M, V520"),
    ("gfx1012", "5300, 5300M, 5500, 5500M, W5500, W5500M"),
    ("gfx1013", "BC-250"),
    ("gfx1030", "6800, 6900, 6950, W6800, W6800X, W6900X, V620"),
    ("gfx1031", "6700, 6700M, 6750, 6800M, 6850M"),
    ("gfx1032", "6600, 6600M, 6600S, 6650, 6650M, 6700S, 6800S, W6600, W6600M"),
    ("gfx1033", "Steam Deck"),
    ("gfx1034", "6300M, 6400, 6450M, 6500, 6500M, 6550M, W6300, W6400"),
    ("gfx1035", "660M, 680M"),
    ("gfx1100", "7900, 7900M, W7800, W7900"),
    ("gfx1101", "7700, 7800, 7800M, W7700, V710"),
    ("gfx1102", "7400, 7600, 7600M, 7600S, 7650, 7700S, W7400, W7500, W7600"),
    ("gfx1103", "740M, 760M, 780M"),
    ("gfx1150", "880M, 890M"),
    ("gfx1151", "8040S, 8050S, 8060S, AI Max"),
    ("gfx1152", "840M, 860M"),
    ("gfx1200", "9060"),
    ("gfx1201", "9070, R9700"),
];
/// As lspci names them. They decide, because it lists several cards after each.
const CODENAMES: &[(&str, &str)] = &[
    ("gfx803", "Ellesmere, Baffin, Fiji"),
    ("gfx900", "Vega 10 XL, Vega 10 XT"),
    ("gfx902", "Raven Ridge, Picasso"),
    ("gfx906", "Vega 20"),
    ("gfx908:sramecc+", "Arcturus"),
    ("gfx90a:sramecc+", "Aldebaran"),
    ("gfx90c", "Renoir, Cezanne, Lucienne, Barcelo"),
    ("gfx942:sramecc+", "Aqua Vanjaram"),
    ("gfx1010", "Navi 10"),
    ("gfx1011", "Navi 12"),
    ("gfx1012", "Navi 14"),
    ("gfx1030", "Navi 21"),
    ("gfx1031", "Navi 22"),
    ("gfx1032", "Navi 23"),
    ("gfx1033", "VanGogh, Van Gogh"),
    ("gfx1034", "Navi 24"),
    ("gfx1035", "Rembrandt"),
    ("gfx1036", "Raphael, Granite Ridge"),
    ("gfx1100", "Navi 31"),
    ("gfx1101", "Navi 32"),
    ("gfx1102", "Navi 33"),
    ("gfx1103", "Phoenix, HawkPoint, Hawk Point"),
    ("gfx1150", "Strix Point"),
    ("gfx1151", "Strix Halo"),
    ("gfx1152", "Krackan"),
    ("gfx1200", "Navi 44"),
    ("gfx1201", "Navi 48"),
];
const BRANDS: &[&str] = &["amd", "ati", "radeon", "rx", "instinct", "ryzen", "navi", "gfx"];
/// They may stand beside a model that no brand introduces.
const DETAILS: &[&str] =
    &["xt", "xtx", "gre", "xl", "pro", "ai", "gb", "g", "x", "oam", "vf", "pcie"];
/// Lines from before ROCm, whose model numbers came round again.
const OLD_LINES: &[&str] = &["hd", "firepro", "firegl", "mobility"];

/// Whether `text` says that it is about one of AMD's.
pub(in crate::gpu) fn is_branded(text: &str) -> bool {
    words(text).iter().any(|word| BRANDS.contains(&&**word))
}

/// The chip of a target, a card or an APU, as a person, rocminfo or lspci writes it.
pub(in crate::gpu) fn identify(text: &str) -> Result<Gfx, LookupError> {
    let unknown = || LookupError::UnknownAmd(text.to_owned());
    let (typed, lower) = (without_cpu(words(text)), text.to_ascii_lowercase());
    let mut found = BTreeSet::new();
    for (at, _) in lower.match_indices("gfx") {
        let is_end = |c: char| !c.is_ascii_alphanumeric() && !":+-".contains(c);
        let target = lower[at..].split(is_end).next().unwrap_or_default().trim_end_matches(':');
        let gpu = target.parse::<Gfx>().ok().filter(|gpu| !gpu.is_generic());
        found.insert(gpu.ok_or_else(unknown)?);
    }
    if found.is_empty() {
        found.extend(matches(CODENAMES, &typed).0);
    }
    if found.is_empty() {
        let (cards, rest) = matches(CARDS, &typed);
        let is_detail = |word: &&str| DETAILS.contains(word) || is_number(word) && word.len() < 4;
        if rest.iter().any(|word| OLD_LINES.contains(word))
            || !is_branded(text) && !rest.iter().all(is_detail)
        {
            return Err(unknown());
        }
        found.extend(cards);
    }
    match Vec::from_iter(found)[..] {
        [] => Err(unknown()),
        [gpu] => Ok(gpu),
        _ => Err(LookupError::Several(text.to_owned())),
    }
}

/// The chips of the names of `table` that are in `typed`, and the words that are left.
fn matches<'a>(table: &[(&str, &str)], mut typed: &'a [String]) -> (Vec<Gfx>, Vec<&'a str>) {
    let names = table.iter().flat_map(|&(gfx, names)| names.split(", ").map(move |it| (gfx, it)));
    let names = Vec::from_iter(names.map(|(gfx, name)| (gfx, words(name))));
    let (mut found, mut rest) = (Vec::new(), Vec::new());
    // One letter before or after a number makes it another model, as in 6800M and W7900.
    let is_letter = |word: &str| word.len() == 1 && !is_number(word) && word != "w" && word != "g";
    while let Some(first) = typed.first() {
        let fitting = names.iter().filter(|(_, name)| typed.starts_with(name));
        let has_prefix = is_number(first) && matches!(rest.last(), Some(&("w" | "v" | "r")));
        let has_suffix = |name: &[String]| typed.get(name.len()).is_some_and(|it| is_letter(it));
        match fitting.max_by_key(|(_, name)| name.len()) {
            Some((gfx, name)) if !has_prefix && !has_suffix(name) => {
                found.extend(gfx.parse::<Gfx>());
                typed = &typed[name.len()..];
            }
            _ => {
                rest.push(&**first);
                typed = &typed[1..];
            }
        }
    }
    (found, rest)
}

/// A Ryzen 5 7600 is no RX 7600.
fn without_cpu(mut typed: Vec<String>) -> Vec<String> {
    if let Some(start) = typed.iter().position(|word| word == "ryzen")
        && let Some(length) = typed[start..].iter().position(|it| is_number(it) && it.len() > 2)
        && !typed[start..start + length].iter().any(|word| ["max", "radeon"].contains(&&**word))
    {
        typed.drain(start..=start + length);
    }
    typed
}

/// Runs of letters and runs of digits, so that `RX7900XTX` is read as `RX 7900 XTX`.
fn words(text: &str) -> Vec<String> {
    let lower = text.to_ascii_lowercase().into_bytes();
    let kind = |byte: &u8| (byte.is_ascii_alphabetic(), byte.is_ascii_digit());
    let runs = lower.chunk_by(|a, b| kind(a) == kind(b));
    let words = runs.filter(|run| run[0].is_ascii_alphanumeric());
    words.map(|word| String::from_utf8_lossy(word).into_owned()).collect()
}

fn is_number(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_digit())
}
