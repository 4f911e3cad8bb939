//! A lease in its holder's hands, and the commits that it guards.

use super::{Heartbeat, Leases, held};
use crate::model::experiment::Experiment;
use crate::model::id::{LeaseId, RollupVersion};
use crate::model::name::ExperimentName;
use crate::service::error::{Error, Result};
use crate::service::fold::Fold;
use crate::service::reader::Reader;
use crate::store::{Guard, Snapshot, Write};

/// Keeps each commit of bulk work to a few milliseconds of a Redis server's time.
const COMMIT_WEIGHT: usize = 2 << 20;

pub struct Lease {
    leases: Leases,
    name: ExperimentName,
    token: LeaseId,
    /// The rollups' version, which only the holder moves.
    pub(super) version: RollupVersion,
    /// `None` once released, and while borrowed.
    heartbeat: Option<Heartbeat>,
    /// See [`Guard::makes_room`].
    pub makes_room: bool,
}

impl Lease {
    /// Without a heartbeat it is borrowed: the caller keeps it alive, and releases it.
    pub(super) fn new(
        leases: &Leases,
        name: &ExperimentName,
        token: LeaseId,
        version: RollupVersion,
        heartbeat: Option<Heartbeat>,
    ) -> Self {
        Self {
            leases: leases.clone(),
            name: name.clone(),
            token,
            version,
            heartbeat,
            makes_room: false,
        }
    }

    pub fn reader(&self) -> &Reader {
        &self.leases.reader
    }

    pub fn name(&self) -> &ExperimentName {
        &self.name
    }

    fn guard(&self) -> Guard {
        Guard {
            version: Some(self.version),
            makes_room: self.makes_room,
            ..held(self.token)
        }
    }

    fn version_after(&self, writes: &[Write]) -> RollupVersion {
        for write in writes {
            if let Write::Manifest(version, _) = write {
                return *version;
            }
        }
        self.version
    }

    /// One atomic commit. Fails as busy if the lease was lost, to a reset for instance.
    pub async fn commit(&mut self, writes: Vec<Write>) -> Result<()> {
        let version = self.version_after(&writes);
        if !self
            .leases
            .catalog
            .commit(&self.name, self.guard(), writes)
            .await?
        {
            return Err(Error::Busy);
        }
        self.version = version;
        Ok(())
    }

    /// Like [`Self::commit`], together with a change of the document.
    pub async fn revise(
        &mut self,
        mut change: impl FnMut(&mut Experiment) -> Result<Vec<Write>>,
    ) -> Result<Experiment> {
        let mut version = self.version;
        let revised = self.leases.catalog.revise(&self.name, |experiment, guard| {
            *guard = Guard {
                revision: guard.revision,
                ..self.guard()
            };
            let writes = change(experiment)?;
            version = self.version_after(&writes);
            Ok(writes)
        });
        let revised = revised.await?.ok_or(Error::Busy)?;
        self.version = version;
        Ok(revised)
    }

    /// In as many commits as they need, so only for what nobody sees yet: staged rollups, blocks that
    /// the manifest does not list, and uncommitted clients.
    pub async fn write_aside(&mut self, writes: impl IntoIterator<Item = Write>) -> Result<()> {
        let mut commit = Vec::new();
        let mut weight = 0;
        for write in writes {
            weight += write.weight();
            commit.push(write);
            if weight >= COMMIT_WEIGHT {
                self.commit(std::mem::take(&mut commit)).await?;
                weight = 0;
            }
        }
        if commit.is_empty() {
            Ok(())
        } else {
            self.commit(commit).await
        }
    }

    /// Folds everything that was acknowledged before this call, and gives the snapshot after it.
    pub async fn fold(&mut self) -> Result<Snapshot> {
        let mut left = self.leases.store.backlog(&self.name).await?.journal_bytes;
        while left > 0 {
            let Some(fold) = Fold::plan(self.reader(), &self.name).await? else {
                break;
            };
            self.commit(fold.writes).await?;
            left = left.saturating_sub(fold.progress.journal_bytes);
        }
        self.snapshot().await
    }

    /// What is stored now, without the journal.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        let snapshot = self.leases.store.snapshot(&self.name, 0).await?;
        snapshot.ok_or_else(|| Error::UnknownExperiment(self.name.clone()))
    }

    /// The same, with the names of a document that the holder has yet to publish.
    pub(super) async fn stored(&self, experiment: &Experiment) -> Result<Snapshot> {
        Ok(Snapshot {
            experiment: experiment.clone(),
            version: self.version,
            ..self.snapshot().await?
        })
    }

    /// Removes what was left unpublished, and lets go. Dropping the lease does the same in the background.
    pub async fn release(mut self) -> Result<()> {
        self.heartbeat = None;
        self.leases.finish(&self.name, self.token).await
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.heartbeat.take().is_some() {
            drop(self.leases.start_finishing(&self.name, self.token));
        }
    }
}
