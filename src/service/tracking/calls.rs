//! Takes a thread's batches to the store. Those of different experiments that are ready at one moment
//! share a call.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::model::name::ExperimentName;
use crate::service::journals::{AppendError, Journals};
use crate::store::{Appended, Batch, StoreError};

pub struct Calls {
    journals: Journals,
    /// Whether the store gains from shared calls.
    together: bool,
    /// The calls that have not started. Each has a task, which takes the oldest.
    next: Mutex<Vec<Call>>,
}

#[derive(Default)]
struct Call {
    batches: Vec<(ExperimentName, Batch)>,
    replies: Vec<oneshot::Sender<Result<Appended, StoreError>>>,
    steps: usize,
}

impl Calls {
    pub fn new(journals: Journals, together: bool) -> Arc<Self> {
        Arc::new(Self {
            journals,
            together,
            next: Mutex::default(),
        })
    }

    /// Appends the batch, once the experiment's journal has room.
    pub async fn append(
        self: &Arc<Self>,
        name: &ExperimentName,
        batch: Batch,
    ) -> Result<Appended, AppendError> {
        self.journals.admit(name, &batch).await?;
        let stopped = |_| Err(StoreError::Unavailable("the server is stopping".into()));
        Ok(self.add(name, batch).await.unwrap_or_else(stopped)?)
    }

    fn add(
        self: &Arc<Self>,
        name: &ExperimentName,
        batch: Batch,
    ) -> oneshot::Receiver<Result<Appended, StoreError>> {
        let mut next = self.next.lock();
        let fits = |call: &Call| call.steps + batch.steps.len() <= Batch::MOST_STEPS;
        if !self.together || !next.last().is_some_and(fits) {
            next.push(Call::default());
            // It runs after the tasks that are ready now, and so after they have added their batches.
            tokio::spawn(self.clone().send_oldest());
        }
        let call = next.last_mut().expect("one was just added");
        let (reply, answer) = oneshot::channel();
        call.steps += batch.steps.len();
        call.batches.push((name.clone(), batch));
        call.replies.push(reply);
        answer
    }

    async fn send_oldest(self: Arc<Self>) {
        let call = self.next.lock().remove(0);
        let results = self.journals.append_all(call.batches).await;
        for (reply, result) in call.replies.into_iter().zip(results) {
            // The batch's task may have ended with its thread.
            drop(reply.send(result));
        }
    }
}
