//! Removing KPIs and attributes with their data.
//!
//! A first commit lists the names as `removing`, and from then on tracking records nothing under them. Each
//! later step is safe to repeat and is part of recovery, so any node completes what a dead one began. The
//! last commit frees the names and their places, when nothing refers to them any more.

use super::Lease;
use crate::facts::block::{Attributes, Packer};
use crate::facts::manifest::{Collection, Manifest, Rank, Source};
use crate::facts::run::Run;
use crate::facts::summary::Summary;
use crate::model::edit::HistoryAction;
use crate::model::experiment::Experiment;
use crate::model::fact::{AttributeId, EventMark, Fact, KpiId};
use crate::model::id::{ETag, RollupVersion};
use crate::model::removal::Names;
use crate::service::Actor;
use crate::service::blocking;
use crate::service::catalog::record;
use crate::service::encoding::block_write;
use crate::service::error::{Error, Result};
use crate::service::reader::{Span, malformed};
use crate::store::{Key, Snapshot, StoreError, Write};

const MARKS_A_WRITE: usize = 10_000;

/// The places of the names that are being removed.
#[derive(Clone)]
struct Places {
    kpis: Vec<KpiId>,
    attributes: Vec<AttributeId>,
}

impl Lease {
    /// Damaged facts end the removal, which would otherwise fail for whoever took the lease, for good.
    pub(super) async fn finish_removal(&mut self) -> Result<()> {
        let outcome = self.remove_data().await;
        if let Err(Error::Store(StoreError::Damaged { .. })) = outcome {
            let abandoned = self.revise(|experiment| {
                experiment.observed.removing = Names::default();
                Ok(Vec::new())
            });
            abandoned.await?;
        }
        outcome
    }

    async fn remove_data(&mut self) -> Result<()> {
        // What the journal holds after this fold was decided without these names.
        let Snapshot {
            experiment,
            mut manifest,
            ..
        } = self.fold().await?;
        let places = Places::of(&experiment);
        self.unmark(&experiment, &manifest, &places).await?;
        let own = places.clone();
        let blank = move |fact: &Fact| own.blanked(fact);
        self.blank_facts(
            &experiment,
            &mut manifest,
            &[Collection::Participations],
            blank,
        )
        .await?;

        let corrections = self
            .drop_corrections(&experiment, &mut manifest, &places)
            .await?;
        self.commit(corrections).await?;

        let has_rollups = (manifest.partitions().iter()).any(|at| places.holds(at.collection));
        let mut writes = drop_conversions(&experiment, &mut manifest, &places);
        if has_rollups {
            writes.extend(self.rebuild(&experiment, manifest).await?);
        } else {
            writes.extend(
                places
                    .attributes
                    .iter()
                    .map(|&id| Write::Delete(Key::index(&experiment, id))),
            );
            writes.push(Write::Manifest(RollupVersion::random(), manifest));
        }
        let completed = self.revise(|experiment| {
            let actor = experiment.observed.removing_by.take().map(Actor::Named);
            let changes = experiment.complete_removal();
            experiment.etag = ETag::random();
            Ok([
                writes.clone(),
                vec![record(experiment, &actor, HistoryAction::Removed, changes)],
            ]
            .concat())
        });
        completed.await.map(drop)
    }

    /// Lets the KPIs' event ids be used again.
    async fn unmark(
        &mut self,
        experiment: &Experiment,
        manifest: &Manifest,
        places: &Places,
    ) -> Result<()> {
        let mut spans: Vec<_> = Span::all(Rank::LIVE, Source::Live, &manifest.live).collect();
        spans.retain(|span| places.holds(span.partition.collection));
        for span in spans {
            let runs = self.reader().facts(experiment, vec![span]).await?;
            let experiment = experiment.clone();
            let marks = blocking(move || marks(&experiment, &runs[0])).await?;
            let writes: Vec<_> = marks
                .chunks(MARKS_A_WRITE)
                .map(|marks| Write::Unmark(marks.into()))
                .collect();
            self.write_aside(writes).await?;
        }
        Ok(())
    }

    /// The writes that store the corrections anew without the attributes', or none if they have none.
    async fn drop_corrections(
        &self,
        experiment: &Experiment,
        manifest: &mut Manifest,
        places: &Places,
    ) -> Result<Vec<Write>> {
        let span = Span::all(Rank::LIVE, Source::Live, &manifest.live)
            .find(|span| span.partition.collection == Collection::Corrections);
        let Some(span) = span else {
            return Ok(Vec::new());
        };
        let mut kept = Packer::default();
        let mut found = false;
        for run in self.reader().facts(experiment, vec![span]).await? {
            let visited = run.visit(experiment, Attributes::Read, |fact| match fact {
                Fact::Correction(correction)
                    if places.attributes.contains(&correction.attribute) =>
                {
                    found = true
                }
                _ => kept.push(fact),
            });
            visited.map_err(|run| malformed(experiment, run))?;
        }
        if !found {
            return Ok(Vec::new());
        }
        manifest.live.0.remove(&span.partition);
        let mut writes = vec![Write::Delete(Key::facts(
            experiment,
            Source::Live,
            span.partition,
        ))];
        for block in kept.finish() {
            writes.push(block_write(
                experiment,
                Source::Live,
                &mut manifest.live,
                block,
            ));
        }
        writes.push(Write::Manifest(RollupVersion::random(), manifest.clone()));
        Ok(writes)
    }
}

impl Places {
    fn of(Experiment { observed, .. }: &Experiment) -> Self {
        let Names { kpis, attributes } = &observed.removing;
        Self {
            kpis: kpis
                .iter()
                .filter_map(|name| observed.kpi_id(name))
                .collect(),
            attributes: attributes
                .iter()
                .filter_map(|name| observed.attribute_id(name))
                .collect(),
        }
    }

    fn holds(&self, collection: Collection) -> bool {
        matches!(collection, Collection::Conversions(kpi) if self.kpis.contains(&kpi))
    }

    /// An exposure without these attributes and covariates, if it has any.
    fn blanked(&self, fact: &Fact) -> Option<Fact> {
        let Fact::Exposure(exposure) = fact else {
            return None;
        };
        let mut blank = exposure.clone();
        blank
            .traits
            .attributes
            .retain(|(attribute, _)| !self.attributes.contains(attribute));
        blank
            .traits
            .covariates
            .retain(|(kpi, _)| !self.kpis.contains(kpi));
        (blank != *exposure).then_some(Fact::Exposure(blank))
    }
}

fn marks(experiment: &Experiment, run: &Run) -> Result<Vec<EventMark>> {
    let mut marks = Vec::new();
    let visited = run.visit(experiment, Attributes::Skip, |fact| {
        if let Fact::Conversion(conversion) = fact {
            marks.extend(
                conversion
                    .stored_hash()
                    .map(|hash| hash.mark(conversion.id)),
            );
        }
    });
    visited.map_err(|run| malformed(experiment, run))?;
    Ok(marks)
}

/// Takes the KPIs out of every source. Their keys go in the same commit, since a name may return at once.
fn drop_conversions(
    experiment: &Experiment,
    manifest: &mut Manifest,
    places: &Places,
) -> Vec<Write> {
    let mut deletions = Vec::new();
    for (source, partitions) in manifest.sources() {
        let dropped = partitions.0.keys().filter(|at| places.holds(at.collection));
        deletions.extend(dropped.map(|&at| Write::Delete(Key::facts(experiment, source, at))));
    }
    let names = &experiment.observed.removing;
    manifest.live.0.retain(|at, _| !places.holds(at.collection));
    if let Some(facts) = &mut manifest.projection {
        facts
            .partitions
            .0
            .retain(|at, _| !places.holds(at.collection));
    }
    for feed in &mut manifest.archived_feeds {
        feed.for_all &= !names.kpis.contains(&feed.event);
    }
    for version in manifest
        .chunks
        .values_mut()
        .flat_map(|chunk| &mut chunk.versions)
    {
        version
            .partitions
            .0
            .retain(|at, _| !places.holds(at.collection));
        forget_names(&mut version.summary, names);
    }
    deletions
}

fn forget_names(summary: &mut Summary, Names { kpis, attributes }: &Names) {
    let mut quoted: Vec<_> = kpis.iter().map(|kpi| format!("\"{kpi}\"")).collect();
    quoted.extend(attributes.iter().map(|name| format!("\"{name}\"")));
    (summary.notes).retain(|note| !quoted.iter().any(|name| note.contains(name)));
    summary.kpis.retain(|kpi| !kpis.contains(&kpi.name));
    (summary.collections).retain(|own| own.kpi.as_ref().is_none_or(|kpi| !kpis.contains(kpi)));
    if let Some(participants) = &mut summary.participants {
        (participants.attributes).retain(|name| !attributes.contains(name));
        participants.covariates.retain(|kpi| !kpis.contains(kpi));
    }
}
