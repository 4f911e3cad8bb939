//! Which action the results call for. [`Treatment`] has the rules for each treatment alone.

use std::cmp::Ordering;

use super::{
    Action, Aim, Conclusion, ControlGrounds, Evidence, Inflow, Merit, NextStep, Objection,
    Reasoning, Recommendation, RunningGrounds, Treatment, Wait,
};
use crate::analysis::judge::Judge;
use crate::analysis::warnings::{Concern, WarningCode};
use crate::analysis::{Report, Study, forecast};
use crate::model::definition::{Role, Status, Stopping};
use crate::model::experiment::{Experiment, Origin};
use crate::stats::comparison::Reason;

/// `report` must have every primary KPI and guardrail, and every participant.
pub fn recommend(report: &Report, study: &Study, judge: &Judge) -> Recommendation {
    let conclusion = conclude(report, study, judge);
    let winner = study.experiment.definition.winner.clone();
    let alternative = conclusion.alternative().cloned();
    let make_winner = alternative
        .clone()
        .filter(|_| winner.is_none())
        .map(NextStep::MakeWinner);
    let (action, wait, next_step) = match &conclusion {
        Conclusion::Ship { .. } => (Action::Ship, None, make_winner),
        Conclusion::KeepControl { .. } => (Action::KeepControl, None, make_winner),
        Conclusion::KeepRunning { wait, .. } => (Action::KeepRunning, *wait, None),
        Conclusion::FixSetup(fault) => (Action::FixSetup, None, remedy(fault)),
    };
    let doubt = (report.warnings.iter())
        .find(|warning| warning.code == WarningCode::UnevenLinking && action != Action::FixSetup)
        .map(|warning| warning.concern.clone());
    Recommendation {
        action,
        alternative,
        reasoning: Reasoning {
            conclusion,
            winner: winner.clone(),
            doubt,
        },
        more_participants: wait.map(|wait| wait.participants),
        more_days: wait.and_then(|wait| wait.days),
        winner,
        next_step,
    }
}

fn conclude(report: &Report, study: &Study, judge: &Judge) -> Conclusion {
    let treatments = judge
        .arms_in_use()
        .filter(|&arm| arm > 0)
        .map(|arm| Treatment::new(report, arm));
    let (ruled_out, open): (Vec<_>, Vec<_>) = treatments.partition(Treatment::is_ruled_out);
    let all_ruled_out = open.is_empty() && !ruled_out.is_empty();
    if let Some(fault) = blocking_fault(report, all_ruled_out) {
        return Conclusion::FixSetup(fault.clone());
    }
    if let Some(fault) = linking_fault(report, open.iter().chain(&ruled_out)) {
        return Conclusion::FixSetup(fault.clone());
    }

    // A silent guardrail never clears a margin, and waiting would not mend it.
    let clear = open
        .iter()
        .filter(|treatment| treatment.doubts().all(Evidence::is_silent));
    let leaders = clear.filter_map(|treatment| Some((treatment, treatment.merit()?)));
    let is_over = is_over(report, study.experiment, &open);
    // A fixed horizon has one look, and while windows are open a lead may be only a head start.
    let awaits_windows = report.stopping == Stopping::Fixed
        && report.plan.is_some_and(|plan| !plan.complete)
        && !is_over;
    if let Some((best, merit)) = leaders.max_by(|(a, _), (b, _)| rank(a, b))
        && !awaits_windows
    {
        return ship(report, best, merit);
    }

    let keep_control = |grounds| Conclusion::KeepControl {
        control: report.alternatives[0].name.clone(),
        grounds,
    };
    // A win that is held back is what a reader would otherwise wonder about.
    let leader = open
        .iter()
        .chain(&ruled_out)
        .find(|treatment| treatment.leads());
    let held_back = leader.and_then(Treatment::objection);
    if all_ruled_out {
        let only = ruled_out[0].objection().filter(|_| ruled_out.len() == 1);
        return keep_control(
            held_back
                .or(only)
                .map_or(ControlGrounds::AllWorse, ControlGrounds::Objection),
        );
    }
    if !is_over {
        let wait = forecast::wait(report, study, judge, &open);
        return keep_running(report, study.experiment, held_back, wait);
    }
    let unmeasured = open
        .iter()
        .flat_map(Treatment::primaries)
        .find_map(Evidence::tracking_fault);
    if let Some(fault @ Concern::Unmeasured { .. }) =
        unmeasured.filter(|_| study.horizon.is_complete)
    {
        return Conclusion::FixSetup(fault);
    }
    keep_control(held_back.map_or(
        ControlGrounds::Finished(aim(report)),
        ControlGrounds::Objection,
    ))
}

/// The lack of a primary KPI comes last. Which of the others is chosen does not matter once guardrails
/// have ruled out every treatment.
fn blocking_fault(report: &Report, all_ruled_out: bool) -> Option<&Concern> {
    let blocking = || report.warnings.iter().filter(|warning| warning.blocking);
    let other = blocking().find(|warning| warning.code != WarningCode::NoPrimaryKpi);
    let is_settled = all_ruled_out && report.kpis.iter().any(|kpi| kpi.role == Role::Secondary);
    let no_primary = blocking().next().filter(|_| !is_settled);
    other.or(no_primary).map(|warning| &warning.concern)
}

/// Uneven logins, where they could be all that is behind a treatment's verdict.
fn linking_fault<'a>(
    report: &'a Report,
    mut treatments: impl Iterator<Item = &'a Treatment<'a>>,
) -> Option<&'a Concern> {
    treatments.find_map(|treatment| {
        find_concern(report, treatment, |concern, evidence| match *concern {
            Concern::UnevenMerging { shift, .. } => evidence.may_be_due_to_shift(shift),
            Concern::UnevenLinking {
                shift, false_lifts, ..
            } => {
                shift.is_some_and(|shift| evidence.may_be_due_to_shift(shift))
                    || false_lifts.is_some_and(|lifts| evidence.may_be_due_to(lifts))
            }
            _ => false,
        })
    })
}

/// The first concern about the treatment that `sways` its result on a KPI which the concern is about.
fn find_concern<'a>(
    report: &'a Report,
    treatment: &Treatment,
    sways: impl Fn(&Concern, Evidence) -> bool,
) -> Option<&'a Concern> {
    let mut warnings = report.warnings.iter();
    let found = warnings.find(|warning| {
        let is_swayed = |evidence: Evidence| {
            let kpi = warning.kpi.as_ref();
            kpi.is_none_or(|kpi| *kpi == evidence.kpi.name) && sways(&warning.concern, evidence)
        };
        warning.alternative.as_ref() == Some(treatment.name) && treatment.evidence().any(is_swayed)
    });
    found.map(|warning| &warning.concern)
}

/// By the number of wins, and then by the gain on the first primary KPI.
fn rank(a: &Treatment, b: &Treatment) -> Ordering {
    let gain = |treatment: &Treatment| {
        treatment
            .goals()
            .chain(treatment.primaries())
            .next()
            .map_or(0.0, Evidence::gain)
    };
    a.wins()
        .count()
        .cmp(&b.wins().count())
        .then(gain(a).total_cmp(&gain(b)))
}

/// Unless something that may never have been measured stands in the way.
fn ship(report: &Report, best: &Treatment, merit: Merit) -> Conclusion {
    if let Some(fault) = best.evidence().find_map(Evidence::tracking_fault) {
        return Conclusion::FixSetup(fault);
    }
    let hidden_harm = find_concern(report, best, |concern, evidence| match *concern {
        Concern::UnevenLinking {
            false_lifts: Some(lifts),
            ..
        } => evidence.may_hide_harm(lifts),
        _ => false,
    });
    if let Some(fault) = hidden_harm {
        return Conclusion::FixSetup(fault.clone());
    }
    // An import without weights keeps its verdicts, since its split may have been meant.
    if let Some(uneven) = report
        .warnings
        .iter()
        .find(|warning| warning.code == WarningCode::SampleRatioMismatch)
    {
        return Conclusion::FixSetup(uneven.concern.clone());
    }
    let risks = best
        .evidence()
        .filter_map(Evidence::remaining_risk)
        .collect();
    Conclusion::Ship {
        treatment: best.name.clone(),
        merit,
        risks,
    }
}

fn remedy(fault: &Concern) -> Option<NextStep> {
    match (fault, fault.code()) {
        (
            Concern::UnevenSplit {
                weights_are_known: false,
                ..
            },
            _,
        ) => Some(NextStep::SetWeights),
        (_, WarningCode::NoPrimaryKpi) => Some(NextStep::ChoosePrimary),
        (_, WarningCode::NoValues | WarningCode::FewValues | WarningCode::NegativeValues) => {
            Some(NextStep::EditKpi)
        }
        (
            _,
            WarningCode::NoConversions
            | WarningCode::LopsidedConversions
            | WarningCode::ConversionsBeforeExposure
            | WarningCode::TrackingStopped
            | WarningCode::UnbalancedCovariate
            | WarningCode::UnevenLinking,
        ) => Some(NextStep::ConfirmTracking(fault.kpi().cloned())),
        _ => None,
    }
}

/// Whether no more data is expected.
fn is_over(report: &Report, experiment: &Experiment, open: &[Treatment]) -> bool {
    let results = || {
        open.iter()
            .flat_map(Treatment::primaries)
            .map(|evidence| evidence.versus)
    };
    let is_tested = results().any(|versus| versus.deciding.p_value.is_some());
    let has_passed_the_gate = results().any(|versus| {
        matches!(
            versus.reason_code,
            Reason::Significant | Reason::NotSignificant
        )
    });
    let has_run_its_course = match (report.stopping, report.plan) {
        (Stopping::Planned, Some(plan)) => plan.complete,
        (_, Some(plan)) => plan.complete && is_tested,
        (Stopping::Fixed, None) if experiment.origin == Origin::Import => is_tested,
        // Nothing says when a live test of this kind ends, and its first few conversions should not end it.
        (Stopping::Fixed, None) => has_passed_the_gate,
        (Stopping::Planned | Stopping::Sequential, None) => false,
    };
    let definition = &experiment.definition;
    has_run_its_course || definition.status == Status::Archived || definition.winner.is_some()
}

fn aim(report: &Report) -> Aim {
    let primaries = || report.kpis.iter().filter(|kpi| kpi.role == Role::Primary);
    if primaries().count() > 0 && primaries().all(|kpi| kpi.margin.is_some()) {
        Aim::WithinMargin
    } else {
        Aim::Better
    }
}

fn keep_running(
    report: &Report,
    experiment: &Experiment,
    held_back: Option<Objection>,
    wait: Option<Wait>,
) -> Conclusion {
    let needs_participants = wait.is_none_or(|wait| wait.participants > 0);
    let traffic = if experiment.definition.status == Status::Paused && needs_participants {
        Inflow::Paused
    } else if report.participants == 0 {
        Inflow::NotStarted
    } else {
        Inflow::Flowing
    };
    let grounds = match held_back {
        Some(objection) => RunningGrounds::HeldBack(objection),
        None if report.participants == 0 => RunningGrounds::NoParticipants,
        None if report.kpis.is_empty() => RunningGrounds::NoConversions,
        None if report.stopping == Stopping::Fixed => RunningGrounds::TooEarly,
        None => RunningGrounds::NotYet(aim(report)),
    };
    Conclusion::KeepRunning {
        traffic,
        grounds,
        wait,
    }
}
