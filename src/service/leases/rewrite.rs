//! Taking attribute values and covariates out of stored facts, for an erasure or the removal of a name.

use std::sync::Arc;

use roaring::RoaringBitmap;

use super::Lease;
use crate::facts::block::{Attributes, Block, Packer, unpack};
use crate::facts::codec::Malformed;
use crate::facts::manifest::{Collection, Extent, Manifest, Partition, Rank};
use crate::facts::run::MalformedRun;
use crate::facts::selection::has_any;
use crate::model::experiment::Experiment;
use crate::model::fact::Fact;
use crate::model::id::RollupVersion;
use crate::service::blocking;
use crate::service::error::Result;
use crate::service::reader::{Span, malformed};
use crate::store::{Key, Snapshot, Write};

/// Bounds a commit to a few megabytes.
const BLOCKS_BYTES_A_COMMIT: usize = 4 << 20;

/// Gives a fact with less in it, or `None` to leave it as it is.
type Blank = dyn Fn(&Fact) -> Option<Fact> + Send + Sync;

impl Lease {
    /// Rewrites these collections in every source, and keeps `manifest` in step with each commit.
    pub async fn blank_facts(
        &mut self,
        experiment: &Experiment,
        manifest: &mut Manifest,
        collections: &[Collection],
        blank: impl Fn(&Fact) -> Option<Fact> + Send + Sync + 'static,
    ) -> Result<()> {
        let spans = spans_of(manifest, collections);
        self.rewrite(experiment, manifest, spans, None, Arc::new(blank))
            .await
    }

    /// The same where `blank` changes one client's facts alone, so that only their blocks are unpacked.
    pub async fn blank_client(
        &mut self,
        mut stored: Snapshot,
        id: u32,
        collections: &[Collection],
        blank: impl Fn(&Fact) -> Option<Fact> + Send + Sync + 'static,
    ) -> Result<()> {
        let client = RoaringBitmap::from([id]);
        let spans = spans_of(&stored.manifest, collections);
        let spans = self.spans_about(&stored, spans, &client).await?;
        let (experiment, manifest) = (&stored.experiment, &mut stored.manifest);
        self.rewrite(experiment, manifest, spans, Some(client), Arc::new(blank))
            .await
    }

    async fn rewrite(
        &mut self,
        experiment: &Experiment,
        manifest: &mut Manifest,
        spans: Vec<Span>,
        only: Option<RoaringBitmap>,
        blank: Arc<Blank>,
    ) -> Result<()> {
        for span in spans {
            let mut runs = self.reader().facts(experiment, vec![span]).await?;
            let own = experiment.clone();
            let blank = blank.clone();
            let only = only.clone();
            let blocks = runs.remove(0).blocks;
            let steps = blocking(move || plan(&own, span, blocks, only.as_ref(), &*blank)).await;
            let steps = steps
                .map_err(|_| malformed(experiment, MalformedRun(span.source, span.partition)))?;
            for (mut writes, checksum) in steps {
                manifest.source_mut(span.source).0.insert(
                    span.partition,
                    Extent {
                        checksum,
                        ..span.to
                    },
                );
                writes.push(Write::Manifest(RollupVersion::random(), manifest.clone()));
                self.commit(writes).await?;
            }
        }
        Ok(())
    }
}

/// These collections' partitions in every source.
fn spans_of(manifest: &Manifest, collections: &[Collection]) -> Vec<Span> {
    (manifest.sources())
        .flat_map(|(source, partitions)| Span::all(Rank::LIVE, source, partitions))
        .filter(|span| collections.contains(&span.partition.collection))
        .collect()
}

/// The commits that rewrite a whole partition, each with the partition's checksum after it.
fn plan(
    experiment: &Experiment,
    span: Span,
    mut blocks: Vec<Vec<u8>>,
    only: Option<&RoaringBitmap>,
    blank: &Blank,
) -> std::result::Result<Vec<(Vec<Write>, u64)>, Malformed> {
    let key = Key::facts(experiment, span.source, span.partition);
    let mut steps = Vec::new();
    let mut writes = Vec::new();
    let mut bytes = 0;
    for at in 0..blocks.len() {
        let is_concerned = match only {
            Some(clients) => has_any(experiment, span.partition, &blocks[at], clients)?,
            None => true,
        };
        if is_concerned
            && let Some(item) = rewritten(experiment, span.partition, &blocks[at], blank)?
        {
            bytes += item.len();
            blocks[at].clone_from(&item);
            writes.push(Write::Replace {
                key: key.clone(),
                at: at as u64,
                item,
            });
        }
        let is_last = at + 1 == blocks.len();
        if !writes.is_empty() && (is_last || bytes >= BLOCKS_BYTES_A_COMMIT) {
            let first = Extent::default().checksum;
            let checksum = blocks
                .iter()
                .fold(first, |sum, block| Extent::checksum_after(sum, block));
            steps.push((std::mem::take(&mut writes), checksum));
            bytes = 0;
        }
    }
    Ok(steps)
}

/// The block with its facts blanked, if that changes any.
fn rewritten(
    experiment: &Experiment,
    partition: Partition,
    block: &[u8],
    blank: &Blank,
) -> std::result::Result<Option<Vec<u8>>, Malformed> {
    let mut found = false;
    unpack(experiment, partition, block, Attributes::Read, |fact| {
        found = found || blank(fact).is_some()
    })?;
    if !found {
        return Ok(None);
    }
    let mut packer = Packer::default();
    unpack(experiment, partition, block, Attributes::Read, |fact| {
        packer.push(blank(fact).as_ref().unwrap_or(fact));
    })?;
    // Blanking only shortens a block, so the packer has no cause to split it.
    let [block] = <[Block; 1]>::try_from(packer.finish()).map_err(|_| Malformed)?;
    Ok(Some(block.bytes))
}
