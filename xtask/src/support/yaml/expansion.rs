//! Measures a document with its aliases written out, before any of it is kept in memory.

use std::cell::Cell;
use std::fmt;

use anyhow::{Result, ensure};
use serde::de::{self, DeserializeSeed, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor};

use crate::support::hint::hinted;

const MOST_VALUES: usize = 200_000;
const MOST_TEXT: usize = 4 << 20;

/// A document that is malformed passes, and is left to the parser.
pub(super) fn check(name: &str, text: &str) -> Result<()> {
    // A large file may hold as much as it could without aliases.
    let (most_values, most_text) = (MOST_VALUES.max(text.len() / 2), MOST_TEXT.max(text.len()));
    let size = Size { most_values, most_text, ..Size::default() };
    let _ = size.deserialize(serde_yaml::Deserializer::from_str(text));
    ensure!(
        size.is_allowed(),
        hinted(
            format!(
                "with its aliases written out, {name} has more than {most_values} values or {} MiB \
                 of text",
                most_text >> 20
            ),
            "use fewer aliases of long lists and mappings"
        )
    );
    Ok(())
}

#[derive(Default)]
struct Size {
    values: Cell<usize>,
    text: Cell<usize>,
    most_values: usize,
    most_text: usize,
}

impl Size {
    fn is_allowed(&self) -> bool {
        self.values.get() <= self.most_values && self.text.get() <= self.most_text
    }
}

impl<'de> DeserializeSeed<'de> for &Size {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        self.values.set(self.values.get() + 1);
        if !self.is_allowed() {
            return Err(de::Error::custom("too large"));
        }
        deserializer.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($method:ident($($kind:ty)?))*) => {$(
        fn $method<E: de::Error>(self $(, _: $kind)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for &Size {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any YAML value")
    }

    accept!(visit_unit() visit_none() visit_bool(bool) visit_f64(f64));
    accept!(visit_i64(i64) visit_u64(u64) visit_i128(i128) visit_u128(u128));

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.text.set(self.text.get() + text.len());
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while entries.next_entry_seed(self, self)?.is_some() {}
        Ok(())
    }

    /// A value with a `!tag`.
    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<(), A::Error> {
        tagged.variant_seed(self)?.1.newtype_variant_seed(self)
    }
}
