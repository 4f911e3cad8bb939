//! One thing to do next. Every rule of the recommendation is here or in [`Treatment`], and every page,
//! list and export only shows the result.

use super::Study;
use super::document::{Action, NextStep, Recommendation, Report, Warning, WarningCode};
use super::forecast::{self, Wait};
use super::judge::Judge;
use super::treatment::{Evidence, Treatment};
use super::words::counted;
use crate::model::definition::{Definition, Role, Status, Stopping};
use crate::model::name::AlternativeName;
use crate::stats::comparison::Reason;

/// `report` must have every primary KPI and guardrail, and every participant.
pub fn recommend(report: &Report, study: &Study, judge: &Judge) -> Recommendation {
    let advice = by_results(report, study, judge);
    match &study.experiment.definition.winner {
        Some(winner) => advice.after_choosing(winner),
        None => advice,
    }
}

fn by_results(report: &Report, study: &Study, judge: &Judge) -> Recommendation {
    if let Some(fault) = report.warnings.iter().find(|warning| warning.blocking) {
        return Recommendation::fix(fault.message.clone(), remedy(fault));
    }
    let in_use = (1..report.alternatives.len()).filter(|&arm| judge.shares[arm] > 0.0);
    let (open, ruled_out): (Vec<_>, Vec<_>) =
        in_use.map(|arm| Treatment::new(report, arm)).partition(|treatment| treatment.harm().is_none());
    // A silent guardrail never clears a margin, and waiting would not mend it.
    let is_clear = |treatment: &&Treatment| treatment.leads() && treatment.doubts().all(Evidence::is_silent);
    if let Some(best) = open.iter().filter(is_clear).max_by(|a, b| rank(a, b)) {
        return ship(report, best);
    }

    let control = &report.alternatives[0].name;
    // A win that is held back is what a reader would otherwise wonder about.
    let held_back = open.iter().chain(&ruled_out).find(|treatment| treatment.leads());
    let held_back = held_back.and_then(Treatment::objection);
    if open.is_empty() && !ruled_out.is_empty() {
        let only = ruled_out[0].objection().filter(|_| ruled_out.len() == 1);
        let grounds = held_back.or(only).unwrap_or_else(|| "every other alternative is worse".into());
        return Recommendation::keep_control(control, &grounds);
    }
    if !is_over(report, study, &open) {
        let wait = forecast::wait(report, study, judge, &open);
        return keep_running(report, &study.experiment.definition, held_back, wait);
    }
    let unmeasured = open.iter().flat_map(Treatment::primaries).find(|evidence| evidence.is_silent());
    if let Some(evidence) = unmeasured.filter(|_| study.horizon.is_complete) {
        return silent(evidence);
    }
    let grounds =
        held_back.unwrap_or_else(|| format!("the experiment has run its course, and {}", lack(report)));
    Recommendation::keep_control(control, &grounds)
}

/// By the number of wins, and then by the gain on the first primary KPI.
fn rank(a: &Treatment, b: &Treatment) -> std::cmp::Ordering {
    let gain = |treatment: &Treatment| {
        treatment.goals().chain(treatment.primaries()).next().map_or(0.0, Evidence::gain)
    };
    a.wins().count().cmp(&b.wins().count()).then(gain(a).total_cmp(&gain(b)))
}

/// Unless something that was never measured stands in the way.
fn ship(report: &Report, best: &Treatment) -> Recommendation {
    if let Some(&evidence) = best.evidence.iter().find(|evidence| evidence.is_silent()) {
        return silent(evidence);
    }
    // An import without weights keeps its verdicts, since its split may have been meant.
    if let Some(uneven) =
        report.warnings.iter().find(|warning| warning.code == WarningCode::SampleRatioMismatch)
    {
        return Recommendation::fix(uneven.message.clone(), Some(NextStep::SetWeights));
    }
    let mut grounds = format!("it is {}.", best.merit().unwrap_or_default());
    for risk in best.evidence.iter().filter_map(|evidence| evidence.remaining_risk()) {
        grounds += &format!(" {risk}");
    }
    Recommendation::choose(Action::Ship, format!("Ship “{}”", best.name), best.name, grounds)
}

fn silent(evidence: Evidence) -> Recommendation {
    let kpi = &evidence.kpi.name;
    let role = if evidence.kpi.role == Role::Guardrail { "guardrail" } else { "primary KPI" };
    let grounds = format!(
        "The {role} “{kpi}” has no conversion in any alternative, so it cannot show harm or gain. Check that it is tracked."
    );
    Recommendation::fix(grounds, Some(NextStep::ConfirmTracking(Some(kpi.clone()))))
}

fn remedy(fault: &Warning) -> Option<NextStep> {
    match fault.code {
        WarningCode::NoPrimaryKpi => Some(NextStep::ChoosePrimary),
        WarningCode::NoValues | WarningCode::FewValues | WarningCode::NegativeValues => {
            Some(NextStep::EditKpi)
        }
        WarningCode::NoConversions | WarningCode::LopsidedConversions | WarningCode::TrackingStopped => {
            Some(NextStep::ConfirmTracking(fault.kpi.clone()))
        }
        _ => None,
    }
}

fn is_over(report: &Report, study: &Study, open: &[Treatment]) -> bool {
    let definition = &study.experiment.definition;
    let mut evidence = open.iter().flat_map(Treatment::primaries);
    let tested =
        evidence.any(|own| matches!(own.versus.reason_code, Reason::Significant | Reason::NotSignificant));
    let has_run_its_course = match (report.stopping, report.planned_size) {
        (Stopping::Planned, _) => study.horizon.is_complete,
        (_, Some(planned)) => tested && report.participants >= planned,
        (stopping, None) => tested && stopping == Stopping::Fixed,
    };
    has_run_its_course || definition.status == Status::Archived || definition.winner.is_some()
}

/// What the primary KPIs have not shown.
fn lack(report: &Report) -> &'static str {
    let mut primaries = report.kpis.iter().filter(|kpi| kpi.role == Role::Primary).peekable();
    if primaries.peek().is_some() && primaries.all(|kpi| kpi.margin.is_some()) {
        "no alternative is clearly within the margin"
    } else {
        "no alternative is clearly better"
    }
}

fn keep_running(
    report: &Report,
    definition: &Definition,
    held_back: Option<String>,
    wait: Option<Wait>,
) -> Recommendation {
    let awaits_plan = wait.as_ref().is_some_and(|wait| wait.participants == 0);
    let headline = match definition.status {
        Status::Paused if !awaits_plan => "Resume to find out",
        _ if report.participants == 0 => "Waiting for traffic",
        _ => "Keep running",
    };
    let mut grounds = match held_back {
        Some(held_back) => format!("{held_back}."),
        None if report.participants == 0 => "there are no participants yet.".into(),
        None if report.kpis.is_empty() => "there are no conversions yet.".into(),
        None if report.stopping == Stopping::Fixed => "it is too early for a verdict.".into(),
        None => format!("{} yet.", lack(report)),
    };
    if let Some(Wait { participants, days, purpose }) = &wait {
        let days = days.map(|days| format!(" ({})", counted(days, "day"))).unwrap_or_default();
        let more = if awaits_plan {
            String::new()
        } else {
            format!(" {}", counted(*participants, "more participant"))
        };
        grounds += &format!(" {purpose}{more}{days}.");
    }
    Recommendation {
        more_participants: wait.as_ref().map(|wait| wait.participants),
        more_days: wait.and_then(|wait| wait.days),
        ..Recommendation::new(Action::KeepRunning, headline.into(), grounds)
    }
}

impl Recommendation {
    /// `grounds` go on from the headline, after a colon.
    fn new(action: Action, headline: String, grounds: String) -> Self {
        Self {
            action,
            alternative: None,
            message: format!("{headline}: {grounds}"),
            more_participants: None,
            more_days: None,
            winner: None,
            headline,
            grounds,
            next_step: None,
        }
    }

    fn choose(action: Action, headline: String, alternative: &AlternativeName, grounds: String) -> Self {
        Self {
            alternative: Some(alternative.clone()),
            next_step: Some(NextStep::MakeWinner(alternative.clone())),
            ..Self::new(action, headline, grounds)
        }
    }

    fn keep_control(control: &AlternativeName, grounds: &str) -> Self {
        Self::choose(Action::KeepControl, format!("Keep “{control}”"), control, format!("{grounds}."))
    }

    /// `fault` is whole sentences.
    fn fix(fault: String, next_step: Option<NextStep>) -> Self {
        let headline = "Fix the set-up first";
        Self {
            message: format!("{headline}. {fault}"),
            next_step,
            ..Self::new(Action::FixSetup, headline.into(), fault)
        }
    }

    /// The action stays what the results said at the decision.
    fn after_choosing(self, winner: &AlternativeName) -> Self {
        let grounds = if self.alternative.as_ref() == Some(winner) {
            self.grounds
        } else {
            format!("that was the team's choice. The results say: {}", self.message)
        };
        Self {
            alternative: self.alternative,
            winner: Some(winner.clone()),
            next_step: self.next_step.filter(|step| !matches!(step, NextStep::MakeWinner(_))),
            ..Self::new(self.action, format!("“{winner}” is the winner"), grounds)
        }
    }
}
