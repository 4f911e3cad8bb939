//! Large fields of the index, each in a string of its own.
//!
//! A string can be sent ahead and renamed into place, and a hash's field cannot. So such a field holds
//! only a mark with the value's length. No caller of the store sees a mark or its string.

use redis::cmd;

use super::Redis;
use super::aside::LARGE_BYTES;
use super::read::blame;
use crate::model::id::RollupVersion;
use crate::model::name::ExperimentName;
use crate::store::{Key, Read, Result, StoreError};

/// The first byte of a mark.
const MARK: u8 = b'@';

/// Whether the key is one of the index's hashes, staged or not.
pub fn is_index(key: &Key) -> bool {
    let attribute = key.unstaged().strip_prefix("i:");
    attribute.is_some_and(|attribute| !attribute.contains(':'))
}

/// Whether the key is the string of some field.
pub fn is_overflow(key: &Key) -> bool {
    key.unstaged().starts_with("i:") && !is_index(key)
}

/// The string that holds a field's value, if it has a mark.
pub fn key_of(hash: &Key, field: &[u8]) -> Key {
    Key::from_spelling(format!("{}:{}", hash.as_str(), hex::encode(field)))
}

/// What the field holds in place of this value, if that needs a string of its own.
pub fn mark_for(value: &[u8]) -> Option<Vec<u8>> {
    let overflows = value.len() >= LARGE_BYTES || value.first() == Some(&MARK);
    overflows.then(|| [&[MARK], value.len().to_string().as_bytes()].concat())
}

fn marked_length(value: &[u8]) -> Option<u64> {
    str::from_utf8(value.strip_prefix(&[MARK])?)
        .ok()?
        .parse()
        .ok()
}

/// A field that was read and holds a mark, which its value is to replace.
pub struct Marked<'a> {
    hash: &'a Key,
    field: &'a [u8],
    value: &'a mut Vec<u8>,
    length: u64,
}

impl<'a> Marked<'a> {
    pub fn find(hash: &'a Key, field: &'a [u8], value: &'a mut Vec<u8>) -> Option<Self> {
        let length = marked_length(value).filter(|_| is_index(hash))?;
        Some(Self {
            hash,
            field,
            value,
            length,
        })
    }
}

impl Redis {
    /// Replaces each mark by its value, and gives the version that held throughout, if one did.
    pub(super) async fn follow_marks(
        &self,
        name: &ExperimentName,
        marks: Vec<Marked<'_>>,
    ) -> Result<Option<RollupVersion>> {
        let mut reads = Vec::new();
        let mut sizes = Vec::new();
        for mark in &marks {
            reads.push(Read::Value(key_of(mark.hash, mark.field)));
            sizes.push(mark.length);
        }
        let readout = self.read_in_turns(name, &reads, &sizes).await?;
        for (mark, mut found) in marks.into_iter().zip(readout.values) {
            *mark.value = found.pop().unwrap_or_default();
            if mark.value.is_empty() {
                *mark.value = self.read_again(name, mark.hash, mark.field).await?;
            }
        }
        Ok(readout.version)
    }

    /// A field whose string was gone. A commit since its mark was read may have made it small.
    async fn read_again(&self, name: &ExperimentName, hash: &Key, field: &[u8]) -> Result<Vec<u8>> {
        let value: Option<Vec<u8>> = self
            .bulk
            .query(cmd("HGET").arg(self.key(name, hash)).arg(field))
            .await
            .map_err(|error| blame(name, hash, error))?;
        let value = value.unwrap_or_default();
        if marked_length(&value).is_none() {
            return Ok(value);
        }
        let value: Option<Vec<u8>> = self
            .bulk
            .query(cmd("GET").arg(self.key(name, &key_of(hash, field))))
            .await?;
        value.ok_or_else(|| StoreError::damaged(name, hash, "the string of a field is missing"))
    }
}
