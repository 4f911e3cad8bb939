//! Tracking: assigns clients and records conversions. A request is answered only after its event is in
//! the journal, and never touches a bitmap.

mod decide;
mod lane;
mod policy;
mod request;
mod writer;

use std::sync::Arc;

use futures_util::future::join_all;

pub use self::policy::{DEFAULT_ROBOTS, Policy};
pub use self::request::{Answer, Arrival, Goal, Intent, Refusal, Request};
use self::writer::Writer;
use crate::engine::Engine;
use crate::metrics::METRICS;
use crate::model::name::{ClientId, ExperimentName};

/// One for each thread that takes requests, so that batching crosses no threads.
#[derive(Clone)]
pub struct Tracker {
    writer: Arc<Writer>,
}

impl Tracker {
    pub fn new(engine: Engine, policy: Arc<Policy>) -> Self {
        Self { writer: Arc::new(Writer::new(engine, policy)) }
    }

    pub fn engine(&self) -> &Engine {
        &self.writer.engine
    }

    pub fn policy(&self) -> &Policy {
        &self.writer.policy
    }

    /// Queues the request at once, before the future is polled. Requests for one experiment are applied
    /// in the order of these calls, and those that wait together share a store call.
    pub fn track(&self, request: Request) -> impl Future<Output = Result<Answer, Refusal>> + use<> {
        let answer = tokio::time::timeout(self.policy().patience, self.writer.enqueue(request));
        async move {
            let answer = answer.await.ok().and_then(Result::ok).unwrap_or_else(|| Err(Refusal::late()));
            answer.inspect_err(|refusal| METRICS.dropped(refusal.reason()))
        }
    }

    /// Gives a read of the store as long as an event gets.
    pub async fn patiently<T, E: Into<Refusal>>(
        &self,
        read: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Refusal> {
        let read = tokio::time::timeout(self.policy().patience, read).await;
        read.map_err(|_| Refusal::late())?.map_err(Into::into)
    }

    /// Converts in every running or paused experiment that the client is in, and names those.
    pub async fn convert_everywhere(
        &self,
        client: &ClientId,
        goal: &Goal,
        trusted: bool,
    ) -> Result<Vec<ExperimentName>, Refusal> {
        let names = self.patiently(self.engine().store().names()).await?;
        let intent = Intent::Convert(goal.clone());
        decide::permit(&intent, trusted)?;
        let request = |experiment: &ExperimentName| Request {
            experiment: experiment.clone(),
            client: client.clone(),
            trusted,
            intent: intent.clone(),
        };
        let answers = join_all(names.iter().map(|name| self.track(request(name)))).await;
        let (mut converted, mut failed) = (Vec::new(), None);
        for (name, answer) in names.into_iter().zip(answers) {
            match answer {
                Ok(answer) => converted.extend(answer.participating.then_some(name)),
                Err(failure @ (Refusal::Unavailable(_) | Refusal::Invalid(_))) => {
                    failed = Some((name, failure))
                }
                Err(_) => {}
            }
        }
        match failed {
            None => Ok(converted),
            // Only a request that stored nothing is called bad.
            Some((_, invalid @ Refusal::Invalid(_))) if converted.is_empty() => Err(invalid),
            Some((name, failure)) => Err(Refusal::Unavailable(format!("it failed in {name}: {failure}"))),
        }
    }
}
