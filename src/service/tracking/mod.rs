//! Tracking: assigns clients and records conversions. A request is answered only after its event is in
//! the journal, and never touches a bitmap.

pub(super) mod aliasing;
mod batcher;
mod calls;
mod decide;
mod fraction;
mod logged;
mod neighbours;
mod policy;
mod reply;
mod request;
mod survey;
mod surveyor;
mod traits;
mod writer;

use std::sync::Arc;

pub use self::decide::draw;
pub use self::policy::{DEFAULT_ROBOTS, Policy};
pub use self::request::{Answer, Arrival, Goal, Intent, Refusal, Request};
pub use self::survey::Survey;
use self::surveyor::Surveyor;
use self::writer::Writer;
use super::Parts;
use super::catalog::Catalog;
use super::journals::Journals;
use super::layers::Layers;
use super::log::Log;
use super::turned_away::TurnedAwayCounts;
use crate::metrics::METRICS;
use crate::model::experiment::Experiment;
use crate::model::name::{ClientId, ExperimentName};
use crate::store::Store;

/// The service for events. Each thread that takes requests gets a [`Tracker`] from it.
#[derive(Clone)]
pub struct Tracking {
    store: Arc<dyn Store>,
    catalog: Catalog,
    journals: Journals,
    log: Log,
    layers: Layers,
    turned_away: TurnedAwayCounts,
    surveyor: Arc<Surveyor>,
}

impl Tracking {
    pub(super) fn new(parts: &Parts) -> Self {
        Self {
            store: parts.store.clone(),
            catalog: parts.catalog.clone(),
            journals: parts.journals.clone(),
            log: parts.log.clone(),
            layers: parts.layers.clone(),
            turned_away: parts.turned_away.clone(),
            surveyor: Surveyor::new(parts.store.clone(), parts.catalog.clone()),
        }
    }

    pub fn tracker(&self, policy: Arc<Policy>) -> Tracker {
        let service = Self {
            log: self.log.for_one_thread(),
            ..self.clone()
        };
        Tracker {
            writer: Arc::new(Writer::new(service, policy)),
        }
    }
}

/// One for each thread that takes requests, so that batching crosses no threads.
#[derive(Clone)]
pub struct Tracker {
    writer: Arc<Writer>,
}

impl Tracker {
    pub fn policy(&self) -> &Policy {
        &self.writer.policy
    }

    /// Queues the request at once, before the future is polled. Requests for one experiment are applied
    /// in the order of these calls, and those that wait together share a store call.
    pub fn track(&self, request: Request) -> impl Future<Output = Result<Answer, Refusal>> + use<> {
        let login = request.login(&self.policy().timezone);
        let link = login.map(|(login, at)| Box::pin(self.identify(login, at)));
        let answer = tokio::time::timeout(self.policy().timeout, self.writer.enqueue(request));
        async move {
            let answer = answer
                .await
                .ok()
                .and_then(Result::ok)
                .unwrap_or_else(|| Err(Refusal::late()));
            let answer = answer.inspect_err(|refusal| METRICS.dropped(refusal.reason()));
            if let Some(link) = link {
                link.await?;
            }
            answer
        }
    }

    /// What every experiment knows of a client. A public caller's has those that are `client_side`.
    pub async fn survey(
        &self,
        client: &ClientId,
        anonymous: Option<&ClientId>,
        trusted: bool,
    ) -> Result<Survey, Refusal> {
        let surveyor = &self.writer.service.surveyor;
        self.in_time(surveyor.survey(client, anonymous, trusted))
            .await
    }

    /// An experiment, perhaps as it was half a second ago.
    pub async fn experiment(&self, name: &ExperimentName) -> Result<Arc<Experiment>, Refusal> {
        let experiment = self
            .in_time(self.writer.service.catalog.recent(name))
            .await?;
        experiment
            .filter(|found| found.is_visible())
            .ok_or(Refusal::UnknownExperiment)
    }

    /// Gives a read of the store as long as an event gets.
    pub async fn in_time<T, E: Into<Refusal>>(
        &self,
        read: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Refusal> {
        let read = tokio::time::timeout(self.policy().timeout, read).await;
        read.map_err(|_| Refusal::late())?.map_err(Into::into)
    }
}
