//! Blocks: runs of facts from one partition, packed in bulk.

use std::mem;

use foldhash::HashMap;

use super::codec::{Decoder, Encoder, Malformed};
use super::manifest::{Collection, Extent, Partition, Partitions};
use crate::model::experiment::Experiment;
use crate::model::fact::{Correction, Exposure, Fact, Traits};

/// The size at which a block is closed. It leaves room for the largest possible row below 1 MB.
const FULL_BYTES: usize = 980_000;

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
    }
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
                let arm = decoder.arm(index)?;
                let moment = decoder.moment(day)?;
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
        }
    }
    Ok(())
}
