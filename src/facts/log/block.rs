//! The log's blocks: rows of one partition, compressed. Property names repeat in every row.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;

use super::manifest::Collection;
use super::row::{RowReader, write_event, write_link};
use crate::facts::codec::Malformed;
use crate::model::person::NewKeys;

/// The bytes of rows at which a block is closed. It leaves room for the largest row below 1 MB.
pub const FULL_BYTES: usize = 980_000;
const MOST_BYTES: usize = 1_000_000;

pub fn pack(rows: &[u8]) -> Vec<u8> {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
    let packed = encoder.write_all(rows).and_then(|()| encoder.finish());
    packed.expect("a vector takes any write")
}

pub fn unpack(block: &[u8]) -> Result<Vec<u8>, Malformed> {
    let mut rows = Vec::new();
    let mut decoder = DeflateDecoder::new(block).take(MOST_BYTES as u64 + 1);
    decoder.read_to_end(&mut rows).map_err(|_| Malformed)?;
    if rows.len() > MOST_BYTES {
        return Err(Malformed);
    }
    Ok(rows)
}

/// Joins the rows of small blocks into as few blocks as hold them.
#[derive(Default)]
pub struct Joiner {
    blocks: Vec<Vec<u8>>,
    rows: Vec<u8>,
}

impl Joiner {
    pub fn push(&mut self, rows: &[u8]) {
        if self.rows.len() + rows.len() > MOST_BYTES {
            self.blocks.push(pack(&std::mem::take(&mut self.rows)));
        }
        self.rows.extend(rows);
    }

    pub fn finish(mut self) -> Vec<Vec<u8>> {
        if !self.rows.is_empty() {
            self.blocks.push(pack(&self.rows));
        }
        self.blocks
    }
}

/// The rows with these people under other keys and their events without properties, if any is there.
pub fn erased(
    collection: &Collection,
    rows: &[u8],
    new_keys: &NewKeys,
) -> Result<Option<Vec<u8>>, Malformed> {
    let mut rewritten = Vec::with_capacity(rows.len());
    let mut reader = RowReader(rows);
    while !reader.is_done() {
        let start = reader.0;
        if *collection == Collection::Links {
            write_link(&mut rewritten, &new_keys.apply_to_link(reader.link()?));
            continue;
        }
        let mut row = reader.event()?.row;
        if let Some(new_key) = new_keys.get(row.person) {
            row.person = new_key;
            write_event(&mut rewritten, &row, &Vec::new());
        } else {
            rewritten.extend(reader.read_since(start));
        }
    }
    Ok((rewritten != rows).then_some(rewritten))
}
