//! What is odd about the values that a KPI is judged on.

use super::conversions::{LOPSIDED_SHARE, SILENT_CONVERTERS};
use super::{Alternatives, Concern, Count, Signs, Warning};
use crate::analysis::KpiReport;
use crate::analysis::measure::Measurement;
use crate::analysis::outliers::Sway;
use crate::analysis::roster::Kpi;
use crate::model::definition::{Direction, Metric};
use crate::stats::balance;
use crate::stats::comparison::Summary;
use crate::stats::outliers::Extremes;
use crate::stats::rate::Tally;
use crate::stats::sample::Pair;

/// With this many converters in each, values in only one alternative are no accident.
const ONE_SIDED_CONVERTERS: u64 = 10;
/// From this many converters, it is odd that under half have a value.
const FEW_VALUES_CONVERTERS: u64 = 20;
/// An alternative in which this share of converters have a value means to send one with each conversion.
const NEARLY_ALL: f64 = 0.95;
/// Beside it, one in which under this share have a value is suspect...
const MOST: f64 = 0.9;
/// ...if chance is this unlikely to be the cause.
const MISSING_CHANCE: f64 = 1e-4;
/// One participant is an outlier with more than this share of an alternative's total...
const OUTLIER_SHARE: f64 = 0.25;
/// ...among this many converters.
const OUTLIER_CONVERTERS: u64 = 25;

pub(super) fn none_at_all(kpi: &Kpi, signs: &Signs) -> Option<Concern> {
    let has_none = kpi.metric.needs_values() && signs.converters() > 0 && signs.with_value() == 0;
    has_none.then(|| Concern::NoValues {
        kpi: kpi.name.clone(),
    })
}

/// An alternative whose conversions lack the values that another's have.
pub(super) fn one_sided(alternatives: &Alternatives, kpi: &Kpi, signs: &Signs) -> Option<Concern> {
    if matches!(kpi.metric, Metric::Rate | Metric::Count) {
        return None;
    }
    let arms = &signs.arms;
    let busy = || {
        alternatives
            .in_use()
            .filter(|&arm| arms[arm].converters >= ONE_SIDED_CONVERTERS)
    };
    let share = |arm: usize, count: u64| count as f64 / arms[arm].converters as f64;
    let sent = |arm: usize| share(arm, arms[arm].with_value);
    let nonzero = |arm: usize| share(arm, arms[arm].with_nonzero_value);

    let sender = busy().find(|&arm| sent(arm) > 0.0)?;
    if let Some(arm) = busy().find(|&arm| sent(arm) == 0.0) {
        return Some(Concern::NoValuesInAlternative {
            kpi: kpi.name.clone(),
            alternative: alternatives.name(arm),
            other: alternatives.name(sender),
        });
    }
    let other = busy().max_by(|&a, &b| nonzero(a).total_cmp(&nonzero(b)))?;
    // A treatment can make many orders free, so a 0 is suspect only where there is hardly anything else.
    let has_only_zeros = |arm: usize| {
        let expected = arms[arm].converters as f64 * nonzero(other);
        expected >= SILENT_CONVERTERS && nonzero(arm) < LOPSIDED_SHARE * nonzero(other)
    };
    let senders = |arm: usize| Tally {
        participants: arms[arm].converters,
        converters: arms[arm].with_value,
    };
    let often_sends_none = |arm: usize| {
        let is_beyond_chance =
            sent(arm) < MOST && balance::of_shares(senders(arm), senders(other)) < MISSING_CHANCE;
        arms[arm].converters >= FEW_VALUES_CONVERTERS
            && sent(other) >= NEARLY_ALL
            && (sent(arm) < 0.5 || is_beyond_chance)
    };
    let arm = busy().find(|&arm| has_only_zeros(arm) || often_sends_none(arm))?;
    let count = |arm: usize| Count {
        alternative: alternatives.name(arm),
        count: arms[arm].with_nonzero_value,
        out_of: arms[arm].converters,
    };
    Some(Concern::LopsidedValues {
        kpi: kpi.name.clone(),
        own: count(arm),
        other: count(other),
    })
}

/// One stray value makes a rate a value, and then nearly every converter counts as 0.
pub(super) fn few(kpi: &Kpi, signs: &Signs) -> Option<Concern> {
    let converters = signs.converters();
    let with_value = signs.with_value();
    let is_guessed = kpi.metric == Metric::Value && !kpi.has_chosen_metric;
    let are_few =
        converters >= FEW_VALUES_CONVERTERS && with_value > 0 && 2 * with_value < converters;
    (is_guessed && are_few).then(|| Concern::FewValues {
        kpi: kpi.name.clone(),
        with_value,
        converters,
    })
}

/// Unlike the other warnings, these are of the participants shown, and not of the whole experiment.
pub fn of_values(kpi: &Kpi, measurement: &Measurement, report: &KpiReport) -> Vec<Warning> {
    let mut warnings = Vec::new();
    if kpi.metric.needs_values() {
        warnings.extend(negative(kpi, measurement));
    }
    if let (Some(summaries), Some(extremes)) =
        (measurement.summaries(kpi.metric), &measurement.extremes)
    {
        warnings.extend(outliers(summaries, extremes, report));
    }
    warnings
}

/// Refunds sent as negative amounts, with "lower is better", would make more refunds the better result.
fn negative(kpi: &Kpi, measurement: &Measurement) -> Option<Warning> {
    let total: f64 = measurement
        .magnitudes
        .iter()
        .map(|magnitudes| magnitudes.sum())
        .sum();
    let blocking = kpi.decides() && !kpi.tracking_checked;
    (kpi.direction == Direction::Lower && total < 0.0).then(|| {
        Warning::new(
            Concern::NegativeValues {
                kpi: kpi.name.clone(),
            },
            blocking,
        )
    })
}

/// Those who sway a comparison, or else the one with the greatest share of an alternative's total.
fn outliers(summaries: &[Summary], extremes: &[Extremes], report: &KpiReport) -> Option<Warning> {
    let sways = report
        .alternatives
        .iter()
        .enumerate()
        .filter_map(|(arm, alternative)| {
            Some((
                arm,
                alternative
                    .deciding(report.metric)
                    .versus_control
                    .as_ref()?
                    .sway?,
            ))
        });
    let (treatment, sway) = sways
        .max_by_key(|(_, sway)| sway.hides_harm)
        .or_else(|| largest_share(summaries, extremes))?;
    let concern = Concern::Outliers {
        kpi: report.name.clone(),
        alternative: report.alternatives[sway.arm].name.clone(),
        outliers: sway.outliers,
        share: extremes[sway.arm].largest_share(),
        treatment: report.alternatives[treatment].name.clone(),
        lift_with: lift(&summaries[0], &summaries[treatment]),
        lift_without: sway.lift_without,
    };
    Some(Warning::new(concern, false))
}

/// The treatment whose lift is to be shown, and what the outlier does to it.
fn largest_share(summaries: &[Summary], extremes: &[Extremes]) -> Option<(usize, Sway)> {
    let share = |arm: usize| extremes[arm].largest_share();
    let busy =
        (0..extremes.len()).filter(|&arm| summaries[arm].tally.converters >= OUTLIER_CONVERTERS);
    let arm = busy
        .max_by(|&a, &b| share(a).total_cmp(&share(b)))
        .filter(|&arm| share(arm) > OUTLIER_SHARE)?;
    let treatment = arm.max(1);
    let without = |own: usize| extremes[own].without(usize::from(own == arm));
    let lift_without = lift(&without(0), &without(treatment));
    Some((
        treatment,
        Sway {
            outliers: 1,
            arm,
            lift_without,
            hides_harm: false,
        },
    ))
}

fn lift(control: &Summary, treatment: &Summary) -> Option<f64> {
    Pair {
        control: control.sample?,
        treatment: treatment.sample?,
    }
    .lift()
}
