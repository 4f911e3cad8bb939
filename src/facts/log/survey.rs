//! Reading every row of a partition, to check it and to learn what a stream lists of it.

use foldhash::HashSet;

use super::manifest::{Collection, Outline, Partition, PropertyNames, Seen};
use super::row::RowReader;
use crate::facts::codec::Malformed;
use crate::model::time::Timestamp;

/// What the rows that were read so far hold.
#[derive(Debug, Default)]
pub struct Survey {
    pub outline: Outline,
    pub properties: PropertyNames,
}

impl Survey {
    /// Refuses a row that is malformed, or of another day.
    pub fn add(&mut self, partition: &Partition, rows: &[u8]) -> Result<(), Malformed> {
        let mut reader = RowReader(rows);
        let mut properties = HashSet::default();
        while !reader.is_done() {
            let outline = match &partition.collection {
                Collection::Links => Outline::of_link(reader.link()?.at.timestamp()),
                Collection::Events(name) => {
                    let event = reader.event()?;
                    let seen = Seen::from_public(event.row.public);
                    for (property, _) in event.properties()? {
                        if properties.insert((property.clone(), event.row.public)) {
                            self.properties.add(name, property, seen);
                        }
                    }
                    Outline::of_event(&event.row)
                }
            };
            if Timestamp::from_epoch(outline.last).utc_day() != Some(partition.day) {
                return Err(Malformed);
            }
            self.outline.merge(outline);
        }
        Ok(())
    }
}
