//! What a KPI measures, in a few words.

use crate::analysis::{AlternativeReport, CovariateSource, KpiReport};
use crate::model::condition::{Condition, Requirement};
use crate::model::definition::Metric;
use crate::view::number::{Unit, amount, percentage};
use crate::view::scoreboard::measure;
use crate::view::words::{counted, listed};

/// A smaller saving is no more than fitting a slope to noise gives.
const LEAST_SAVING: f64 = 0.01;

/// The metric that decides, as a heading.
pub fn title(kpi: &KpiReport) -> String {
    match (kpi.metric, &kpi.per, kpi.quantile) {
        (Metric::Ratio, Some(per), _) => format!("“{}” per “{per}”", kpi.event),
        (Metric::Quantile, _, Some(0.5)) => "Median value".into(),
        (Metric::Quantile, _, Some(quantile)) => format!("P{} of values", percentage(quantile)),
        (metric, ..) => measure(metric).into(),
    }
}

/// Which events count and when, as far as the KPI's name and its [`title`] do not say.
pub fn events(kpi: &KpiReport) -> Vec<String> {
    let mut phrases = Vec::new();
    if kpi.event != kpi.name && kpi.per.is_none() {
        phrases.push(format!("of “{}”", kpi.event));
    }
    if let Some(filter) = &kpi.filter {
        phrases.push(format!("where {}", condition(filter)));
    }
    if let Some(minus) = &kpi.minus {
        phrases.push(format!("less “{minus}”"));
    }
    if let (Some(after), Some(until)) = (kpi.after_hours, kpi.window_hours) {
        phrases.push(format!("{} after exposure", period(after, until)));
    }
    if kpi.open_windows > 0 {
        let participants = counted(kpi.open_windows, "participant");
        phrases.push(format!(
            "{participants} not counted until their window closes"
        ));
    }
    phrases
}

/// What CUPED does for the KPI, if it is used.
pub fn adjustment(kpi: &KpiReport) -> Option<String> {
    let by = match kpi.covariate? {
        CovariateSource::Pre => "adjusted by CUPED",
        CovariateSource::History => "adjusted by CUPED for earlier behaviour",
    };
    Some(match kpi.participants_saved {
        Some(share) if share >= LEAST_SAVING => {
            format!("{by}, so it decides {:.0}% sooner", (share * 100.0).floor())
        }
        _ => by.into(),
    })
}

/// What a stopped alternative is compared with.
pub fn stop(kpi: &KpiReport, alternative: &AlternativeReport) -> Option<String> {
    let control = Unit::of(kpi.metric).show(alternative.control_at_stop?.estimate);
    Some(format!("stopped when control had {control}"))
}

/// `7 to 14 days`, or the same in hours.
fn period(from_hours: f64, to_hours: f64) -> String {
    if from_hours % 24.0 == 0.0 && to_hours % 24.0 == 0.0 {
        format!(
            "{} to {} days",
            amount(from_hours / 24.0),
            amount(to_hours / 24.0)
        )
    } else {
        format!("{} to {} hours", amount(from_hours), amount(to_hours))
    }
}

/// `plan is “pro” or “team” and items is at least 2`.
fn condition(condition: &Condition) -> String {
    let mut clauses = Vec::new();
    for (name, requirement) in &condition.0 {
        match requirement {
            Requirement::OneOf(values) => {
                clauses.push(format!("{name} is {}", listed(values, "or")))
            }
            Requirement::Within(bounds) => {
                let limits = [
                    bounds
                        .not
                        .as_ref()
                        .map(|values| format!("not {}", listed(values, "or"))),
                    bounds
                        .gte
                        .map(|least| format!("at least {}", amount(least))),
                    bounds.lte.map(|most| format!("at most {}", amount(most))),
                ];
                clauses.extend(
                    limits
                        .into_iter()
                        .flatten()
                        .map(|limit| format!("{name} is {limit}")),
                );
            }
        }
    }
    clauses.join(" and ")
}
