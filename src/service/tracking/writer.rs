//! The batching writer's queues: one for each experiment, drained by a task while it holds anything.
//!
//! Requests that wait at the same moment form a batch, so there is no timer.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::batcher::Batcher;
use super::decide::Elsewhere;
use super::{Answer, Policy, Refusal, Request, Tracking};
use crate::model::id::WriterId;
use crate::model::name::ExperimentName;
use crate::store::Batch;

/// Past this many waiting requests, a thread refuses new ones.
const MOST_WAITING: usize = 50_000;

pub struct Pending {
    pub request: Request,
    /// What the holdout and the layer say of the client, once they have been asked.
    pub elsewhere: Option<Elsewhere>,
    pub reply: oneshot::Sender<Result<Answer, Refusal>>,
}

pub struct Writer {
    pub service: Tracking,
    pub policy: Arc<Policy>,
    pub id: WriterId,
    sequence: AtomicU64,
    queues: Mutex<Queues>,
}

#[derive(Default)]
struct Queues {
    /// An experiment is here for as long as a task drains its queue.
    by_experiment: HashMap<ExperimentName, VecDeque<Pending>>,
    waiting: usize,
}

impl Pending {
    pub fn answer(self, answer: Result<Answer, Refusal>) {
        // The caller may have stopped waiting.
        drop(self.reply.send(answer));
    }
}

impl Writer {
    pub fn new(service: Tracking, policy: Arc<Policy>) -> Self {
        Self {
            service,
            policy,
            id: WriterId::random(),
            sequence: AtomicU64::new(1),
            queues: Mutex::default(),
        }
    }

    pub fn next_sequence(&self) -> u64 {
        self.sequence.fetch_add(1, Ordering::Relaxed)
    }

    pub fn enqueue(
        self: &Arc<Self>,
        request: Request,
    ) -> oneshot::Receiver<Result<Answer, Refusal>> {
        let (reply, answer) = oneshot::channel();
        let name = request.experiment.clone();
        let pending = Pending {
            request,
            elsewhere: None,
            reply,
        };
        let mut queues = self.queues.lock();
        if queues.waiting >= MOST_WAITING {
            pending.answer(Err(Refusal::Unavailable(
                "too many requests are waiting for the store".into(),
            )));
            return answer;
        }
        queues.waiting += 1;
        match queues.by_experiment.entry(name) {
            Entry::Occupied(mut queue) => queue.get_mut().push_back(pending),
            Entry::Vacant(vacant) => {
                tokio::spawn(self.clone().drain(vacant.key().clone()));
                vacant.insert(VecDeque::from([pending]));
            }
        }
        answer
    }

    async fn drain(self: Arc<Self>, name: ExperimentName) {
        while let Some(requests) = self.take(&name) {
            Batcher::new(&self, &name, requests).run().await;
        }
    }

    fn take(&self, name: &ExperimentName) -> Option<VecDeque<Pending>> {
        let mut queues = self.queues.lock();
        let queue = queues.by_experiment.get_mut(name)?;
        if queue.is_empty() {
            queues.by_experiment.remove(name);
            return None;
        }
        let rest = queue.split_off(queue.len().min(Batch::MOST_STEPS));
        let taken = std::mem::replace(queue, rest);
        queues.waiting -= taken.len();
        Some(taken)
    }
}
