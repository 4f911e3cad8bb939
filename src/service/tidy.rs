//! Tidying: makes an experiment's keys agree with its document and manifest, from any point at which
//! work under a lease may have stopped.

use std::collections::HashSet;

use tokio::task::JoinHandle;

use super::Engine;
use super::error::{Error, Result};
use super::lease::held;
use crate::model::definition::Status;
use crate::model::experiment::Phase;
use crate::model::name::ExperimentName;
use crate::model::token::Token;
use crate::store::{Area, Guard, Key, Purge, Snapshot, Write};

const KEYS_A_COMMIT: usize = 100;

impl Engine {
    /// Tidies and releases the lease. It runs to its end even if the caller goes away.
    pub(super) async fn finish(&self, name: &ExperimentName, lease: Token) -> Result<()> {
        self.start_finishing(name, lease).await.unwrap_or(Err(Error::Busy))
    }

    pub(super) fn start_finishing(&self, name: &ExperimentName, lease: Token) -> JoinHandle<Result<()>> {
        let (engine, name) = (self.clone(), name.clone());
        self.background.spawn(async move {
            // A new token shuts out any commit of the holder's that is still on its way.
            let token = Token::random();
            if !engine.commit(&name, held(lease), vec![Write::Lease(Some(token))]).await? {
                return Ok(());
            }
            let _heartbeat = engine.keep_alive(&name, token);
            match engine.tidy(&name, token).await {
                // Whoever took the lease tidies in their turn.
                Ok(()) | Err(Error::Busy) => {
                    engine.commit(&name, held(token), vec![Write::Lease(None)]).await.map(drop)
                }
                Err(error) => Err(error),
            }
        })
    }

    pub(super) async fn tidy(&self, name: &ExperimentName, lease: Token) -> Result<()> {
        let Some(mut snapshot) = self.store.snapshot(name, 0).await? else { return Ok(()) };
        if snapshot.experiment.phase == Phase::Ready && !snapshot.experiment.observed.removing.is_empty() {
            // A removal may rebuild, which needs an empty stage.
            kept(self.store.purge(name, lease, Purge::Staged).await?)?;
            self.borrow_lease(name, lease, snapshot.version).finish_removal().await?;
            snapshot = self.store.snapshot(name, 0).await?.ok_or(Error::Busy)?;
        }
        let experiment = &snapshot.experiment;
        let purges: &[Purge] = match (experiment.phase, experiment.definition.status) {
            (Phase::Ready, Status::Archived) => &[Purge::Staged, Purge::Clients],
            (Phase::Ready, _) => &[Purge::Staged, Purge::UncommittedClients],
            _ => &[Purge::Staged, Purge::Rollups, Purge::Journal, Purge::Clients],
        };
        for &purge in purges {
            kept(self.store.purge(name, lease, purge).await?)?;
        }
        self.remove_unlisted_facts(&snapshot, lease).await?;
        match experiment.phase {
            Phase::Ready => Ok(()),
            Phase::Resetting => {
                let reopened = self.revise(name, |experiment, guard| {
                    guard.lease = held(lease).lease;
                    experiment.phase = Phase::Ready;
                    Ok(vec![Write::NextId(0)])
                });
                kept(reopened.await?.is_some())
            }
            Phase::Building | Phase::Deleting => {
                kept(self.commit(name, held(lease), vec![Write::Remove]).await?)
            }
        }
    }

    async fn remove_unlisted_facts(&self, snapshot: &Snapshot, lease: Token) -> Result<()> {
        let Snapshot { experiment, manifest, version, .. } = snapshot;
        let mut listed = HashSet::new();
        for (source, partitions) in manifest.sources().filter(|_| experiment.phase == Phase::Ready) {
            listed.extend(partitions.0.keys().map(|&partition| Key::facts(experiment, source, partition)));
        }
        let mut unlisted = self.store.keys(experiment.name(), Area::Facts).await?;
        unlisted.retain(|key| !listed.contains(key));
        for keys in unlisted.chunks(KEYS_A_COMMIT) {
            let guard = Guard { version: Some(*version), ..held(lease) };
            kept(
                self.commit(experiment.name(), guard, keys.iter().cloned().map(Write::Delete).collect())
                    .await?,
            )?;
        }
        Ok(())
    }
}

fn kept(lease_held: bool) -> Result<()> {
    if lease_held { Ok(()) } else { Err(Error::Busy) }
}
