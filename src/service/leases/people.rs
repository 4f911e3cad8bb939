//! Storing person keys among an experiment's facts.

use super::Lease;
use crate::facts::block::Packer;
use crate::facts::manifest::Source;
use crate::model::fact::Fact;
use crate::model::id::RollupVersion;
use crate::model::person::PersonSecret;
use crate::service::blocking;
use crate::service::encoding::block_write;
use crate::service::error::Result;
use crate::store::{Snapshot, Write};

impl Lease {
    /// Adds the keys that the facts lack, and keeps the holder's `snapshot` in step with each commit.
    pub async fn store_person_keys(
        &mut self,
        secret: &PersonSecret,
        snapshot: &mut Snapshot,
    ) -> Result<()> {
        let first = snapshot.manifest.people().rows as u32;
        let keys = self.reader().hash_clients(secret, snapshot, first).await?;
        let blocks = blocking(move || {
            let mut packer = Packer::default();
            for (id, key) in (first..).zip(keys) {
                packer.push(&Fact::Person(id, key));
            }
            packer.finish()
        });
        for block in blocks.await {
            let live = &mut snapshot.manifest.live;
            let write = block_write(&snapshot.experiment, Source::Live, live, block);
            snapshot.version = RollupVersion::random();
            let manifest = Write::Manifest(snapshot.version, snapshot.manifest.clone());
            self.commit(vec![write, manifest]).await?;
        }
        Ok(())
    }
}
