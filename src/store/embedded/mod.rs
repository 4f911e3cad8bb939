//! The embedded store, on fjall. One process owns it, and a lock on each experiment makes steps atomic.

mod append;
mod clients;
mod commit;
mod layout;
mod read;
mod upkeep;

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use fjall::{Database, PersistMode};
use parking_lot::RwLock;
use tokio::sync::Mutex;

use self::layout::{Head, Spaces};
use super::{
    Appended, Area, Backlog, Batch, Client, Durability, FORMAT, Guard, Key, Options, Page, Purge, Read,
    Readout, Result, Snapshot, Store, StoreError, Write, check_format, from_json,
};
use crate::model::experiment::Experiment;
use crate::model::name::{ClientId, ExperimentName};
use crate::model::token::Token;

const CACHE_BYTES: u64 = 128 << 20;
/// Bounds how much is replayed at a start.
const JOURNAL_BYTES: u64 = 128 << 20;

pub struct Embedded {
    spaces: Arc<Spaces>,
    heads: RwLock<HashMap<ExperimentName, Slot>>,
}

/// `None` for an experiment that does not exist.
type Slot = Arc<Mutex<Option<Head>>>;

impl From<fjall::Error> for StoreError {
    fn from(error: fjall::Error) -> Self {
        let cause = match error {
            fjall::Error::Io(error) => error.to_string(),
            fjall::Error::Poisoned => "an earlier write failed".into(),
            other => return Self::Unavailable(other.to_string()),
        };
        // fjall takes no more writes after a failed one, since it cannot know what reached the disk.
        Self::Unavailable(format!("{cause}; if the disk is full, free some space and restart Splitmap"))
    }
}

impl Embedded {
    pub fn open(folder: &Path, options: &Options) -> Result<Self> {
        // This file marks a folder as fjall's.
        if options.must_exist && !folder.join("version").is_file() {
            return Err(StoreError::Unusable(format!("there is no store in {}", folder.display())));
        }
        let builder = Database::builder(folder).cache_size(CACHE_BYTES).max_journaling_size(JOURNAL_BYTES);
        // Of two or more, fjall's first worker spins for as long as another compacts.
        let database = builder.worker_threads(1).open().map_err(|error| {
            let cause = match error {
                fjall::Error::Locked => "another process is using it".into(),
                fjall::Error::Io(error) => error.to_string(),
                other => other.to_string(),
            };
            StoreError::Unusable(format!("cannot open the store in {}: {cause}", folder.display()))
        })?;
        let spaces = Arc::new(Spaces::open(database, options.durability)?);
        match spaces.meta.get(layout::FORMAT_KEY)? {
            Some(format) => check_format(&String::from_utf8_lossy(&format))?,
            None => spaces.meta.insert(layout::FORMAT_KEY, FORMAT.to_string())?,
        }
        let (watched, folder) = (Arc::downgrade(&spaces), folder.to_owned());
        std::thread::spawn(move || upkeep::every_second(&watched, &folder));
        Ok(Self { spaces, heads: RwLock::default() })
    }

    /// Remembers a name only once it has been created, because anyone may ask for any name.
    fn slot(&self, name: &ExperimentName, creating: bool) -> Result<Slot> {
        if let Some(slot) = self.heads.read().get(name) {
            return Ok(slot.clone());
        }
        let head = self.spaces.load_head(name)?;
        if head.is_none() && !creating {
            return Ok(Slot::default());
        }
        Ok(self.heads.write().entry(name.clone()).or_insert_with(|| Arc::new(Mutex::new(head))).clone())
    }

    /// Does disk work away from the threads that answer requests. It runs to its end even if the caller
    /// goes away.
    async fn blocking<T: Send + 'static>(
        &self,
        name: &ExperimentName,
        work: impl FnOnce(&Spaces, &ExperimentName) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (spaces, name) = (self.spaces.clone(), name.clone());
        let done = tokio::task::spawn_blocking(move || work(&spaces, &name)).await;
        done.map_err(|error| StoreError::Unavailable(error.to_string()))?
    }

    async fn head(&self, name: &ExperimentName) -> Result<Option<Head>> {
        Ok(*self.slot(name, false)?.lock().await)
    }
}

#[async_trait]
impl Store for Embedded {
    async fn names(&self) -> Result<Vec<ExperimentName>> {
        self.spaces.names()
    }

    async fn experiment(&self, name: &ExperimentName) -> Result<Option<Experiment>> {
        let document = self.spaces.meta.get(layout::document_key(name))?;
        document.map(|bytes| from_json(name, &Key::experiment(), &bytes)).transpose()
    }

    async fn backlog(&self, name: &ExperimentName) -> Result<Backlog> {
        Ok(self.head(name).await?.map_or_else(Backlog::default, |head| Backlog {
            journal_bytes: head.counters.journal_bytes,
            abandoned: head.state.lease.is_some() && head.lease_is_free(),
        }))
    }

    async fn append(&self, name: &ExperimentName, batch: &Batch) -> Result<Appended> {
        let mut head = self.slot(name, false)?.lock_owned().await;
        if self.spaces.durability == Durability::Always {
            let batch = batch.clone();
            return self.blocking(name, move |spaces, name| spaces.append(name, head.as_mut(), &batch)).await;
        }
        // A batch takes less time than handing it to another thread would.
        self.spaces.append(name, head.as_mut(), batch)
    }

    async fn snapshot(&self, name: &ExperimentName, journal_bytes: u64) -> Result<Option<Snapshot>> {
        let slot = self.slot(name, false)?;
        let (head, frozen) = {
            let head = slot.lock().await;
            (*head, self.spaces.database.snapshot())
        };
        let Some(head) = head else { return Ok(None) };
        self.blocking(name, move |spaces, name| {
            spaces.snapshot(&frozen, name, &head, journal_bytes).map(Some)
        })
        .await
    }

    async fn read(&self, name: &ExperimentName, reads: Vec<Read>) -> Result<Readout> {
        let side = self.head(name).await?.is_some_and(|head| head.state.side);
        let read_all = move |spaces: &Spaces, name: &ExperimentName| {
            reads.iter().map(|read| spaces.read(name, side, read)).collect()
        };
        let values = self.blocking(name, read_all).await?;
        Ok(Readout { values, version: self.head(name).await?.map(|head| head.state.version) })
    }

    async fn scan(&self, name: &ExperimentName, key: &Key, cursor: Option<Vec<u8>>) -> Result<Page> {
        let Some(head) = self.head(name).await? else { return Ok(Page::default()) };
        let key = key.clone();
        self.blocking(name, move |spaces, name| spaces.scan(name, head.state.side, &key, cursor)).await
    }

    async fn commit(&self, name: &ExperimentName, guard: Guard, writes: Vec<Write>) -> Result<bool> {
        let mut head = self.slot(name, guard.absent)?.lock_owned().await;
        self.blocking(name, move |spaces, name| spaces.commit(name, &mut head, guard, writes)).await
    }

    async fn keys(&self, name: &ExperimentName, area: Area) -> Result<Vec<Key>> {
        let Some(head) = self.head(name).await? else { return Ok(Vec::new()) };
        self.blocking(name, move |spaces, name| spaces.keys(name, head.state.side, area)).await
    }

    async fn purge(&self, name: &ExperimentName, lease: Token, what: Purge) -> Result<bool> {
        let slot = self.slot(name, false)?;
        self.blocking(name, move |spaces, name| spaces.purge(name, &slot, lease, what)).await
    }

    async fn clients(&self, name: &ExperimentName, ids: &[ClientId]) -> Result<Vec<Option<Client>>> {
        if let [id] = ids {
            return Ok(vec![self.spaces.client(name, id)?]);
        }
        let ids = ids.to_vec();
        self.blocking(name, move |spaces, name| ids.iter().map(|id| spaces.client(name, id)).collect()).await
    }

    async fn client_ids(&self, name: &ExperimentName, ranges: &[Range<u32>]) -> Result<Vec<(u32, ClientId)>> {
        let ranges = ranges.to_vec();
        self.blocking(name, move |spaces, name| spaces.client_ids(name, &ranges)).await
    }

    async fn ping(&self) -> Result<()> {
        Ok(self.spaces.database.persist(PersistMode::Buffer)?)
    }

    async fn sync(&self) -> Result<()> {
        Ok(self.spaces.database.persist(PersistMode::SyncAll)?)
    }
}
