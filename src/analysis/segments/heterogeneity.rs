//! Whether a treatment's effect really differs between groups of participants.

use serde::Serialize;
use utoipa::ToSchema;

use super::GroupTitle;
use crate::analysis::Report;
use crate::model::name::{AlternativeName, KpiName};
use crate::stats::sample::Pair;
use crate::stats::{ALPHA, chi_squared};

/// Cochran's Q test of one treatment's effect, on one KPI's deciding metric.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Heterogeneity {
    pub kpi: KpiName,
    pub alternative: AlternativeName,
    pub scale: EffectScale,
    /// How many groups were compared: those with enough data for a verdict.
    pub compared: usize,
    /// The titles of the other groups.
    #[schema(value_type = Vec<String>)]
    pub left_out: Vec<GroupTitle>,
    /// Of "the effect is the same in all of them", for one look and uncorrected. Null below two.
    pub p_value: Option<f64>,
    /// The p-value is below 0.05.
    pub differs: bool,
}

/// What is compared: the lifts, or the differences where some group's estimate is not above 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum EffectScale {
    Lift,
    Difference,
}

/// One test for each KPI and treatment, from each group's title and report. The groups share no
/// participant and are of one state of one experiment, so their reports list the same KPIs.
pub(super) fn tests(groups: &[(GroupTitle, &Report)]) -> Vec<Heterogeneity> {
    let Some((_, first)) = groups.first() else {
        return Vec::new();
    };
    let mut tests = Vec::new();
    for (index, kpi) in first.kpis.iter().enumerate() {
        for (arm, treatment) in kpi.alternatives.iter().enumerate().skip(1) {
            let mut pairs = Vec::new();
            let mut left_out = Vec::new();
            for (title, report) in groups {
                match trusted_pair(report, index, arm) {
                    Some(pair) => pairs.push(pair),
                    None => left_out.push(title.clone()),
                }
            }
            let (scale, effects) = match pairs
                .iter()
                .map(|pair| pair.log_ratio())
                .collect::<Option<Vec<_>>>()
            {
                Some(ratios) => (EffectScale::Lift, ratios),
                None => (
                    EffectScale::Difference,
                    pairs.iter().filter_map(|&pair| difference(pair)).collect(),
                ),
            };
            let p_value = chi_squared::heterogeneity(&effects);
            tests.push(Heterogeneity {
                kpi: kpi.name.clone(),
                alternative: treatment.name.clone(),
                scale,
                compared: effects.len(),
                left_out,
                p_value,
                differs: p_value.is_some_and(|p_value| p_value < ALPHA),
            });
        }
    }
    tests
}

fn difference(pair: Pair) -> Option<(f64, f64)> {
    Some((pair.difference(), pair.variance()?.sqrt()))
}

/// The treatment and control as they were tested, if their standard errors can be trusted.
fn trusted_pair(report: &Report, kpi: usize, arm: usize) -> Option<Pair> {
    let kpi = &report.kpis[kpi];
    let treatment = kpi.alternatives[arm].deciding(kpi.metric);
    let versus = treatment.versus_control.as_ref()?;
    if report.sample_ratio.withholds_verdicts || versus.gate_growth? > 1.0 {
        return None;
    }
    versus.pair.filter(|pair| pair.variance().is_some())
}
