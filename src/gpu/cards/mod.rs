//! The compute capability behind a card's name. A name that is not surely one NVIDIA card is refused.

mod error;
mod pasted;
mod table;
mod words;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::capability::{Capability, sm};
use super::target::Target;

pub use error::LookupError;

/// One GPU, as a user described it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Card {
    /// Its compute capability.
    pub capability: Capability,
    /// Whether it comes only with an Arm CPU, as a Jetson or a GH200 does. Only a name says so:
    /// this is false for a typed capability.
    pub needs_arm: bool,
}

impl From<Capability> for Card {
    fn from(capability: Capability) -> Self {
        Self { capability, needs_arm: false }
    }
}

struct Model {
    capability: Capability,
    name: &'static str,
    words: Vec<String>,
    /// How many of the first words may be left out.
    optional: usize,
}

static MODELS: LazyLock<Vec<Model>> = LazyLock::new(|| {
    let mut models = Vec::new();
    for &(number, names) in table::CARDS {
        for listed in names.split(", ") {
            let name = listed.trim_start_matches('!');
            let words = words::split(name);
            let optional = usize::from(name == listed && words::is_brand(&words[0]));
            models.push(Model { capability: sm(number), name, words, optional });
        }
    }
    models
});

/// The capability of a GPU given as `8.6`, `86`, `sm_86`, or a name as nvidia-smi or lspci prints it.
pub fn lookup(text: &str) -> Result<Capability, LookupError> {
    identify(text).map(|card| card.capability)
}

/// Like [`lookup`], with what else a name says about the machine.
pub fn identify(text: &str) -> Result<Card, LookupError> {
    let mut cards = Vec::new();
    let lines = text.lines().map(pasted::name_in_row);
    for part in lines.flat_map(|line| line.split([',', ';', '+', '&'])) {
        if let Some(capability) = typed_capability(part)? {
            cards.push(capability.into());
        } else if let Some((rest, stated)) = pasted::stated_capability(part)
            && let Some(capability) = typed_capability(stated)?
        {
            cards.extend(named_cards(&rest, text)?);
            cards.push(capability.into());
        } else if !pasted::is_other_field(part) {
            cards.extend(named_cards(part, text)?);
        }
    }
    let first = cards.first().ok_or_else(|| unknown(&words::split(text), text))?;
    if cards.iter().any(|card| card.capability != first.capability) {
        return Err(LookupError::Several(text.to_owned()));
    }
    Ok(Card { needs_arm: cards.iter().any(|card| card.needs_arm), ..*first })
}

/// Whether `text` names NVIDIA, or one of its lines.
pub(super) fn is_branded(text: &str) -> bool {
    words::split(text).iter().any(|word| words::is_brand(word))
}

fn typed_capability(text: &str) -> Result<Option<Capability>, LookupError> {
    let text = text.trim();
    let Ok(Target { capability, .. }) = text.parse() else { return Ok(None) };
    let is_bare = text.starts_with(|c: char| c.is_ascii_digit());
    match capability.sm() {
        91 | 92 | 102 | 111..=118 | 122..=139 if is_bare => {
            Err(LookupError::CudaVersion(text.to_owned()))
        }
        // "750" and "980" are cards.
        140.. if is_bare && !text.contains('.') => Ok(None),
        300.. => Ok(None),
        _ => Ok(Some(capability)),
    }
}

/// Every card in one part of `text`. A part with only details, such as a memory size, has none.
fn named_cards(part: &str, text: &str) -> Result<Vec<Card>, LookupError> {
    let all_words = words::split(part);
    if all_words.iter().any(|word| words::is_other_vendor(word)) {
        return Err(LookupError::OtherVendor(text.to_owned()));
    }
    let typed = words::without_identifiers(part);
    let (mut found, mut strange) = (Vec::new(), Vec::new());
    let mut position = 0;
    while let Some(word) = typed.get(position) {
        let (models, length) = longest_models(&typed[position..]);
        match (&models[..], words::chip(word)) {
            ([], Some(chip)) => found.push(chip),
            ([], None) if words::is_brand(word) || words::is_detail(word) => {}
            ([], None) => strange.push(position),
            _ => found.push(only_capability(&models, text)?),
        }
        position += length.max(1);
    }

    // Shops add words of their own, which are harmless only beside one of NVIDIA's brands.
    let is_nvidias = typed.iter().any(|word| words::is_brand(word) || words::chip(word).is_some());
    let is_unknown_model = |&at: &usize| {
        let follows_brand = at > 0 && words::is_brand(&typed[at - 1]);
        let has_digit = typed[at].contains(|c: char| c.is_ascii_digit());
        follows_brand && has_digit || words::is_old_line(&typed[at])
    };
    let is_sure = is_nvidias && !found.is_empty() && !strange.iter().any(is_unknown_model);
    let is_only_a_brand = is_nvidias && found.is_empty();
    if !strange.is_empty() && !is_sure || is_only_a_brand {
        return Err(unknown(&typed, text));
    }
    let is_superchip = all_words.iter().any(|word| table::SUPERCHIPS.contains(&word.as_str()));
    let card = |capability: Capability| Card {
        capability,
        needs_arm: is_superchip || capability.is_system_on_chip(),
    };
    Ok(found.into_iter().map(card).collect())
}

/// The models with the longest name at the start of `typed`, and the number of words in it.
fn longest_models(typed: &[String]) -> (Vec<&'static Model>, usize) {
    let length = |model: &Model| {
        let spellings = [&model.words[..], &model.words[model.optional..]];
        spellings.into_iter().find(|words| typed.starts_with(words)).map_or(0, <[_]>::len)
    };
    let longest = MODELS.iter().map(length).max().unwrap_or(0);
    (MODELS.iter().filter(|model| longest > 0 && length(model) == longest).collect(), longest)
}

fn only_capability(models: &[&Model], text: &str) -> Result<Capability, LookupError> {
    let names: BTreeMap<Capability, &str> =
        models.iter().rev().map(|model| (model.capability, model.name)).collect();
    match names.keys().collect::<Vec<_>>()[..] {
        [] => Err(LookupError::Unknown(text.to_owned())),
        [&capability] => Ok(capability),
        _ => Err(LookupError::Ambiguous {
            text: text.to_owned(),
            candidates: names.iter().map(|(sm, name)| format!("{name} ({sm})")).collect(),
        }),
    }
}

/// The cause for words that name no card. "RTX 6000" and "TITAN X" are parts of several names.
fn unknown(typed: &[String], text: &str) -> LookupError {
    if typed.iter().any(|word| words::is_of_cloud_instance(word)) {
        return LookupError::Instance(text.to_owned());
    }
    let typed: Vec<&String> =
        typed.iter().filter(|word| !["nvidia", "geforce"].contains(&word.as_str())).collect();
    if typed.is_empty() {
        return LookupError::Unknown(text.to_owned());
    }
    let is_part_of = |model: &&Model| typed.iter().all(|word| model.words.contains(word));
    let longer: Vec<&Model> = MODELS.iter().filter(is_part_of).collect();
    only_capability(&longer, text).err().unwrap_or(LookupError::Unknown(text.to_owned()))
}
