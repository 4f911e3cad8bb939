//! What activating a version would do to the results.

use super::versions::with_active;
use super::{Deliveries, metrics};
use crate::analysis::Periods;
use crate::analysis::Report;
use crate::analysis::ledger::Ledger;
use crate::analysis::versions::VersionComparison;
use crate::facts::manifest::Manifest;
use crate::model::id::DeliveryVersion;
use crate::model::name::ChunkKey;
use crate::model::name::ExperimentName;
use crate::model::time::Granularity;
use crate::rollup::fold::Rollups;
use crate::service::blocking;
use crate::service::error::{Error, Result};
use crate::service::reader::{Index, Span, State, consistently, malformed};

impl Deliveries {
    pub async fn compare(
        &self,
        name: &ExperimentName,
        key: &ChunkKey,
        version: DeliveryVersion,
    ) -> Result<VersionComparison> {
        consistently(|| async {
            let state = self.reader.state(name).await?;
            let current = state.snapshot.manifest.clone();
            let proposed = with_active(current.clone(), key, Some(version))?;
            let (before, state) = self.report_under(state, current).await?;
            let (after, _) = self.report_under(state, proposed).await?;
            Ok(VersionComparison::new(&before, &after))
        })
        .await
    }

    /// Passes the cache of ledgers by, which holds only what is active.
    async fn report_under(&self, mut state: State, manifest: Manifest) -> Result<(Report, State)> {
        let mut rollups = Rollups::default();
        let definition = &state.snapshot.experiment.definition;
        if definition.exclusion().is_some() || definition.unit.is_some() {
            // Another version may give participants other attributes.
            rollups = self
                .reader
                .derive(&state.snapshot.experiment, &manifest)
                .await?
                .folded
                .rollups;
        }
        let excluded = self
            .reader
            .excluded(&state, Index::Derived(&rollups))
            .await?;
        let unit_values = self
            .reader
            .unit_values(&state, Index::Derived(&rollups))
            .await?;
        drop(rollups);
        let runs = self
            .reader
            .facts(
                &state.snapshot.experiment,
                Span::active(&manifest).collect(),
            )
            .await?;
        let (state, ledger) = blocking(move || {
            let experiment = &mut state.snapshot.experiment;
            metrics::settle(&mut experiment.observed, &manifest)?;
            let mut ledger = Ledger::default();
            for run in runs {
                run.add_to(&mut ledger, experiment)
                    .map_err(|run| malformed(experiment, run))?;
            }
            ledger.settle(&state.events);
            Ok::<_, Error>((state, ledger))
        })
        .await?;
        let reading = self
            .ledgers
            .read_supposing(state, ledger, excluded, unit_values)
            .await?;
        blocking(move || {
            let periods = Periods::at_least(Granularity::Year);
            let report = reading.study().report(None, periods)?;
            Ok((report, reading.state))
        })
        .await
    }
}
