//! An experiment in Sixpack's JSON, with the figures as Sixpack computes them. Its test is not safe to
//! peek at; nothing else in Splitmap uses it.

use serde::Serialize;
use serde_json::Value;

use crate::model::definition::Status;
use crate::model::name::{AlternativeName, ExperimentName, KpiName};
use crate::model::time::Granularity;
use crate::service::reports::{Counts, Tally};
use crate::view::markdown;

#[derive(Serialize)]
struct Summary {
    name: ExperimentName,
    description: Option<String>,
    created_at: String,
    traffic_fraction: f64,
    is_paused: bool,
    is_archived: bool,
    total_participants: u64,
    total_conversions: u64,
    excluded_clients: u64,
    /// Empty without one.
    winner: String,
}

/// On the tracking port.
#[derive(Serialize)]
pub struct Details {
    #[serde(flatten)]
    summary: Summary,
    alternatives: Vec<AlternativeName>,
}

/// On the dashboard port.
#[derive(Serialize)]
pub struct Statistics {
    #[serde(flatten)]
    summary: Summary,
    #[serde(skip_serializing_if = "Option::is_none")]
    pretty_description: Option<String>,
    has_winner: bool,
    period: Granularity,
    kpi: Option<KpiName>,
    kpis: Vec<KpiName>,
    alternatives: Vec<Alternative>,
}

#[derive(Serialize)]
struct Alternative {
    name: AlternativeName,
    is_control: bool,
    is_winner: Option<bool>,
    participant_count: u64,
    completed_count: u64,
    conversion_rate: f64,
    confidence_interval: f64,
    /// A number, or `N/A`.
    test_statistic: Value,
    confidence_level: &'static str,
    data: Vec<Point>,
}

#[derive(Serialize)]
struct Point {
    date: String,
    participants: u64,
    conversions: u64,
}

impl Summary {
    fn new(tally: &Tally) -> Self {
        let experiment = &tally.experiment;
        let definition = &tally.experiment.definition;
        Self {
            name: definition.name.clone(),
            description: Some(definition.description.clone()).filter(|text| !text.is_empty()),
            created_at: definition.timezone.clock(experiment.created_at),
            traffic_fraction: experiment.traffic_fraction(),
            is_paused: matches!(definition.status, Status::Draft | Status::Paused),
            is_archived: definition.status == Status::Archived,
            total_participants: tally.total().participants,
            total_conversions: tally.total().converters,
            excluded_clients: tally.excluded,
            winner: definition.winner.as_deref().unwrap_or_default().into(),
        }
    }
}

impl Details {
    pub fn new(tally: &Tally) -> Self {
        let alternatives = tally
            .experiment
            .definition
            .alternatives
            .iter()
            .map(|alternative| alternative.name.clone());
        Self {
            summary: Summary::new(tally),
            alternatives: alternatives.collect(),
        }
    }
}

impl Statistics {
    pub fn new(tally: &Tally, kpi: Option<KpiName>, period: Granularity) -> Self {
        let summary = Summary::new(tally);
        let definition = &tally.experiment.definition;
        let alternatives = definition.arms().zip(&tally.totals).map(|(arm, &counts)| {
            let rate = counts.converters as f64 / counts.participants.max(1) as f64;
            // A stopped alternative's counts are of another period than control's.
            let statistic = (arm.index() > 0 && !definition.is_stopped(arm))
                .then(|| g_statistic(tally.totals[0], counts))
                .flatten();
            let data = tally.series.iter().map(|(period, counts)| {
                let Counts {
                    participants,
                    converters,
                } = counts[arm.index()];
                Point {
                    date: period.to_string(),
                    participants,
                    conversions: converters,
                }
            });
            Alternative {
                name: definition.alternative(arm).clone(),
                is_control: arm.index() == 0,
                is_winner: definition.winning_arm().map(|winner| winner == arm),
                participant_count: counts.participants,
                completed_count: counts.converters,
                conversion_rate: hundredths(100.0 * rate),
                confidence_interval: 128.0
                    * (rate * (1.0 - rate) / counts.participants.max(1) as f64).sqrt(),
                test_statistic: statistic.map_or_else(|| "N/A".into(), Value::from),
                confidence_level: statistic.map_or("N/A", confidence_level),
                data: data.collect(),
            }
        });
        Self {
            pretty_description: summary
                .description
                .as_deref()
                .map(|text| markdown::to_html(text).trim_end().into()),
            summary,
            has_winner: definition.winner.is_some(),
            period,
            kpi,
            kpis: tally
                .kpis
                .iter()
                .filter(|kpi| kpi.named().is_some())
                .cloned()
                .collect(),
            alternatives: alternatives.collect(),
        }
    }
}

fn hundredths(number: f64) -> f64 {
    (number * 100.0).round() / 100.0
}

/// The 2x2 G statistic, or `None` under 20 conversions. An empty cell contributes 0.
fn g_statistic(control: Counts, other: Counts) -> Option<f64> {
    let both = control + other;
    let cell = |arm: Counts, observed: u64, column: u64| {
        let expected = arm.participants as f64 * column as f64 / both.participants as f64;
        if observed == 0 {
            0.0
        } else {
            observed as f64 * (observed as f64 / expected).ln()
        }
    };
    let missed = |counts: Counts| counts.participants.saturating_sub(counts.converters);
    let row =
        |arm| cell(arm, arm.converters, both.converters) + cell(arm, missed(arm), missed(both));
    (both.converters >= 20).then(|| hundredths(2.0 * (row(control) + row(other))).abs())
}

fn confidence_level(statistic: f64) -> &'static str {
    match statistic {
        0.0 => "No Change",
        ..3.841 => "No Confidence",
        ..6.635 => "95% Confidence",
        ..10.83 => "99% Confidence",
        _ => "99.9% Confidence",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nobody_against_everybody_is_a_change() {
        let counts = |converters| Counts {
            participants: 30,
            converters,
        };
        // 120 ln 2
        assert_eq!(g_statistic(counts(0), counts(30)), Some(83.18));
        assert_eq!(g_statistic(counts(9), counts(10)), None);
    }
}
