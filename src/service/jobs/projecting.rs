//! The job that keeps the `c:` keys up to date with the event log, and finishes the archivings and
//! erasures that a node left half done. Every node runs it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::sweep::Sweep;
use crate::metrics::METRICS;
use crate::model::id::{Revision, RollupVersion};
use crate::model::name::ExperimentName;
use crate::model::time::Timestamp;
use crate::service::Node;
use crate::service::error::{Error, Result};
use crate::service::log::LogState;
use crate::store::Snapshot;

/// While the log is empty there is nothing to project, and only work that was cut short is looked for.
const IDLE_INTERVAL: Duration = Duration::from_secs(60);
/// The job rests so many times as long as it worked, which leaves the processor to requests.
const REST: u32 = 4;

pub struct Projecting {
    node: Node,
    interval: Duration,
    sweep: Sweep,
    /// The versions of everything in the log, as of the last round that looked at every experiment.
    log_versions: Option<Vec<u64>>,
    /// What each experiment was last projected from.
    done: HashMap<ExperimentName, Inputs>,
}

#[derive(PartialEq)]
struct Inputs {
    revision: Revision,
    version: RollupVersion,
    /// Of each event that the experiment may read.
    events_versions: Vec<u64>,
    links_version: u64,
}

impl Inputs {
    fn of(snapshot: &Snapshot, log: &LogState) -> Self {
        let experiment = &snapshot.experiment;
        let mut events = log.names_for_all(Timestamp::from_epoch(0));
        for name in experiment.names().kpis {
            events.insert(experiment.definition.feeds(&name).main.event);
        }
        let versions = events.iter().map(|name| log.events_version(name));
        Self {
            revision: experiment.revision,
            version: snapshot.version,
            events_versions: versions.collect(),
            links_version: log.links_version(),
        }
    }
}

impl Projecting {
    pub fn new(node: Node, interval: Duration) -> Self {
        Self {
            node,
            interval,
            sweep: Sweep::default(),
            log_versions: None,
            done: HashMap::new(),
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
        let events = log.outlines().into_keys();
        let versions = events.map(|name| log.events_version(&name));
        let versions = Some(versions.chain([log.links_version()]).collect());
        let names = if versions == self.log_versions {
            self.sweep.some(&*self.node.store).await?
        } else {
            self.sweep.all(&*self.node.store).await?
        };
        self.log_versions = versions;
        self.done.retain(|name, _| self.sweep.knows(name));
        for name in names {
            match self.attend(&name, &log).await {
                Ok(()) | Err(Error::UnknownExperiment(_) | Error::Busy | Error::Moved) => {}
                Err(error) => METRICS.store_failed(&format!("project into {name}"), &error),
            }
        }
        Ok(true)
    }

    async fn attend(&mut self, name: &ExperimentName, log: &LogState) -> Result<()> {
        let snapshot = self.node.reader.snapshot(name, 0).await?;
        if snapshot.experiment.observed.archiving {
            return self.node.projector.finish_archiving(name).await;
        }
        let inputs = Inputs::of(&snapshot, log);
        let reads_nothing = inputs.events_versions.iter().all(|&version| version == 0)
            && snapshot.manifest.projection.is_none();
        let is_done = self.done.get(name) == Some(&inputs);
        if reads_nothing || is_done || !snapshot.experiment.holds_client_ids() {
            return Ok(());
        }
        let started = Instant::now();
        let projected = self.node.projector.project(name).await;
        sleep(started.elapsed() * REST).await;
        projected?;
        self.done.insert(name.clone(), inputs);
        Ok(())
    }
}
