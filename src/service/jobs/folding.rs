//! The job that folds journals, and recovers after nodes that died. Every node runs it.
//!
//! Each round looks at the event log's streams and the experiments that this node has written to, and starts
//! a task for each journal that holds anything. It also looks at a few others, which finds what a dead node
//! left. The tasks take turns, one fold at a time, so a long journal delays no other.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{join, join_all};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::sleep;

use super::arrivals::Arrivals;
use super::sweep::Sweep;
use crate::metrics::METRICS;
use crate::model::name::ExperimentName;
use crate::service::Node;
use crate::service::error::{Error, Result};
use crate::service::fold::{Fold, Progress};
use crate::service::journals::MOST_JOURNAL_BYTES;
use crate::store::{Backlog, Guard, LeaseGuard, Stream};

const LEAST_JOURNAL_BYTES: u64 = 256 << 10;
/// However long events may wait, a journal is looked at before it can reach its limit.
const LONGEST_INTERVAL: Duration = Duration::from_secs(2);
/// More than one, so that a fold which waits for the store leaves the others a turn.
const FOLDS_AT_ONCE: usize = 2;
/// A fold that takes longer goes into the log.
const SLOW_FOLD: Duration = Duration::from_secs(2);

pub struct Folding {
    node: Node,
    /// Between two looks at a journal.
    interval: Duration,
    /// How long after it was first seen an event is folded, however short its journal.
    due_after: Duration,
    /// Handed out in the order of asking.
    turns: Semaphore,
    /// For each journal's task, when its oldest event was first seen. The channel closes when it ends.
    tasks: Mutex<HashMap<ExperimentName, watch::Receiver<Instant>>>,
}

impl Folding {
    /// An event waits for its fold about as long as `longest_wait` at most.
    pub fn new(node: Node, longest_wait: Duration) -> Self {
        Self {
            node,
            interval: LONGEST_INTERVAL.min(longest_wait / 5),
            // The event may have come an interval before it was seen, and the next look is as far off.
            due_after: longest_wait * 3 / 5,
            turns: Semaphore::new(FOLDS_AT_ONCE),
            tasks: Mutex::default(),
        }
    }

    pub async fn run(self) {
        let job = Arc::new(self);
        let rounds = async {
            let mut sweep = Sweep::default();
            // This node may be the one that died, and a failed round loses track of what was written.
            let mut looks_at_all = true;
            loop {
                sleep(job.interval).await;
                let round = job.round(&mut sweep, looks_at_all).await;
                looks_at_all = round.is_err();
                if let Err(error) = round {
                    METRICS.store_failed("fold", &error);
                }
            }
        };
        // Apart from the rounds, so that the lag rises while the store hangs.
        let lag = async {
            loop {
                sleep(job.interval).await;
                METRICS.journal_lag.set(job.longest_wait().as_secs() as i64);
            }
        };
        join(rounds, lag).await;
    }

    fn longest_wait(&self) -> Duration {
        let mut tasks = self.tasks.lock();
        tasks.retain(|_, task| is_running(task));
        tasks
            .values()
            .map(|oldest| oldest.borrow().elapsed())
            .max()
            .unwrap_or_default()
    }

    async fn round(self: &Arc<Self>, sweep: &mut Sweep, looks_at_all: bool) -> Result<()> {
        let mut names = self.node.journals.take_written();
        names.extend(if looks_at_all {
            sweep.all(&*self.node.store).await?
        } else {
            sweep.some(&*self.node.store).await?
        });
        names.extend(Stream::all().map(Stream::name));
        names.extend(self.tasks.lock().keys().cloned());
        let exists = |name: &ExperimentName| sweep.knows(name) || names.contains(name);
        self.node.journals.retain(exists);
        let backlogs = join_all(names.iter().map(|name| self.node.store.backlog(name))).await;
        METRICS.journal_bytes.set(
            backlogs
                .iter()
                .flatten()
                .map(|backlog| backlog.journal_bytes as i64)
                .sum(),
        );
        for (name, backlog) in names.iter().zip(backlogs) {
            if let Err(error) = async { self.attend(name, backlog?).await }.await {
                METRICS.store_failed(&format!("fold {name}"), &error);
            }
        }
        if let Err(error) = self.node.log.refresh().await {
            METRICS.store_failed("read the event log's documents", &error);
        }
        METRICS.fold_rounds.inc();
        Ok(())
    }

    async fn attend(self: &Arc<Self>, name: &ExperimentName, backlog: Backlog) -> Result<()> {
        if backlog.journal_bytes > 0 && !self.tasks.lock().get(name).is_some_and(is_running) {
            let (oldest, task) = watch::channel(Instant::now());
            self.tasks.lock().insert(name.clone(), task);
            tokio::spawn(self.clone().drain(name.clone(), oldest));
        }
        if backlog.abandoned {
            self.node.leases.recover_abandoned(name).await?;
        }
        Ok(())
    }

    /// Folds one journal whenever that is due, until it is empty.
    async fn drain(self: Arc<Self>, name: ExperimentName, oldest: watch::Sender<Instant>) {
        let mut journal = Journal::default();
        loop {
            // One experiment's fault must not stop the job for the others.
            match AssertUnwindSafe(self.step(&name, &mut journal, &oldest))
                .catch_unwind()
                .await
            {
                Ok(Ok(Step::Emptied)) => return,
                Ok(Ok(Step::Folded)) => continue,
                Ok(Ok(Step::Waiting)) => {}
                Ok(Err(error)) => METRICS.store_failed(&format!("fold {name}"), &error),
                Err(_) => {
                    tracing::error!(experiment = %name, "a fold panicked, and will be tried again")
                }
            }
            sleep(self.interval).await;
        }
    }

    /// A fold is due once the journal is large in proportion to its bitmaps, which keeps the cost of an
    /// event constant, or once it is old.
    async fn step(
        &self,
        name: &ExperimentName,
        journal: &mut Journal,
        oldest: &watch::Sender<Instant>,
    ) -> Result<Step> {
        let bytes = self.node.store.backlog(name).await?.journal_bytes;
        let Some(first_seen) = journal.arrivals.observe(bytes, Instant::now()) else {
            return Ok(Step::Emptied);
        };
        oldest.send_replace(first_seen);
        let large = journal
            .bitmap_bytes
            .clamp(LEAST_JOURNAL_BYTES, MOST_JOURNAL_BYTES / 4);
        if bytes < large && first_seen.elapsed() < self.due_after {
            return Ok(Step::Waiting);
        }
        let _turn = self.turns.acquire().await;
        let Some(progress) = self.fold(name).await? else {
            return Ok(Step::Waiting);
        };
        journal.arrivals.fold(progress.journal_bytes);
        journal.bitmap_bytes = progress.bitmap_bytes;
        Ok(Step::Folded)
    }

    /// Folds some of the journal, unless a lease is held or another node gets there first.
    async fn fold(&self, name: &ExperimentName) -> Result<Option<Progress>> {
        if let Some(stream) = Stream::named(name) {
            let folded = self.node.log.fold(stream).await?;
            return Ok(folded.map(|journal_bytes| Progress {
                journal_bytes,
                bitmap_bytes: 0,
            }));
        }
        let started = Instant::now();
        let fold = match Fold::plan(&self.node.reader, name).await {
            Ok(Some(fold)) => fold,
            Ok(None) | Err(Error::Moved) => return Ok(None),
            Err(error) => return Err(error),
        };
        let guard = Guard {
            version: Some(fold.version),
            lease: Some(LeaseGuard::Free),
            ..Guard::default()
        };
        let committed = self.node.catalog.commit(name, guard, fold.writes).await?;
        if started.elapsed() > SLOW_FOLD {
            let Progress {
                journal_bytes,
                bitmap_bytes,
            } = fold.progress;
            tracing::warn!(experiment = %name, took = ?started.elapsed(), journal_bytes, bitmap_bytes, "a fold was slow");
        }
        Ok(committed.then_some(fold.progress))
    }
}

/// What a task knows of its journal.
#[derive(Default)]
struct Journal {
    arrivals: Arrivals,
    /// What the last fold rewrote.
    bitmap_bytes: u64,
}

enum Step {
    Emptied,
    Folded,
    Waiting,
}

fn is_running(task: &watch::Receiver<Instant>) -> bool {
    task.has_changed().is_ok()
}
