//! What is news in the event log. Its events and links reach a report without touching the experiment.

use crate::model::experiment::Experiment;
use crate::model::name::KpiName;
use crate::model::time::Timestamp;
use crate::service::log::LogState;

/// One state of the log.
pub struct Tracked {
    log: LogState,
    /// The versions of the links, and of the events that count in every experiment.
    shared: Vec<u64>,
}

impl Tracked {
    pub fn new(log: LogState) -> Self {
        let for_all = log.names_for_all(Timestamp::from_epoch(0));
        let mut shared = vec![log.links_version()];
        shared.extend(for_all.iter().map(|name| log.events_version(name)));
        Self { log, shared }
    }

    /// They change with these events, and with whatever else every report may read.
    pub fn versions(&self, events: &[KpiName]) -> Vec<u64> {
        let own = events.iter().map(|name| self.log.events_version(name));
        own.chain(self.shared.iter().copied()).collect()
    }
}

/// The tracked events that the experiment's KPIs may read. `None` if it no longer reads the log.
pub fn events_read(experiment: &Experiment) -> Option<Vec<KpiName>> {
    let names = experiment.events_read().into_iter().cloned().collect();
    experiment.holds_client_ids().then_some(names)
}
