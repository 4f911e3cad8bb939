//! The client tables that the live facts give.

use roaring::RoaringBitmap;

use super::journal::Sticky;
use crate::model::fact::{EventMark, Fact};

/// What a store must remember of its clients, learned from live facts in any order.
#[derive(Default)]
pub struct ClientFacts {
    /// By internal id.
    stickies: Vec<Sticky>,
    pub marks: Vec<EventMark>,
    /// Erasure removes attributes before the id, so these clients must have one.
    pub with_attributes: RoaringBitmap,
}

impl ClientFacts {
    pub fn add(&mut self, fact: &Fact) {
        match fact {
            Fact::Exposure(exposure) => {
                self.admit(exposure.id, Sticky::In(exposure.arm));
                if !exposure.traits.attributes.is_empty() {
                    self.with_attributes.insert(exposure.id);
                }
            }
            Fact::Exclusion(id) => self.admit(*id, Sticky::Excluded),
            Fact::Conversion(conversion) => {
                self.marks.extend(conversion.stored_hash().map(|hash| hash.mark(conversion.id)));
            }
            Fact::Correction(_) => {}
        }
    }

    /// An exposure outweighs an exclusion, which it followed.
    fn admit(&mut self, id: u32, sticky: Sticky) {
        let index = id as usize;
        if self.stickies.len() <= index {
            self.stickies.resize(index + 1, Sticky::Unknown);
        }
        if self.stickies[index].arm().is_none() {
            self.stickies[index] = sticky;
        }
    }

    /// Participants and excluded clients.
    pub fn count(&self) -> u64 {
        self.stickies.iter().filter(|&&sticky| sticky != Sticky::Unknown).count() as u64
    }

    pub fn sticky(&self, id: u32) -> Sticky {
        self.stickies.get(id as usize).copied().unwrap_or(Sticky::Unknown)
    }
}
