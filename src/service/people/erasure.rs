//! Erasing a client: their id and attributes go, and their anonymous rows stay.
//!
//! First every attribute is corrected to unknown, which clears the index. The values in the facts then
//! count for nothing, and are blanked partition by partition. The id goes last. So the rollups match the
//! facts after every commit, and an erasure that was cut short finds the client when it is asked again.

use serde::Serialize;
use utoipa::ToSchema;

use crate::facts::block::{Attributes, Block, Packer, unpack};
use crate::facts::codec::Malformed;
use crate::facts::journal::Sticky;
use crate::facts::manifest::{Collection, Extent, Manifest, Partitions, Rank, Source};
use crate::model::experiment::Experiment;
use crate::model::fact::Fact;
use crate::model::name::{ClientId, ExperimentName};
use crate::model::token::Token;
use crate::rollup::derive::{MalformedRun, Run};
use crate::service::error::{Error, Result};
use crate::service::{Engine, Lease, Span, blocking, malformed};
use crate::store::{Key, Snapshot, Write};

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Erased {
    /// Those that knew the client.
    pub experiments: Vec<ExperimentName>,
}

/// The fact without the client's attribute values, if it has any.
fn blanked(fact: &Fact, id: u32) -> Option<Fact> {
    let mut blank = match fact {
        Fact::Exposure(exposure) if exposure.id == id => fact.clone(),
        Fact::Correction(correction) if correction.id == id => fact.clone(),
        _ => return None,
    };
    match &mut blank {
        Fact::Exposure(exposure) => exposure.traits.attributes.clear(),
        Fact::Correction(correction) => correction.value = None,
        Fact::Exclusion(_) | Fact::Conversion(_) => {}
    }
    (blank != *fact).then_some(blank)
}

/// The block with the client's values blanked, if it has any.
fn rewritten(
    experiment: &Experiment,
    run: &Run,
    block: &[u8],
    id: u32,
) -> std::result::Result<Option<Vec<u8>>, Malformed> {
    let mut found = false;
    unpack(experiment, run.partition, block, Attributes::Read, |fact| found |= blanked(fact, id).is_some())?;
    if !found {
        return Ok(None);
    }
    let mut packer = Packer::default();
    unpack(experiment, run.partition, block, Attributes::Read, |fact| {
        packer.push(blanked(fact, id).as_ref().unwrap_or(fact));
    })?;
    // Blanking only shortens a block, so the packer has no cause to split it.
    let [block] = <[Block; 1]>::try_from(packer.finish()).map_err(|_| Malformed)?;
    Ok(Some(block.bytes))
}

/// The writes that blank the client in a whole partition, and its checksum after them.
fn plan(experiment: &Experiment, run: &Run, id: u32) -> Result<(Vec<Write>, u64)> {
    let (mut writes, mut checksum) = (Vec::new(), Extent::default().checksum);
    for (at, block) in (0..).zip(&run.blocks) {
        let new = rewritten(experiment, run, block, id)
            .map_err(|_| malformed(experiment, MalformedRun(run.source, run.partition)))?;
        checksum = Extent::checksum_after(checksum, new.as_ref().unwrap_or(block));
        writes.extend(new.map(|item| Write::Replace {
            key: Key::facts(experiment, run.source, run.partition),
            at,
            item,
        }));
    }
    Ok((writes, checksum))
}

fn partitions(manifest: &mut Manifest, source: Source) -> &mut Partitions {
    let mut versions = manifest.chunks.values_mut().flat_map(|chunk| &mut chunk.versions);
    let delivered = versions.find(|version| source == Source::Delivery(version.id));
    delivered.map_or(&mut manifest.live, |version| &mut version.partitions)
}

impl Engine {
    /// An experiment that fails does not keep the client in the others.
    pub async fn erase(&self, id: &ClientId) -> Result<Erased> {
        let (mut experiments, mut failure) = (Vec::new(), None);
        for name in self.experiments_knowing(id).await? {
            match self.erase_in(&name, id).await {
                Ok(()) => experiments.push(name),
                Err(Error::UnknownExperiment(_)) => {}
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(Erased { experiments }), Err)
    }

    async fn erase_in(&self, name: &ExperimentName, id: &ClientId) -> Result<()> {
        let (mut lease, _) = self.lease(name).await?;
        if let Some(client) = self.stored_client(name, id).await? {
            let forget = vec![Write::Forget(id.clone(), client.id)];
            if client.sticky == Sticky::Excluded {
                // They have no attributes, but a readmission can bring some for as long as the id is known.
                lease.commit(forget).await?;
                lease.erase_attributes(client.id).await?;
            } else {
                lease.erase_attributes(client.id).await?;
                lease.commit(forget).await?;
            }
        }
        lease.release().await
    }
}

impl Lease {
    async fn erase_attributes(&mut self, id: u32) -> Result<()> {
        // The journal holds attributes too.
        let attributes = self.fold().await?.experiment.observed.attributes;
        if attributes.is_empty() {
            return Ok(());
        }
        self.correct(id, &attributes.into_iter().map(|name| (name, None)).collect()).await?;
        let Snapshot { experiment, mut manifest, .. } = self.fold().await?;
        let spans: Vec<_> = (manifest.sources())
            .flat_map(|(source, partitions)| Span::all(Rank::LIVE, source, partitions))
            .filter(|span| {
                matches!(span.partition.collection, Collection::Participations | Collection::Corrections)
            })
            .collect();
        for span in spans {
            self.blank(&experiment, &mut manifest, span, id).await?;
        }
        Ok(())
    }

    async fn blank(
        &mut self,
        experiment: &Experiment,
        manifest: &mut Manifest,
        span: Span,
        id: u32,
    ) -> Result<()> {
        let (runs, experiment) = (self.engine().facts(experiment, vec![span]).await?, experiment.clone());
        let (mut writes, checksum) = blocking(move || plan(&experiment, &runs[0], id)).await?;
        if writes.is_empty() {
            return Ok(());
        }
        partitions(manifest, span.source).0.insert(span.partition, Extent { checksum, ..span.to });
        writes.push(Write::Manifest(Token::random(), manifest.clone()));
        self.commit(writes).await
    }
}
