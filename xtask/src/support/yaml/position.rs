//! Finds the line of a value. The parser gives positions only in errors, so a walk raises one there.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

const FOUND: &str = "archfit found it here";

/// Gets a path, and whether its last key is a repeat.
type Stop<'a> = &'a dyn Fn(&[String], bool) -> bool;

/// The line of the first key or list item that `stop` accepts.
pub(super) fn find(text: &str, stop: Stop) -> Option<usize> {
    let path = RefCell::default();
    let walk = Walk { path: &path, stop, is_item: false };
    let error = walk.deserialize(serde_yaml::Deserializer::from_str(text)).err()?;
    if error.to_string().contains(FOUND) { error.location().map(|at| at.line()) } else { None }
}

#[derive(Clone, Copy)]
struct Walk<'a> {
    path: &'a RefCell<Vec<String>>,
    stop: Stop<'a>,
    is_item: bool,
}

impl Walk<'_> {
    fn arrive<E: de::Error>(self) -> Result<(), E> {
        if self.is_item && (self.stop)(&self.path.borrow(), false) {
            Err(E::custom(FOUND))
        } else {
            Ok(())
        }
    }
}

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit_scalars {
    ($($method:ident($($kind:ty)?))*) => {$(
        fn $method<E: de::Error>(self $(, _: $kind)?) -> Result<(), E> {
            self.arrive()
        }
    )*};
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any YAML value")
    }

    visit_scalars!(visit_unit() visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.arrive()?;
        for index in 0_usize.. {
            self.path.borrow_mut().push(index.to_string());
            let item = items.next_element_seed(Walk { is_item: true, ..self })?;
            self.path.borrow_mut().pop();
            if item.is_none() {
                break;
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.arrive()?;
        let mut seen = HashSet::new();
        while entries.next_key_seed(Key { walk: self, seen: &mut seen })?.is_some() {
            entries.next_value_seed(Walk { is_item: false, ..self })?;
            self.path.borrow_mut().pop();
        }
        Ok(())
    }
}

/// Pushes a key onto the walk's path.
struct Key<'a> {
    walk: Walk<'a>,
    seen: &'a mut HashSet<String>,
}

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Key<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<(), E> {
        self.walk.path.borrow_mut().push(key.to_owned());
        let repeated = !self.seen.insert(key.to_owned());
        if (self.walk.stop)(&self.walk.path.borrow(), repeated) {
            Err(E::custom(FOUND))
        } else {
            Ok(())
        }
    }
}
