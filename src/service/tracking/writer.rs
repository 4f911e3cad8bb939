//! The batching writer's queues: one for each experiment, drained by tasks while it holds anything.
//!
//! Requests that wait at the same moment form a batch, so there is no timer. A task takes all that waits,
//! so requests that were queued together keep their order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::batcher::Batcher;
use super::calls::Calls;
use super::decide::Elsewhere;
use super::{Answer, Policy, Refusal, Request, Tracking};
use crate::model::id::WriterId;
use crate::model::name::ExperimentName;

/// Past this many waiting requests, a thread refuses new ones.
const MOST_WAITING: usize = 50_000;

pub struct Pending {
    /// Boxed, since it is large and goes from queue to queue.
    pub request: Box<Request>,
    /// What else the store knows of the client, once it has been asked.
    pub elsewhere: Option<Elsewhere>,
    pub reply: oneshot::Sender<Result<Answer, Refusal>>,
}

pub struct Writer {
    pub service: Tracking,
    pub policy: Arc<Policy>,
    pub calls: Arc<Calls>,
    /// One for each batch that an experiment may have under way.
    ids: Vec<WriterId>,
    sequence: AtomicU64,
    queues: Mutex<Queues>,
}

#[derive(Default)]
struct Queues {
    /// An experiment is here for as long as a task drains its queue.
    by_experiment: HashMap<ExperimentName, Queue>,
    /// The requests that are not answered yet.
    waiting: usize,
}

#[derive(Default)]
struct Queue {
    requests: VecDeque<Pending>,
    /// The ids of the tasks that drain it.
    tasks: Vec<WriterId>,
}

impl Pending {
    pub fn answer(self, answer: Result<Answer, Refusal>) {
        // The caller may have stopped waiting.
        drop(self.reply.send(answer));
    }
}

impl Writer {
    pub fn new(service: Tracking, policy: Arc<Policy>) -> Self {
        let batching = service.store.batching();
        Self {
            calls: Calls::new(service.journals.clone(), batching.together),
            ids: (0..batching.in_flight)
                .map(|_| WriterId::random())
                .collect(),
            service,
            policy,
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
            request: Box::new(request),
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
        let queue = queues.by_experiment.entry(name).or_default();
        // Behind other requests, it goes with the task that comes for those.
        if queue.requests.is_empty()
            && let Some(&id) = self.ids.iter().find(|id| !queue.tasks.contains(id))
        {
            queue.tasks.push(id);
            tokio::spawn(self.clone().drain(pending.request.experiment.clone(), id));
        }
        queue.requests.push_back(pending);
        answer
    }

    async fn drain(self: Arc<Self>, name: ExperimentName, id: WriterId) {
        let mut answered = 0;
        while let Some(requests) = self.take(&name, id, answered) {
            answered = requests.len();
            Batcher::new(&self, id, &name, requests).run().await;
        }
    }

    /// The next requests for a task that has just answered so many. With `None`, the task has ended.
    fn take(
        &self,
        name: &ExperimentName,
        id: WriterId,
        answered: usize,
    ) -> Option<VecDeque<Pending>> {
        let mut queues = self.queues.lock();
        queues.waiting -= answered;
        let queue = queues.by_experiment.get_mut(name)?;
        if !queue.requests.is_empty() {
            return Some(std::mem::take(&mut queue.requests));
        }
        queue.tasks.retain(|&task| task != id);
        if queue.tasks.is_empty() {
            queues.by_experiment.remove(name);
        }
        None
    }
}
