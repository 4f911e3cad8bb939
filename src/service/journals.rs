//! Appending to journals, and keeping each within its limit.
//!
//! Every report reads the whole journal, and under a lease nothing is folded. So past the limit a batch
//! waits for folds to make room, and is refused when they make none.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use crate::model::name::ExperimentName;
use crate::store::{Appended, Batch, StepAction, Store, StoreError};

/// One to two million ordinary events, which take a reader up to about 500 MB.
pub const MOST_JOURNAL_BYTES: u64 = 32 << 20;
/// How much a node appends before it asks again, so about how far each can take a journal past the limit.
const BYTES_BETWEEN_CHECKS: u64 = 256 << 10;
/// The store puts an internal id and a sticky byte before each record.
const RECORD_HEAD_BYTES: u64 = 5;
/// How long a journal may stay full before batches no longer wait for room.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(10);

#[derive(Debug, thiserror::Error)]
pub enum AppendError {
    /// Nothing was written, so trying again is safe.
    #[error(
        "{} MiB of the experiment's events wait to be folded, which is the limit; try again shortly",
        MOST_JOURNAL_BYTES >> 20
    )]
    JournalFull,
    #[error(transparent)]
    Store(#[from] StoreError),
}

#[derive(Clone)]
pub struct Journals {
    store: Arc<dyn Store>,
    /// What this node last learned of each journal that it appends to.
    rooms: Arc<Mutex<HashMap<ExperimentName, Room>>>,
    /// The experiments that this node has appended to, until the folding job takes them.
    written: Arc<Mutex<HashSet<ExperimentName>>>,
    /// The same, until the watching job takes them.
    unwatched: Arc<Mutex<HashSet<ExperimentName>>>,
}

#[derive(Debug, Clone, Copy)]
enum Room {
    /// This many more bytes may be appended without asking.
    Allowance(u64),
    FullSince(Instant),
}

impl Journals {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self {
            store,
            rooms: Arc::default(),
            written: Arc::default(),
            unwatched: Arc::default(),
        }
    }

    /// Waits until the experiment's journal has room for the batch.
    pub async fn admit(&self, name: &ExperimentName, batch: &Batch) -> Result<(), AppendError> {
        let recording = batch
            .steps
            .iter()
            .filter(|step| !matches!(step.action, StepAction::Look | StepAction::Link));
        let bytes = recording
            .map(|step| RECORD_HEAD_BYTES + step.record.len() as u64)
            .sum();
        self.wait_for_room(name, bytes).await
    }

    /// Appends batches that were admitted, and gives one result for each.
    pub async fn append_all(
        &self,
        batches: Vec<(ExperimentName, Batch)>,
    ) -> Vec<Result<Appended, StoreError>> {
        let names: Vec<_> = batches.iter().map(|(name, _)| name.clone()).collect();
        let results = self.store.append_all(batches).await;
        for noted in [&self.written, &self.unwatched] {
            noted.lock().extend(names.iter().cloned());
        }
        results
    }

    /// The experiments that this node has appended to since the last call.
    pub fn take_written(&self) -> BTreeSet<ExperimentName> {
        self.written.lock().drain().collect()
    }

    /// Like [`Self::take_written`], for the watching job.
    pub fn take_unwatched(&self) -> BTreeSet<ExperimentName> {
        self.unwatched.lock().drain().collect()
    }

    /// Waits until the journal of an experiment, or of a stream of the event log, has room.
    pub async fn wait_for_room(
        &self,
        name: &ExperimentName,
        bytes: u64,
    ) -> Result<(), AppendError> {
        if bytes > 0 && !self.spend(name, bytes) {
            while self.store.backlog(name).await?.journal_bytes >= MOST_JOURNAL_BYTES {
                if self.note_full(name) >= LONGEST_WAIT {
                    return Err(AppendError::JournalFull);
                }
                tokio::time::sleep(PAUSE).await;
            }
            self.renew(name);
        }
        Ok(())
    }

    fn spend(&self, name: &ExperimentName, bytes: u64) -> bool {
        match self.rooms.lock().get_mut(name) {
            Some(Room::Allowance(left)) if *left >= bytes => {
                *left -= bytes;
                true
            }
            _ => false,
        }
    }

    fn renew(&self, name: &ExperimentName) {
        self.rooms
            .lock()
            .insert(name.clone(), Room::Allowance(BYTES_BETWEEN_CHECKS));
    }

    /// Notes that the journal is full, and gives for how long it has been.
    fn note_full(&self, name: &ExperimentName) -> Duration {
        let mut rooms = self.rooms.lock();
        if let Some(Room::FullSince(since)) = rooms.get(name) {
            return since.elapsed();
        }
        rooms.insert(name.clone(), Room::FullSince(Instant::now()));
        Duration::ZERO
    }

    /// Forgets the journals that are gone.
    pub fn retain(&self, exists: impl Fn(&ExperimentName) -> bool) {
        self.rooms.lock().retain(|name, _| exists(name));
    }
}
