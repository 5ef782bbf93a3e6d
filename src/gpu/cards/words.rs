//! Cuts a GPU's description into words, and says what kind each word is.

use super::table::CHIPS;
use crate::gpu::capability::{Capability, sm};

/// Product lines, which people leave out or join to the model: `gtx1080`.
pub(super) const BRANDS: &[&str] =
    &["nvidia", "geforce", "gtx", "gt", "rtx", "quadro", "tesla", "grid", "cmp", "jetson"];
const OTHER_VENDORS: &[&str] =
    &["amd", "radeon", "instinct", "ati", "intel", "arc", "apple", "qualcomm", "adreno", "huawei"];
/// Lines from before Fermi, whose model numbers came round again.
const OLD_LINES: &[&str] = &["fx", "go", "plex", "nforce", "processor", "xgl"];
const CLOUD_WORDS: &[&str] = &["metal", "micro", "standard", "highgpu", "megagpu", "ultragpu"];
/// Words that stand beside a model's name without changing its capability.
const DETAILS: &str = "ada agx ampere blackwell cnx design developer device dgx edition embedded fe kit \
    founders generation gpu hgx hopper igx laptop lhr max maxq memory mig mobile name nano \
    notebook nvgpu nvlink nx oc pascal server super ti turing volta vram with workstation";
/// The same, with digits before or after them: 80GB, SXM4, 2x, and vGPU profiles such as 24Q.
const UNITS: &str = "b c d e g gb gddr gddrx gib hbm hbme mb mib nvl pcie q sxm v x";

pub(super) fn split(text: &str) -> Vec<String> {
    let lower = text.to_ascii_lowercase();
    let mut words = Vec::new();
    for word in lower.split(|c: char| !c.is_ascii_alphanumeric()) {
        split_joined(word, &mut words);
    }
    // The model's name goes on after this one: RTX 4000 SFF Ada.
    words.retain(|word| word != "sff");
    // People also write "MX 150".
    while let Some(at) = words.windows(2).position(|pair| pair[0] == "mx" && is_number(&pair[1])) {
        let number = words.remove(at + 1);
        words[at] += &number;
    }
    words
}

/// Parts words that were typed as one: `8xH100`, `rtxa6000`, `1080ti`.
fn split_joined(mut word: &str, words: &mut Vec<String>) {
    if let Some((count, rest)) = word.split_once('x')
        && is_number(count)
        && count.len() <= 2
    {
        word = rest;
    }
    for start in BRANDS.iter().chain(&["pro", "titan"]) {
        // GT200 is a chip.
        let is_chip = *start == "gt" && word.starts_with("gt2");
        if !is_chip
            && word != "processor"
            && let Some(rest) = word.strip_prefix(start)
        {
            words.push((*start).to_owned());
            word = rest;
        }
    }
    let model_of = |end: &str| word.strip_suffix(end).filter(|model| is_number(model));
    match ["ti", "super", "s", "ada"].into_iter().find_map(|end| Some((model_of(end)?, end))) {
        Some((model, "s")) => words.push(model.to_owned()),
        Some((model, end)) => words.extend([model, end].map(str::to_owned)),
        None if word.is_empty() => {}
        None => words.push(word.to_owned()),
    }
}

/// One line of `nvidia-smi -L` or `lspci`, without the identifiers that can look like models.
pub(super) fn without_identifiers(line: &str) -> Vec<String> {
    let mut text = line.to_ascii_lowercase();
    if let Some(at) = text.find("nvidia corporation") {
        text.drain(..at);
    }
    for (open, close) in [("(uuid", ')'), ("(rev ", ')'), ("[10de:", ']')] {
        while let Some(start) = text.find(open) {
            let end = text[start..].find(close).map_or(text.len(), |end| start + end + 1);
            text.replace_range(start..end, " ");
        }
    }
    // In `GM206 [GeForce GTX 750 v2]` the chip decides, because names were used for several.
    let mut words = Vec::new();
    for part in text.split(']') {
        let (before, name) = part.split_once('[').unwrap_or((part, ""));
        words.extend(split(before));
        if words.last().is_none_or(|word| chip(word).is_none() && !is_old_chip(word)) {
            words.extend(split(name));
        }
    }
    // This is how lspci shows a card that its list lacks.
    while let Some(at) = words.windows(2).position(|pair| pair[0] == "device") {
        words.drain(at..at + 2);
    }
    words
}

pub(super) fn chip(word: &str) -> Option<Capability> {
    let fits = |starts: &str| starts.split(' ').any(|start| word.starts_with(start));
    let &(number, _) = CHIPS.iter().find(|(_, starts)| word.len() >= 5 && fits(starts))?;
    Some(sm(number))
}

fn is_old_chip(word: &str) -> bool {
    ["gt2", "g7", "g8", "g9", "nv1", "nv2", "nv3", "nv4", "mcp"]
        .iter()
        .any(|start| word.starts_with(start))
}

pub(super) fn is_brand(word: &str) -> bool {
    BRANDS.contains(&word)
}

pub(super) fn is_other_vendor(word: &str) -> bool {
    OTHER_VENDORS.contains(&word)
}

pub(super) fn is_old_line(word: &str) -> bool {
    OLD_LINES.contains(&word)
}

pub(super) fn is_of_cloud_instance(word: &str) -> bool {
    word.ends_with("large") || CLOUD_WORDS.contains(&word)
}

pub(super) fn is_detail(word: &str) -> bool {
    let letters: String = word.chars().filter(char::is_ascii_alphabetic).collect();
    let is_in = |list: &str, word: &str| list.split_whitespace().any(|listed| listed == word);
    // One letter before digits is how models are named: B40, V620.
    let could_be_model = letters.len() == 1 && word.len() > 2 && word.starts_with(&letters);
    // Boards are numbered below the cards' own numbers: P106-100.
    let could_be_card = word.len() == 4 || word.len() == 3 && word >= "400";
    is_in(DETAILS, word)
        || is_in(UNITS, &letters) && !could_be_model
        || is_number(word) && !could_be_card
}

pub(super) fn is_number(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}
