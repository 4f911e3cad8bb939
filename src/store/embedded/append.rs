//! "Look up or allocate, then append". Nothing is ever sent twice to this store.

use super::clients::{client_key, client_value, page_key, parse_client};
use super::disk::Changes;
use super::layout::{entry_key, journal_key, pack, tag};
use super::writer::Group;
use crate::facts::journal::{Sticky, push_record};
use crate::model::limits;
use crate::model::name::ExperimentName;
use crate::store::{Action, Appended, Batch, Client, Outcome, Result};

impl Group<'_> {
    pub fn append(&mut self, name: &ExperimentName, batch: &Batch) -> Result<Appended> {
        let Some(mut head) = self.head(name)?.filter(|head| head.state.revision == batch.revision) else {
            return Ok(Appended::Stale);
        };
        let mut counters = head.counters;
        let mut changes = Changes::default();
        let mut newcomers = Vec::new();
        let mut entry = Vec::new();
        let mut outcomes = Vec::with_capacity(batch.steps.len());

        for step in &batch.steps {
            let key = client_key(name, step.client.as_bytes());
            let known = match changes.get(&key) {
                Some(changed) => parse_client(name, changed.cloned())?,
                None => parse_client(name, self.get(&key)?)?,
            };
            let before = known.map_or(Sticky::Unknown, |client| client.sticky);
            let recorded = match (step.action, known) {
                (Action::Arrive { sticky, readmit }, _)
                    if before == Sticky::Unknown || readmit && before == Sticky::Excluded =>
                {
                    let id = known.map_or(counters.next_id, |client| client.id);
                    if known.is_none() {
                        counters.next_id += 1;
                        newcomers.push(step.client.as_bytes());
                    }
                    changes.put(key, client_value(Client { id, sticky }));
                    Some(Client { id, sticky })
                }
                (Action::Convert { event }, Some(client)) if before.arm().is_some() => {
                    match event.map(|event| entry_key(name, tag::MARK, &event.mark(client.id))) {
                        Some(mark) if changes.get(&mark).is_some() || self.get(&mark)?.is_some() => None,
                        Some(mark) => {
                            changes.put(mark, []);
                            Some(client)
                        }
                        None => Some(client),
                    }
                }
                _ => None,
            };
            if let Some(client) = recorded {
                push_record(&mut entry, client.id, client.sticky, &step.record);
            }
            outcomes.push(Outcome {
                sticky: recorded.map_or(before, |client| client.sticky),
                recorded: recorded.is_some(),
            });
        }
        if counters.next_id > limits::CLIENTS {
            return Ok(Appended::Full);
        }
        if entry.is_empty() {
            return Ok(Appended::Done(outcomes));
        }

        if !newcomers.is_empty() {
            changes.put(page_key(name, head.counters.next_id), pack(newcomers));
        }
        counters.journal_bytes += entry.len() as u64;
        counters.journal_end += 1;
        changes.put(journal_key(name, head.counters.journal_end), entry);
        changes.put(entry_key(name, tag::COUNTERS, &[]), counters.to_bytes());
        head.counters = counters;
        self.add(name, Some(head), changes)?;
        Ok(Appended::Done(outcomes))
    }
}
