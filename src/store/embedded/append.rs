//! "Look up or allocate, then append". append.lua does the same on Redis.

use std::sync::Arc;

use super::clients::{client_key, client_value, page_key, parse_client};
use super::disk::Changes;
use super::head::LastBatch;
use super::layout::{entry_key, journal_key, pack, tag};
use super::writer::Group;
use crate::facts::journal::{Sticky, push_record};
use crate::model::fact::EventMark;
use crate::model::limits;
use crate::model::name::{ClientId, ExperimentName};
use crate::store::{Appended, Batch, Client, Result, Step, StepAction, StepOutcome};

/// What the steps of a batch have done so far.
struct PendingBatch<'a> {
    group: &'a Group<'a>,
    name: &'a ExperimentName,
    next_id: u32,
    changes: Changes,
    /// The clients who got an internal id, in its order.
    newcomers: Vec<&'a [u8]>,
    journal_entry: Vec<u8>,
}

impl Group<'_> {
    pub fn append(&mut self, name: &ExperimentName, batch: &Batch) -> Result<Appended> {
        let Some(mut head) = self.head(name)? else {
            return Ok(Appended::Stale);
        };
        match head.last_batches.get(&batch.writer) {
            Some(last) if batch.sequence == last.sequence => {
                return Ok(Appended::Done(last.outcomes.clone()));
            }
            Some(last) if batch.sequence < last.sequence => return Ok(Appended::Stale),
            _ if batch.revision != head.state.revision => return Ok(Appended::Stale),
            _ => {}
        }

        let mut pending = PendingBatch {
            group: self,
            name,
            next_id: head.counters.next_id,
            changes: Changes::default(),
            newcomers: Vec::new(),
            journal_entry: Vec::new(),
        };
        let mut outcomes = Vec::with_capacity(batch.steps.len());
        for step in &batch.steps {
            outcomes.push(pending.apply(step)?);
        }
        let PendingBatch {
            next_id,
            mut changes,
            newcomers,
            journal_entry,
            ..
        } = pending;
        if next_id > limits::CLIENTS {
            return Ok(Appended::Full);
        }
        if journal_entry.is_empty() {
            return Ok(Appended::Done(outcomes));
        }

        let counters = &mut head.counters;
        if !newcomers.is_empty() {
            changes.put(page_key(name, counters.next_id), pack(newcomers));
        }
        counters.next_id = next_id;
        counters.journal_bytes += journal_entry.len() as u64;
        changes.put(journal_key(name, counters.journal_end), journal_entry);
        counters.journal_end += 1;
        changes.put(entry_key(name, tag::COUNTERS, &[]), counters.to_bytes());

        let last = LastBatch {
            sequence: batch.sequence,
            outcomes: outcomes.clone(),
        };
        Arc::make_mut(&mut head.last_batches).insert(batch.writer, Arc::new(last));
        self.add(name, Some(head), changes)?;
        Ok(Appended::Done(outcomes))
    }
}

impl<'a> PendingBatch<'a> {
    fn apply(&mut self, step: &'a Step) -> Result<StepOutcome> {
        let key = client_key(self.name, step.client.as_bytes());
        let known = match self.changes.get(&key) {
            Some(changed) => parse_client(self.name, changed.cloned())?,
            None => parse_client(self.name, self.group.get(&key)?)?,
        };
        let before = known.map_or(Sticky::Unknown, |client| client.sticky);
        let unrecorded = Ok(StepOutcome {
            sticky: before,
            recorded: false,
        });

        let client = match step.action {
            StepAction::Arrive { sticky, readmit } => {
                let is_admitted =
                    before == Sticky::Unknown || (readmit && before == Sticky::Excluded);
                if !is_admitted {
                    return unrecorded;
                }
                let id = match known {
                    Some(client) => client.id,
                    None => self.allocate(&step.client),
                };
                let client = Client { id, sticky };
                self.changes.put(key, client_value(client));
                client
            }
            StepAction::Convert { event } => {
                let Some(participant) = known.filter(|client| client.sticky.arm().is_some()) else {
                    return unrecorded;
                };
                if let Some(event) = event
                    && !self.add_mark(event.mark(participant.id))?
                {
                    return unrecorded;
                }
                participant
            }
            StepAction::Look => return unrecorded,
        };
        push_record(
            &mut self.journal_entry,
            client.id,
            client.sticky,
            &step.record,
        );
        Ok(StepOutcome {
            sticky: client.sticky,
            recorded: true,
        })
    }

    /// Gives a new client the next internal id.
    fn allocate(&mut self, client: &'a ClientId) -> u32 {
        self.newcomers.push(client.as_bytes());
        self.next_id += 1;
        self.next_id - 1
    }

    /// Adds an event's mark, and says whether it is new.
    fn add_mark(&mut self, mark: EventMark) -> Result<bool> {
        let key = entry_key(self.name, tag::MARK, &mark);
        if self.changes.get(&key).is_some() || self.group.get(&key)?.is_some() {
            return Ok(false);
        }
        self.changes.put(key, []);
        Ok(true)
    }
}
