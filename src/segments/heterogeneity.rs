//! Whether a treatment's effect really differs between groups of participants.

use serde::Serialize;
use utoipa::ToSchema;

use crate::model::name::{AlternativeName, KpiName};
use crate::report::judge::kind;
use crate::report::{AlternativeReport, Report};
use crate::stats::comparison::gate;
use crate::stats::rate::Tally;
use crate::stats::{ALPHA, chi_squared};

/// Cochran's Q test of one treatment's difference from control, on one KPI's deciding metric.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Heterogeneity {
    pub kpi: KpiName,
    pub alternative: AlternativeName,
    /// How many groups were compared: those with enough data for a verdict.
    pub compared: usize,
    /// Of "the difference is the same in all of them", for one look and uncorrected. Null below two.
    pub p_value: Option<f64>,
    /// The p-value is below 0.05.
    pub differs: bool,
}

/// One test for each KPI and treatment. The reports are on groups that share no participant, in one
/// state of one experiment, so they list the same KPIs.
pub(super) fn tests<'a>(reports: impl Iterator<Item = &'a Report> + Clone) -> Vec<Heterogeneity> {
    let mut tests = Vec::new();
    for (index, kpi) in reports.clone().take(1).flat_map(|report| report.kpis.iter().enumerate()) {
        for (arm, treatment) in kpi.alternatives.iter().enumerate().skip(1) {
            let effects: Vec<_> = reports.clone().filter_map(|report| effect(report, index, arm)).collect();
            let p_value = chi_squared::heterogeneity(&effects);
            tests.push(Heterogeneity {
                kpi: kpi.name.clone(),
                alternative: treatment.name.clone(),
                compared: effects.len(),
                p_value,
                differs: p_value.is_some_and(|p_value| p_value < ALPHA),
            });
        }
    }
    tests
}

/// The difference and its standard error, if they can be trusted.
fn effect(report: &Report, kpi: usize, arm: usize) -> Option<(f64, f64)> {
    let kpi = &report.kpis[kpi];
    let (control, treatment) = (&kpi.alternatives[0], &kpi.alternatives[arm]);
    let tally =
        |arm: &AlternativeReport| Tally { participants: arm.participants, converters: arm.converters };
    if report.sample_ratio.withholds_verdicts
        || gate(kind(kpi.metric), tally(control), tally(treatment)).is_some()
    {
        return None;
    }
    let versus = treatment.deciding(kpi.metric).versus_control.as_ref()?;
    versus.difference.zip(versus.standard_error.filter(|&error| error > 0.0))
}
