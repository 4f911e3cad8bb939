//! "Compare, then write", and purging.

use std::collections::HashMap;
use std::time::Instant;

use fjall::{Keyspace, OwnedWriteBatch};

use super::Slot;
use super::clients::{client_key, client_value, page_key};
use super::layout::{
    Counters, Head, Spaces, State, after, area_prefix, data_key, document_key, entry_key, journal_key, pack,
    position, tag, unpack,
};
use crate::model::name::{ClientId, ExperimentName};
use crate::model::token::Token;
use crate::store::{
    Area, Client, Guard, Key, LEASE_TIME, LeaseGuard, Purge, Result, StoreError, Write, to_json,
};

const PAGE_CLIENTS: usize = 256;
const PURGE_ENTRIES: usize = 2000;

fn holds(guard: Guard, head: Option<&Head>) -> bool {
    let Some(head) = head else { return guard.absent };
    !guard.absent
        && (!guard.unused || head.counters.next_id == 0)
        && guard.revision.is_none_or(|revision| revision == head.state.revision)
        && guard.version.is_none_or(|version| version == head.state.version)
        && match guard.lease {
            None => true,
            Some(LeaseGuard::Free) => head.lease_is_free(),
            Some(LeaseGuard::Held(lease)) => head.state.lease == Some(lease),
        }
}

/// One commit in the making.
struct Draft<'a> {
    spaces: &'a Spaces,
    name: &'a ExperimentName,
    head: Head,
    removed: bool,
    batch: OwnedWriteBatch,
    /// A fjall batch does not order two writes to one key, and a commit may delete a list and refill it.
    data: HashMap<Vec<u8>, Option<Vec<u8>>>,
}

impl Spaces {
    pub fn commit(
        &self,
        name: &ExperimentName,
        slot: &mut Option<Head>,
        guard: Guard,
        writes: Vec<Write>,
    ) -> Result<bool> {
        if !holds(guard, slot.as_ref()) {
            return Ok(false);
        }
        let head = slot.unwrap_or_else(|| Head {
            state: State { revision: Token::random(), version: Token::random(), lease: None, side: false },
            counters: Counters::default(),
            lease_until: None,
        });
        let mut draft =
            Draft { spaces: self, name, head, removed: false, batch: self.batch(), data: HashMap::new() };
        writes.into_iter().try_for_each(|write| draft.apply(write))?;
        *slot = draft.finish()?;
        Ok(true)
    }

    pub fn purge(&self, name: &ExperimentName, slot: &Slot, lease: Token, what: Purge) -> Result<bool> {
        let Some(head) = *slot.blocking_lock() else { return Ok(false) };
        let drain = |space, prefix: Vec<u8>| {
            self.drain(name, slot, lease, space, (prefix.clone(), after(&prefix)), false)
        };
        let pages = |first| (page_key(name, first), after(&entry_key(name, tag::ID_PAGE, &[])));
        Ok(match what {
            Purge::Rollups => drain(&self.data, area_prefix(name, head.state.side, Area::Rollups))?,
            Purge::Staged => drain(&self.data, area_prefix(name, head.state.side, Area::Staged))?,
            Purge::Journal => {
                let Counters { journal_start, journal_end, journal_bytes: bytes, .. } = head.counters;
                let guard = Guard {
                    version: Some(head.state.version),
                    lease: Some(LeaseGuard::Held(lease)),
                    ..Guard::default()
                };
                let trim = Write::Trim { entries: journal_end - journal_start, bytes };
                self.commit(name, &mut slot.blocking_lock(), guard, vec![trim])?
            }
            Purge::Clients => {
                drain(&self.clients, entry_key(name, tag::CLIENT, &[]))?
                    && drain(&self.clients, entry_key(name, tag::MARK, &[]))?
                    && self.drain(name, slot, lease, &self.log, pages(0), false)?
            }
            Purge::UncommittedClients => {
                // Tracking may be giving out ids meanwhile, so look at the counter and the pages together.
                let head = slot.blocking_lock();
                let (start, end) = pages(head.map_or(0, |head| head.counters.next_id));
                let none = self.log.range(start.clone()..end.clone()).next().is_none();
                drop(head);
                none || self.drain(name, slot, lease, &self.log, (start, end), true)?
            }
        })
    }

    /// Removes a range of entries, letting other steps on the experiment in between. `with_clients` says that
    /// they are pages of client ids, which go too; other values are large, and are not read.
    fn drain(
        &self,
        name: &ExperimentName,
        slot: &Slot,
        lease: Token,
        space: &Keyspace,
        (mut start, end): (Vec<u8>, Vec<u8>),
        with_clients: bool,
    ) -> Result<bool> {
        loop {
            let mut batch = self.batch();
            for entry in space.range(start.clone()..end.clone()) {
                let (key, page) = entry.into_inner_if(|_| with_clients)?;
                for client in unpack(page.as_deref().unwrap_or_default()) {
                    batch.remove(&self.clients, client_key(name, client));
                }
                start = key.to_vec();
                batch.remove(space, key);
                if batch.len() >= PURGE_ENTRIES {
                    break;
                }
            }
            let head = slot.blocking_lock();
            let held = head.is_some_and(|head| head.state.lease == Some(lease));
            if !held || batch.is_empty() {
                return Ok(held);
            }
            batch.commit()?;
        }
    }
}

impl Draft<'_> {
    fn apply(&mut self, write: Write) -> Result<()> {
        let (spaces, name) = (self.spaces, self.name);
        match write {
            Write::Experiment(experiment) => {
                self.head.state.revision = experiment.revision;
                self.batch.insert(&spaces.meta, document_key(name), to_json(&experiment));
            }
            Write::Manifest(version, manifest) => {
                self.head.state.version = version;
                self.batch.insert(&spaces.meta, entry_key(name, tag::MANIFEST, &[]), to_json(&manifest));
            }
            Write::Lease(lease) => {
                self.head.state.lease = lease;
                self.head.lease_until = lease.map(|_| Instant::now() + LEASE_TIME);
            }
            Write::Trim { entries, bytes } => {
                let counters = &mut self.head.counters;
                for position in counters.journal_start..counters.journal_start + entries {
                    self.batch.remove(&spaces.log, journal_key(name, position));
                }
                counters.journal_start += entries;
                counters.journal_bytes -= bytes;
            }
            Write::Put(key, value) => self.set(&key, &[], value),
            Write::Push { key, at, items } => {
                self.set(&key, &at.to_be_bytes(), pack(items.iter().map(Vec::as_slice)))
            }
            Write::Replace { key, at, item } => self.replace(&key, at, &item)?,
            Write::Fields(key, fields) => {
                fields.into_iter().for_each(|(field, value)| self.set(&key, &field, value))
            }
            Write::Members(key, members) => members.iter().for_each(|member| self.set(&key, member, vec![1])),
            Write::Delete(key) => self.delete(&key)?,
            Write::Swap => self.head.state.side = !self.head.state.side,
            Write::Clients(clients) => self.add_clients(&clients),
            Write::NextId(next_id) => self.head.counters.next_id = next_id,
            Write::Forget(client, id) => self.forget(&client, id)?,
            Write::Marks(marks) => {
                marks.iter().for_each(|mark| {
                    self.batch.insert(&spaces.clients, entry_key(name, tag::MARK, mark), [])
                });
            }
            Write::Remove => {
                self.removed = true;
                self.delete(&Key::history())?;
                self.batch.remove(&spaces.meta, document_key(name));
                self.batch.remove(&spaces.meta, entry_key(name, tag::MANIFEST, &[]));
            }
        }
        Ok(())
    }

    fn set(&mut self, key: &Key, part: &[u8], value: Vec<u8>) {
        self.data.insert(
            data_key(self.name, self.head.state.side, key, part),
            (!value.is_empty()).then_some(value),
        );
    }

    /// Rewrites the run of items that holds `at`.
    fn replace(&mut self, key: &Key, at: u64, item: &[u8]) -> Result<()> {
        let place = |at: u64| data_key(self.name, self.head.state.side, key, &at.to_be_bytes());
        let run = self.spaces.data.range(place(0)..=place(at)).next_back();
        let (run, stored) =
            run.ok_or_else(|| StoreError::damaged(self.name, key, "it is missing"))?.into_inner()?;
        let items = self.data.get(&run[..]).and_then(Option::as_deref).unwrap_or(&stored);
        let items =
            (position(&run)..).zip(unpack(items)).map(|(own, old)| if own == at { item } else { old });
        let packed = pack(items);
        self.data.insert(run.to_vec(), Some(packed));
        Ok(())
    }

    fn delete(&mut self, key: &Key) -> Result<()> {
        for entry in self.spaces.data.prefix(data_key(self.name, self.head.state.side, key, &[])) {
            self.data.insert(entry.key()?.to_vec(), None);
        }
        Ok(())
    }

    fn add_clients(&mut self, clients: &[(ClientId, Client)]) {
        for (id, client) in clients {
            self.batch.insert(
                &self.spaces.clients,
                client_key(self.name, id.as_bytes()),
                client_value(*client),
            );
        }
        let runs = clients.chunk_by(|(_, this), (_, next)| this.id + 1 == next.id);
        for page in runs.flat_map(|run| run.chunks(PAGE_CLIENTS)) {
            let ids = pack(page.iter().map(|(id, _)| id.as_bytes()));
            self.batch.insert(&self.spaces.log, page_key(self.name, page[0].1.id), ids);
        }
    }

    fn forget(&mut self, client: &ClientId, id: u32) -> Result<()> {
        self.batch.remove(&self.spaces.clients, client_key(self.name, client.as_bytes()));
        if let Some((first, page)) = self.spaces.page(self.name, id)? {
            let kept =
                (first..).zip(unpack(&page)).map(|(other, client)| if other == id { &[] } else { client });
            self.batch.insert(&self.spaces.log, page_key(self.name, first), pack(kept));
        }
        Ok(())
    }

    fn finish(self) -> Result<Option<Head>> {
        let Self { spaces, name, head, removed, mut batch, data } = self;
        for (key, value) in data {
            match value {
                Some(value) => batch.insert(&spaces.data, key, value),
                None => batch.remove(&spaces.data, key),
            }
        }
        let (state, counters) = (entry_key(name, tag::STATE, &[]), entry_key(name, tag::COUNTERS, &[]));
        if removed {
            batch.remove(&spaces.meta, state);
            batch.remove(&spaces.log, counters);
        } else {
            batch.insert(&spaces.meta, state, to_json(&head.state));
            batch.insert(&spaces.log, counters, head.counters.to_bytes());
        }
        batch.commit()?;
        Ok((!removed).then_some(head))
    }
}
