//! Finishing an archiving: the experiment takes its share of the log into its own facts, and only then
//! lets go of its client ids.

use std::sync::Arc;

use super::{Progress, Projector};
use crate::analysis::join::Matches;
use crate::facts::block::Packer;
use crate::facts::manifest::{Partition, Source};
use crate::model::fact::Fact;
use crate::model::id::RollupVersion;
use crate::model::name::ExperimentName;
use crate::service::blocking;
use crate::service::encoding::block_write;
use crate::service::error::Result;
use crate::service::leases::Lease;
use crate::store::{Snapshot, Write};

impl Projector {
    /// Does nothing unless the experiment is `archiving`. Releasing the lease removes the client ids.
    pub async fn finish_archiving(&self, name: &ExperimentName) -> Result<()> {
        let (mut lease, snapshot) = self.leases.take(name).await?;
        if snapshot.experiment.observed.archiving {
            lease.makes_room = true;
            let matches = self.project_for_good(&mut lease).await?;
            let mut snapshot = lease.fold().await?;
            // Person keys let an erasure find attributes. Without any, they would only say who took part.
            if snapshot.experiment.observed.attributes.is_empty() {
                snapshot.manifest.live.0.remove(&Partition::PEOPLE);
            } else {
                let secret = self.log.secret().await?;
                lease.store_person_keys(&secret, &mut snapshot).await?;
            }
            store(&mut lease, snapshot, matches).await?;
        }
        lease.release().await
    }

    /// Joins for the last time, and makes the keys agree with that.
    async fn project_for_good(&self, lease: &mut Lease) -> Result<Matches> {
        if self.log.state().await?.is_empty() {
            return Ok(Matches::default());
        }
        let mut snapshot = lease.fold().await?;
        let (reading, matches) = self.ledgers.matches(lease.name()).await?;
        let own = matches.clone();
        let reading = Arc::new(blocking(move || reading.without_journal().with(own)).await);
        let mut progress = Progress::default();
        loop {
            let change = self.plan(reading.clone(), &mut progress).await?;
            self.apply(lease, snapshot, change).await?;
            if !progress.is_midway() {
                return Ok(matches);
            }
            snapshot = lease.fold().await?;
        }
    }
}

async fn store(lease: &mut Lease, snapshot: Snapshot, matches: Matches) -> Result<()> {
    let Snapshot {
        experiment,
        mut manifest,
        ..
    } = snapshot;
    manifest.archived_feeds = matches.archived_feeds();
    let blocks = blocking(move || {
        let mut packer = Packer::default();
        matches.facts(|fact| packer.push(&Fact::Joined(fact)));
        packer.finish()
    });
    let write = |block| block_write(&experiment, Source::Live, &mut manifest.live, block);
    let blocks: Vec<_> = blocks.await.into_iter().map(write).collect();
    lease.write_aside(blocks).await?;
    let finished = lease.revise(|experiment| {
        experiment.observed.archiving = false;
        Ok(vec![Write::Manifest(
            RollupVersion::random(),
            manifest.clone(),
        )])
    });
    finished.await.map(drop)
}
