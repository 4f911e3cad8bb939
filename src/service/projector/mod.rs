//! Writing the join's result into an experiment: into its `c:` keys while it runs, and into its facts
//! when it is archived.

mod archive;
mod keys;

use std::sync::Arc;

pub use self::keys::Progress;
use super::error::{Error, Result};
use super::leases::Leases;
use super::ledgers::Ledgers;
use super::log::Log;
use super::reader::{Reader, consistently};
use crate::model::experiment::Phase;
use crate::model::name::ExperimentName;
use crate::model::slice::Slice;
use crate::store::Snapshot;

/// So many person keys are worth storing, which spares a node that starts from hashing their ids.
const UNSTORED_KEYS: u64 = 10_000;

#[derive(Clone)]
pub struct Projector {
    reader: Reader,
    ledgers: Ledgers,
    leases: Leases,
    log: Log,
}

impl Projector {
    pub fn new(reader: Reader, ledgers: Ledgers, leases: Leases, log: Log) -> Self {
        Self {
            reader,
            ledgers,
            leases,
            log,
        }
    }

    /// Brings the `c:` keys up to date with the log. It takes the lease only if there is something to write.
    pub async fn project(&self, name: &ExperimentName) -> Result<()> {
        let mut progress = self.step(name, &Progress::default()).await?;
        while progress.is_midway() {
            progress = self.step(name, &progress).await?;
        }
        Ok(())
    }

    /// Does a bounded part of [`Self::project`], and nothing for days that are known to be up to date.
    pub async fn step(&self, name: &ExperimentName, progress: &Progress) -> Result<Progress> {
        consistently(|| self.try_step(name, progress.clone())).await
    }

    async fn try_step(&self, name: &ExperimentName, mut progress: Progress) -> Result<Progress> {
        if self.log.state().await?.is_empty() {
            return Ok(Progress::default());
        }
        let reading = self.ledgers.read(name, &Slice::default()).await?;
        let seen = reading.state.snapshot.clone();
        if seen.experiment.phase != Phase::Ready || !seen.experiment.holds_client_ids() {
            return Ok(Progress::default());
        }
        let unstored = u64::from(seen.next_id).saturating_sub(seen.manifest.people().rows);
        let stores_keys = reading.is_joined() && unstored >= UNSTORED_KEYS;
        let reading = Arc::new(reading.without_journal());
        let change = self.plan(reading, &mut progress).await?;
        if change.is_empty() && !stores_keys {
            return Ok(progress);
        }
        let (mut lease, _) = self.leases.take(name).await?;
        // Every participant whom the change names is among the facts after this.
        let mut snapshot = lease.fold().await?;
        if !only_gained_events(&seen, &snapshot) {
            lease.release().await?;
            return Err(Error::Moved);
        }
        if stores_keys {
            let secret = self.log.secret().await?;
            lease.store_person_keys(&secret, &mut snapshot).await?;
        }
        self.apply(&mut lease, snapshot, change).await?;
        lease.release().await?;
        Ok(progress)
    }
}

/// Whether a change that was planned on the earlier snapshot still fits the later.
fn only_gained_events(earlier: &Snapshot, later: &Snapshot) -> bool {
    earlier.experiment.etag == later.experiment.etag
        && earlier.manifest.projection == later.manifest.projection
        && earlier.manifest.chunks == later.manifest.chunks
}
