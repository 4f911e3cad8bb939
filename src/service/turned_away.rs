//! Counting the requests that an audience, a layer, a holdout or a missing unit turns away.
//!
//! A request adds to a number in memory, and a job writes those every few seconds. Each process has
//! its own fields in the experiment's hash, so that nodes never race.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

use super::catalog::Catalog;
use super::error::Result;
use crate::metrics::METRICS;
use crate::model::admission::Barrier;
use crate::model::experiment::{Experiment, Phase};
use crate::model::id::WriterId;
use crate::model::name::{AttributeName, ExperimentName};
use crate::model::time::Timestamp;
use crate::store::{Guard, Key, Read, Store, Write};

const BETWEEN_WRITES: Duration = Duration::from_secs(5);

/// Requests from clients who are no participants, since the experiment began or was last reset.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, ToSchema)]
pub struct TurnedAway {
    pub audience: u64,
    /// The same requests, by the first entry of the audience that they failed.
    pub by_attribute: BTreeMap<AttributeName, u64>,
    pub layer: u64,
    pub holdout: u64,
    /// They lacked the attribute that `unit` names.
    pub no_unit: u64,
}

/// An experiment, and when its run began. What was counted in an earlier run is dropped.
type Run = (ExperimentName, Timestamp);
type Counts = BTreeMap<Barrier, u64>;

#[derive(Clone)]
pub(super) struct TurnedAwayCounts {
    store: Arc<dyn Store>,
    catalog: Catalog,
    process: WriterId,
    unwritten: Arc<parking_lot::Mutex<HashMap<Run, Counts>>>,
    /// Held while this process reads its fields and writes them back.
    writing: Arc<tokio::sync::Mutex<()>>,
}

fn run_of(experiment: &Experiment) -> Run {
    let began = experiment.started_at.unwrap_or(experiment.created_at);
    (experiment.name().clone(), began)
}

fn number(bytes: &[u8]) -> u64 {
    let text = str::from_utf8(bytes).unwrap_or_default();
    text.parse().unwrap_or(0)
}

/// The barrier's word in a field, and among the metrics.
fn word(barrier: &Barrier) -> &'static str {
    match barrier {
        Barrier::Audience(_) => "audience",
        Barrier::NoUnit => "no_unit",
        Barrier::Layer => "layer",
        Barrier::Holdout => "holdout",
    }
}

impl TurnedAway {
    /// Adds a field of the hash: `PROCESS:BARRIER`, and for the audience `:ATTRIBUTE`.
    fn add(&mut self, field: &str, count: u64) {
        match field.split(':').collect::<Vec<_>>()[..] {
            [_, "audience", attribute] => {
                self.audience += count;
                if let Ok(attribute) = attribute.parse() {
                    *self.by_attribute.entry(attribute).or_default() += count;
                }
            }
            [_, "no_unit"] => self.no_unit += count,
            [_, "layer"] => self.layer += count,
            [_, "holdout"] => self.holdout += count,
            _ => {}
        }
    }
}

impl TurnedAwayCounts {
    pub fn new(store: Arc<dyn Store>, catalog: Catalog) -> Self {
        Self {
            store,
            catalog,
            process: WriterId::random(),
            unwritten: Arc::default(),
            writing: Arc::default(),
        }
    }

    pub fn count(&self, experiment: &Experiment, barrier: Barrier) {
        METRICS.dropped(word(&barrier));
        self.add(run_of(experiment), [(barrier, 1)]);
    }

    fn add(&self, run: Run, counts: impl IntoIterator<Item = (Barrier, u64)>) {
        let mut unwritten = self.unwritten.lock();
        let sums = unwritten.entry(run).or_default();
        for (barrier, count) in counts {
            *sums.entry(barrier).or_default() += count;
        }
    }

    /// Another node's last few seconds may be missing.
    pub async fn read(&self, experiment: &Experiment) -> Result<TurnedAway> {
        let _writing = self.writing.lock().await;
        let mut fields = BTreeMap::new();
        let mut cursor = None;
        loop {
            let key = Key::turned_away();
            let page = self.store.scan(experiment.name(), &key, cursor).await?;
            fields.extend(page.fields);
            cursor = page.next;
            if cursor.is_none() {
                break;
            }
        }
        let mut total = TurnedAway::default();
        for (field, count) in fields {
            total.add(&String::from_utf8_lossy(&field), number(&count));
        }
        let own = self.unwritten.lock().get(&run_of(experiment)).cloned();
        for (barrier, count) in own.unwrap_or_default() {
            total.add(&self.field(&barrier), count);
        }
        Ok(total)
    }

    /// The job.
    pub async fn keep_writing(self) {
        loop {
            tokio::time::sleep(BETWEEN_WRITES).await;
            self.write_all().await;
        }
    }

    /// What cannot be written is kept for the next time.
    pub async fn write_all(&self) {
        let _writing = self.writing.lock().await;
        let unwritten = mem::take(&mut *self.unwritten.lock());
        for (run, counts) in unwritten {
            let is_settled = self.write(&run, &counts).await.unwrap_or_else(|error| {
                METRICS.store_failed("count the requests that were turned away", &error);
                false
            });
            if !is_settled {
                self.add(run, counts);
            }
        }
    }

    /// Says whether the counts are written, or belong to a run that is over.
    async fn write(&self, run: &Run, counts: &Counts) -> Result<bool> {
        let name = &run.0;
        let experiment = self.catalog.recent(name).await?;
        let is_current =
            |found: &Arc<Experiment>| found.phase == Phase::Ready && run_of(found) == *run;
        let Some(experiment) = experiment.filter(is_current) else {
            return Ok(true);
        };
        let fields: Vec<Vec<u8>> = counts
            .keys()
            .map(|barrier| self.field(barrier).into())
            .collect();
        let read = Read::Fields(Key::turned_away(), fields.clone());
        let before = self.store.read(name, vec![read]).await?.values.concat();
        let sums = before.iter().zip(counts.values());
        let sums = sums.map(|(before, more)| (number(before) + more).to_string().into_bytes());
        let write = Write::Fields(Key::turned_away(), fields.into_iter().zip(sums).collect());
        let guard = Guard {
            revision: Some(experiment.revision),
            ..Guard::default()
        };
        Ok(self.store.commit(name, guard, vec![write]).await?)
    }

    fn field(&self, barrier: &Barrier) -> String {
        let field = format!("{}:{}", self.process, word(barrier));
        match barrier {
            Barrier::Audience(attribute) => format!("{field}:{attribute}"),
            _ => field,
        }
    }
}
