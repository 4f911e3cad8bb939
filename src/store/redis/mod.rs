//! The Redis store. Lua makes its steps atomic, and each may be sent twice without harm.

mod append;
mod aside;
mod commands;
mod commit;
mod connect;
mod documents;
mod endpoint;
mod format;
mod link;
mod masters;
mod names;
mod overflow;
mod preflight;
mod purge;
mod read;
mod snapshot;
mod stream;
mod survey;

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use lru::LruCache;
use parking_lot::Mutex;
use redis::{RedisError, cmd};

pub use self::endpoint::Endpoint;
use self::format::NewerFormat;
pub use self::link::Link;
pub use self::preflight::unreachable;
use super::{
    Appended, Area, Backlog, Batch, Batching, Client, Document, DocumentKind, DocumentWrite, Guard,
    JournalPiece, Key, Options, Page, Prefix, Purge, Read, Readout, Result, Snapshot, Store,
    StoreError, Stream, StreamBatch, Surveyed, Write, stored,
};
use crate::model::experiment::Experiment;
use crate::model::fact::EventMark;
use crate::model::id::{CommitId, LeaseId, Revision};
use crate::model::name::{ClientId, DocumentName, ExperimentName};

/// How many leases, and how many missing experiments, a process keeps track of.
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

pub struct Redis {
    prefix: Prefix,
    /// The connection for what a tracking request waits on, which must not queue behind a report's
    /// megabytes.
    quick: Link,
    /// The connection for everything else.
    bulk: Link,
    /// For each lease that this process has lately held, its last acknowledged commit.
    last_steps: Mutex<LruCache<LeaseId, CommitId>>,
    /// For each name whose experiment was not found, when that began.
    missing_since: Mutex<LruCache<ExperimentName, Instant>>,
    newer_format: Arc<NewerFormat>,
}

impl From<RedisError> for StoreError {
    fn from(error: RedisError) -> Self {
        format::refusal(&error).unwrap_or_else(|| Self::Unavailable(error.to_string()))
    }
}

impl Redis {
    pub async fn open(url: &str, options: &Options) -> Result<Self> {
        let endpoint: Endpoint = url
            .parse()
            .map_err(|error| StoreError::Unusable(format!("{error}")))?;
        let failed = |error| unreachable(&endpoint, &error);
        let link = async |seconds| {
            Link::open(&endpoint, Duration::from_secs(seconds))
                .await
                .map_err(failed)
        };
        let store = Self {
            prefix: options.prefix.clone(),
            quick: link(2).await?,
            bulk: link(30).await?,
            last_steps: Mutex::new(LruCache::new(REMEMBERED)),
            missing_since: Mutex::new(LruCache::new(REMEMBERED)),
            newer_format: Arc::default(),
        };
        let warnings = preflight::check(&endpoint, store.masters_info().await)?;
        store.claim(options.must_exist).await?;
        store.watch_format();
        for warning in warnings {
            tracing::warn!("{warning}");
        }
        Ok(store)
    }

    fn shared_key(&self, key: &str) -> String {
        [self.prefix.as_str(), ":", key].concat()
    }

    fn key(&self, name: &ExperimentName, key: &Key) -> String {
        self.shared_key(&key.spell(name, self.quick.is_cluster()))
    }

    fn head_key(&self, name: &ExperimentName, part: &str) -> String {
        self.key(name, &Key::head(part))
    }

    /// The last key of a guarded script on an experiment.
    fn experiment_format_key(&self, name: &ExperimentName) -> Result<String> {
        self.format_key(self.head_key(name, "format"))
    }

    /// The set that lists an area's keys, so that none is ever found by pattern.
    fn registry(&self, name: &ExperimentName, area: Area) -> Option<String> {
        let part = match area {
            Area::Head => return None,
            Area::Facts => "partitions",
            Area::Rollups => "rollups",
            Area::Staged => "staged",
        };
        Some(self.head_key(name, part))
    }

    /// An area's keys in order, with the strings of the index's large fields among them.
    async fn registered(&self, name: &ExperimentName, area: Area) -> Result<Vec<Key>> {
        let Some(registry) = self.registry(name, area) else {
            return Ok(Vec::new());
        };
        let mut keys: Vec<String> = self.bulk.query(cmd("SMEMBERS").arg(registry)).await?;
        keys.sort();
        Ok(keys
            .into_iter()
            .map(Key::from_spelling)
            .map(|key| {
                if area == Area::Staged {
                    key.staged()
                } else {
                    key
                }
            })
            .collect())
    }
}

#[async_trait]
impl Store for Redis {
    async fn names(&self) -> Result<Vec<ExperimentName>> {
        let names: Vec<String> = self
            .quick
            .query(cmd("SMEMBERS").arg(self.shared_key("e")))
            .await?;
        let mut names: Vec<ExperimentName> =
            names.iter().filter_map(|name| name.parse().ok()).collect();
        names.sort();
        Ok(names)
    }

    async fn experiment(&self, name: &ExperimentName) -> Result<Option<Experiment>> {
        let key = self.key(name, &Key::experiment());
        let document: Option<Vec<u8>> = self
            .quick
            .query(cmd("HGET").arg(key).arg("document"))
            .await?;
        let experiment = document
            .map(|bytes| stored::decode(name, &bytes))
            .transpose();
        if experiment.is_err() {
            // What a later format holds is not damage.
            self.check_current_format().await?;
        }
        experiment
    }

    async fn backlog(&self, name: &ExperimentName) -> Result<Backlog> {
        self.read_backlog(name).await
    }

    async fn append_all(&self, batches: Vec<(ExperimentName, Batch)>) -> Vec<Result<Appended>> {
        self.run_appends(&batches).await
    }

    /// Redis works on one call at a time, so more batches would only be smaller ones. On Cluster a
    /// script has one slot, and a master that hangs must not hold up the others' answers.
    fn batching(&self) -> Batching {
        Batching {
            in_flight: 1,
            together: !self.quick.is_cluster(),
        }
    }

    async fn append_to_stream(&self, stream: Stream, batch: &StreamBatch) -> Result<bool> {
        self.run_stream_append(stream, batch).await
    }

    async fn journal_piece(&self, stream: Stream, from: u64) -> Result<Option<JournalPiece>> {
        self.read_journal_piece(stream, from).await
    }

    async fn snapshot(
        &self,
        name: &ExperimentName,
        journal_bytes: u64,
    ) -> Result<Option<Snapshot>> {
        self.read_snapshot(name, journal_bytes).await
    }

    async fn read(&self, name: &ExperimentName, reads: Vec<Read>) -> Result<Readout> {
        self.read_keys(name, &reads).await
    }

    async fn scan(
        &self,
        name: &ExperimentName,
        key: &Key,
        cursor: Option<Vec<u8>>,
    ) -> Result<Page> {
        self.read_page(name, key, cursor).await
    }

    async fn commit(
        &self,
        name: &ExperimentName,
        guard: Guard,
        writes: Vec<Write>,
    ) -> Result<bool> {
        self.run_commit(name, guard, writes).await
    }

    async fn keys(&self, name: &ExperimentName, area: Area) -> Result<Vec<Key>> {
        let mut keys = self.registered(name, area).await?;
        keys.retain(|key| !overflow::is_overflow(key));
        Ok(keys)
    }

    async fn purge(&self, name: &ExperimentName, lease: LeaseId, what: Purge) -> Result<bool> {
        self.run_purge(name, lease, what).await
    }

    async fn clients(
        &self,
        name: &ExperimentName,
        ids: &[ClientId],
    ) -> Result<Vec<Option<Client>>> {
        self.read_clients(name, ids).await
    }

    async fn survey(
        &self,
        experiments: &[(ExperimentName, Option<Revision>)],
        ids: &[ClientId],
    ) -> Result<Vec<Result<Surveyed>>> {
        self.run_survey(experiments, ids).await
    }

    async fn client_ids(
        &self,
        name: &ExperimentName,
        ranges: &[Range<u32>],
    ) -> Result<Vec<(u32, ClientId)>> {
        self.read_client_ids(name, ranges).await
    }

    async fn marks(&self, name: &ExperimentName, marks: &[EventMark]) -> Result<Vec<bool>> {
        if marks.is_empty() {
            return Ok(Vec::new());
        }
        let key = Key::head("events");
        let mut ask = cmd("SMISMEMBER");
        ask.arg(self.key(name, &key));
        for mark in marks {
            ask.arg(&mark[..]);
        }
        self.bulk
            .query(&ask)
            .await
            .map_err(|error| read::blame(name, &key, error))
    }

    async fn document(&self, kind: DocumentKind, name: &DocumentName) -> Result<Option<Document>> {
        self.read_document(kind, name).await
    }

    async fn documents(
        &self,
        kind: DocumentKind,
        after: Option<&DocumentName>,
        limit: usize,
    ) -> Result<Vec<Document>> {
        self.list_documents(kind, after, limit).await
    }

    async fn commit_document(&self, kind: DocumentKind, write: DocumentWrite) -> Result<bool> {
        self.write_document(kind, &write).await
    }

    async fn ping(&self) -> Result<()> {
        self.check_writable().await?;
        // The two connections come back one by one, and a request may need either.
        self.bulk.check_connected()?;
        self.check_current_format().await
    }

    async fn sync(&self) -> Result<()> {
        Ok(())
    }
}
