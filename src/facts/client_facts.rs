//! The client tables that the live facts give.

use roaring::RoaringBitmap;

use super::journal::Sticky;
use crate::model::fact::{EventMark, Fact};

/// What a store must remember of its clients, learned from live facts in any order.
#[derive(Default)]
pub struct ClientFacts {
    /// Each client's alternative or exclusion, by internal id.
    stickies: Vec<Sticky>,
    pub marks: Vec<EventMark>,
    /// The clients who have attributes. Each must have a client id, since erasure removes that last.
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
                self.marks.extend(
                    conversion
                        .stored_hash()
                        .map(|hash| hash.mark(conversion.id)),
                );
            }
            Fact::Revisit(_) | Fact::Correction(_) | Fact::Person(..) | Fact::Joined(_) => {}
        }
    }

    /// Records where a client is. An exposure outweighs an exclusion, since it can only have come later.
    fn admit(&mut self, id: u32, sticky: Sticky) {
        let index = id as usize;
        if self.stickies.len() <= index {
            self.stickies.resize(index + 1, Sticky::Unknown);
        }
        if self.stickies[index].arm().is_none() {
            self.stickies[index] = sticky;
        }
    }

    /// How many participants and excluded clients there are.
    pub fn count(&self) -> u64 {
        self.stickies
            .iter()
            .filter(|&&sticky| sticky != Sticky::Unknown)
            .count() as u64
    }

    pub fn sticky(&self, id: u32) -> Sticky {
        self.stickies
            .get(id as usize)
            .copied()
            .unwrap_or(Sticky::Unknown)
    }
}
