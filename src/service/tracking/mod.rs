//! Tracking: assigns clients and records conversions. A request is answered only after its event is in
//! the journal, and never touches a bitmap.

mod decide;
mod lane;
mod policy;
mod request;
mod traits;
mod writer;

use std::sync::Arc;

use futures_util::future::join_all;

pub use self::policy::{DEFAULT_ROBOTS, Policy};
pub use self::request::{Answer, Arrival, Goal, Intent, Refusal, Request};
use self::writer::Writer;
use super::Engine;
use super::metrics::METRICS;
use crate::model::name::{ClientId, ExperimentName};

/// What became of a conversion in every experiment.
#[derive(Debug, Default)]
pub struct Everywhere {
    pub converted: Vec<ExperimentName>,
    /// Those that would refuse it again.
    pub refused: Vec<(ExperimentName, Refusal)>,
}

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

    /// Converts in every running or paused experiment that the client is in.
    ///
    /// Once one has recorded it, only a fault that may pass is an error, since a caller repeats what failed.
    pub async fn convert_everywhere(
        &self,
        client: &ClientId,
        goal: &Goal,
        trusted: bool,
    ) -> Result<Everywhere, Refusal> {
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
        let mut outcome = Everywhere::default();
        for (name, answer) in names.into_iter().zip(answers) {
            match answer {
                Ok(answer) if answer.participating => outcome.converted.push(name),
                Err(unavailable @ Refusal::Unavailable(_)) => return Err(unavailable),
                Err(refusal @ (Refusal::Invalid(_) | Refusal::Damaged)) => {
                    outcome.refused.push((name, refusal))
                }
                // The client is not in it, or it takes no conversions.
                Ok(_) | Err(_) => {}
            }
        }
        // Nobody can tell whether the client is in a damaged experiment, so that alone fails no request.
        let invalid = outcome.refused.iter().find(|(_, refusal)| matches!(refusal, Refusal::Invalid(_)));
        match invalid {
            Some((_, refusal)) if outcome.converted.is_empty() => Err(refusal.clone()),
            _ => Ok(outcome),
        }
    }
}
