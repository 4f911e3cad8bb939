//! How the results differ between two sets of active deliveries.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Report;
use crate::model::definition::Metric;
use crate::model::name::{AlternativeName, KpiName};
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

impl VersionComparison {
    pub fn new(before: &Report, after: &Report) -> Self {
        let dropped = before
            .kpis
            .iter()
            .filter(|kpi| after.kpis.iter().all(|kept| kept.name != kpi.name));
        let mut results = Vec::new();
        for kpi in after.kpis.iter().chain(dropped) {
            for (arm, alternative) in kpi.alternatives.iter().enumerate() {
                results.push(ResultShift {
                    kpi: kpi.name.clone(),
                    metric: kpi.metric,
                    alternative: alternative.name.clone(),
                    before: figures(before, &kpi.name, arm),
                    after: figures(after, &kpi.name, arm),
                });
            }
        }
        Self {
            participants: Shift {
                before: before.participants,
                after: after.participants,
            },
            results,
        }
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
