//! What activating a version would do to the results.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::versions::with_active;
use super::{Deliveries, metrics};
use crate::analysis::ledger::Ledger;
use crate::analysis::{self, KpiReport, Periods, Report, Study};
use crate::facts::manifest::Manifest;
use crate::model::definition::Metric;
use crate::model::id::DeliveryVersion;
use crate::model::name::{AlternativeName, ChunkKey, ExperimentName, KpiName};
use crate::model::slice::Slice;
use crate::model::time::{Granularity, Timestamp};
use crate::rollup::fold::Rollups;
use crate::service::blocking;
use crate::service::error::Result;
use crate::service::reader::{Index, Span, State, malformed};
use crate::stats::comparison::Verdict;

/// The results now, and with the version active, on the same live events.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct VersionComparison {
    pub participants: Shift<u64>,
    /// One for each KPI and alternative.
    pub results: Vec<ResultShift>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Shift<T> {
    pub before: T,
    pub after: T,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ResultShift {
    pub kpi: KpiName,
    /// What `estimate`, `lift` and `verdict` are about.
    pub metric: Metric,
    pub alternative: AlternativeName,
    /// Null where the KPI has no data.
    pub before: Option<Figures>,
    pub after: Option<Figures>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Figures {
    pub participants: u64,
    pub converters: u64,
    /// Of the conversions' values.
    pub sum: Option<f64>,
    pub estimate: Option<f64>,
    /// Null for control.
    pub lift: Option<f64>,
    pub verdict: Option<Verdict>,
}

impl Deliveries {
    pub async fn compare(
        &self,
        name: &ExperimentName,
        key: &ChunkKey,
        version: DeliveryVersion,
    ) -> Result<VersionComparison> {
        let state = self.reader.state(name).await?;
        let current = state.snapshot.manifest.clone();
        let proposed = with_active(current.clone(), key, Some(version))?;
        let (before, state) = self.report_under(state, current).await?;
        let (after, _) = self.report_under(state, proposed).await?;

        let dropped = before.kpis.iter().filter(|kpi| after.kpis.iter().all(|kept| kept.name != kpi.name));
        let shifts = |kpi: &KpiReport| {
            let shift = |(arm, alternative): (usize, &analysis::AlternativeReport)| ResultShift {
                kpi: kpi.name.clone(),
                metric: kpi.metric,
                alternative: alternative.name.clone(),
                before: figures(&before, &kpi.name, arm),
                after: figures(&after, &kpi.name, arm),
            };
            kpi.alternatives.iter().enumerate().map(shift).collect::<Vec<_>>()
        };
        Ok(VersionComparison {
            participants: Shift { before: before.participants, after: after.participants },
            results: after.kpis.iter().chain(dropped).flat_map(shifts).collect(),
        })
    }

    /// Passes the cache of ledgers by, which holds only what is active.
    async fn report_under(&self, state: State, manifest: Manifest) -> Result<(Report, State)> {
        let mut rollups = Rollups::default();
        if state.snapshot.experiment.definition.exclusion().is_some() {
            // Another version may give participants other attributes.
            rollups = self.reader.derive(&state.snapshot.experiment, &manifest).await?.folded.rollups;
        }
        let excluded = self.reader.excluded(&state, Index::Derived(&rollups)).await?;
        drop(rollups);
        let runs = self.reader.facts(&state.snapshot.experiment, Span::active(&manifest).collect()).await?;
        blocking(move || {
            let mut experiment = state.snapshot.experiment.clone();
            metrics::settle(&mut experiment.observed, &manifest)?;
            let (experiment, mut ledger) = (&experiment, Ledger::default());
            for run in runs {
                run.add_to(&mut ledger, experiment).map_err(|run| malformed(experiment, run))?;
            }
            ledger.settle(&state.events);
            let slice = Slice::default();
            let study = Study::new(experiment, &ledger, &excluded, &slice, Timestamp::now());
            Ok((study.report(None, Periods::at_least(Granularity::Year))?, state))
        })
        .await
    }
}

fn figures(report: &Report, kpi: &KpiName, arm: usize) -> Option<Figures> {
    let kpi = report.kpis.iter().find(|other| other.name == *kpi)?;
    let alternative = &kpi.alternatives[arm];
    let own = alternative.deciding(kpi.metric);
    Some(Figures {
        participants: alternative.participants,
        converters: alternative.converters,
        sum: alternative.magnitudes.map(|magnitudes| magnitudes.sum),
        estimate: own.estimate,
        lift: own.versus_control.as_ref().and_then(|versus| versus.lift),
        verdict: own.versus_control.as_ref().map(|versus| versus.verdict),
    })
}
