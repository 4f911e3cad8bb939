//! Recovery: makes an experiment's keys agree with its document and manifest, from any point at which
//! work under a lease may have stopped.

use std::collections::HashSet;

use tokio::task::JoinHandle;

use super::{Lease, Leases, held};
use crate::model::experiment::Phase;
use crate::model::id::LeaseId;
use crate::model::name::ExperimentName;
use crate::service::error::{Error, Result};
use crate::store::{Area, Guard, Key, Purge, Snapshot, Write};

const KEYS_A_COMMIT: usize = 100;

impl Leases {
    /// Starts to recover from work whose lease has expired, unless someone else has taken it meanwhile.
    pub async fn recover_abandoned(&self, name: &ExperimentName) -> Result<()> {
        if let Some(lease) = self.try_take(name).await? {
            tracing::info!(experiment = %name, "recovering from work that was cut short");
            drop(self.start_finishing(name, lease));
        }
        Ok(())
    }

    /// Recovers, and releases the lease. It runs to its end even if the caller goes away.
    pub async fn finish(&self, name: &ExperimentName, lease: LeaseId) -> Result<()> {
        self.start_finishing(name, lease)
            .await
            .unwrap_or(Err(Error::Busy))
    }

    pub(super) fn start_finishing(
        &self,
        name: &ExperimentName,
        lease: LeaseId,
    ) -> JoinHandle<Result<()>> {
        let leases = self.clone();
        let name = name.clone();
        self.background.spawn(async move {
            // A new token shuts out any commit of the holder's that is still on its way.
            let token = LeaseId::random();
            if !leases
                .catalog
                .commit(&name, held(lease), vec![Write::Lease(Some(token))])
                .await?
            {
                return Ok(());
            }
            let _heartbeat = leases.keep_alive(&name, token);
            match leases.recover(&name, token).await {
                // Whoever took the lease recovers in their turn.
                Ok(()) | Err(Error::Busy) => leases
                    .catalog
                    .commit(&name, held(token), vec![Write::Lease(None)])
                    .await
                    .map(drop),
                Err(error) => Err(error),
            }
        })
    }

    pub(super) async fn recover(&self, name: &ExperimentName, lease: LeaseId) -> Result<()> {
        let Some(mut snapshot) = self.store.snapshot(name, 0).await? else {
            return Ok(());
        };
        if snapshot.experiment.phase == Phase::Ready
            && !snapshot.experiment.observed.removing.is_empty()
        {
            // A removal may rebuild, which needs an empty stage.
            kept(self.store.purge(name, lease, Purge::Staged).await?)?;
            Lease::new(self, name, lease, snapshot.version, None)
                .finish_removal()
                .await?;
            snapshot = self.store.snapshot(name, 0).await?.ok_or(Error::Busy)?;
        }
        let experiment = &snapshot.experiment;
        let purges: &[Purge] = match experiment.phase {
            Phase::Ready if experiment.holds_client_ids() => {
                &[Purge::Staged, Purge::UncommittedClients]
            }
            Phase::Ready => &[Purge::Staged, Purge::Clients],
            _ => &[
                Purge::Staged,
                Purge::Rollups,
                Purge::Journal,
                Purge::Clients,
            ],
        };
        for &purge in purges {
            kept(self.store.purge(name, lease, purge).await?)?;
        }
        self.remove_unlisted_facts(&snapshot, lease).await?;
        match experiment.phase {
            Phase::Ready => Ok(()),
            Phase::Resetting => {
                let reopened = self.catalog.revise(name, |experiment, guard| {
                    guard.lease = held(lease).lease;
                    experiment.phase = Phase::Ready;
                    Ok(vec![Write::NextId(0)])
                });
                kept(reopened.await?.is_some())
            }
            Phase::Building | Phase::Deleting => kept(
                self.catalog
                    .commit(name, held(lease), vec![Write::Remove])
                    .await?,
            ),
        }
    }

    async fn remove_unlisted_facts(&self, snapshot: &Snapshot, lease: LeaseId) -> Result<()> {
        let Snapshot {
            experiment,
            manifest,
            version,
            ..
        } = snapshot;
        let mut listed = HashSet::new();
        if experiment.phase == Phase::Ready {
            for (source, partitions) in manifest.sources() {
                listed.extend(
                    partitions
                        .0
                        .keys()
                        .map(|&partition| Key::facts(experiment, source, partition)),
                );
            }
        }
        let mut unlisted = self.store.keys(experiment.name(), Area::Facts).await?;
        unlisted.retain(|key| !listed.contains(key));
        for keys in unlisted.chunks(KEYS_A_COMMIT) {
            let guard = Guard {
                version: Some(*version),
                ..held(lease)
            };
            kept(
                self.catalog
                    .commit(
                        experiment.name(),
                        guard,
                        keys.iter().cloned().map(Write::Delete).collect(),
                    )
                    .await?,
            )?;
        }
        Ok(())
    }
}

fn kept(lease_held: bool) -> Result<()> {
    if lease_held { Ok(()) } else { Err(Error::Busy) }
}
