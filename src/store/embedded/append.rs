//! "Look up or allocate, then append". Nothing is ever sent twice to this store.

use foldhash::{HashMap, HashSet};

use super::clients::{client_key, client_value, page_key};
use super::layout::{Head, Spaces, entry_key, journal_key, pack, tag};
use crate::model::limits;
use crate::model::name::{ClientId, ExperimentName};
use crate::rollup::journal::{Sticky, push_record};
use crate::store::{Action, Appended, Batch, Client, Outcome, Result};

impl Spaces {
    pub fn append(&self, name: &ExperimentName, head: Option<&mut Head>, batch: &Batch) -> Result<Appended> {
        let Some(head) = head.filter(|head| head.state.revision == batch.revision) else {
            return Ok(Appended::Stale);
        };
        let mut counters = head.counters;
        let mut changed: HashMap<&ClientId, Client> = HashMap::default();
        let mut marks = HashSet::default();
        let (mut newcomers, mut entry) = (Vec::new(), Vec::new());
        let mut outcomes = Vec::with_capacity(batch.steps.len());

        for step in &batch.steps {
            let known = match changed.get(&step.client) {
                Some(client) => Some(*client),
                None => self.client(name, &step.client)?,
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
                    changed.insert(&step.client, Client { id, sticky });
                    Some(Client { id, sticky })
                }
                (Action::Convert { event }, Some(client)) if before.arm().is_some() => {
                    let first = match event.map(|event| entry_key(name, tag::MARK, &event.mark(client.id))) {
                        Some(mark) => !self.clients.contains_key(&mark)? && marks.insert(mark),
                        None => true,
                    };
                    first.then_some(client)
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

        let mut writes = self.batch();
        for (id, client) in changed {
            writes.insert(&self.clients, client_key(name, id.as_bytes()), client_value(client));
        }
        for mark in marks {
            writes.insert(&self.clients, mark, []);
        }
        if !newcomers.is_empty() {
            writes.insert(&self.log, page_key(name, head.counters.next_id), pack(newcomers));
        }
        counters.journal_bytes += entry.len() as u64;
        counters.journal_end += 1;
        writes.insert(&self.log, journal_key(name, head.counters.journal_end), entry);
        writes.insert(&self.log, entry_key(name, tag::COUNTERS, &[]), counters.to_bytes());
        writes.commit()?;
        head.counters = counters;
        Ok(Appended::Done(outcomes))
    }
}
