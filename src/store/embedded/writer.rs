//! The one thread that changes the store. Whatever waits at one moment, for any experiment, is a
//! **group**: its steps are decided in turn, logged as one record with one sync, and only then
//! applied and answered.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use lsm_tree::Slice;
use tokio::sync::{Semaphore, oneshot};

use super::disk::{Changes, Recorder, Tree, Upkeep};
use super::head::Head;
use super::{Data, spawn_vital};
use crate::metrics::METRICS;
use crate::model::name::ExperimentName;
use crate::store::{Result, StoreError};

/// The most steps in the queue. Further callers wait outside the queue, where giving up leaves
/// nothing behind.
const MOST_QUEUED: usize = 4096;
const GROUP_BYTES: usize = 2 << 20;
const TICK: Duration = Duration::from_secs(1);

/// Answers a step's caller, given whether its group was logged.
type Reply = Box<dyn FnOnce(Result<()>)>;

struct Job {
    /// The experiment whose keys the step reads in ranges, if any. A range shows no change of its
    /// group.
    reads_ranges_of: Option<ExperimentName>,
    decide: Box<dyn FnOnce(&mut Group) -> Reply + Send>,
}

pub struct Writer {
    jobs: Sender<Job>,
    places: Arc<Semaphore>,
    pub upkeep: Arc<Upkeep>,
}

/// The store as it will be once the steps decided so far are applied.
pub struct Group<'a> {
    data: &'a Data,
    /// Whether the disk takes writes. Steps that change nothing are answered even when it does not.
    pub writable: Result<()>,
    /// Whether to sync the group, whatever the durability.
    pub sync: bool,
    changes: Changes,
    /// The changed heads, with `None` for an experiment that is removed.
    heads: HashMap<ExperimentName, Option<Head>>,
}

impl Group<'_> {
    /// The tree, without this group's changes.
    pub fn tree(&self) -> &Tree {
        &self.data.tree
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Slice>> {
        match self.changes.get(key) {
            Some(changed) => Ok(changed.cloned()),
            None => self.data.tree.get(key),
        }
    }

    pub fn head(&self, name: &ExperimentName) -> Result<Option<Head>> {
        match self.heads.get(name) {
            Some(changed) => Ok(changed.clone()),
            None => self.data.head(name),
        }
    }

    /// Adds all of one step's changes, or none.
    pub fn add_changes(&mut self, changes: Changes) -> Result<()> {
        self.writable.clone()?;
        self.changes.extend(changes);
        Ok(())
    }

    /// Adds the changes of a step on an experiment, with the head that it leaves.
    pub fn add(
        &mut self,
        name: &ExperimentName,
        head: Option<Head>,
        changes: Changes,
    ) -> Result<()> {
        self.add_changes(changes)?;
        self.heads.insert(name.clone(), head);
        Ok(())
    }
}

impl Writer {
    pub fn start(data: Arc<Data>, recorder: Recorder) -> Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let upkeep = recorder.upkeep.clone();
        spawn_vital("store-write", move || write_all(&data, recorder, &queue))?;
        Ok(Self {
            jobs,
            places: Arc::new(Semaphore::new(MOST_QUEUED)),
            upkeep,
        })
    }

    /// Queues a step and waits for its result. Once it is queued, it runs even if the caller goes
    /// away.
    pub async fn run<T: Send + 'static>(
        &self,
        reads_ranges_of: Option<&ExperimentName>,
        step: impl FnOnce(&mut Group) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let stopped = || StoreError::Unavailable("its writing thread has stopped".into());
        let place = self
            .places
            .clone()
            .acquire_owned()
            .await
            .map_err(|_| stopped())?;
        let (reply, answer) = oneshot::channel();
        let decide = Box::new(move |group: &mut Group| -> Reply {
            let decided = step(group);
            Box::new(move |logged| {
                drop(reply.send(logged.and(decided)));
                drop(place);
            })
        });
        self.jobs
            .send(Job {
                reads_ranges_of: reads_ranges_of.cloned(),
                decide,
            })
            .map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }
}

fn write_all(data: &Data, mut recorder: Recorder, queue: &Receiver<Job>) {
    let mut next_tick = Instant::now() + TICK;
    let mut first = None;
    loop {
        first = write_group(
            data,
            &mut recorder,
            first.into_iter().chain(queue.try_iter()),
        );
        if Instant::now() >= next_tick {
            next_tick = Instant::now() + TICK;
            if let Err(error) = recorder.tick() {
                METRICS.store_failed("sync to disk", &error);
            }
        }
        if first.is_none() {
            match queue.recv_timeout(next_tick.saturating_duration_since(Instant::now())) {
                Ok(job) => first = Some(job),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }
}

/// Decides, logs and answers one group. Gives back a job that it took, and that must wait for the
/// next group.
fn write_group(
    data: &Data,
    recorder: &mut Recorder,
    jobs: impl Iterator<Item = Job>,
) -> Option<Job> {
    let writable = recorder.make_room();
    let mut group = Group {
        data,
        writable,
        sync: false,
        changes: Changes::default(),
        heads: HashMap::default(),
    };
    let mut replies = Vec::new();
    let mut ranges_read = HashSet::default();
    let mut left_over = None;
    for job in jobs {
        let is_second = job
            .reads_ranges_of
            .as_ref()
            .is_some_and(|name| !ranges_read.insert(name.clone()));
        if is_second || group.changes.bytes >= GROUP_BYTES {
            left_over = Some(job);
            break;
        }
        replies.push((job.decide)(&mut group));
    }

    let mut logged = Ok(());
    match &group.writable {
        Ok(()) => logged = recorder.record(&mut group.changes),
        Err(error) => METRICS.store_failed("write to disk", error),
    }
    if logged.is_ok() && !group.changes.is_empty() {
        data.apply(group.changes, group.heads);
    }
    if logged.is_ok() && group.sync {
        logged = recorder.sync();
    }
    for reply in replies {
        reply(logged.clone());
    }
    left_over
}
