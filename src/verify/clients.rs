//! The client tables against the live facts: ids in both directions, sticky bytes and event marks.

use roaring::RoaringBitmap;

use super::{Fault, Finding};
use crate::engine::Engine;
use crate::error::Result;
use crate::model::fact::{EventMark, Fact};
use crate::model::name::ExperimentName;
use crate::report::words::counted;
use crate::rollup::journal::{Event, Sticky};

const CLIENTS_A_READ: u32 = 5000;
const MARKS_A_READ: usize = 5000;
/// An erased client has no id, just like a lost one. But nobody erases this many and leaves none.
const TOO_MANY_TO_ERASE: u64 = 20;

/// What a store must remember of its clients, learned from live facts in any order.
#[derive(Default)]
pub struct ClientFacts {
    /// By internal id.
    stickies: Vec<Sticky>,
    pub marks: Vec<EventMark>,
    /// Erasure removes attributes before the id, so these clients must have one.
    with_attributes: RoaringBitmap,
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
                self.marks.extend(conversion.event.map(|event| event.mark(conversion.id)));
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

    pub fn sticky(&self, id: u32) -> Sticky {
        self.stickies.get(id as usize).copied().unwrap_or(Sticky::Unknown)
    }
}

/// What the tables were found to hold, by internal id.
#[derive(Default)]
struct Tables {
    named: RoaringBitmap,
    /// Their client id leads elsewhere, or they have two.
    astray: RoaringBitmap,
    wrong_sticky: RoaringBitmap,
}

/// `facts` are all the live ones below `next_id`, and the caller holds the lease.
pub async fn compare(
    engine: &Engine,
    name: &ExperimentName,
    next_id: u32,
    facts: &ClientFacts,
) -> Result<Vec<Finding>> {
    let mut tables = read_tables(engine, name, next_id, facts).await?;
    // Tracking goes on, and may have readmitted an excluded client since the facts were read.
    if !tables.wrong_sticky.is_empty() {
        for event in engine.state(name).await?.events {
            if let Event::Exposure(exposure) = event
                && facts.sticky(exposure.id) == Sticky::Excluded
            {
                tables.wrong_sticky.remove(exposure.id);
            }
        }
    }
    let known = facts.stickies.iter().filter(|&&sticky| sticky != Sticky::Unknown).count() as u64;
    let lost = if tables.named.is_empty() && known >= TOO_MANY_TO_ERASE {
        known
    } else {
        facts.with_attributes.difference_len(&tables.named)
    };
    let mut lost_marks = 0;
    for marks in facts.marks.chunks(MARKS_A_READ) {
        lost_marks += engine.store().marks(name, marks).await?.iter().filter(|&&found| !found).count() as u64;
    }

    let faults = [
        ("users", lost, "it lacks the id of", "client"),
        ("users", tables.astray.len(), "it does not pair ids one to one for", "client"),
        ("arms", tables.wrong_sticky.len(), "the facts give another alternative for", "client"),
        ("events", lost_marks, "it lacks the event id of", "conversion"),
    ];
    let found = faults.into_iter().filter(|&(_, count, ..)| count > 0);
    let findings = found.map(|(table, count, words, noun)| Finding {
        key: format!("e:{name}:{table}"),
        fault: Fault::Damaged,
        detail: format!("{words} {}", counted(count, noun)),
        repaired: false,
    });
    Ok(findings.collect())
}

async fn read_tables(
    engine: &Engine,
    name: &ExperimentName,
    next_id: u32,
    facts: &ClientFacts,
) -> Result<Tables> {
    let mut tables = Tables::default();
    for first in (0..next_id).step_by(CLIENTS_A_READ as usize) {
        let range = first..next_id.min(first + CLIENTS_A_READ);
        let (ids, client_ids): (Vec<_>, Vec<_>) =
            engine.store().client_ids(name, &[range]).await?.into_iter().unzip();
        for (id, client) in ids.into_iter().zip(engine.store().clients(name, &client_ids).await?) {
            let is_first = tables.named.insert(id);
            match client.filter(|client| client.id == id && is_first) {
                None => tables.astray.insert(id),
                Some(client) if client.sticky != facts.sticky(id) => tables.wrong_sticky.insert(id),
                Some(_) => continue,
            };
        }
    }
    Ok(tables)
}
