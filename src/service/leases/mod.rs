//! Leases: one holder at a time for work on an experiment that takes more than one commit.
//!
//! Tracking goes on under a lease, but folding waits. However the work ends, [`recover`] removes what it
//! left unpublished: its holder does that, or any node once the lease has expired.

mod lease;
mod people;
mod rebuild;
mod recover;
mod removal;
mod rewrite;
mod selection;
mod switch;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::task::JoinHandle;

pub use self::lease::Lease;
use super::catalog::Catalog;
use super::error::{Error, Result};
use super::reader::Reader;
use crate::model::experiment::{Experiment, Phase};
use crate::model::id::{LeaseId, RollupVersion};
use crate::model::name::ExperimentName;
use crate::store::{Guard, LEASE_TIME, LeaseGuard, Snapshot, Store, Write};

/// Long enough to outlast the lease of a node that died.
const WAIT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Leases {
    store: Arc<dyn Store>,
    catalog: Catalog,
    reader: Reader,
    /// For work that must outlive the request that started it.
    background: Handle,
}

/// Renews a lease until it is dropped.
struct Heartbeat(JoinHandle<()>);

impl Drop for Heartbeat {
    fn drop(&mut self) {
        self.0.abort();
    }
}

fn held(lease: LeaseId) -> Guard {
    Guard {
        lease: Some(LeaseGuard::Held(lease)),
        ..Guard::default()
    }
}

impl Leases {
    pub fn new(store: Arc<dyn Store>, catalog: Catalog, reader: Reader) -> Self {
        Self {
            store,
            catalog,
            reader,
            background: Handle::current(),
        }
    }

    /// Waits for the lease. The snapshot has no journal, and its manifest stays true for the holder.
    pub async fn take(&self, name: &ExperimentName) -> Result<(Lease, Snapshot)> {
        let started = Instant::now();
        let token = loop {
            if let Some(token) = self.try_take(name).await? {
                break token;
            }
            self.store
                .experiment(name)
                .await?
                .ok_or_else(|| Error::UnknownExperiment(name.clone()))?;
            if started.elapsed() > WAIT {
                return Err(Error::Busy);
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        };
        // The true version is known only after recovery, which needs the lease kept alive.
        let mut lease = self.hold(name, token, RollupVersion::random());
        self.recover(name, token).await?;
        let snapshot = self
            .store
            .snapshot(name, 0)
            .await?
            .ok_or_else(|| Error::UnknownExperiment(name.clone()))?;
        lease.version = snapshot.version;
        Ok((lease, snapshot))
    }

    /// Creates an experiment that stays invisible until its holder publishes it as `Ready`, and is
    /// removed otherwise. Gives `None` if the name is taken, even by such an experiment; taking that
    /// one's lease waits for it, or removes it.
    pub async fn build(&self, mut experiment: Experiment) -> Result<Option<Lease>> {
        let name = experiment.name().clone();
        let token = LeaseId::random();
        let version = RollupVersion::random();
        experiment.phase = Phase::Building;
        let created = self
            .catalog
            .create_with(experiment, version, vec![Write::Lease(Some(token))])
            .await?;
        Ok(created.map(|_| self.hold(&name, token, version)))
    }

    async fn try_take(&self, name: &ExperimentName) -> Result<Option<LeaseId>> {
        let token = LeaseId::random();
        let free = Guard {
            lease: Some(LeaseGuard::Free),
            ..Guard::default()
        };
        Ok(self
            .catalog
            .commit(name, free, vec![Write::Lease(Some(token))])
            .await?
            .then_some(token))
    }

    fn hold(&self, name: &ExperimentName, token: LeaseId, version: RollupVersion) -> Lease {
        Lease::new(
            self,
            name,
            token,
            version,
            Some(self.keep_alive(name, token)),
        )
    }

    fn keep_alive(&self, name: &ExperimentName, token: LeaseId) -> Heartbeat {
        let catalog = self.catalog.clone();
        let name = name.clone();
        Heartbeat(self.background.spawn(async move {
            loop {
                tokio::time::sleep(LEASE_TIME / 4).await;
                if let Ok(false) = catalog
                    .commit(&name, held(token), vec![Write::Lease(Some(token))])
                    .await
                {
                    return;
                }
            }
        }))
    }
}
