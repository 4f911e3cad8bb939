//! Storage: one narrow trait, on an embedded database and on Redis.
//!
//! A store knows three things: "append", "look up or allocate, then append" and "compare, then
//! write". Every other rule lives above it. The tests in `tests/splitmap/stores/` hold each store to
//! what this trait says.

mod alias;
mod batch;
mod commit;
mod document;
pub mod embedded;
mod error;
mod format;
mod key;
mod location;
mod read;
pub mod redis;
mod stored;
mod stored_kpi;
mod stream;
mod survey;

use std::ops::Range;

use async_trait::async_trait;
use serde::de::DeserializeOwned;

pub use self::alias::Alias;
pub use self::batch::{Appended, Batch, Batching, Step, StepAction, StepOutcome};
pub use self::commit::{Guard, LEASE_TIME, LeaseGuard, Purge, Write};
pub use self::document::{Document, DocumentKind, DocumentWrite};
pub use self::error::{Result, StoreError};
pub use self::format::FORMAT;
use self::format::check_format;
pub use self::key::{Area, Figure, Key};
pub use self::location::{Durability, Location, Options, Prefix};
pub use self::read::{Backlog, Client, Page, Read, Readout, Snapshot};
pub use self::stream::{JournalPiece, Stream, StreamBatch};
pub use self::survey::{Latest, Remembered, Surveyed};
use crate::model::experiment::Experiment;
use crate::model::fact::EventMark;
use crate::model::id::{LeaseId, Revision};
use crate::model::name::{ClientId, DocumentName, ExperimentName};

/// Where experiments and documents are kept. Once a later release has upgraded the store, every
/// write, snapshot and ping fails.
#[async_trait]
pub trait Store: Send + Sync {
    /// The experiments' names, in order. One may be being created, or have just been deleted.
    async fn names(&self) -> Result<Vec<ExperimentName>>;

    async fn experiment(&self, name: &ExperimentName) -> Result<Option<Experiment>>;

    /// The work that waits. It is cheap enough to ask of every experiment every few seconds.
    async fn backlog(&self, name: &ExperimentName) -> Result<Backlog>;

    /// Applies the batch's steps in order and in one atomic move, and gives one outcome for each.
    /// Sending a batch that recorded anything again changes nothing and gives the same outcomes.
    async fn append(&self, name: &ExperimentName, batch: &Batch) -> Result<Appended> {
        let mut results = self.append_all(vec![(name.clone(), batch.clone())]).await;
        results.pop().expect("each batch has a result")
    }

    /// Appends each batch as [`Self::append`] says, and gives one result for each. One that is
    /// refused, or whose experiment is damaged, does not stop the others.
    async fn append_all(&self, batches: Vec<(ExperimentName, Batch)>) -> Vec<Result<Appended>>;

    fn batching(&self) -> Batching;

    /// Adds the entry to the stream's journal, unless the writer has sent this batch or a later one.
    /// Says whether the stream exists; a commit with [`Write::Stream`] creates it.
    async fn append_to_stream(&self, stream: Stream, batch: &StreamBatch) -> Result<bool>;

    /// Some of the stream's journal from a position on, if the stream exists.
    async fn journal_piece(&self, stream: Stream, from: u64) -> Result<Option<JournalPiece>>;

    /// One consistent state, with the journal's entries up to the first that reaches
    /// `journal_bytes`.
    async fn snapshot(&self, name: &ExperimentName, journal_bytes: u64)
    -> Result<Option<Snapshot>>;

    /// Reads in few round trips, but not atomically.
    async fn read(&self, name: &ExperimentName, reads: Vec<Read>) -> Result<Readout>;

    /// A page of a hash, from the start or from an earlier page's cursor. Fields may repeat.
    async fn scan(&self, name: &ExperimentName, key: &Key, cursor: Option<Vec<u8>>)
    -> Result<Page>;

    /// Makes all the writes, in order, if the guard holds, and says whether it did.
    async fn commit(&self, name: &ExperimentName, guard: Guard, writes: Vec<Write>)
    -> Result<bool>;

    /// The keys of an area other than the head, in order. A hash that lost its last field may be
    /// among them until it is deleted.
    async fn keys(&self, name: &ExperimentName, area: Area) -> Result<Vec<Key>>;

    /// Removes something too large for one commit, bit by bit while `lease` is held. Says whether
    /// it was held to the end.
    async fn purge(&self, name: &ExperimentName, lease: LeaseId, what: Purge) -> Result<bool>;

    /// What the store remembers of each of these clients. One who is no participant by a row of
    /// their own is looked up among the aliases.
    async fn clients(&self, name: &ExperimentName, ids: &[ClientId])
    -> Result<Vec<Option<Client>>>;

    /// For each experiment, at one moment: whether its document is still of the revision that the
    /// caller has, and what it remembers of these ids. It takes one round trip. A server that refuses
    /// an append refuses this too.
    async fn survey(
        &self,
        experiments: &[(ExperimentName, Option<Revision>)],
        ids: &[ClientId],
    ) -> Result<Vec<Result<Surveyed>>>;

    /// The clients whose internal ids lie in any of the ranges, in the ranges' order and then by
    /// id. Each internal id has the one client id that took it, and never an alias.
    async fn client_ids(
        &self,
        name: &ExperimentName,
        ranges: &[Range<u32>],
    ) -> Result<Vec<(u32, ClientId)>>;

    /// Whether the store has each of these marks of live conversions.
    async fn marks(&self, name: &ExperimentName, marks: &[EventMark]) -> Result<Vec<bool>>;

    async fn document(&self, kind: DocumentKind, name: &DocumentName) -> Result<Option<Document>>;

    /// The first `limit` documents of a kind in the order of their names' bytes, from the start or
    /// after a name.
    async fn documents(
        &self,
        kind: DocumentKind,
        after: Option<&DocumentName>,
        limit: usize,
    ) -> Result<Vec<Document>>;

    /// Makes the write if the document has the version that it expects, and says whether it did.
    async fn commit_document(&self, kind: DocumentKind, write: DocumentWrite) -> Result<bool>;

    /// Reads every file that this process keeps the store in, and fails if one is damaged.
    async fn check_files(&self) -> Result<()> {
        Ok(())
    }

    /// Fails unless the store can be reached, and would take a write.
    async fn ping(&self) -> Result<()>;

    /// Makes every write so far durable, as far as that is this process's job.
    async fn sync(&self) -> Result<()>;
}

/// Reads the JSON of an experiment's key, and calls the key damaged if it is anything else.
pub fn from_json<T: DeserializeOwned>(name: &ExperimentName, key: &Key, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|cause| StoreError::damaged(name, key, cause))
}

pub fn to_json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("stored documents have only text keys")
}
