//! The embedded store: a folder that one process owns. One thread makes every change, which makes
//! steps atomic. No thread that answers requests ever touches the disk. No other release can
//! upgrade the folder meanwhile, so its format is checked only when it is opened.

mod append;
mod clients;
mod commit;
mod disk;
mod documents;
mod fact_keys;
mod head;
mod layout;
mod purge;
mod read;
mod stream;
#[cfg(test)]
mod tests;
mod writer;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use foldhash::HashMap;
use parking_lot::RwLock;

use self::disk::{Changes, Folder, Tree};
use self::head::Head;
use self::layout::{entry_key, tag};
use self::writer::{Group, Writer};
use super::{
    Appended, Area, Backlog, Batch, Batching, Client, Document, DocumentKind, DocumentWrite, Guard,
    JournalPiece, Key, Options, Page, Purge, Read, Readout, Result, Snapshot, Store, StoreError,
    Stream, StreamBatch, Surveyed, Write, stored,
};
use crate::model::experiment::Experiment;
use crate::model::fact::EventMark;
use crate::model::id::{LeaseId, Revision};
use crate::model::name::{ClientId, DocumentName, ExperimentName};

pub struct Embedded {
    data: Arc<Data>,
    /// The thread that makes changes, unless the store is open for reading alone.
    writer: Option<Writer>,
}

/// What readers and the writer share.
struct Data {
    tree: Tree,
    /// Each experiment's head. It is never locked while the disk is used.
    heads: RwLock<HashMap<ExperimentName, Result<Head>>>,
    /// A lock that is exclusive while a group is applied. A reader who shares it sees the tree and
    /// the heads agree.
    applying: RwLock<()>,
    _folder: Folder,
}

impl Data {
    fn load(folder: Folder, tree: Tree) -> Result<Arc<Self>> {
        let heads = RwLock::new(Head::load_all(&tree)?);
        Ok(Arc::new(Self {
            tree,
            heads,
            applying: RwLock::default(),
            _folder: folder,
        }))
    }

    fn head(&self, name: &ExperimentName) -> Result<Option<Head>> {
        self.heads.read().get(name).cloned().transpose()
    }

    fn apply(&self, changes: Changes, changed: HashMap<ExperimentName, Option<Head>>) {
        let _applying = self.applying.write();
        self.tree.apply(changes);
        let mut heads = self.heads.write();
        for (name, head) in changed {
            match head {
                Some(head) => heads.insert(name, Ok(head)),
                None => heads.remove(&name),
            };
        }
    }
}

impl Embedded {
    pub fn open(path: &Path, options: &Options) -> Result<Self> {
        opening(path, || {
            let folder = Folder::lock(path, options.must_exist)?;
            let (tree, recorder) = folder.open(options)?;
            let data = Data::load(folder, tree)?;
            Ok(Self {
                writer: Some(Writer::start(data.clone(), recorder)?),
                data,
            })
        })
    }

    /// Opens what can be read of a store that may be damaged, for reading alone. If its latest
    /// writes are lost, it also gives the damage that took them.
    pub fn salvage(path: &Path) -> Result<(Self, Option<StoreError>)> {
        opening(path, || {
            let folder = Folder::lock(path, true)?;
            let (tree, damage) = folder.salvage()?;
            Ok((
                Self {
                    data: Data::load(folder, tree)?,
                    writer: None,
                },
                damage,
            ))
        })
    }

    fn writer(&self) -> Result<&Writer> {
        self.writer
            .as_ref()
            .ok_or_else(|| StoreError::Unavailable("it is open for reading alone".into()))
    }

    /// Reads away from the threads that answer requests.
    async fn blocking<T: Send + 'static>(
        &self,
        name: &ExperimentName,
        work: impl FnOnce(&Data, &ExperimentName) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let data = self.data.clone();
        let name = name.clone();
        off_thread(move || work(&data, &name)).await
    }
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| StoreError::Unavailable(error.to_string()))?
}

/// Opens a store, and makes every failure say which folder is unusable, since waiting would not
/// help.
fn opening<T>(path: &Path, open: impl FnOnce() -> Result<T>) -> Result<T> {
    open().map_err(|error| match error {
        StoreError::Unavailable(cause) => StoreError::Unusable(format!(
            "cannot open the store in {}: {cause}",
            path.display()
        )),
        other => other,
    })
}

/// Starts a thread that the store cannot do without. If it panics the process exits, so that a
/// supervisor restarts it.
fn spawn_vital(name: &'static str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    std::thread::Builder::new()
        .name(name.into())
        .spawn(move || {
            if catch_unwind(AssertUnwindSafe(work)).is_err() {
                tracing::error!("stopping, since the thread {name} failed");
                std::process::exit(1);
            }
        })?;
    Ok(())
}

#[async_trait]
impl Store for Embedded {
    async fn names(&self) -> Result<Vec<ExperimentName>> {
        let mut names: Vec<_> = self.data.heads.read().keys().cloned().collect();
        names.retain(|name| Stream::named(name).is_none());
        names.sort();
        Ok(names)
    }

    async fn experiment(&self, name: &ExperimentName) -> Result<Option<Experiment>> {
        self.data
            .head(name)?
            .map(|head| stored::decode(name, &head.document))
            .transpose()
    }

    async fn backlog(&self, name: &ExperimentName) -> Result<Backlog> {
        Ok(self
            .data
            .head(name)?
            .map_or_else(Backlog::default, |head| Backlog {
                journal_bytes: head.counters.journal_bytes,
                abandoned: head.state.lease.is_some() && head.lease_is_free(),
            }))
    }

    async fn append_all(&self, batches: Vec<(ExperimentName, Batch)>) -> Vec<Result<Appended>> {
        let count = batches.len();
        let append = move |group: &mut Group| {
            let results = batches
                .iter()
                .map(|(name, batch)| group.append(name, batch));
            Ok(results.collect::<Vec<_>>())
        };
        let logged = async { self.writer()?.run(None, append).await };
        logged.await.unwrap_or_else(|error| vec![Err(error); count])
    }

    /// A batch that waited for the one before it would miss the next sync.
    fn batching(&self) -> Batching {
        Batching {
            in_flight: 4,
            together: true,
        }
    }

    async fn append_to_stream(&self, stream: Stream, batch: &StreamBatch) -> Result<bool> {
        let batch = batch.clone();
        self.writer()?
            .run(None, move |group| {
                group.append_to_stream(&stream.name(), batch)
            })
            .await
    }

    async fn journal_piece(&self, stream: Stream, from: u64) -> Result<Option<JournalPiece>> {
        let name = stream.name();
        match self.data.journal_bounds(&name)? {
            Some(bounds) if from.max(bounds.start) < bounds.end => {
                self.blocking(&name, move |data, name| data.journal_piece(name, from))
                    .await
            }
            bounds => Ok(bounds),
        }
    }

    async fn snapshot(
        &self,
        name: &ExperimentName,
        journal_bytes: u64,
    ) -> Result<Option<Snapshot>> {
        self.blocking(name, move |data, name| data.snapshot(name, journal_bytes))
            .await
    }

    async fn read(&self, name: &ExperimentName, reads: Vec<Read>) -> Result<Readout> {
        self.blocking(name, move |data, name| data.read_all(name, &reads))
            .await
    }

    async fn scan(
        &self,
        name: &ExperimentName,
        key: &Key,
        cursor: Option<Vec<u8>>,
    ) -> Result<Page> {
        let Some(head) = self.data.head(name)? else {
            return Ok(Page::default());
        };
        let key = key.clone();
        self.blocking(name, move |data, name| {
            data.scan(name, head.state.side, &key, cursor)
        })
        .await
    }

    async fn commit(
        &self,
        name: &ExperimentName,
        guard: Guard,
        writes: Vec<Write>,
    ) -> Result<bool> {
        let owner = name.clone();
        self.writer()?
            .run(Some(name), move |group| group.commit(&owner, guard, writes))
            .await
    }

    async fn keys(&self, name: &ExperimentName, area: Area) -> Result<Vec<Key>> {
        let Some(head) = self.data.head(name)? else {
            return Ok(Vec::new());
        };
        self.blocking(name, move |data, name| {
            let look = || data.keys(name, head.state.side, area);
            match area {
                Area::Facts => head.fact_keys.list(look),
                _ => look(),
            }
        })
        .await
    }

    async fn purge(&self, name: &ExperimentName, lease: LeaseId, what: Purge) -> Result<bool> {
        self.run_purge(name, lease, what).await
    }

    async fn clients(
        &self,
        name: &ExperimentName,
        ids: &[ClientId],
    ) -> Result<Vec<Option<Client>>> {
        let ids = ids.to_vec();
        self.blocking(name, move |data, name| data.clients(name, &ids))
            .await
    }

    async fn survey(
        &self,
        experiments: &[(ExperimentName, Option<Revision>)],
        ids: &[ClientId],
    ) -> Result<Vec<Result<Surveyed>>> {
        let data = self.data.clone();
        let experiments = experiments.to_vec();
        let ids = ids.to_vec();
        off_thread(move || {
            let each = experiments.iter();
            Ok(each
                .map(|(name, had)| data.survey(name, *had, &ids))
                .collect())
        })
        .await
    }

    async fn client_ids(
        &self,
        name: &ExperimentName,
        ranges: &[Range<u32>],
    ) -> Result<Vec<(u32, ClientId)>> {
        let ranges = ranges.to_vec();
        self.blocking(name, move |data, name| data.client_ids(name, &ranges))
            .await
    }

    async fn marks(&self, name: &ExperimentName, marks: &[EventMark]) -> Result<Vec<bool>> {
        let keys: Vec<_> = marks
            .iter()
            .map(|mark| entry_key(name, tag::MARK, mark))
            .collect();
        self.blocking(name, move |data, _| {
            keys.iter()
                .map(|key| Ok(data.tree.get(key)?.is_some()))
                .collect()
        })
        .await
    }

    async fn document(&self, kind: DocumentKind, name: &DocumentName) -> Result<Option<Document>> {
        let data = self.data.clone();
        let name = name.clone();
        off_thread(move || data.document(kind, &name)).await
    }

    async fn documents(
        &self,
        kind: DocumentKind,
        after: Option<&DocumentName>,
        limit: usize,
    ) -> Result<Vec<Document>> {
        let data = self.data.clone();
        let after = after.map(DocumentName::to_string).unwrap_or_default();
        off_thread(move || data.documents(kind, &after, limit)).await
    }

    async fn commit_document(&self, kind: DocumentKind, write: DocumentWrite) -> Result<bool> {
        self.writer()?
            .run(None, move |group| group.commit_document(kind, &write))
            .await
    }

    async fn check_files(&self) -> Result<()> {
        let data = self.data.clone();
        off_thread(move || data.tree.check_files()).await
    }

    /// It takes its turn among the writes, so it also waits for as long as they would.
    async fn ping(&self) -> Result<()> {
        self.writer()?
            .run(None, |group| group.writable.clone())
            .await
    }

    async fn sync(&self) -> Result<()> {
        let synced = self.writer()?.run(None, |group| {
            group.sync = true;
            Ok(())
        });
        synced.await
    }
}
