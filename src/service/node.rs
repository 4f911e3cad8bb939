//! This process as one node of a store: its start, its jobs, its health and its end.

use std::sync::Arc;
use std::time::Duration;

use super::Parts;
use super::catalog::Catalog;
use super::error::Result;
use super::identity::Identity;
use super::jobs::{Compacting, Folding, Projecting, Supervisor, Upkeep};
use super::journals::Journals;
use super::keys::Keys;
use super::leases::Leases;
use super::log::Log;
use super::people::People;
use super::projector::Projector;
use super::reader::Reader;
use super::tracking::Refusal;
use super::tracking::aliasing::Aliasing;
use super::turned_away::TurnedAwayCounts;
use super::watch::{WatchSettings, Watcher, Watching};
use crate::metrics::METRICS;
use crate::store::Store;

/// Sixpack's clients, and many load balancers, give up after half a second.
const HEALTH_TIMEOUT: Duration = Duration::from_millis(450);

#[derive(Clone)]
pub struct Node {
    pub(super) store: Arc<dyn Store>,
    pub(super) catalog: Catalog,
    pub(super) reader: Reader,
    pub(super) leases: Leases,
    pub(super) journals: Journals,
    pub(super) log: Log,
    keys: Keys,
    pub(super) projector: Projector,
    pub(super) people: People,
    aliasing: Aliasing,
    turned_away: TurnedAwayCounts,
    watcher: Watcher,
    parts: Parts,
    supervisor: Supervisor,
}

impl Node {
    pub(super) fn new(parts: &Parts, keys: Keys, watcher: Watcher) -> Self {
        Self {
            store: parts.store.clone(),
            catalog: parts.catalog.clone(),
            reader: parts.reader.clone(),
            leases: parts.leases.clone(),
            journals: parts.journals.clone(),
            log: parts.log.clone(),
            keys,
            projector: parts.projector.clone(),
            people: People::new(parts),
            aliasing: parts.aliasing.clone(),
            turned_away: parts.turned_away.clone(),
            watcher,
            parts: parts.clone(),
            supervisor: Supervisor::default(),
        }
    }

    /// Logs the store's id. A store that takes no writes may have none yet, and is served all the same.
    pub async fn log_store_identity(&self) {
        match Identity::of(self.store.clone()).await {
            Ok(Identity { id, since }) => {
                tracing::info!(store_id = %id, %since, "identified the store")
            }
            Err(error) => tracing::warn!(%error, "cannot identify the store"),
        }
    }

    /// Brings the store's documents to this release's format.
    pub async fn upgrade(&self) -> Result<()> {
        self.catalog.upgrade().await
    }

    /// An event will wait about `fold_within` at most to be folded.
    pub fn start_jobs(&self, fold_within: Duration) {
        let counts = self.turned_away.clone();
        self.supervisor
            .supervise("counting", move || counts.clone().keep_writing());
        let aliasing = self.aliasing.clone();
        self.supervisor
            .supervise("aliasing", move || aliasing.clone().run());
        let node = self.clone();
        self.supervisor.supervise("folding", move || {
            Folding::new(node.clone(), fold_within).run()
        });
        let keys = self.keys.clone();
        self.supervisor
            .supervise("keys", move || keys.clone().follow());
        let audit = self.parts.audit.clone();
        self.supervisor
            .supervise("audit", move || audit.clone().keep_flushing());
        let node = self.clone();
        self.supervisor.supervise("projecting", move || {
            let acted_on = node.parts.audit.experiments_acted_on();
            Projecting::new(node.clone(), fold_within, acted_on).run()
        });
        let node = self.clone();
        self.supervisor.supervise("compacting", move || {
            Compacting::new(node.clone(), fold_within).run()
        });
    }

    /// Starts to look after the event log. Without `keep_days`, it keeps every event.
    pub fn start_upkeep(&self, fold_within: Duration, keep_days: Option<u32>) {
        let node = self.clone();
        self.supervisor.supervise("upkeep", move || {
            let node = node.clone();
            Upkeep {
                node,
                fold_within,
                keep_days,
            }
            .run()
        });
    }

    pub fn start_watching(&self, settings: WatchSettings) {
        Watching::start(
            self.parts.clone(),
            self.watcher.clone(),
            settings,
            &self.supervisor,
        );
    }

    /// Fails unless the store would take a write, and every job runs. Anyone may ask, so the cause goes to
    /// the log alone.
    pub async fn check_health(&self) -> std::result::Result<(), Refusal> {
        if let Some(job) = self.supervisor.failing() {
            return Err(Refusal::Unavailable(format!("the {job} job cannot run")));
        }
        let ping = tokio::time::timeout(HEALTH_TIMEOUT, self.store.ping()).await;
        ping.map_err(|_| Refusal::late())?.map_err(|error| {
            METRICS.store_failed("write to the store", &error);
            Refusal::Unavailable("the store cannot be reached, or refuses writes".into())
        })
    }

    /// Makes every write so far durable, before the process ends.
    pub async fn sync(&self) -> Result<()> {
        self.turned_away.write_all().await;
        self.parts.audit.flush().await;
        Ok(self.store.sync().await?)
    }
}
