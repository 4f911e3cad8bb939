//! Keeps a judgement of each experiment. Nodes share them through the store, so that one report serves all.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::timeout_at;
use xxhash_rust::xxh3::xxh3_128;

use super::judgement::Judgement;
use super::tracked::{Tracked, events_read};
use super::{Millis, document, now};
use crate::metrics::METRICS;
use crate::model::experiment::Experiment;
use crate::model::name::ExperimentName;
use crate::service::documents::Documents;
use crate::service::error::{Error, Result};
use crate::service::log::Log;
use crate::service::reports::Reports;
use crate::service::{Parts, blocking};
use crate::store::{DocumentKind, Store, to_json};

/// How long the list waits for reports. Those that take longer finish for its next reader.
const LONGEST_WAIT: Duration = Duration::from_millis(400);
/// Reports at a time: the small ones pass a large one, and tracking keeps most of the processors.
const REPORTS_AT_ONCE: usize = 2;
/// A report that outlasted that wait is not made again until this many times as long has passed.
const REST: Millis = 20;

/// The service for experiments' latest judgements.
#[derive(Clone)]
pub struct Watcher {
    store: Arc<dyn Store>,
    log: Log,
    reports: Reports,
    /// Read as any JSON, since one that this release cannot use is just made again.
    stored: Documents<Value>,
    slots: Arc<Mutex<HashMap<ExperimentName, Arc<Slot>>>>,
    turns: Arc<Semaphore>,
}

#[derive(Default)]
struct Slot {
    last: Mutex<Option<Arc<Judgement>>>,
    /// Held by whoever brings it up to date.
    updating: tokio::sync::Mutex<()>,
}

/// What is known of an experiment.
#[derive(Default)]
pub struct Latest {
    /// `None` until its first report under these settings is done.
    pub judgement: Option<Arc<Judgement>>,
    /// Nothing has happened since.
    pub is_current: bool,
}

/// Who wants a judgement, and so how old a one will do.
#[derive(Clone, Copy)]
pub(super) enum Asker {
    List,
    /// The job, with the time between its rounds.
    Job(Duration),
}

impl Asker {
    fn waits_after(self, last: &Judgement) -> Millis {
        let was_slow = Duration::from_millis(last.took) > LONGEST_WAIT;
        let rest = if was_slow { last.took * REST } else { 0 };
        let pause = match self {
            Self::List => Duration::ZERO,
            // Another node's round has just been here.
            Self::Job(interval) => interval / 2,
        };
        rest.max(pause.as_millis() as Millis)
    }
}

impl Watcher {
    pub(in crate::service) fn new(parts: &Parts, reports: Reports) -> Self {
        Self {
            store: parts.store.clone(),
            log: parts.log.clone(),
            reports,
            stored: Documents::new(parts.store.clone(), DocumentKind::Judgement),
            slots: Arc::default(),
            turns: Semaphore::new(REPORTS_AT_ONCE).into(),
        }
    }

    /// The job's results. Those with news are judged now, if that takes no more than a moment.
    pub async fn latest(&self, experiments: &[&Experiment]) -> Vec<Result<Latest>> {
        let deadline = (Instant::now() + LONGEST_WAIT).into();
        let log = self.tracked().await;
        let mut updates = Vec::new();
        for &experiment in experiments {
            let watcher = self.clone();
            let experiment = experiment.clone();
            let log = log.clone();
            updates.push(tokio::spawn(async move {
                watcher.update(&experiment, &*log?, Asker::List).await
            }));
        }
        let mut all = Vec::new();
        for (experiment, update) in experiments.iter().zip(updates) {
            all.push(match timeout_at(deadline, update).await {
                Ok(updated) => updated.unwrap_or(Err(Error::Busy)),
                Err(_) => Ok(Latest {
                    judgement: self.slot(experiment.name()).last_of(experiment),
                    is_current: false,
                }),
            });
        }
        all
    }

    pub(super) async fn tracked(&self) -> Result<Arc<Tracked>> {
        let state = self.log.state().await?;
        Ok(blocking(move || Arc::new(Tracked::new(state))).await)
    }

    /// Without news it costs two small reads.
    pub(super) async fn update(
        &self,
        experiment: &Experiment,
        log: &Tracked,
        asker: Asker,
    ) -> Result<Latest> {
        let name = experiment.name();
        let slot = self.slot(name);
        let _updating = slot.updating.lock().await;
        // Taken before the report, so whatever the report misses is news next time.
        let stamp = self.stamp(experiment, log).await?;
        if let Some(latest) = slot.good_enough(experiment, &stamp, asker) {
            return Ok(latest);
        }
        let stored = self.stored.get(&document(name)).await?;
        let version = stored.as_ref().map(|stored| stored.version);
        if let Some(Ok(shared)) = stored.map(|stored| serde_json::from_value(stored.value)) {
            slot.keep_if_later(Arc::new(shared));
        }
        if let Some(latest) = slot.good_enough(experiment, &stamp, asker) {
            return Ok(latest);
        }

        let _turn = self.turns.acquire().await;
        let began = now();
        let standing = self.reports.standing(name).await?;
        METRICS.judgements.inc();
        let took = now().saturating_sub(began);
        let judgement = Arc::new(Judgement::new(&standing, stamp, began, took));
        *slot.last.lock() = Some(judgement.clone());
        // If another node's came first, or the store takes no writes, this node still has its own.
        let json = serde_json::json!(*judgement);
        if let Err(error) = self.stored.put(&document(name), &json, version).await {
            METRICS.store_failed("store a judgement", &error);
        }
        Ok(Latest {
            judgement: Some(judgement),
            is_current: true,
        })
    }

    /// Changes with everything that a report reads.
    async fn stamp(&self, experiment: &Experiment, log: &Tracked) -> Result<String> {
        let name = experiment.name();
        let (readout, backlog) =
            tokio::try_join!(self.store.read(name, Vec::new()), self.store.backlog(name))?;
        let tracked = events_read(experiment).map(|events| log.versions(&events));
        let release = env!("CARGO_PKG_VERSION");
        let own = (experiment.revision, readout.version, backlog.journal_bytes);
        Ok(format!(
            "{:032x}",
            xxh3_128(&to_json(&(release, own, tracked)))
        ))
    }

    fn slot(&self, name: &ExperimentName) -> Arc<Slot> {
        self.slots.lock().entry(name.clone()).or_default().clone()
    }

    /// The experiments that this node has a judgement of.
    pub(super) fn known(&self) -> BTreeSet<ExperimentName> {
        self.slots.lock().keys().cloned().collect()
    }

    /// For an experiment that was deleted.
    pub(super) async fn forget(&self, name: &ExperimentName) -> Result<()> {
        if let Some(stored) = self.stored.get(&document(name)).await? {
            self.stored.delete(&stored.name, stored.version).await?;
        }
        self.slots.lock().remove(name);
        Ok(())
    }
}

impl Slot {
    fn last_of(&self, experiment: &Experiment) -> Option<Arc<Judgement>> {
        let last = self.last.lock().clone();
        last.filter(|last| last.etag == experiment.etag)
    }

    fn keep_if_later(&self, judgement: Arc<Judgement>) {
        let mut last = self.last.lock();
        if last
            .as_ref()
            .is_none_or(|last| last.made_at < judgement.made_at)
        {
            *last = Some(judgement);
        }
    }

    fn good_enough(&self, experiment: &Experiment, stamp: &str, asker: Asker) -> Option<Latest> {
        let last = self.last_of(experiment)?;
        let is_current = last.is_current(stamp, now());
        // In either direction, so that one from a node whose clock is ahead does not rest until then.
        let is_resting = now().abs_diff(last.made_at) < asker.waits_after(&last);
        (is_current || is_resting).then_some(Latest {
            judgement: Some(last),
            is_current,
        })
    }
}
