//! JSON arrays and objects, read one level at a time and only up to a limit.
//!
//! Their values stay unread, so that a bad one spoils nothing around it and a long number keeps its digits.

use std::fmt;

use compact_str::CompactString;
use serde::Deserializer as _;
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Deserializer;
use serde_json::value::RawValue;

use crate::model::Invalid;
use crate::model::number::plain_number;

/// An object's fields in order of name. The last of a repeated name wins.
#[derive(Default)]
pub struct Fields<'a>(Vec<(CompactString, &'a RawValue)>);

impl<'a> Fields<'a> {
    fn new(mut entries: Vec<(CompactString, &'a RawValue)>) -> Self {
        entries.reverse();
        entries.sort_by(|(this, _), (other, _)| this.cmp(other));
        entries.dedup_by(|(later, _), (first, _)| later == first);
        Self(entries)
    }

    pub fn get(&self, name: &str) -> Option<&'a RawValue> {
        let place = self.0.binary_search_by(|(own, _)| own.as_str().cmp(name));
        place.ok().map(|place| self.0[place].1)
    }
}

impl<'a> IntoIterator for Fields<'a> {
    type Item = (CompactString, &'a RawValue);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

pub enum Unread {
    /// It is not JSON, or is JSON of another kind.
    Malformed(serde_json::Error),
    TooMany,
}

pub fn array(json: &[u8], most: usize) -> Result<Vec<&RawValue>, Unread> {
    let mut reader = Deserializer::from_slice(json);
    let items = reader
        .deserialize_seq(Items { most })
        .map_err(Unread::Malformed)?;
    reader.end().map_err(Unread::Malformed)?;
    items.ok_or(Unread::TooMany)
}

pub fn object(json: &RawValue, most: usize) -> Result<Fields<'_>, Unread> {
    let fields = Deserializer::from_str(json.get()).deserialize_map(Entries { most });
    fields.map_err(Unread::Malformed)?.ok_or(Unread::TooMany)
}

/// The text of a string, a number or a boolean. Null is no value.
pub fn scalar(parameter: &str, value: &RawValue) -> Result<Option<CompactString>, Invalid> {
    match value.get() {
        "null" => Ok(None),
        json if json.starts_with(['[', '{']) => Err(Invalid::new(
            parameter,
            "must be a string, a number or a boolean",
        )),
        json if json.starts_with('"') && json.contains('\\') => {
            serde_json::from_str(json).map_err(|_| Invalid::new(parameter, "must be valid Unicode"))
        }
        json if json.starts_with('"') => Ok(Some(json[1..json.len() - 1].into())),
        json @ ("true" | "false") => Ok(Some(json.into())),
        json => Ok(Some(plain_number(json))),
    }
}

/// Gives `None` for an array of more than `most` items, and skips the rest of it.
struct Items {
    most: usize,
}

impl<'a> Visitor<'a> for Items {
    type Value = Option<Vec<&'a RawValue>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut array: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = array.next_element()? {
            if items.len() == self.most {
                return IgnoredAny.visit_seq(array).map(|_| None);
            }
            items.push(item);
        }
        Ok(Some(items))
    }
}

/// Likewise for an object.
struct Entries {
    most: usize,
}

impl<'a> Visitor<'a> for Entries {
    type Value = Option<Fields<'a>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::with_capacity(8);
        while let Some(entry) = object.next_entry()? {
            if entries.len() == self.most {
                return IgnoredAny.visit_map(object).map(|_| None);
            }
            entries.push(entry);
        }
        Ok(Some(Fields::new(entries)))
    }
}
