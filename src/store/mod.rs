//! Storage: one narrow trait, on an embedded database and on Redis.
//!
//! A store knows two things: "look up or allocate, then append" and "compare, then write". Every other
//! rule lives above it.

mod commit;
pub mod embedded;
mod key;
mod location;
pub mod redis;

use std::ops::Range;

use async_trait::async_trait;
use serde::de::DeserializeOwned;

pub use commit::{Guard, LEASE_TIME, LeaseGuard, Write};
pub use key::{Area, Figure, Key};
pub use location::{Durability, Location, Options, Prefix};

use crate::facts::journal::Sticky;
use crate::facts::manifest::Manifest;
use crate::model::experiment::Experiment;
use crate::model::fact::{EventHash, EventMark};
use crate::model::name::{ClientId, ExperimentName};
use crate::model::token::Token;

/// The storage format that this release writes. keyspace.md describes it.
pub const FORMAT: u32 = 2;

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    /// It may work later. A write that failed this way may have happened.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    #[error("the key {key} is damaged: {cause}")]
    Damaged { key: String, cause: String },
    /// The store cannot be used as it is, and the message says what to do.
    #[error("{0}")]
    Unusable(String),
}

impl StoreError {
    pub fn damaged(name: &ExperimentName, key: &Key, cause: impl ToString) -> Self {
        Self::Damaged { key: key.spell(name, false), cause: cause.to_string() }
    }
}

#[async_trait]
pub trait Store: Send + Sync {
    /// In order. It may name an experiment that is being created or has just been deleted.
    async fn names(&self) -> Result<Vec<ExperimentName>>;

    async fn experiment(&self, name: &ExperimentName) -> Result<Option<Experiment>>;

    /// Cheap enough to ask of every experiment every few seconds.
    async fn backlog(&self, name: &ExperimentName) -> Result<Backlog>;

    /// Applies the batch's steps in order and in one atomic move, and gives one outcome for each.
    /// Sending a batch again changes nothing and gives the same outcomes.
    async fn append(&self, name: &ExperimentName, batch: &Batch) -> Result<Appended>;

    /// One consistent state, with the journal's entries up to the first that passes `journal_bytes`.
    async fn snapshot(&self, name: &ExperimentName, journal_bytes: u64) -> Result<Option<Snapshot>>;

    /// Reads in one pipeline, but not atomically.
    async fn read(&self, name: &ExperimentName, reads: Vec<Read>) -> Result<Readout>;

    /// A page of a hash, from the start or from an earlier page's cursor. Fields may repeat.
    async fn scan(&self, name: &ExperimentName, key: &Key, cursor: Option<Vec<u8>>) -> Result<Page>;

    /// Makes all the writes if the guard holds, and says whether it did.
    async fn commit(&self, name: &ExperimentName, guard: Guard, writes: Vec<Write>) -> Result<bool>;

    /// The keys that exist in an area, in order.
    async fn keys(&self, name: &ExperimentName, area: Area) -> Result<Vec<Key>>;

    /// Removes something too large for one commit, bit by bit while `lease` is held. Says whether it
    /// was held to the end.
    async fn purge(&self, name: &ExperimentName, lease: Token, what: Purge) -> Result<bool>;

    async fn clients(&self, name: &ExperimentName, ids: &[ClientId]) -> Result<Vec<Option<Client>>>;

    /// The clients whose internal ids lie in any of the ranges, in the ranges' order and then by id.
    async fn client_ids(&self, name: &ExperimentName, ranges: &[Range<u32>]) -> Result<Vec<(u32, ClientId)>>;

    /// Whether the store has each of these marks of live conversions.
    async fn marks(&self, name: &ExperimentName, marks: &[EventMark]) -> Result<Vec<bool>>;

    /// Reads every file that this process keeps the store in, and fails if one is damaged.
    async fn check_files(&self) -> Result<()> {
        Ok(())
    }

    /// Fails unless the store can be reached, and would take a write.
    async fn ping(&self) -> Result<()>;

    /// Makes every write so far durable, as far as that is this process's job.
    async fn sync(&self) -> Result<()>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Client {
    pub id: u32,
    pub sticky: Sticky,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Backlog {
    pub journal_bytes: u64,
    /// A lease expired without being released, so its work may be half done.
    pub abandoned: bool,
}

#[derive(Debug, Clone)]
pub struct Snapshot {
    pub experiment: Experiment,
    /// Changes whenever the manifest or a rollup does.
    pub version: Token,
    pub manifest: Manifest,
    /// Oldest first.
    pub journal: Vec<Vec<u8>>,
    /// Every internal id in use is below it.
    pub next_id: u32,
}

#[derive(Debug, Clone)]
pub struct Batch {
    /// A writer has one batch in flight an experiment, and numbers them upward.
    pub writer: Token,
    pub sequence: u64,
    /// Of the experiment as the steps were decided.
    pub revision: Token,
    pub steps: Vec<Step>,
}

impl Batch {
    /// Keeps a script's arguments well within the 8,000 that Lua can unpack.
    pub const MOST_STEPS: usize = 1000;
}

#[derive(Debug, Clone)]
pub struct Step {
    pub client: ClientId,
    pub action: Action,
    /// For the journal, if the step is recorded.
    pub record: Vec<u8>,
}

#[derive(Debug, Clone, Copy)]
pub enum Action {
    /// Gives an unknown client an id and this sticky byte. With `readmit`, an excluded one gets it too.
    Arrive { sticky: Sticky, readmit: bool },
    /// Recorded for a participant, unless they had this event before.
    Convert { event: Option<EventHash> },
    /// Records nothing.
    Look,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Appended {
    Done(Vec<Outcome>),
    /// The experiment has another revision, or is gone.
    Stale,
    /// No internal ids are left.
    Full,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Outcome {
    /// After the step.
    pub sticky: Sticky,
    pub recorded: bool,
}

/// No stored value is empty, so empty bytes stand for an absent one.
#[derive(Debug, Clone)]
pub enum Read {
    /// Gives one value.
    Value(Key),
    /// Gives the items that a list has in this range.
    Items(Key, Range<u64>),
    /// Gives one value for each field.
    Fields(Key, Vec<Vec<u8>>),
    /// Gives a set's members.
    Members(Key),
}

#[derive(Debug)]
pub struct Readout {
    /// One for each read.
    pub values: Vec<Vec<Vec<u8>>>,
    /// The version after the last read. If a snapshot had it too, all reads belong to that snapshot.
    pub version: Option<Token>,
}

#[derive(Debug, Default)]
pub struct Page {
    pub fields: Vec<(Vec<u8>, Vec<u8>)>,
    pub next: Option<Vec<u8>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purge {
    Rollups,
    /// What was staged and never swapped in, or was swapped out.
    Staged,
    Journal,
    /// Client ids, sticky bytes and event marks.
    Clients,
    /// Client ids that were written at or above the next id.
    UncommittedClients,
}

fn check_format(found: &str) -> Result<()> {
    if found.parse().is_ok_and(|format: u32| (1..=FORMAT).contains(&format)) {
        return Ok(());
    }
    Err(StoreError::Unusable(format!(
        "the store has format {found}, and this release of Splitmap reads format {FORMAT}; upgrade Splitmap"
    )))
}

pub fn from_json<T: DeserializeOwned>(name: &ExperimentName, key: &Key, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|cause| StoreError::damaged(name, key, cause))
}

pub fn to_json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("stored documents have only text keys")
}
