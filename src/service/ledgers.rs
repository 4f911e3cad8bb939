//! A bounded cache of ledgers, which new blocks advance so that a report does not read its facts again.

use std::collections::HashMap;
use std::sync::Arc;

use lru::LruCache;
use roaring::RoaringBitmap;
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::error::{Error, Result};
use super::{Engine, Index, Span, State, blocking, consistently, malformed};
use crate::analysis::Study;
use crate::analysis::ledger::Ledger;
use crate::facts::manifest::{Collection, Extent, Manifest, Partition, Source};
use crate::model::experiment::Experiment;
use crate::model::name::ExperimentName;
use crate::model::slice::Slice;
use crate::model::time::Timestamp;
use crate::store::{Snapshot, StoreError};

/// The ledger in use always stays, whatever its size.
const BUDGET_BYTES: usize = 512 << 20;

pub struct Ledgers(parking_lot::Mutex<LruCache<ExperimentName, Entry>>);

/// With its size in bytes.
type Entry = (Arc<Mutex<Cached>>, usize);

#[derive(Default)]
struct Cached {
    ledger: Ledger,
    sources: Vec<Source>,
    /// The ledger names KPIs by places, which a removal frees for other names.
    removals: u64,
    loaded: HashMap<(Source, Partition), Extent>,
}

/// One state of an experiment, loaded for a slice. Other readers of the experiment wait while it lives.
pub struct Reading {
    pub state: State,
    /// The internal ids in the slice's segments, if it has any.
    pub members: Option<RoaringBitmap>,
    /// The internal ids that the team has left out of reports.
    pub excluded: RoaringBitmap,
    pub slice: Slice,
    cached: OwnedMutexGuard<Cached>,
}

impl Reading {
    pub fn experiment(&self) -> &Experiment {
        &self.state.snapshot.experiment
    }

    /// Holds at least the facts that the slice needs.
    pub fn ledger(&self) -> &Ledger {
        &self.cached.ledger
    }

    /// It takes a pass over the participants, so it belongs on a thread that may block.
    pub fn study(&self) -> Study<'_> {
        Study::new(self.experiment(), self.ledger(), &self.excluded, &self.slice, Timestamp::now())
    }
}

impl Default for Ledgers {
    fn default() -> Self {
        Self(LruCache::unbounded().into())
    }
}

impl Ledgers {
    fn entry(&self, name: &ExperimentName) -> Arc<Mutex<Cached>> {
        self.0.lock().get_or_insert(name.clone(), Default::default).0.clone()
    }

    fn resize(&self, name: &ExperimentName, bytes: usize) {
        let mut cache = self.0.lock();
        cache.get_mut(name).into_iter().for_each(|entry| entry.1 = bytes);
        let mut total: usize = cache.iter().map(|(_, entry)| entry.1).sum();
        while total > BUDGET_BYTES && cache.len() > 1 {
            total -= cache.pop_lru().map_or(0, |(_, entry)| entry.1);
        }
    }

    pub fn remove(&self, name: &ExperimentName) {
        self.0.lock().pop(name);
    }
}

impl Cached {
    /// Whether the manifest can be what was loaded and more. The new blocks' checksums settle it.
    fn is_behind(&self, manifest: &Manifest) -> bool {
        let extends = |span: &Span| {
            let loaded = self.loaded.get(&(span.source, span.partition));
            loaded.is_some_and(|loaded| *loaded == span.to || loaded.blocks < span.to.blocks)
        };
        self.sources.iter().copied().eq(manifest.active().map(|(_, source, _)| source))
            && Span::active(manifest).filter(extends).count() == self.loaded.len()
    }

    fn reached(&self, span: &Span) -> Extent {
        self.loaded.get(&(span.source, span.partition)).copied().unwrap_or_default()
    }

    fn missing(&self, snapshot: &Snapshot, slice: &Slice) -> Vec<Span> {
        // Every day is read, since the whole experiment's alarms show beside any part of it.
        let wanted = |Partition { collection, .. }| match collection {
            Collection::Participations => true,
            Collection::Conversions(kpi) => {
                slice.kpis.is_empty() || slice.kpis.contains(&snapshot.experiment.observed.kpi(kpi).name)
            }
            Collection::Exclusions | Collection::Corrections => false,
        };
        let spans = Span::active(&snapshot.manifest).filter(|span| wanted(span.partition));
        let rest = spans.map(|span| Span { from: self.reached(&span), ..span });
        rest.filter(|span| span.from != span.to).collect()
    }
}

impl Engine {
    pub async fn reading(&self, name: &ExperimentName, slice: &Slice) -> Result<Reading> {
        let reading = consistently(|| self.try_reading(name, slice)).await;
        match &reading {
            Ok(reading) => self.ledgers.resize(name, reading.ledger().bytes()),
            Err(Error::UnknownExperiment(_)) => self.ledgers.remove(name),
            Err(_) => {}
        }
        reading
    }

    async fn try_reading(&self, name: &ExperimentName, slice: &Slice) -> Result<Reading> {
        // The lock comes first, so that the cache is never ahead of the state.
        let mut cached = self.ledgers.entry(name).lock_owned().await;
        let state = self.state(name).await?;
        let members = self.members(&state, &slice.segments).await?;
        let excluded = self.excluded(&state, Index::Stored).await?;
        let manifest = &state.snapshot.manifest;
        let removals = state.snapshot.experiment.observed.removals;
        if !cached.is_behind(manifest) || cached.removals != removals {
            *cached = Cached {
                removals,
                sources: manifest.active().map(|(_, source, _)| source).collect(),
                ..Cached::default()
            };
        }
        let spans = cached.missing(&state.snapshot, slice);
        let runs = match self.facts(&state.snapshot.experiment, spans.clone()).await {
            Err(Error::Store(damage @ StoreError::Damaged { .. })) => {
                // A reset, an erasure or a failover looks like damage to a reader who came before it.
                let was_warm = !std::mem::take(&mut *cached).loaded.is_empty();
                let moved = self.store.read(name, Vec::new()).await?.version != Some(state.snapshot.version);
                return Err(if was_warm || moved { Error::Moved } else { damage.into() });
            }
            runs => runs?,
        };
        let slice = slice.clone();
        blocking(move || {
            let Snapshot { experiment, manifest, .. } = &state.snapshot;
            let mut next = std::mem::take(&mut *cached);
            for run in runs {
                run.add_to(&mut next.ledger, experiment).map_err(|run| malformed(experiment, run))?;
            }
            next.loaded.extend(spans.iter().map(|span| ((span.source, span.partition), span.to)));
            next.ledger.mention(manifest.kpis());
            next.ledger.settle(&state.events);
            *cached = next;
            Ok(Reading { state, members, excluded, slice, cached })
        })
        .await
    }
}
