//! Signs that an experiment is set up or run wrongly.

use super::{Alternatives, Concern, Warning};
use crate::analysis::Study;
use crate::analysis::covariate::CovariateFault;
use crate::analysis::horizon::last_second;
use crate::analysis::judge::Judge;
use crate::analysis::roster::Kpi;
use crate::model::definition::{Definition, Role, Stopping};
use crate::model::experiment::Origin;

/// A few who are all excluded may be the team trying the experiment out. This many are not.
const MANY_EXCLUDED: u64 = 100;

/// `judge` is of everyone within the analysis.
pub fn of_experiment(study: &Study, judge: &Judge) -> Vec<Warning> {
    let experiment = study.experiment;
    let definition = &experiment.definition;
    let is_live = experiment.origin == Origin::Live;
    let clients = study.whole.ledger.conflicts();
    let lacks_plan =
        is_live && definition.stopping == Stopping::Fixed && definition.planned_size.is_none();
    let notes = [
        (is_live && experiment.decision.reopened).then_some(Concern::WinnerCleared),
        settings_changed(study).filter(|_| is_live),
        (clients > 0).then_some(Concern::Conflicts { clients }),
        lacks_plan.then_some(Concern::FixedWithoutPlan),
    ];
    let mut warnings = Vec::new();
    warnings.extend(uneven_split(definition, judge, true));
    warnings.extend(exclusion(study));
    warnings.extend(no_primary(&study.roster));
    warnings.extend(
        notes
            .into_iter()
            .flatten()
            .map(|concern| Warning::new(concern, false)),
    );
    warnings
}

pub fn uneven_split(
    definition: &Definition,
    judge: &Judge,
    is_of_everyone: bool,
) -> Option<Warning> {
    if !judge.sample_ratio.mismatch {
        return None;
    }
    let sizes = &judge.split.counts;
    let share = |arm: usize| sizes[arm] as f64 / sizes.iter().sum::<u64>() as f64;
    // The one that lost participants is the one to look into.
    let surplus = |arm: usize| share(arm) - judge.split.expected_shares[arm];
    let arm = (0..sizes.len()).min_by(|&a, &b| surplus(a).total_cmp(&surplus(b)))?;
    let weights_are_known = judge.sample_ratio.withholds_verdicts;
    let concern = Concern::UnevenSplit {
        alternative: definition.alternatives[arm].name.clone(),
        share: share(arm),
        expected_share: judge.split.expected_shares[arm],
        is_of_everyone,
        weights_are_known,
    };
    Some(Warning::new(concern, weights_are_known))
}

/// Signs that `exclude` is misspelled.
fn exclusion(study: &Study) -> Vec<Warning> {
    let experiment = study.experiment;
    let Some(condition) = experiment.definition.exclusion() else {
        return Vec::new();
    };
    let mut warnings = Vec::new();
    if study.whole.size() == 0 {
        let participants = study.excluded(&study.whole);
        if participants == 0 {
            return warnings;
        }
        warnings.push(Warning::new(
            Concern::EveryoneExcluded { participants },
            participants >= MANY_EXCLUDED,
        ));
    }
    for attribute in condition
        .0
        .keys()
        .filter(|name| experiment.observed.attribute_id(name).is_none())
    {
        warnings.push(Warning::new(
            Concern::UnknownAttribute {
                attribute: attribute.clone(),
            },
            false,
        ));
    }
    warnings
}

fn no_primary(roster: &[Kpi]) -> Option<Warning> {
    if roster.is_empty() || roster.iter().any(|kpi| kpi.role == Role::Primary) {
        return None;
    }
    let kpis = roster.iter().map(|kpi| kpi.name.clone()).collect();
    Some(Warning::new(Concern::NoPrimaryKpi { kpis }, true))
}

/// A report always follows today's settings, so a late edit decides a finished experiment again.
fn settings_changed(study: &Study) -> Option<Concern> {
    let experiment = study.experiment;
    let edited_at = experiment.rules_edited_at?;
    let full_at = study
        .horizon
        .full_on
        .and_then(|day| last_second(day, &experiment.definition.timezone));
    let after_winner = experiment
        .decision
        .at
        .is_some_and(|decided_at| decided_at < edited_at);
    let after_plan = full_at.is_some_and(|full_at| full_at < edited_at);
    (after_winner || after_plan).then_some(Concern::SettingsChanged { after_winner })
}

pub fn covariate(alternatives: &Alternatives, kpi: &Kpi) -> Option<Warning> {
    Some(match kpi.covariate_fault? {
        CovariateFault::Missing { arm } => Warning::new(
            Concern::MissingCovariate {
                kpi: kpi.name.clone(),
                alternative: alternatives.name(arm),
            },
            false,
        ),
        CovariateFault::UnbalancedHistory { arm } => {
            let concern = Concern::UnbalancedHistory {
                kpi: kpi.name.clone(),
                alternative: alternatives.name(arm),
                control: alternatives.name(0),
            };
            Warning::new(concern, kpi.decides() && !kpi.tracking_checked)
        }
        CovariateFault::Unbalanced {
            arm,
            mean,
            control_mean,
        } => {
            let concern = Concern::UnbalancedCovariate {
                kpi: kpi.name.clone(),
                alternative: alternatives.name(arm),
                mean,
                control: alternatives.name(0),
                control_mean,
            };
            Warning::new(concern, kpi.decides() && !kpi.tracking_checked)
        }
    })
}
