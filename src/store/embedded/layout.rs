//! Where things lie in the embedded store. keyspace.md describes it.
//!
//! A name holds no control character, so a zero byte ends it.

use std::time::Instant;

use fjall::{Database, Keyspace, KeyspaceCreateOptions, KvSeparationOptions, OwnedWriteBatch, PersistMode};
use serde::{Deserialize, Serialize};

use crate::model::name::ExperimentName;
use crate::model::token::Token;
use crate::store::{Area, Durability, Key, Result, StoreError, from_json};

pub const FORMAT_KEY: &str = "format";
const DOCUMENTS: &[u8] = b"e:";
const MEMTABLE_BYTES: u64 = 16 << 20;

/// The byte after an experiment's name, which says what kind of entry follows.
pub mod tag {
    pub const STATE: u8 = b's';
    pub const MANIFEST: u8 = b'm';
    pub const CLIENT: u8 = b'c';
    pub const MARK: u8 = b'v';
    pub const COUNTERS: u8 = b'n';
    pub const JOURNAL: u8 = b'j';
    pub const ID_PAGE: u8 = b'i';
}

/// Entries are kept apart by how they are written.
pub struct Spaces {
    pub database: Database,
    pub durability: Durability,
    /// Small and rarely written: the format, documents, states and manifests.
    pub meta: Keyspace,
    /// Written and looked up at random: client ids and event marks.
    pub clients: Keyspace,
    /// Written in order: counters, the journal, and pages from internal ids back to client ids.
    pub log: Keyspace,
    /// Large values under a [`Key`].
    pub data: Keyspace,
}

/// What every step on an experiment needs, kept in memory.
#[derive(Debug, Clone, Copy)]
pub struct Head {
    pub state: State,
    pub counters: Counters,
    /// Not stored: a lease does not outlive its process.
    pub lease_until: Option<Instant>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub revision: Token,
    pub version: Token,
    pub lease: Option<Token>,
    /// Which of two places holds the rollups. The other holds the staged ones, so a swap moves nothing.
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
    pub fn lease_is_free(&self) -> bool {
        self.lease_until.is_none_or(|until| until <= Instant::now())
    }
}

impl Counters {
    pub fn to_bytes(self) -> Vec<u8> {
        [self.next_id.into(), self.journal_start, self.journal_end, self.journal_bytes]
            .map(u64::to_le_bytes)
            .concat()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let words: &[[u8; 8]; 4] = bytes.as_chunks().0.try_into().ok()?;
        let [next_id, journal_start, journal_end, journal_bytes] = words.map(u64::from_le_bytes);
        Some(Self { next_id: next_id.try_into().ok()?, journal_start, journal_end, journal_bytes })
    }
}

impl Spaces {
    pub fn open(database: Database, durability: Durability) -> Result<Self> {
        let plain = || KeyspaceCreateOptions::default().max_memtable_size(MEMTABLE_BYTES);
        Ok(Self {
            durability,
            meta: database.keyspace("meta", plain)?,
            clients: database.keyspace("clients", plain)?,
            log: database.keyspace("log", plain)?,
            data: database
                .keyspace("data", || plain().with_kv_separation(Some(KvSeparationOptions::default())))?,
            database,
        })
    }

    pub fn batch(&self) -> OwnedWriteBatch {
        self.database.batch().durability(Some(match self.durability {
            Durability::Second => PersistMode::Buffer,
            Durability::Always => PersistMode::SyncData,
        }))
    }

    pub fn names(&self) -> Result<Vec<ExperimentName>> {
        let mut names = Vec::new();
        for entry in self.meta.prefix(DOCUMENTS) {
            names.extend(String::from_utf8_lossy(&entry.key()?[DOCUMENTS.len()..]).parse::<ExperimentName>());
        }
        Ok(names)
    }

    pub fn load_head(&self, name: &ExperimentName) -> Result<Option<Head>> {
        let Some(state) = self.meta.get(entry_key(name, tag::STATE, &[]))? else { return Ok(None) };
        let key = Key::head("state");
        let counters = self.log.get(entry_key(name, tag::COUNTERS, &[]))?;
        let counters = counters.map_or(Some(Counters::default()), |bytes| Counters::from_bytes(&bytes));
        Ok(Some(Head {
            state: from_json(name, &key, &state)?,
            counters: counters
                .ok_or_else(|| StoreError::damaged(name, &key, "its counters are unreadable"))?,
            lease_until: None,
        }))
    }
}

pub fn document_key(name: &ExperimentName) -> Vec<u8> {
    [DOCUMENTS, name.as_bytes()].concat()
}

pub fn entry_key(name: &ExperimentName, tag: u8, rest: &[u8]) -> Vec<u8> {
    [name.as_bytes(), &[0, tag], rest].concat()
}

pub fn journal_key(name: &ExperimentName, position: u64) -> Vec<u8> {
    entry_key(name, tag::JOURNAL, &position.to_be_bytes())
}

pub fn area_prefix(name: &ExperimentName, side: bool, area: Area) -> Vec<u8> {
    let tag = match area {
        Area::Head => b'h',
        Area::Facts => b'f',
        Area::Rollups => b'0' + u8::from(side),
        Area::Staged => b'0' + u8::from(!side),
    };
    entry_key(name, tag, &[])
}

/// A value lies under this key with an empty `part`. A hash's fields, a set's members and the positions
/// of a list's runs are parts.
pub fn data_key(name: &ExperimentName, side: bool, key: &Key, part: &[u8]) -> Vec<u8> {
    [&area_prefix(name, side, key.area()), key.unstaged().as_bytes(), &[0], part].concat()
}

/// The least key above every one that starts with `prefix`, whose last byte is never 255.
pub fn after(prefix: &[u8]) -> Vec<u8> {
    let mut end = prefix.to_vec();
    end.last_mut().into_iter().for_each(|last| *last += 1);
    end
}

/// Several items in one value, each after its length.
pub fn pack<'a>(items: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut packed = Vec::new();
    for item in items {
        packed.extend((item.len() as u32).to_le_bytes());
        packed.extend(item);
    }
    packed
}

pub fn unpack(mut packed: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = packed.split_first_chunk()?;
        let (item, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        packed = rest;
        Some(item)
    })
}

/// The number that ends a key.
pub fn position(key: &[u8]) -> u64 {
    key.last_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
}
