//! Blocks: runs of facts from one partition, packed in bulk.

use std::mem;

use foldhash::HashMap;

use super::codec::{Decoder, Encoder, Malformed};
use super::manifest::{Collection, Extent, Partition, Partitions};
use crate::model::experiment::Experiment;
use crate::model::fact::{Correction, Exposure, Fact, Joined, JoinedPart, KpiId, Revisit, Traits};
use crate::model::person::PersonKey;
use crate::model::time::Day;

/// The size at which a block is closed. It leaves room for the largest possible row below 1 MB.
const FULL_BYTES: usize = 980_000;
/// Among participations, a revisit has this in place of an alternative.
const REVISIT: u8 = 255;

/// Encoded facts of one partition, which a store keeps as one value.
#[derive(Debug, Clone, PartialEq)]
pub struct Block {
    pub partition: Partition,
    pub rows: u64,
    pub bytes: Vec<u8>,
}

impl Partitions {
    /// Counts the block in, and returns its place in its partition.
    pub fn append(&mut self, block: &Block) -> u64 {
        let extent = self.0.entry(block.partition).or_default();
        extent.rows += block.rows;
        extent.checksum = Extent::checksum_after(extent.checksum, &block.bytes);
        extent.blocks += 1;
        extent.blocks - 1
    }
}

/// Sorts facts into partitions and packs them, keeping their order within each.
#[derive(Debug, Default)]
pub struct Packer {
    /// For each partition, the rows and bytes of the block that is being filled.
    open: HashMap<Partition, (u64, Encoder)>,
    full: Vec<Block>,
}

impl Packer {
    pub fn push(&mut self, fact: &Fact) {
        let partition = Partition::of(fact);
        let (rows, encoder) = self.open.entry(partition).or_default();
        encode(fact, encoder);
        *rows += 1;
        if encoder.bytes.len() >= FULL_BYTES {
            self.full.push(Block {
                partition,
                rows: mem::take(rows),
                bytes: mem::take(encoder).bytes,
            });
        }
    }

    /// The blocks, by partition and then in the order written.
    pub fn finish(mut self) -> Vec<Block> {
        for (partition, (rows, encoder)) in self.open {
            if rows > 0 {
                self.full.push(Block {
                    partition,
                    rows,
                    bytes: encoder.bytes,
                });
            }
        }
        self.full.sort_by_key(|block| block.partition);
        self.full
    }
}

fn encode(fact: &Fact, encoder: &mut Encoder) {
    match fact {
        Fact::Exposure(exposure) => {
            encoder.id(exposure.id);
            encoder.byte(exposure.arm.0);
            encoder.second(exposure.moment);
            encoder.traits(&exposure.traits);
        }
        Fact::Revisit(revisit) => {
            encoder.id(revisit.id);
            encoder.byte(REVISIT);
            encoder.second(revisit.moment);
        }
        Fact::Exclusion(id) => encoder.id(*id),
        Fact::Conversion(conversion) => {
            encoder.id(conversion.id);
            encoder.conversion(conversion);
        }
        Fact::Correction(correction) => {
            encoder.id(correction.id);
            encoder.byte(correction.attribute.0);
            encoder.text(correction.value.as_deref().unwrap_or_default());
        }
        Fact::Person(id, key) => {
            encoder.id(*id);
            encoder.bytes.extend(key.0.to_le_bytes());
        }
        Fact::Joined(joined) => {
            encoder.id(joined.id());
            encode_joined(joined, encoder);
        }
    }
}

// The byte that says which kind a joined row is.
const MERGED: u8 = 0;
const LINKED_LATER: u8 = 1;
const JOINED_PARTS: [(u8, JoinedPart); 3] = [
    (2, JoinedPart::Direct),
    (3, JoinedPart::ThroughLaterLink),
    (4, JoinedPart::History),
];

fn encode_joined(joined: &Joined, encoder: &mut Encoder) {
    match joined {
        Joined::Merged { first, .. } => {
            encoder.byte(MERGED);
            encoder.varint((*first).into());
        }
        Joined::LinkedLater(_) => encoder.byte(LINKED_LATER),
        Joined::Event {
            feed,
            part,
            conversion,
        } => {
            let kind = JOINED_PARTS.iter().find(|(_, own)| own == part);
            encoder.byte(kind.expect("every part has a kind").0);
            encoder.varint((*feed).into());
            encoder.conversion(conversion);
        }
    }
}

fn decode_joined(id: u32, day: Option<Day>, decoder: &mut Decoder) -> Result<Joined, Malformed> {
    Ok(match decoder.byte()? {
        MERGED => Joined::Merged {
            id,
            first: decoder.varint()?.try_into().map_err(|_| Malformed)?,
        },
        LINKED_LATER => Joined::LinkedLater(id),
        kind => {
            let part = JOINED_PARTS.iter().find(|(own, _)| *own == kind);
            Joined::Event {
                part: part.ok_or(Malformed)?.1,
                feed: decoder.varint()?.try_into().map_err(|_| Malformed)?,
                conversion: decoder.conversion(id, KpiId(0), day)?,
            }
        }
    })
}

/// Whether exposures come with their attributes, which cost most of the decoding.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attributes {
    Read,
    Skip,
}

/// Visits each fact of one block, in order.
pub fn unpack(
    experiment: &Experiment,
    Partition { collection, day }: Partition,
    bytes: &[u8],
    attributes: Attributes,
    mut visit: impl FnMut(&Fact),
) -> Result<(), Malformed> {
    let mut decoder = Decoder::new(bytes, experiment);
    let mut traits = Traits::default();
    while !decoder.is_done() {
        let id = decoder.id()?;
        match collection {
            Collection::Participations => {
                let index = decoder.byte()?;
                let moment = decoder.moment(day)?;
                if index == REVISIT {
                    visit(&Fact::Revisit(Revisit { id, moment }));
                    continue;
                }
                let arm = decoder.arm(index)?;
                decoder.traits(&mut traits, attributes == Attributes::Read)?;
                let fact = Fact::Exposure(Exposure {
                    id,
                    arm,
                    moment,
                    traits,
                });
                visit(&fact);
                // The next row refills the same lists, and so allocates nothing.
                traits = if let Fact::Exposure(exposure) = fact {
                    exposure.traits
                } else {
                    Traits::default()
                };
            }
            Collection::Exclusions => visit(&Fact::Exclusion(id)),
            Collection::Conversions(kpi) => {
                visit(&Fact::Conversion(decoder.conversion(id, kpi, day)?))
            }
            Collection::Corrections => {
                visit(&Fact::Correction(Correction {
                    id,
                    attribute: decoder.attribute()?,
                    value: decoder.text()?,
                }));
            }
            Collection::People => {
                let key = PersonKey(u64::from_le_bytes(decoder.array()?));
                visit(&Fact::Person(id, key));
            }
            Collection::Joined => visit(&Fact::Joined(decode_joined(id, day, &mut decoder)?)),
        }
    }
    Ok(())
}
