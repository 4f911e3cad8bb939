//! Signs that an experiment is set up wrongly, or that its figures may mislead.

use super::Study;
use super::document::{Warning, WarningCode};
use super::judge::Judge;
use super::measure::{Measurement, Values};
use super::roster::Kpi;
use super::words::{counted, lift, listed, percent};
use crate::model::definition::{Definition, Direction, Metric, Role, Stopping};
use crate::model::experiment::{Experiment, Origin};
use crate::stats::sample::{Pair, Sample};

/// `judge` is of everyone within the analysis.
pub fn of_experiment(study: &Study, judge: &Judge) -> Vec<Warning> {
    let warnings = [
        mismatch(&study.experiment.definition, &study.whole.sizes, judge, "the participants"),
        no_primary(&study.roster),
        winner_cleared(study.experiment),
        conflicts(study.whole.ledger.conflicts()),
        unplanned(study.experiment),
    ];
    warnings.into_iter().flatten().collect()
}

/// `whom` says which participants the sizes are of.
pub fn mismatch(definition: &Definition, sizes: &[u64], judge: &Judge, whom: &str) -> Option<Warning> {
    if !judge.sample_ratio.mismatch {
        return None;
    }
    let share = |arm: usize| sizes[arm] as f64 / sizes.iter().sum::<u64>() as f64;
    // The one that lost participants is the one to look into.
    let surplus = |arm: usize| share(arm) - judge.shares[arm];
    let arm = (0..sizes.len()).min_by(|&a, &b| surplus(a).total_cmp(&surplus(b)))?;
    let blocking = judge.sample_ratio.withholds_verdicts;
    let advice = if blocking {
        "Look for a redirect, a crash or a filter that loses some of them before they are counted."
    } else {
        "If the split was meant to be uneven, give the weights; if not, do not trust these results."
    };
    let name = &definition.alternatives[arm].name;
    let message = format!(
        "“{name}” has {} of {whom} instead of {}, which is too far off to be chance. {advice}",
        percent(share(arm)),
        percent(judge.shares[arm])
    );
    Some(Warning {
        alternative: Some(name.clone()),
        blocking,
        ..Warning::new(WarningCode::SampleRatioMismatch, message)
    })
}

fn no_primary(roster: &[Kpi]) -> Option<Warning> {
    if roster.is_empty() || roster.iter().any(|kpi| kpi.role == Role::Primary) {
        return None;
    }
    let names = listed(roster.iter().map(|kpi| &*kpi.name), "or");
    let message = format!(
        "No KPI is primary, so nothing can decide the experiment. Choose the one that it should improve: {names}."
    );
    Some(Warning { blocking: true, ..Warning::new(WarningCode::NoPrimaryKpi, message) })
}

fn winner_cleared(experiment: &Experiment) -> Option<Warning> {
    let message = "A winner was chosen and later cleared. Everyone saw it meanwhile, and what they did then counts \
                   for their own alternative, which blurs the comparison. For a clean result, reset the experiment.";
    (experiment.decision.reopened && experiment.origin == Origin::Live)
        .then(|| Warning::new(WarningCode::WinnerCleared, message.into()))
}

fn conflicts(clients: u64) -> Option<Warning> {
    let message = format!("The results leave out {} seen in two alternatives.", counted(clients, "client"));
    (clients > 0).then(|| Warning::new(WarningCode::Conflicts, message))
}

fn unplanned(experiment: &Experiment) -> Option<Warning> {
    let Definition { stopping, planned_size, .. } = experiment.definition;
    let message =
        "Fixed-horizon verdicts hold for one look only. Set a planned size, or use sequential stopping.";
    (experiment.origin == Origin::Live && stopping == Stopping::Fixed && planned_size.is_none())
        .then(|| Warning::new(WarningCode::FixedWithoutPlan, message.into()))
}

/// What is odd about the values that a KPI is judged on.
pub fn of_values(definition: &Definition, kpi: &Kpi, measurement: &Measurement) -> Vec<Warning> {
    let Some(values) = measurement.values.as_ref().filter(|_| kpi.metric == Metric::Value) else {
        return Vec::new();
    };
    negative_values(kpi, measurement).into_iter().chain(outlier(definition, kpi, values)).collect()
}

/// Refunds sent as negative amounts, with "lower is better", would make more refunds the better result.
fn negative_values(kpi: &Kpi, measurement: &Measurement) -> Option<Warning> {
    let total: f64 = measurement.magnitudes.iter().map(|magnitudes| magnitudes.sum()).sum();
    (kpi.direction == Direction::Lower && total < 0.0).then(|| {
        let message = format!(
            "“{}” has negative values and lower is better, so more of them counts as a gain. \
             If they are losses, make higher better, or judge it on its rate.",
            kpi.name
        );
        Warning {
            blocking: kpi.decides() && !kpi.tracking_checked,
            ..Warning::on(WarningCode::NegativeValues, kpi, message)
        }
    })
}

/// Of the alternative that one participant sways the most.
fn outlier(definition: &Definition, kpi: &Kpi, values: &Values) -> Option<Warning> {
    let outliers = values.outliers.iter().enumerate().filter_map(|(arm, outlier)| Some((arm, (*outlier)?)));
    let (arm, outlier) = outliers.max_by(|(_, a), (_, b)| a.share.total_cmp(&b.share))?;
    let treatment = arm.max(1);
    let with = |own: usize| values.per_participant[own].sample;
    let without = |own: usize| {
        with(own)
            .map(|sample| if own == arm { Sample { mean: outlier.mean_without, ..sample } } else { sample })
    };
    let lift_of = |control: Option<Sample>, treatment: Option<Sample>| {
        Pair { control: control?, treatment: treatment? }.lift()
    };
    let name = |arm: usize| &definition.alternatives[arm].name;
    let mut message =
        format!("One participant has {} of “{}” in “{}”.", percent(outlier.share), kpi.name, name(arm));
    if let (Some(without), Some(with)) =
        (lift_of(without(0), without(treatment)), lift_of(with(0), with(treatment)))
    {
        message += &format!(
            " Without them, the lift of “{}” is {} instead of {}.",
            name(treatment),
            lift(without),
            lift(with)
        );
    }
    message += " If that value is a mistake, set a largest value or exclude the client.";
    Some(Warning { alternative: Some(name(arm).clone()), ..Warning::on(WarningCode::Outlier, kpi, message) })
}

impl Warning {
    pub(super) fn new(code: WarningCode, message: String) -> Self {
        Self { code, message, kpi: None, alternative: None, blocking: false }
    }

    pub(super) fn on(code: WarningCode, kpi: &Kpi, message: String) -> Self {
        Self { kpi: Some(kpi.name.clone()), ..Self::new(code, message) }
    }
}
