//! YAML reads `0xFF` as 255 and `True` as true. A variable or a label must get what was typed.

use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_yaml::Value;

/// `parsed`, which is `text`, with text for each integer or boolean that would print differently.
pub(super) fn restore(text: &str, parsed: &Value) -> serde_yaml::Result<Value> {
    let mut value = parsed.clone();
    Restore(&mut value).deserialize(serde_yaml::Deserializer::from_str(text))?;
    Ok(value)
}

/// Gives the value at `path` its meaning in YAML again. Returns whether that changed it.
pub(super) fn undo(as_typed: &mut Value, parsed: &Value, path: &[&str]) -> bool {
    match (as_typed, parsed, path) {
        (typed @ Value::String(_), Value::Bool(_) | Value::Number(_), []) => {
            *typed = parsed.clone();
            true
        }
        (Value::Sequence(typed), Value::Sequence(parsed), [index, rest @ ..]) => {
            let pair =
                index.parse().ok().and_then(|at: usize| typed.get_mut(at).zip(parsed.get(at)));
            pair.is_some_and(|(typed, parsed)| undo(typed, parsed, rest))
        }
        (Value::Mapping(typed), Value::Mapping(parsed), [name, rest @ ..]) => {
            let is_named =
                |key: &Value| key.as_str() == Some(name) || printed(key).as_deref() == Some(name);
            let entry = parsed.iter().find(|(key, _)| is_named(key));
            let pair = entry.and_then(|(key, parsed)| Some((typed.get_mut(key)?, parsed)));
            pair.is_some_and(|(typed, parsed)| undo(typed, parsed, rest))
        }
        _ => false,
    }
}

fn printed(value: &Value) -> Option<String> {
    match value {
        Value::Bool(value) => Some(value.to_string()),
        Value::Number(number) if !number.is_f64() => Some(number.to_string()),
        _ => None,
    }
}

/// Walks the text and its value side by side.
struct Restore<'a>(&'a mut Value);

impl<'de> DeserializeSeed<'de> for Restore<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if let Value::Sequence(_) | Value::Mapping(_) = self.0 {
            return deserializer.deserialize_any(self);
        }
        let Some(usual) = printed(self.0) else {
            return IgnoredAny::deserialize(deserializer).map(drop);
        };
        let typed = String::deserialize(deserializer)?;
        if typed != usual {
            *self.0 = Value::String(typed);
        }
        Ok(())
    }
}

impl<'de> Visitor<'de> for Restore<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list or a mapping")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        for item in self.0.as_sequence_mut().into_iter().flatten() {
            items.next_element_seed(Restore(item))?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        for (_, value) in self.0.as_mapping_mut().into_iter().flatten() {
            entries.next_key::<IgnoredAny>()?;
            entries.next_value_seed(Restore(value))?;
        }
        Ok(())
    }
}
