//! Where things lie in the embedded store. keyspace.md describes it.
//!
//! A name holds no control character, so a zero byte ends it.

use std::ops::Range;

use crate::model::name::ExperimentName;
use crate::store::{Area, DocumentKind, Key};

/// What the keys of experiments' documents start with.
pub const EXPERIMENTS: &[u8] = b"e:";

/// The byte after an experiment's name, which says what kind of entry follows.
pub mod tag {
    pub const STATE: u8 = b's';
    pub const MANIFEST: u8 = b'm';
    pub const CLIENT: u8 = b'c';
    pub const MARK: u8 = b'v';
    pub const COUNTERS: u8 = b'n';
    pub const JOURNAL: u8 = b'j';
    pub const ID_PAGE: u8 = b'i';
}

/// Whether a key is of a kind that tracking writes all the time, and that is all but never read in a range.
/// A range holds such keys only if it starts with one.
pub fn is_read_singly(key: &[u8]) -> bool {
    // A document's key has a colon, and no name has.
    match key.iter().position(|&byte| byte == 0 || byte == b':') {
        Some(end) => matches!(key[end..], [0, tag::CLIENT | tag::MARK | tag::COUNTERS, ..]),
        None => false,
    }
}

pub fn experiment_key(name: &ExperimentName) -> Vec<u8> {
    [EXPERIMENTS, name.as_bytes()].concat()
}

/// The key of a document that belongs to no experiment. No experiment's name holds a colon.
pub fn document_key(kind: DocumentKind, name: &str) -> Vec<u8> {
    format!("d:{}:{name}", kind.word()).into_bytes()
}

pub fn entry_key(name: &ExperimentName, tag: u8, rest: &[u8]) -> Vec<u8> {
    [name.as_bytes(), &[0, tag], rest].concat()
}

pub fn journal_key(name: &ExperimentName, position: u64) -> Vec<u8> {
    entry_key(name, tag::JOURNAL, &position.to_be_bytes())
}

pub fn area_prefix(name: &ExperimentName, side: bool, area: Area) -> Vec<u8> {
    let tag = match area {
        Area::Head => b'h',
        Area::Facts => b'f',
        Area::Rollups => b'0' + u8::from(side),
        Area::Staged => b'0' + u8::from(!side),
    };
    entry_key(name, tag, &[])
}

/// The key of one part of an experiment's key. A string has one empty `part`. A hash's fields, a
/// set's members and the positions of a list's runs are parts.
pub fn data_key(name: &ExperimentName, side: bool, key: &Key, part: &[u8]) -> Vec<u8> {
    [
        &area_prefix(name, side, key.area()),
        key.unstaged().as_bytes(),
        &[0],
        part,
    ]
    .concat()
}

/// The least key above every one that starts with `prefix`, whose last byte is never 255.
pub fn after(prefix: &[u8]) -> Vec<u8> {
    let mut end = prefix.to_vec();
    if let Some(last) = end.last_mut() {
        *last += 1;
    }
    end
}

/// The keys that start with `prefix`.
pub fn under(prefix: &[u8]) -> Range<Vec<u8>> {
    prefix.to_vec()..after(prefix)
}

/// Several items in one value, each after its length.
pub fn pack<'a>(items: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut packed = Vec::new();
    for item in items {
        packed.extend((item.len() as u32).to_le_bytes());
        packed.extend(item);
    }
    packed
}

pub fn unpack(mut packed: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = packed.split_first_chunk()?;
        let (item, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        packed = rest;
        Some(item)
    })
}

/// Packed items, with another in place of the one at `index`.
pub fn with_item(packed: &[u8], index: u64, item: &[u8]) -> Vec<u8> {
    pack(
        (0..)
            .zip(unpack(packed))
            .map(|(place, old)| if place == index { item } else { old }),
    )
}

/// The number that ends a key.
pub fn position(key: &[u8]) -> u64 {
    key.last_chunk()
        .map_or(0, |bytes| u64::from_be_bytes(*bytes))
}
