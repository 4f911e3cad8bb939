//! Telling from the `p:` bitmap that clients have an exposure, which saves reading the participations.

use roaring::RoaringBitmap;

use super::{Reader, Span, malformed};
use crate::facts::manifest::{Collection, Manifest, Source};
use crate::model::experiment::Experiment;
use crate::model::time::Period;
use crate::rollup::fold::{Group, Needs};
use crate::service::blocking;
use crate::service::error::{Error, Result};
use crate::store::StoreError;

impl Reader {
    /// Some of the clients who have an exposure under `next`: the folded participants, or nobody if
    /// `next` takes any active participations away. It is for the holder of the lease.
    pub async fn surely_exposed(
        &self,
        experiment: &Experiment,
        next: &Manifest,
    ) -> Result<RoaringBitmap> {
        let stored = self.store.snapshot(experiment.name(), 0).await?;
        let stored = stored.ok_or(Error::Busy)?;
        let staying: Vec<Source> = next.active().map(|(_, source, _)| source).collect();
        if Span::active(&stored.manifest).any(|span| {
            span.partition.collection == Collection::Participations
                && !staying.contains(&span.source)
        }) {
            return Ok(RoaringBitmap::new());
        }
        let everyone = Group::everyone(Period::All);
        let needs = Needs {
            groups: [everyone.clone()].into(),
            ..Needs::default()
        };
        match self.rollups(&stored, needs).await {
            Err(Error::Store(StoreError::Damaged { .. })) => Ok(RoaringBitmap::new()),
            rollups => Ok(rollups?.groups.remove(&everyone).unwrap_or_default()),
        }
    }

    /// Whether everyone who has a fact in the spans is among [`Self::surely_exposed`].
    pub async fn are_surely_exposed(
        &self,
        experiment: &Experiment,
        next: &Manifest,
        spans: Vec<Span>,
    ) -> Result<bool> {
        let exposed = self.surely_exposed(experiment, next).await?;
        if exposed.is_empty() {
            return Ok(false);
        }
        let runs = self.facts(experiment, spans).await?;
        let experiment = experiment.clone();
        blocking(move || {
            for run in runs {
                let clients = run.clients(&experiment);
                let clients = clients.map_err(|run| malformed(&experiment, run))?;
                if !clients.is_subset(&exposed) {
                    return Ok(false);
                }
            }
            Ok(true)
        })
        .await
    }
}
