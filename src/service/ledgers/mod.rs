//! A bounded cache of ledgers, which new blocks advance so that a report does not read its facts again.
//!
//! Readers share a ledger. One who must advance it while others read works on a copy, so a quick report
//! waits for a slow breakdown's loading, but not for its computation.

mod following;
mod joining;
mod links;
mod loading;
mod supposing;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use lru::LruCache;
use roaring::RoaringBitmap;
use tokio::sync::{
    Mutex, OwnedMutexGuard, OwnedRwLockReadGuard, OwnedRwLockWriteGuard, OwnedSemaphorePermit,
    RwLock, Semaphore,
};

use self::joining::Joining;
use self::links::CachedLinks;
use super::blocking;
use super::erasures::Erasures;
use super::error::{Error, Result};
use super::log::Log;
use super::reader::{Index, Reader, Span, State, consistently};
use crate::analysis::join::Matches;
use crate::analysis::ledger::Ledger;
use crate::analysis::roster::needs_conversions;
use crate::analysis::units::Units;
use crate::analysis::{KeptRanges, Study};
use crate::facts::manifest::{Collection, Extent, Manifest, Partition, Source};
use crate::model::experiment::Experiment;
use crate::model::name::ExperimentName;
use crate::model::slice::Slice;
use crate::model::time::Timestamp;
use crate::store::Snapshot;

/// Beside one experiment that is larger, the others may take a quarter as much as it does.
const BUDGET_BYTES: usize = 512 << 20;
/// What the ledgers that only earlier readers still hold may take together. Past it, a reader waits for them.
const SUPERSEDED_BYTES: usize = 512 << 20;

#[derive(Clone)]
pub struct Ledgers {
    reader: Reader,
    log: Log,
    erasures: Erasures,
    links: Arc<Mutex<CachedLinks>>,
    cache: Arc<parking_lot::Mutex<LruCache<ExperimentName, Entry>>>,
    /// A permit for each byte of [`SUPERSEDED_BYTES`].
    room_for_copies: Arc<Semaphore>,
}

#[derive(Default)]
struct Entry {
    /// Locked by one reader at a time, while they bring it up to date.
    cached: Arc<Mutex<Cached>>,
    bytes: usize,
}

/// A ledger, and the room that it takes once a copy has replaced it in the cache.
#[derive(Default)]
struct Shared {
    ledger: Ledger,
    kept: KeptRanges,
    room: OnceLock<OwnedSemaphorePermit>,
}

#[derive(Default)]
struct Cached {
    shared: Arc<RwLock<Shared>>,
    /// Whether the ledger holds the loaded blocks and nothing else: no events of a journal.
    is_settled: bool,
    sources: Vec<Source>,
    /// The ledger names KPIs by places, which a removal frees for other names.
    removals: u64,
    loaded: HashMap<(Source, Partition), Extent>,
    joining: Joining,
}

/// One state of an experiment, loaded for a slice.
pub struct Reading {
    pub state: State,
    /// The internal ids in the slice's segments, if it has any.
    pub members: Option<RoaringBitmap>,
    /// The internal ids that the team has left out of reports.
    pub excluded: RoaringBitmap,
    pub slice: Slice,
    shared: OwnedRwLockReadGuard<Shared>,
    /// `None` if the event log adds nothing.
    joined: Option<Arc<Ledger>>,
    /// Of the joined ledger's participants, in an experiment that has a `unit`.
    units: Option<Units>,
}

impl Reading {
    /// Of the experiment's own facts.
    fn new(
        state: State,
        members: Option<RoaringBitmap>,
        excluded: RoaringBitmap,
        slice: Slice,
        shared: OwnedRwLockReadGuard<Shared>,
    ) -> Self {
        Self {
            state,
            members,
            excluded,
            slice,
            shared,
            joined: None,
            units: None,
        }
    }

    pub fn experiment(&self) -> &Experiment {
        &self.state.snapshot.experiment
    }

    /// Lets go of the journal's events, which the ledger holds by now. Other readers may be waiting for
    /// their room.
    pub fn without_journal(mut self) -> Self {
        self.state.events = Default::default();
        self
    }

    /// Holds at least the facts that the slice needs, with the event log joined in.
    pub fn ledger(&self) -> &Ledger {
        self.joined.as_deref().unwrap_or(self.own_ledger())
    }

    /// The same without the event log, so that its participants are ids and not people.
    pub fn own_ledger(&self) -> &Ledger {
        &self.shared.ledger
    }

    pub fn is_joined(&self) -> bool {
        self.joined.is_some()
    }

    /// It copies the ledger, so it belongs on a thread that may block.
    pub fn with(mut self, matches: Matches) -> Self {
        let joined = self.own_ledger().with(&self.experiment().observed, matches);
        self.joined = Some(joined.into());
        self
    }

    /// Whoever the team has left out by one of their ids is left out under all.
    fn exclude_whole_people(&mut self) {
        if let Some(ledger) = &self.joined {
            let listed = &self.state.snapshot.experiment.observed.excluded_clients;
            self.excluded
                .extend(listed.iter().map(|&id| ledger.first_id(id)));
        }
    }

    /// It takes a pass over the participants, so it belongs on a thread that may block.
    pub fn study(&self) -> Study<'_> {
        let mut study = Study::with_units(
            self.experiment(),
            self.ledger(),
            self.units.as_ref(),
            &self.excluded,
            &self.slice,
            Timestamp::now(),
        );
        study.kept = self.shared.kept.clone();
        study
    }
}

impl Cached {
    /// The join stays, since it finds out for itself which seats and keys have changed.
    fn forget_ledger(&mut self) {
        self.joining.forget_result();
        *self = Self {
            joining: std::mem::take(&mut self.joining),
            ..Self::default()
        };
    }

    /// Whether the manifest can be what was loaded and more. The new blocks' checksums settle it.
    fn is_behind(&self, manifest: &Manifest) -> bool {
        let extends = |span: &Span| {
            let loaded = self.loaded.get(&(span.source, span.partition));
            loaded.is_some_and(|loaded| *loaded == span.to || loaded.blocks < span.to.blocks)
        };
        self.sources
            .iter()
            .copied()
            .eq(manifest.active().map(|(_, source, _)| source))
            && Span::active(manifest).filter(extends).count() == self.loaded.len()
    }

    fn reached(&self, span: &Span) -> Extent {
        self.loaded
            .get(&(span.source, span.partition))
            .copied()
            .unwrap_or_default()
    }

    fn missing(&self, snapshot: &Snapshot, excluded: &RoaringBitmap, slice: &Slice) -> Vec<Span> {
        let experiment = &snapshot.experiment;
        // Every day is read, since the whole experiment's alarms show beside any part of it.
        let wanted = |Partition { collection, .. }| match collection {
            Collection::Participations => true,
            Collection::Conversions(kpi) => {
                let name = &experiment.observed.kpi(kpi).name;
                needs_conversions(experiment, excluded, slice, name)
            }
            Collection::Exclusions
            | Collection::Corrections
            | Collection::People
            | Collection::Joined => false,
        };
        let spans = Span::active(&snapshot.manifest).filter(|span| wanted(span.partition));
        let rest = spans.map(|span| Span {
            from: self.reached(&span),
            ..span
        });
        rest.filter(|span| span.from != span.to).collect()
    }
}

impl Ledgers {
    pub fn new(reader: Reader, log: Log, erasures: Erasures) -> Self {
        Self {
            reader,
            log,
            erasures,
            links: Arc::default(),
            cache: Arc::new(LruCache::unbounded().into()),
            room_for_copies: Arc::new(Semaphore::new(SUPERSEDED_BYTES)),
        }
    }

    /// The experiment as it is now, with a ledger that holds what the slice needs.
    pub async fn read(&self, name: &ExperimentName, slice: &Slice) -> Result<Reading> {
        let read = || async {
            self.with_units(self.read_once(name, slice, true).await?)
                .await
        };
        self.forget_if_gone(name, consistently(read).await)
    }

    /// Like [`Self::read`], with nothing of the event log.
    pub async fn read_own(&self, name: &ExperimentName, slice: &Slice) -> Result<Reading> {
        let read = || self.read_once(name, slice, false);
        self.forget_if_gone(name, consistently(read).await)
    }

    async fn read_once(
        &self,
        name: &ExperimentName,
        slice: &Slice,
        joins: bool,
    ) -> Result<Reading> {
        let (mut cached, mut reading) = self.try_read(name, slice).await?;
        if joins {
            reading = self.join(&mut cached.joining, reading).await?;
        }
        self.resize(name, reading.own_ledger().bytes() + cached.joining.bytes());
        Ok(reading)
    }

    async fn with_units(&self, mut reading: Reading) -> Result<Reading> {
        let Some(values) = self
            .reader
            .unit_values(&reading.state, Index::Stored)
            .await?
        else {
            return Ok(reading);
        };
        let grouped = blocking(move || {
            reading.units = Some(values.finish(reading.ledger()));
            reading
        });
        Ok(grouped.await)
    }

    fn forget_if_gone<T>(&self, name: &ExperimentName, reading: Result<T>) -> Result<T> {
        if let Err(Error::UnknownExperiment(_)) = reading {
            self.remove(name);
        }
        reading
    }

    pub fn remove(&self, name: &ExperimentName) {
        self.cache.lock().pop(name);
    }

    async fn lock(&self, name: &ExperimentName) -> OwnedMutexGuard<Cached> {
        let entry = (self.cache.lock())
            .get_or_insert(name.clone(), Entry::default)
            .cached
            .clone();
        entry.lock_owned().await
    }

    /// Gives the experiment's cache too, still locked.
    async fn try_read(
        &self,
        name: &ExperimentName,
        slice: &Slice,
    ) -> Result<(OwnedMutexGuard<Cached>, Reading)> {
        // The lock comes first, so that the cache is never ahead of the state.
        let mut cached = self.lock(name).await;
        let state = self.reader.state(name).await?;
        let members = self.reader.members(&state, &slice.segments).await?;
        let excluded = self.reader.excluded(&state, Index::Stored).await?;
        let Snapshot {
            experiment,
            manifest,
            ..
        } = &state.snapshot;
        let removals = experiment.observed.removals;
        if !cached.is_behind(manifest) || cached.removals != removals {
            cached.forget_ledger();
            cached.removals = removals;
            cached.sources = manifest.active().map(|(_, source, _)| source).collect();
        }
        let slice = slice.clone();
        let spans = cached.missing(&state.snapshot, &excluded, &slice);
        if cached.is_settled && spans.is_empty() && state.events.is_empty() {
            let shared = cached.shared.clone().read_owned().await;
            if manifest
                .kpis()
                .into_iter()
                .all(|kpi| shared.ledger.has_feed(kpi.into()))
            {
                return Ok((
                    cached,
                    Reading::new(state, members, excluded, slice, shared),
                ));
            }
        }
        cached.is_settled = false;
        cached.joining.forget_result();
        let shared = self.writable(&mut cached).await;
        let (mut cached, mut shared) = self.load(cached, shared, &state.snapshot, spans).await?;
        let settled = blocking(move || {
            // If anything below fails, the cache stays empty.
            let next = std::mem::take(&mut *cached);
            shared.ledger.mention(state.snapshot.manifest.kpis());
            shared.ledger.settle(&state.events);
            *cached = next;
            cached.is_settled = state.events.is_empty();
            let reading = Reading::new(state, members, excluded, slice, shared.downgrade());
            (cached, reading)
        });
        Ok(settled.await)
    }

    /// The cached ledger if nobody reads it. Otherwise a copy takes its place, or without room for one,
    /// this waits for the readers.
    async fn writable(&self, cached: &mut Cached) -> OwnedRwLockWriteGuard<Shared> {
        if let Ok(unread) = cached.shared.clone().try_write_owned() {
            return unread;
        }
        let old = cached.shared.clone().read_owned().await;
        // However large a ledger is, there is room for one copy.
        let bytes = old.ledger.bytes().min(SUPERSEDED_BYTES) as u32;
        match self.room_for_copies.clone().try_acquire_many_owned(bytes) {
            Ok(room) => {
                let kept = old.kept.clone();
                let ledger = blocking(move || {
                    old.room.get_or_init(|| room);
                    old.ledger.clone()
                });
                cached.shared = Arc::new(RwLock::new(Shared {
                    ledger: ledger.await,
                    kept,
                    room: OnceLock::new(),
                }));
            }
            Err(_) => drop(old),
        }
        cached.shared.clone().write_owned().await
    }

    fn resize(&self, name: &ExperimentName, bytes: usize) {
        let mut cache = self.cache.lock();
        if let Some(entry) = cache.get_mut(name) {
            entry.bytes = bytes;
        }
        let mut total: usize = cache.iter().map(|(_, entry)| entry.bytes).sum();
        let largest = cache
            .iter()
            .map(|(_, entry)| entry.bytes)
            .max()
            .unwrap_or(0);
        // A look at a small experiment must not cost a large one its cache.
        let budget = BUDGET_BYTES.max(largest + largest / 4);
        while total > budget && cache.len() > 1 {
            total -= cache.pop_lru().map_or(0, |(_, entry)| entry.bytes);
        }
    }
}
