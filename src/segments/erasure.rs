//! Erasing a client: their id and attributes go, and their anonymous rows stay.
//!
//! First every attribute is corrected to unknown, which clears the index. The values in the facts then
//! count for nothing, and are blanked partition by partition. The id goes last. So the rollups match the
//! facts after every commit, and an erasure that was cut short finds the client when it is asked again.

use serde::Serialize;
use utoipa::ToSchema;

use crate::engine::{Engine, Lease, Span, block_write, blocking, malformed};
use crate::error::{Error, Result};
use crate::model::experiment::Experiment;
use crate::model::fact::Fact;
use crate::model::name::{ClientId, ExperimentName};
use crate::model::token::Token;
use crate::rollup::block::{Attributes, Block, Packer, unpack};
use crate::rollup::codec::Malformed;
use crate::rollup::derive::{MalformedRun, Run};
use crate::rollup::journal::Sticky;
use crate::rollup::manifest::{Collection, Manifest, Partitions, Rank, Source};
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

/// The run's new blocks, if it has anything to blank.
fn rewritten(
    experiment: &Experiment,
    run: &Run,
    id: u32,
) -> std::result::Result<Option<Vec<Block>>, Malformed> {
    let visit = |visit: &mut dyn FnMut(&Fact)| {
        let mut blocks = run.blocks.iter();
        blocks.try_for_each(|block| unpack(experiment, run.partition, block, Attributes::Read, &mut *visit))
    };
    let mut found = false;
    visit(&mut |fact| found |= blanked(fact, id).is_some())?;
    if !found {
        return Ok(None);
    }
    let mut packer = Packer::default();
    visit(&mut |fact| packer.push(blanked(fact, id).as_ref().unwrap_or(fact)))?;
    Ok(Some(packer.finish()))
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
            lease.erase_attributes(client.id).await?;
            lease.commit(vec![Write::Forget(id.clone(), client.id)]).await?;
            // Until then, a readmission could bring new attributes.
            if client.sticky == Sticky::Excluded {
                lease.erase_attributes(client.id).await?;
            }
        }
        lease.release().await
    }
}

impl Lease {
    async fn erase_attributes(&mut self, id: u32) -> Result<()> {
        // The journal holds attributes too, even those of a client who was left out.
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
        let Span { source, partition, .. } = span;
        let (runs, own) = (self.engine().facts(experiment, vec![span]).await?, experiment.clone());
        let blocks = blocking(move || rewritten(&own, &runs[0], id)).await;
        let Some(blocks) = blocks.map_err(|_| malformed(experiment, MalformedRun(source, partition)))? else {
            return Ok(());
        };
        let partitions = partitions(manifest, source);
        partitions.0.remove(&partition);
        let mut writes = vec![Write::Delete(Key::facts(experiment, source, partition))];
        writes.extend(blocks.into_iter().map(|block| block_write(experiment, source, partitions, block)));
        writes.push(Write::Manifest(Token::random(), manifest.clone()));
        self.commit(writes).await
    }
}
