//! What every step on an experiment needs. It is kept in memory, so asking for it never waits for
//! the disk.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use lsm_tree::Slice;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::clients::alias_key;
use super::disk::Tree;
use super::fact_keys::FactKeys;
use super::layout::{EXPERIMENTS, entry_key, tag, under};
use crate::model::id::{LeaseId, Revision, RollupVersion, WriterId};
use crate::model::name::ExperimentName;
use crate::store::{Key, Result, StepOutcome, StoreError, Stream, from_json};

#[derive(Debug, Clone)]
pub struct Head {
    /// The experiment's document, as JSON.
    pub document: Slice,
    pub state: State,
    pub counters: Counters,
    /// Whether it may have aliases. While it has none, a new client costs no lookup among them.
    pub has_aliases: bool,
    pub fact_keys: FactKeys,
    /// When the lease expires. It is not stored, since a lease does not outlive its process.
    pub lease_until: Option<Instant>,
    /// A lock that is held while whole tables are dropped. Whoever takes the lease purges first,
    /// and so waits for that.
    pub dropping: Arc<Mutex<()>>,
    /// Each writer's last recorded batch. It is not stored, since a writer does not outlive its
    /// process.
    pub last_batches: Arc<HashMap<WriterId, Arc<LastBatch>>>,
}

/// What a batch gave, in case it is sent again.
#[derive(Debug)]
pub struct LastBatch {
    pub sequence: u64,
    pub outcomes: Vec<StepOutcome>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub revision: Revision,
    pub version: RollupVersion,
    pub lease: Option<LeaseId>,
    /// Which of two places holds the rollups. The other holds the staged ones, so a swap moves
    /// nothing.
    pub side: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Counters {
    pub next_id: u32,
    pub journal_start: u64,
    pub journal_end: u64,
    pub journal_bytes: u64,
}

impl Head {
    /// The head of an experiment that a commit is about to create.
    pub fn blank() -> Self {
        Self {
            document: Slice::empty(),
            state: State {
                revision: Revision::random(),
                version: RollupVersion::random(),
                lease: None,
                side: false,
            },
            counters: Counters::default(),
            has_aliases: false,
            fact_keys: FactKeys::default(),
            lease_until: None,
            dropping: Arc::default(),
            last_batches: Arc::default(),
        }
    }

    /// Every experiment's and stream's head. One that is damaged does not keep the others from being used.
    pub fn load_all(tree: &Tree) -> Result<HashMap<ExperimentName, Result<Self>>> {
        let mut heads = HashMap::default();
        for entry in tree.range(under(EXPERIMENTS)) {
            let (key, document) = entry?;
            let name = String::from_utf8_lossy(&key[EXPERIMENTS.len()..]);
            let stream = Stream::named(&name).map(Stream::name);
            if let Some(name) = stream.or(name.parse().ok()) {
                let head = Self::load(tree, &name, &document);
                heads.insert(name, head);
            }
        }
        Ok(heads)
    }

    fn load(tree: &Tree, name: &ExperimentName, document: &[u8]) -> Result<Self> {
        let key = Key::head("state");
        let state = tree.get(&entry_key(name, tag::STATE, &[]))?;
        let counters = tree.get(&entry_key(name, tag::COUNTERS, &[]))?;
        let first_alias = tree.range(under(&alias_key(name, &[]))).next();
        Ok(Self {
            has_aliases: first_alias.is_some(),
            document: document.into(),
            state: from_json(name, &key, state.as_deref().unwrap_or_default())?,
            counters: Counters::from_bytes(counters.as_deref().unwrap_or_default())
                .ok_or_else(|| StoreError::damaged(name, &key, "its counters are unreadable"))?,
            fact_keys: FactKeys::default(),
            lease_until: None,
            dropping: Arc::default(),
            last_batches: Arc::default(),
        })
    }

    pub fn lease_is_free(&self) -> bool {
        self.lease_until.is_none_or(|until| until <= Instant::now())
    }
}

impl Counters {
    pub fn to_bytes(self) -> Vec<u8> {
        [
            self.next_id.into(),
            self.journal_start,
            self.journal_end,
            self.journal_bytes,
        ]
        .map(u64::to_le_bytes)
        .concat()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let words: &[[u8; 8]; 4] = bytes.as_chunks().0.try_into().ok()?;
        let [next_id, journal_start, journal_end, journal_bytes] = words.map(u64::from_le_bytes);
        Some(Self {
            next_id: next_id.try_into().ok()?,
            journal_start,
            journal_end,
            journal_bytes,
        })
    }
}
