//! Which clients meet one entry of a condition, from the index and the journal.

use roaring::RoaringBitmap;

use crate::facts::journal::Event;
use crate::model::condition::Requirement;
use crate::model::fact::AttributeId;

/// Takes an attribute's values with their clients, in any order and with repeats.
pub struct Matching {
    requirement: Requirement,
    missing_passes: bool,
    /// Those whose value fares otherwise than a missing one.
    exceptions: RoaringBitmap,
}

impl Matching {
    pub fn new(requirement: &Requirement) -> Self {
        let missing_passes = requirement.holds(None);
        Self {
            requirement: requirement.clone(),
            missing_passes,
            exceptions: RoaringBitmap::new(),
        }
    }

    /// Whether the clients who have this value must be added.
    pub fn needs(&self, value: &str) -> bool {
        self.requirement.holds(Some(value)) != self.missing_passes
    }

    pub fn add(&mut self, value: &str, ids: &RoaringBitmap) {
        if self.needs(value) {
            self.exceptions |= ids;
        }
    }

    pub fn add_journal(&mut self, attribute: AttributeId, events: &[Event]) {
        for event in events {
            let Event::Exposure(exposure) = event else {
                continue;
            };
            if exposure
                .traits
                .attributes
                .iter()
                .any(|(own, value)| *own == attribute && self.needs(value))
            {
                self.exceptions.insert(exposure.id);
            }
        }
    }

    /// The internal ids below `next_id` that meet the requirement.
    pub fn finish(mut self, next_id: u32) -> RoaringBitmap {
        self.exceptions.remove_range(next_id..);
        if !self.missing_passes {
            return self.exceptions;
        }
        let mut everyone = RoaringBitmap::new();
        everyone.insert_range(0..next_id);
        everyone - self.exceptions
    }
}
