//! After a new link, lets either id alone find the alternative in each experiment that one of them
//! had joined.
//!
//! Reports do not depend on it: they merge people by the log's links. So the work is kept in memory,
//! and gives way when there is too much of it.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::metrics::METRICS;
use crate::model::definition::Status;
use crate::model::experiment::{Experiment, Phase};
use crate::model::id::WriterId;
use crate::model::name::{ClientId, ExperimentName};
use crate::model::person::Login;
use crate::service::catalog::Catalog;
use crate::service::error::Result;
use crate::store::{Appended, Batch, Client, Step, StepAction, Store};

/// Past this many waiting pairs, a node drops new ones.
const MOST_WAITING: usize = 50_000;
const EXPERIMENTS_AT_ONCE: usize = 8;
/// A round is followed by a rest this many times as long, which leaves most of the store's time to tracking.
const REST_FOR_A_ROUND: u32 = 3;
/// Unless a whole batch waits, the rest is long enough for pairs to gather, and short enough for each to be done
/// within a second.
const SHORTEST_REST: Duration = Duration::from_millis(100);
const LONGEST_REST: Duration = Duration::from_millis(250);
/// For an experiment whose document changes meanwhile.
const TRIES: u32 = 5;

/// A user's id, and then their anonymous one.
type Pair = [ClientId; 2];

#[derive(Clone)]
pub struct Aliasing {
    store: Arc<dyn Store>,
    catalog: Catalog,
    /// In order of arrival, since an anonymous id belongs to its first user.
    waiting: Arc<Mutex<VecDeque<Pair>>>,
    arrived: Arc<Notify>,
}

impl Aliasing {
    pub fn new(store: Arc<dyn Store>, catalog: Catalog) -> Self {
        Self {
            store,
            catalog,
            waiting: Arc::default(),
            arrived: Arc::default(),
        }
    }

    pub fn enqueue(&self, login: &Login) {
        let mut waiting = self.waiting.lock();
        if waiting.len() >= MOST_WAITING {
            return METRICS.dropped("alias_backlog");
        }
        waiting.push_back([login.user.clone(), login.anonymous.clone()]);
        self.arrived.notify_one();
    }

    /// The job. Each round takes a batch of pairs to every experiment, with one read of each.
    pub async fn run(self) {
        let writer = WriterId::random();
        for round in 0.. {
            let pairs = self.take().await;
            let started = Instant::now();
            match self.store.names().await {
                Ok(names) => {
                    let link = |name| self.link_or_log(name, &pairs, writer, round);
                    let each = stream::iter(names);
                    each.for_each_concurrent(EXPERIMENTS_AT_ONCE, link).await;
                }
                Err(error) => METRICS.store_failed("record aliases", &error),
            }
            let is_behind = self.waiting.lock().len() >= Batch::MOST_STEPS;
            let mut rest = started.elapsed() * REST_FOR_A_ROUND;
            if !is_behind {
                rest = rest.clamp(SHORTEST_REST, LONGEST_REST);
            }
            tokio::time::sleep(rest).await;
        }
    }

    async fn take(&self) -> Vec<Pair> {
        loop {
            let pairs: Vec<_> = {
                let mut waiting = self.waiting.lock();
                let count = waiting.len().min(Batch::MOST_STEPS);
                waiting.drain(..count).collect()
            };
            if !pairs.is_empty() {
                return pairs;
            }
            self.arrived.notified().await;
        }
    }

    async fn link_or_log(
        &self,
        name: ExperimentName,
        pairs: &[Pair],
        writer: WriterId,
        round: u64,
    ) {
        if let Err(error) = self.link(&name, pairs, writer, round).await {
            METRICS.store_failed("record aliases", &error);
        }
    }

    async fn link(
        &self,
        name: &ExperimentName,
        pairs: &[Pair],
        writer: WriterId,
        round: u64,
    ) -> Result<()> {
        let known = self.store.clients(name, pairs.as_flattened()).await?;
        let steps = steps(pairs, &known);
        if steps.is_empty() {
            return Ok(());
        }
        for _ in 0..TRIES {
            let experiment = self.catalog.recent(name).await?;
            let Some(experiment) = experiment.filter(|found| takes_aliases(found)) else {
                break;
            };
            let batch = Batch {
                writer,
                sequence: round,
                revision: experiment.revision,
                steps: steps.clone(),
            };
            if self.store.append(name, &batch).await? != Appended::Stale {
                break;
            }
            self.catalog.expire(name);
        }
        Ok(())
    }
}

/// One that is being cleared or archived is losing its clients.
fn takes_aliases(experiment: &Experiment) -> bool {
    experiment.phase == Phase::Ready && experiment.definition.status != Status::Archived
}

/// A step for each pair that may have an alias to record. `known` has two entries for each pair.
fn steps(pairs: &[Pair], known: &[Option<Client>]) -> Vec<Step> {
    let row = |client: Option<Client>| client.filter(|row| row.participates()).map(|row| row.id);
    let mut steps = Vec::new();
    // A user who is found by one device must lead their others there too, in the same round.
    let mut found = HashSet::new();
    for ([user, anonymous], &[of_user, of_anonymous]) in pairs.iter().zip(known.as_chunks().0) {
        if row(of_user) != row(of_anonymous) {
            found.insert(user);
        }
        if row(of_user) == row(of_anonymous) && !found.contains(user) {
            continue;
        }
        steps.push(Step {
            client: user.clone(),
            anonymous: Some(anonymous.clone()),
            action: StepAction::Link,
            record: Vec::new(),
        });
    }
    steps
}
