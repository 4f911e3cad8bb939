//! A stream's journal: acknowledged rows that wait to be folded, each after its collection's name.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::block::FULL_BYTES;
use super::manifest::{Collection, Outline, Partition, PropertyNames, Seen};
use super::row::{RowReader, parse, write_event, write_link, write_text};
use crate::facts::codec::Malformed;
use crate::model::event::{EventRow, Properties};
use crate::model::name::KpiName;
use crate::model::person::Link;
use crate::model::time::{Day, Timestamp};

pub fn push_link(entry: &mut Vec<u8>, link: &Link) {
    write_text(entry, Collection::Links.as_str());
    write_link(entry, link);
}

pub fn push_event(entry: &mut Vec<u8>, name: &KpiName, row: &EventRow, properties: &Properties) {
    write_text(entry, name);
    write_event(entry, row, properties);
}

/// Rows of one partition that are in no block yet.
#[derive(Debug, Clone, Default)]
pub struct Loose {
    /// The rows, cut into what one block holds.
    pub pieces: Vec<Vec<u8>>,
    pub outline: Outline,
}

impl Loose {
    pub fn push(&mut self, row: &[u8], outline: Outline) {
        match self.pieces.last_mut() {
            Some(piece) if piece.len() < FULL_BYTES => piece.extend(row),
            _ => self.pieces.push(row.to_vec()),
        }
        self.outline.merge(outline);
    }
}

/// Journal entries, sorted into partitions.
#[derive(Debug, Default)]
pub struct Sorted {
    pub partitions: BTreeMap<Partition, Loose>,
    pub properties: PropertyNames,
    /// How many entries, and bytes of them, it holds.
    pub entries: u64,
    pub bytes: u64,
}

impl Sorted {
    /// Sorts entries up to the first that brings it to `most_partitions`.
    pub fn new(entries: &[Vec<u8>], most_partitions: usize) -> Result<Self, Malformed> {
        let mut sorted = Self::default();
        // By the names' bytes, so that each name is checked once.
        let mut partitions = HashMap::<(&[u8], Day), Loose>::default();
        let mut seen_properties = HashSet::default();
        for entry in entries {
            if partitions.len() >= most_partitions {
                break;
            }
            let mut reader = RowReader(entry);
            while !reader.is_done() {
                let name = reader.text()?;
                let start = reader.0;
                let outline = if name == Collection::Links.as_str().as_bytes() {
                    Outline::of_link(reader.link()?.at.timestamp())
                } else {
                    let event = reader.event()?;
                    let seen = Seen::from_public(event.row.public);
                    for property in event.property_names() {
                        if seen_properties.insert((name, property, event.row.public)) {
                            sorted.properties.add(&parse(name)?, parse(property)?, seen);
                        }
                    }
                    Outline::of_event(&event.row)
                };
                let day = Timestamp::from_epoch(outline.last).utc_day();
                let loose = partitions.entry((name, day.ok_or(Malformed)?)).or_default();
                loose.push(reader.read_since(start), outline);
            }
            sorted.entries += 1;
            sorted.bytes += entry.len() as u64;
        }
        for ((name, day), loose) in partitions {
            let collection = parse(name)?;
            let partition = Partition { collection, day };
            sorted.partitions.insert(partition, loose);
        }
        Ok(sorted)
    }
}
