//! "Look up or allocate, then append". append.lua does the same on Redis.

use std::sync::Arc;

use lsm_tree::Slice;

use super::clients::{alias_key, client_key, client_value, page_key, parse_alias, parse_client};
use super::disk::Changes;
use super::head::LastBatch;
use super::layout::{entry_key, journal_key, pack, tag};
use super::writer::Group;
use crate::facts::journal::{Sticky, push_record};
use crate::model::fact::EventMark;
use crate::model::limits;
use crate::model::name::{ClientId, ExperimentName};
use crate::store::{Alias, Appended, Batch, Client, Result, Step, StepAction, StepOutcome};

/// What the steps of a batch have done so far.
struct PendingBatch<'a> {
    group: &'a Group<'a>,
    name: &'a ExperimentName,
    next_id: u32,
    has_aliases: bool,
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
            has_aliases: head.has_aliases,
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
            has_aliases,
            mut changes,
            newcomers,
            journal_entry,
            ..
        } = pending;
        if next_id > limits::CLIENTS {
            return Ok(Appended::Full);
        }
        if journal_entry.is_empty() && changes.is_empty() {
            return Ok(Appended::Done(outcomes));
        }

        head.has_aliases = has_aliases;
        let counters = &mut head.counters;
        if !newcomers.is_empty() {
            changes.put(page_key(name, counters.next_id), pack(newcomers));
        }
        counters.next_id = next_id;
        if !journal_entry.is_empty() {
            counters.journal_bytes += journal_entry.len() as u64;
            changes.put(journal_key(name, counters.journal_end), journal_entry);
            counters.journal_end += 1;
        }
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

/// What the store knows of a step's ids.
#[derive(Default)]
struct Found<'a> {
    /// The row that the step acts on, unless it needs a new one.
    row: Option<Client>,
    /// The client's alias. It is read for a pair, and for one who is no participant by their own row.
    alias: Option<Alias>,
    /// The anonymous id, if no user has it yet.
    unclaimed: Option<&'a ClientId>,
    anonymous_is_excluded: bool,
}

impl<'a> PendingBatch<'a> {
    fn apply(&mut self, step: &'a Step) -> Result<StepOutcome> {
        let key = client_key(self.name, step.client.as_bytes());
        let found = self.find(step, &key)?;
        let mut row = found.row;
        let before = row.map_or(Sticky::Unknown, |client| client.sticky);
        let recorded = match step.action {
            StepAction::Arrive { sticky, readmit } => {
                let is_admitted =
                    before == Sticky::Unknown || (readmit && before == Sticky::Excluded);
                if is_admitted {
                    let stays_out = found.anonymous_is_excluded && !readmit;
                    let id = match row {
                        Some(client) => client.id,
                        None => self.allocate(&step.client),
                    };
                    let client = Client::new(id, if stays_out { Sticky::Excluded } else { sticky });
                    self.changes.put(key, client_value(client));
                    row = Some(client);
                }
                is_admitted
            }
            StepAction::Convert { event } => match (row.filter(|row| row.participates()), event) {
                (Some(participant), Some(event)) => self.add_mark(event.mark(participant.id))?,
                (participant, _) => participant.is_some(),
            },
            StepAction::Link | StepAction::Look => false,
        };
        if let Some(row) = row {
            if recorded {
                push_record(&mut self.journal_entry, row.id, row.sticky, &step.record);
            }
            if step.anonymous.is_some() && !matches!(step.action, StepAction::Look) {
                self.link(&step.client, &found, row);
            }
        }
        let sticky = match (row.map_or(Sticky::Unknown, |row| row.sticky), step.action) {
            (Sticky::Unknown, StepAction::Look) if found.anonymous_is_excluded => Sticky::Excluded,
            (sticky, _) => sticky,
        };
        Ok(StepOutcome { sticky, recorded })
    }

    /// `key` is that of the client's own row.
    fn find(&self, step: &'a Step, key: &[u8]) -> Result<Found<'a>> {
        let mut found = Found {
            row: parse_client(self.name, self.get(key)?)?,
            ..Found::default()
        };
        let is_pair = step.anonymous.is_some();
        let participates = found.row.is_some_and(Client::participates);
        if is_pair || !participates {
            found.alias = self.alias(&step.client)?;
        }
        // An id that turns out to be a user's own no longer leads to another user.
        if !participates && let Some(alias) = found.alias.filter(|alias| alias.is_user || !is_pair)
        {
            found.row = Some(alias.client());
        }
        let Some(anonymous) = &step.anonymous else {
            return Ok(found);
        };
        if self.alias(anonymous)?.is_some() {
            return Ok(found);
        }
        found.unclaimed = Some(anonymous);
        if !found.row.is_some_and(Client::participates) {
            let key = client_key(self.name, anonymous.as_bytes());
            match parse_client(self.name, self.get(&key)?)? {
                Some(row) if row.participates() => found.row = Some(row),
                Some(row) => found.anonymous_is_excluded = row.sticky == Sticky::Excluded,
                None => {}
            }
        }
        Ok(found)
    }

    /// Makes both ids of a pair lead to the row, if it is a participant's.
    fn link(&mut self, user: &ClientId, found: &Found, row: Client) {
        let Some(arm) = row.sticky.arm() else {
            return;
        };
        let new_user = (!found.alias.is_some_and(|alias| alias.is_user)).then_some(user);
        for (client, is_user) in [(found.unclaimed, false), (new_user, true)] {
            if let Some(client) = client {
                let alias = Alias {
                    id: row.id,
                    arm,
                    is_user,
                };
                self.changes
                    .put(alias_key(self.name, client.as_bytes()), alias.to_bytes());
                self.has_aliases = true;
            }
        }
    }

    fn alias(&self, client: &ClientId) -> Result<Option<Alias>> {
        if !self.has_aliases {
            return Ok(None);
        }
        let key = alias_key(self.name, client.as_bytes());
        parse_alias(self.name, self.get(&key)?)
    }

    /// A value as the steps so far have left it.
    fn get(&self, key: &[u8]) -> Result<Option<Slice>> {
        match self.changes.get(key) {
            Some(changed) => Ok(changed.cloned()),
            None => self.group.get(key),
        }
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
        if self.get(&key)?.is_some() {
            return Ok(false);
        }
        self.changes.put(key, []);
        Ok(true)
    }
}
