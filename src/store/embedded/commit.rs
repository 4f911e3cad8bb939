//! "Compare, then write".

use std::time::Instant;

use super::clients::{client_key, client_value, page, page_key};
use super::disk::{Changes, Tree};
use super::head::Head;
use super::layout::{
    data_key, entry_key, experiment_key, journal_key, pack, position, tag, under, unpack, with_item,
};
use super::writer::Group;
use crate::model::name::{ClientId, ExperimentName};
use crate::store::{
    Client, Guard, Key, LEASE_TIME, LeaseGuard, Result, StoreError, Write, to_json,
};

const PAGE_CLIENTS: usize = 256;

/// Whether the guard holds for an experiment, which has no head if it does not exist.
fn holds(guard: Guard, head: Option<&Head>) -> bool {
    let Some(head) = head else {
        return guard.absent;
    };
    !guard.absent
        && (!guard.unused || head.counters.next_id == 0)
        && guard
            .revision
            .is_none_or(|revision| revision == head.state.revision)
        && guard
            .version
            .is_none_or(|version| version == head.state.version)
        && match guard.lease {
            None => true,
            Some(LeaseGuard::Free) => head.lease_is_free(),
            Some(LeaseGuard::Held(lease)) => head.state.lease == Some(lease),
        }
}

/// One commit in the making.
struct PendingCommit<'a> {
    tree: &'a Tree,
    name: &'a ExperimentName,
    head: Head,
    removed: bool,
    changes: Changes,
}

impl Group<'_> {
    pub fn commit(
        &mut self,
        name: &ExperimentName,
        guard: Guard,
        writes: Vec<Write>,
    ) -> Result<bool> {
        let head = self.head(name)?;
        if !holds(guard, head.as_ref()) {
            return Ok(false);
        }
        let head = head.unwrap_or_else(Head::blank);
        let mut pending = PendingCommit {
            tree: self.tree(),
            name,
            head,
            removed: false,
            changes: Changes::default(),
        };
        for write in writes {
            pending.apply(write)?;
        }
        let (head, changes) = pending.finish();
        self.add(name, head, changes)?;
        Ok(true)
    }
}

impl PendingCommit<'_> {
    fn apply(&mut self, write: Write) -> Result<()> {
        let name = self.name;
        match write {
            Write::Experiment(experiment) => {
                self.head.state.revision = experiment.revision;
                self.head.document = to_json(&experiment).into();
                self.changes
                    .put(experiment_key(name), self.head.document.clone());
            }
            Write::Manifest(version, manifest) => {
                self.head.state.version = version;
                self.changes
                    .put(entry_key(name, tag::MANIFEST, &[]), to_json(&manifest));
            }
            Write::Stream(version) => {
                self.head.state.version = version;
                // A stream has no document, but this key is how its head is found.
                self.changes.put(experiment_key(name), b"{}".to_vec());
            }
            Write::Lease(lease) => {
                self.head.state.lease = lease;
                self.head.lease_until = lease.map(|_| Instant::now() + LEASE_TIME);
            }
            Write::Trim { entries, bytes } => {
                let counters = &mut self.head.counters;
                for position in counters.journal_start..counters.journal_start + entries {
                    self.changes.remove(journal_key(name, position));
                }
                counters.journal_start += entries;
                counters.journal_bytes -= bytes;
            }
            Write::Put(key, value) => self.set(&key, &[], value),
            Write::Push { key, at, items } => self.set(
                &key,
                &at.to_be_bytes(),
                pack(items.iter().map(Vec::as_slice)),
            ),
            Write::Replace { key, at, item } => self.replace(&key, at, &item)?,
            Write::Truncate { key, length } => self.truncate(&key, length.get())?,
            Write::Fields(key, fields) => {
                self.head.has_aliases |= key == Key::aliases();
                for (field, value) in fields {
                    self.set(&key, &field, value);
                }
            }
            Write::Members(key, members) => {
                for member in members {
                    self.set(&key, &member, vec![1]);
                }
            }
            Write::Delete(key) => self.delete(&key)?,
            Write::Swap => self.head.state.side = !self.head.state.side,
            Write::Clients(clients) => self.add_clients(&clients),
            Write::NextId(next_id) => self.head.counters.next_id = next_id,
            Write::Forget(client, id) => self.forget(&client, id)?,
            Write::Marks(marks) => {
                for mark in marks {
                    self.changes.put(entry_key(name, tag::MARK, &mark), []);
                }
            }
            Write::Unmark(marks) => {
                for mark in marks {
                    self.changes.remove(entry_key(name, tag::MARK, &mark));
                }
            }
            Write::Remove => {
                self.removed = true;
                self.delete(&Key::history())?;
                self.changes.remove(experiment_key(name));
                self.changes.remove(entry_key(name, tag::MANIFEST, &[]));
            }
        }
        Ok(())
    }

    fn set(&mut self, key: &Key, part: &[u8], value: Vec<u8>) {
        if !value.is_empty() {
            self.head.fact_keys.note(key, true);
        }
        let key = data_key(self.name, self.head.state.side, key, part);
        if value.is_empty() {
            self.changes.remove(key)
        } else {
            self.changes.put(key, value)
        }
    }

    /// Rewrites the run of items that holds `at`.
    fn replace(&mut self, key: &Key, at: u64, item: &[u8]) -> Result<()> {
        let place = |at: u64| data_key(self.name, self.head.state.side, key, &at.to_be_bytes());
        let run = self.tree.range(place(0)..=place(at)).next_back();
        let (run, stored) =
            run.ok_or_else(|| StoreError::damaged(self.name, key, "it is missing"))??;
        let items = self.changes.get(&run).flatten().unwrap_or(&stored);
        let rewritten = with_item(items, at - position(&run), item);
        self.changes.put(run.to_vec(), rewritten);
        Ok(())
    }

    /// Removes the runs past `length`, and shortens the one that reaches it.
    fn truncate(&mut self, key: &Key, length: u64) -> Result<()> {
        let runs = under(&data_key(self.name, self.head.state.side, key, &[]));
        for entry in self.tree.range(runs).rev() {
            let (run, stored) = entry?;
            let first = position(&run);
            if first >= length {
                self.changes.remove_stored(run.to_vec(), stored.len());
                continue;
            }
            let items = self.changes.get(&run).flatten().unwrap_or(&stored);
            let shortened = pack(unpack(items).take((length - first) as usize));
            self.changes.put(run.to_vec(), shortened);
            break;
        }
        Ok(())
    }

    fn delete(&mut self, key: &Key) -> Result<()> {
        self.head.fact_keys.note(key, false);
        let parts = under(&data_key(self.name, self.head.state.side, key, &[]));
        self.changes.discard(parts.clone());
        for entry in self.tree.range(parts) {
            let (key, value) = entry?;
            self.changes.remove_stored(key.to_vec(), value.len());
        }
        Ok(())
    }

    fn add_clients(&mut self, clients: &[(ClientId, Client)]) {
        for (id, client) in clients {
            self.changes
                .put(client_key(self.name, id.as_bytes()), client_value(*client));
        }
        let runs = clients.chunk_by(|(_, this), (_, next)| this.id + 1 == next.id);
        for page in runs.flat_map(|run| run.chunks(PAGE_CLIENTS)) {
            let ids = pack(page.iter().map(|(id, _)| id.as_bytes()));
            self.changes.put(page_key(self.name, page[0].1.id), ids);
        }
    }

    fn forget(&mut self, client: &ClientId, id: u32) -> Result<()> {
        self.changes
            .remove(client_key(self.name, client.as_bytes()));
        let Some((first, stored)) = page(self.tree, self.name, id)? else {
            return Ok(());
        };
        let key = page_key(self.name, first);
        let page = self.changes.get(&key).flatten().unwrap_or(&stored);
        let rewritten = with_item(page, (id - first).into(), &[]);
        self.changes.put(key, rewritten);
        Ok(())
    }

    fn finish(self) -> (Option<Head>, Changes) {
        let Self {
            name,
            head,
            removed,
            mut changes,
            ..
        } = self;
        let state = entry_key(name, tag::STATE, &[]);
        let counters = entry_key(name, tag::COUNTERS, &[]);
        if removed {
            changes.remove(state);
            changes.remove(counters);
            return (None, changes);
        }
        changes.put(state, to_json(&head.state));
        changes.put(counters, head.counters.to_bytes());
        (Some(head), changes)
    }
}
