//! The job that keeps the `c:` keys up to date with the event log, and finishes the archivings and
//! erasures that a node left half done. Every node runs it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::TryRecvError;
use tokio::time::sleep;

use super::sweep::Sweep;
use crate::metrics::METRICS;
use crate::model::id::{Revision, RollupVersion};
use crate::model::name::{ExperimentName, KpiName};
use crate::model::time::Timestamp;
use crate::service::Node;
use crate::service::error::{Error, Result};
use crate::service::log::LogState;
use crate::service::projector::Progress;
use crate::store::Snapshot;

/// While the log is empty there is nothing to project, and only work that was cut short is looked for.
const IDLE_INTERVAL: Duration = Duration::from_secs(60);
/// The job rests so many times as long as it worked, which leaves the processor to requests.
const REST: u32 = 4;

pub struct Projecting {
    node: Node,
    interval: Duration,
    sweep: Sweep,
    acted_on: Receiver<ExperimentName>,
    /// As of the last round.
    log: Option<LogVersions>,
    visits: HashMap<ExperimentName, Visit>,
}

/// What the job remembers of an experiment.
#[derive(Default)]
struct Visit {
    /// What it was last projected from, unless that failed or something has been done to it since.
    done: Option<Inputs>,
    progress: Progress,
}

/// The versions of everything in the log.
#[derive(PartialEq)]
struct LogVersions {
    events: BTreeMap<KpiName, u64>,
    for_all: BTreeSet<KpiName>,
    links: u64,
}

impl LogVersions {
    fn of(log: &LogState) -> Self {
        let names = log.outlines().into_keys();
        Self {
            events: (names.map(|name| (name.clone(), log.events_version(&name)))).collect(),
            for_all: log.names_for_all(Timestamp::from_epoch(0)),
            links: log.links_version(),
        }
    }

    /// Of all that can reach the keys of an experiment that reads these events.
    fn of_events(&self, events: &[KpiName]) -> Vec<u64> {
        let names = events.iter().chain(&self.for_all);
        let mut versions: Vec<u64> = (names.filter_map(|name| self.events.get(name)))
            .copied()
            .collect();
        if !versions.is_empty() {
            versions.push(self.links);
        }
        versions
    }
}

#[derive(PartialEq)]
struct Inputs {
    revision: Revision,
    version: RollupVersion,
    /// The events of its KPIs. `None` if it no longer reads the log.
    events: Option<Vec<KpiName>>,
    /// Empty if the log has nothing for it.
    log_versions: Vec<u64>,
}

impl Inputs {
    fn of(snapshot: &Snapshot, log: &LogVersions) -> Self {
        let experiment = &snapshot.experiment;
        let names = experiment.names().kpis.into_iter();
        let events = names.map(|name| experiment.definition.feeds(&name).main.event);
        let mut inputs = Self {
            revision: experiment.revision,
            version: snapshot.version,
            events: experiment.holds_client_ids().then(|| events.collect()),
            log_versions: Vec::new(),
        };
        inputs.log_versions = inputs.versions_in(log);
        inputs
    }

    fn versions_in(&self, log: &LogVersions) -> Vec<u64> {
        let events = self.events.as_deref();
        events.map_or_else(Vec::new, |events| log.of_events(events))
    }
}

impl Projecting {
    pub fn new(node: Node, interval: Duration, acted_on: Receiver<ExperimentName>) -> Self {
        Self {
            node,
            interval,
            sweep: Sweep::default(),
            acted_on,
            log: None,
            visits: HashMap::new(),
        }
    }

    pub async fn run(mut self) {
        let mut last_round: Option<Instant> = None;
        loop {
            sleep(self.interval).await;
            let is_due = last_round.is_none_or(|last| last.elapsed() >= IDLE_INTERVAL);
            match self.round(is_due).await {
                Ok(true) => last_round = Some(Instant::now()),
                Ok(false) => {}
                Err(error) => METRICS.store_failed("project tracked events", &error),
            }
        }
    }

    /// Says whether it looked at the experiments.
    async fn round(&mut self, is_due: bool) -> Result<bool> {
        let log = self.node.log.state().await?;
        if log.is_empty() && !is_due {
            return Ok(false);
        }
        if let Err(error) = self.node.people.resume_erasures().await {
            METRICS.store_failed("finish an erasure", &error);
        }
        let log = LogVersions::of(&log);
        for name in self.due(&log).await? {
            match self.attend(&name, &log).await {
                Ok(()) | Err(Error::Busy | Error::Moved) => {}
                Err(Error::UnknownExperiment(_)) => drop(self.visits.remove(&name)),
                Err(error) => METRICS.store_failed(&format!("project into {name}"), &error),
            }
        }
        self.log = Some(log);
        Ok(true)
    }

    /// The sweep's next few, and those for which this node knows of news.
    async fn due(&mut self, log: &LogVersions) -> Result<BTreeSet<ExperimentName>> {
        let store = &*self.node.store;
        let mut due = BTreeSet::from_iter(self.sweep.some(store).await?);
        if self.log.as_ref() != Some(log) {
            for name in store.names().await? {
                self.visits.entry(name).or_default();
            }
        }
        loop {
            match self.acted_on.try_recv() {
                Ok(name) => self.visits.entry(name).or_default().done = None,
                // The sweep finds what was missed.
                Err(TryRecvError::Lagged(_)) => {}
                Err(TryRecvError::Empty | TryRecvError::Closed) => break,
            }
        }
        for (name, visit) in &self.visits {
            let done = visit.done.as_ref();
            if done.is_none_or(|done| done.versions_in(log) != done.log_versions) {
                due.insert(name.clone());
            }
        }
        // These may have been deleted.
        let unlisted = self.visits.keys().filter(|name| !self.sweep.knows(name));
        due.extend(unlisted.cloned());
        Ok(due)
    }

    async fn attend(&mut self, name: &ExperimentName, log: &LogVersions) -> Result<()> {
        let visit = self.visits.entry(name.clone()).or_default();
        let done = visit.done.take();
        let snapshot = self.node.reader.snapshot(name, 0).await?;
        if snapshot.experiment.observed.archiving {
            return self.node.projector.finish_archiving(name).await;
        }
        let inputs = Inputs::of(&snapshot, log);
        let reads_nothing =
            inputs.log_versions.is_empty() && snapshot.manifest.projection.is_none();
        if reads_nothing || inputs.events.is_none() {
            visit.progress = Progress::default();
        } else if done.as_ref() != Some(&inputs) {
            // After a failure midway, the days before that point may have had news since.
            visit.progress.rewind();
            loop {
                let started = Instant::now();
                let stepped = self.node.projector.step(name, &visit.progress).await;
                sleep(started.elapsed() * REST).await;
                visit.progress = stepped?;
                if !visit.progress.is_midway() {
                    break;
                }
            }
        }
        visit.done = Some(inputs);
        Ok(())
    }
}
