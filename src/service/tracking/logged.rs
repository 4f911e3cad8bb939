//! Tracking what goes to the event log, and so to no experiment in particular.

use super::{Refusal, Tracker};
use crate::metrics::METRICS;
use crate::model::event::{EventTime, TrackedEvent};
use crate::model::person::Login;
use crate::service::error::Error;

impl Tracker {
    /// Like [`Self::track`], this queues the event before it is awaited.
    pub fn track_event(
        &self,
        event: TrackedEvent,
    ) -> impl Future<Output = Result<(), Refusal>> + use<> {
        let log = &self.writer.service.log;
        self.until_stored(self.policy().enabled.then(|| log.track(event)))
    }

    /// Likewise for a link.
    pub fn identify(
        &self,
        login: Login,
        at: EventTime,
    ) -> impl Future<Output = Result<(), Refusal>> + use<> {
        let log = &self.writer.service.log;
        self.until_stored(self.policy().enabled.then(|| log.link(login, at)))
    }

    /// `write` is `None` while tracking is switched off.
    fn until_stored<Write: Future<Output = Result<(), Error>>>(
        &self,
        write: Option<Write>,
    ) -> impl Future<Output = Result<(), Refusal>> + use<Write> {
        let write = write.map(|write| tokio::time::timeout(self.policy().timeout, write));
        async move {
            let Some(write) = write else {
                METRICS.dropped("forced_or_closed");
                return Ok(());
            };
            let outcome = match write.await {
                Ok(stored) => stored.map_err(Refusal::from),
                Err(_) => Err(Refusal::late()),
            };
            outcome.inspect_err(|refusal| METRICS.dropped(refusal.reason()))
        }
    }
}
