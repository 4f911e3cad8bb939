//! One thing to do next, from the verdicts on the primary KPIs and the guardrails.

use super::document::{Action, KpiReport, Recommendation, Report, VersusControl, WarningCode};
use super::health;
use super::judge::{Judge, kind};
use super::population::Population;
use super::words::{counted, percent};
use crate::model::definition::{Definition, Direction, Role, Status, Stopping};
use crate::model::name::AlternativeName;
use crate::stats::comparison::{Reason, Verdict, gate_growth};
use crate::stats::planning::sequential_growth;
use crate::stats::rate::Tally;

/// How many days of traffic a forecast goes by: one of each weekday.
const RECENT_DAYS: i32 = 7;

/// One treatment's result on one KPI.
#[derive(Clone, Copy)]
struct Finding<'a> {
    kpi: &'a KpiReport,
    arm: usize,
    versus: &'a VersusControl,
}

/// One treatment's findings on the primary KPIs and the guardrails.
struct Treatment<'a> {
    name: &'a AlternativeName,
    findings: Vec<Finding<'a>>,
}

/// How many more participants it takes, and for what.
struct Wait {
    participants: u64,
    purpose: String,
}

/// `report` must have every primary KPI and guardrail, and every participant.
pub fn recommend(
    report: &Report,
    definition: &Definition,
    judge: &Judge,
    population: &Population,
) -> Recommendation {
    if let Some(fault) = fault(report) {
        return Recommendation::new(Action::FixSetup, None, format!("Fix the set-up first. {fault}"));
    }
    let in_use = (1..report.alternatives.len()).filter(|&arm| judge.shares[arm] > 0.0);
    let (open, ruled_out): (Vec<_>, Vec<_>) =
        in_use.map(|arm| Treatment::new(report, arm)).partition(|treatment| treatment.harm().is_none());
    if let Some((best, win)) = best(&open) {
        let message = format!("Ship “{}”: it is better than control on {}.", best.name, win.describe());
        return Recommendation::new(Action::Ship, Some(best.name), message);
    }
    let control = &report.alternatives[0].name;
    let keep_control = |grounds: &str| {
        Recommendation::new(Action::KeepControl, Some(control), format!("Keep “{control}”: {grounds}."))
    };
    // A win that a guardrail blocks is what a reader would otherwise wonder about.
    let blocked = ruled_out.iter().find(|treatment| treatment.wins().next().is_some());
    let objection = blocked.or(ruled_out.first()).and_then(Treatment::objection);
    match objection {
        Some(objection) if open.is_empty() && (blocked.is_some() || ruled_out.len() == 1) => {
            keep_control(&objection)
        }
        Some(_) if open.is_empty() => keep_control("every other alternative is worse"),
        _ => {
            let blocked = objection.filter(|_| blocked.is_some());
            if is_over(report, definition, &open) {
                let grounds = "the experiment has run its course, and no alternative is clearly better";
                return keep_control(blocked.as_deref().unwrap_or(grounds));
            }
            let pace = daily_traffic(population).filter(|_| definition.status == Status::Running);
            keep_running(report, blocked, wait(report, judge, &open), pace)
        }
    }
}

fn fault(report: &Report) -> Option<String> {
    let fatal = report.warnings.iter().find(|warning| match warning.code {
        WarningCode::SampleRatioMismatch => report.sample_ratio.withholds_verdicts,
        code => code == WarningCode::NoPrimaryKpi,
    });
    let mut deciding = report.kpis.iter().filter(|kpi| kpi.role != Role::Secondary);
    fatal.map(|warning| warning.message.clone()).or_else(|| deciding.find_map(health::no_values))
}

/// The treatment with the most wins, and among those the greatest gain on the first primary KPI.
fn best<'a>(open: &'a [Treatment<'a>]) -> Option<(&'a Treatment<'a>, Finding<'a>)> {
    let gain = |treatment: &Treatment| treatment.primaries().next().map_or(0.0, Finding::gain);
    let winners = open.iter().filter_map(|treatment| Some((treatment, treatment.wins().next()?)));
    winners.max_by(|(a, _), (b, _)| a.wins().count().cmp(&b.wins().count()).then(gain(a).total_cmp(&gain(b))))
}

fn is_over(report: &Report, definition: &Definition, open: &[Treatment]) -> bool {
    let at_size = match report.planned_size {
        Some(planned) => report.participants >= planned,
        None => report.stopping == Stopping::Fixed,
    };
    let mut findings = open.iter().flat_map(Treatment::primaries);
    let tested = findings.any(|finding| finding.versus.reason_code == Reason::NotSignificant);
    definition.status == Status::Archived || definition.winner.is_some() || (at_size && tested)
}

fn keep_running(
    report: &Report,
    blocked: Option<String>,
    wait: Option<Wait>,
    pace: Option<f64>,
) -> Recommendation {
    let grounds = match blocked {
        Some(blocked) => format!("{blocked}, and no other alternative is clearly better yet"),
        None if report.participants == 0 => "there are no participants yet".into(),
        None if report.kpis.is_empty() => "there are no conversions yet".into(),
        None if report.stopping == Stopping::Fixed => "it is too early for a verdict".into(),
        None => "no alternative is clearly better yet".into(),
    };
    let mut advice = Recommendation::new(Action::KeepRunning, None, format!("Keep running: {grounds}."));
    if let Some(Wait { participants, purpose }) = wait {
        advice.more_participants = Some(participants);
        advice.more_days = pace.map(|pace| (participants as f64 / pace).ceil() as u64);
        let days = advice.more_days.map(|days| format!(" ({})", counted(days, "day"))).unwrap_or_default();
        advice.message += &format!(" {purpose} {}{days}.", counted(participants, "more participant"));
    }
    advice
}

/// Until the planned size or, without one, until the first likely verdict.
fn wait(report: &Report, judge: &Judge, open: &[Treatment]) -> Option<Wait> {
    if let Some(planned) = report.planned_size.filter(|&planned| planned > report.participants) {
        return Some(Wait {
            participants: planned - report.participants,
            purpose: "The plan calls for".into(),
        });
    }
    let forecasts = open.iter().flat_map(Treatment::primaries).filter_map(|finding| finding.forecast(judge));
    let (growth, lift) = forecasts.min_by(|a, b| a.0.total_cmp(&b.0))?;
    let more = (report.participants as f64 * (growth - 1.0)).max(1.0);
    // Two digits are as many as a forecast deserves.
    let unit = 10f64.powi((more.log10() as i32 - 1).max(0));
    let purpose = match lift {
        Some(lift) => format!("Confirming a difference of {} takes about", percent(lift)),
        None => "A verdict takes at least".into(),
    };
    Some(Wait { participants: ((more / unit).ceil() * unit) as u64, purpose })
}

/// Participants a day, lately. The last day is left out if there are others, as it may not be over.
fn daily_traffic(population: &Population) -> Option<f64> {
    let dated = || population.daily.iter().filter_map(|(&(day, _), &count)| Some((day?, count)));
    // A few clients dated far ahead of all the others say nothing of the pace.
    let (mut days, mut left) =
        (dated().collect::<Vec<_>>(), dated().map(|(_, count)| count).sum::<u64>() / 100);
    days.sort_unstable();
    let (bulk, _) =
        days.into_iter().rfind(|&(_, count)| left.checked_sub(count).map(|rest| left = rest).is_none())?;
    let last = dated().map(|(day, _)| day).filter(|day| day.since(bulk) <= RECENT_DAYS).max()?;
    let span = dated().map(|(day, _)| last.since(day)).max()?.min(RECENT_DAYS);
    let within = |ages: std::ops::RangeInclusive<i32>| {
        dated().filter(|&(day, _)| ages.contains(&last.since(day))).map(|(_, count)| count).sum::<u64>()
            as f64
    };
    // What the last day has so far is a floor, for traffic that has only just begun or been raised.
    Some((within(1..=span) / f64::from(span.max(1))).max(within(0..=0)))
}

impl<'a> Treatment<'a> {
    fn new(report: &'a Report, arm: usize) -> Self {
        let findings = report.kpis.iter().filter(|kpi| kpi.role != Role::Secondary).filter_map(|kpi| {
            let versus = kpi.alternatives[arm].deciding(kpi.metric).versus_control.as_ref()?;
            Some(Finding { kpi, arm, versus })
        });
        Self { name: &report.alternatives[arm].name, findings: findings.collect() }
    }

    fn primaries(&self) -> impl Iterator<Item = Finding<'a>> {
        self.findings.iter().copied().filter(|finding| finding.kpi.role == Role::Primary)
    }

    fn wins(&self) -> impl Iterator<Item = Finding<'a>> {
        self.primaries().filter(|finding| finding.versus.verdict == Verdict::Better)
    }

    fn harm(&self) -> Option<Finding<'a>> {
        self.findings.iter().copied().find(|finding| finding.versus.verdict == Verdict::Worse)
    }

    fn objection(&self) -> Option<String> {
        let harm = self.harm()?;
        let despite = self.wins().next().map(|win| format!("better on {} but ", win.describe()));
        let role = if harm.kpi.role == Role::Guardrail { "the guardrail " } else { "" };
        Some(format!("“{}” is {}worse on {role}{}", self.name, despite.unwrap_or_default(), harm.describe()))
    }
}

impl Finding<'_> {
    fn gain(self) -> f64 {
        let difference = self.versus.difference.unwrap_or(0.0);
        if self.kpi.direction == Direction::Lower { -difference } else { difference }
    }

    /// `“purchase” (+12.3%)`.
    fn describe(self) -> String {
        let lift =
            self.versus.lift.map(|lift| format!(" ({}{})", if lift > 0.0 { "+" } else { "" }, percent(lift)));
        format!("“{}”{}", self.kpi.name, lift.unwrap_or_default())
    }

    /// How many times the present participants a verdict takes, and the lift that this assumes unless
    /// only the gate is in the way.
    fn forecast(self, judge: &Judge) -> Option<(f64, Option<f64>)> {
        let arms = [0, self.arm].map(|arm| &self.kpi.alternatives[arm]);
        let [a, b] = arms.map(|arm| Tally { participants: arm.participants, converters: arm.converters });
        let gate = gate_growth(kind(self.kpi.metric), a, b)?;
        if gate > 1.0 {
            return Some((gate, None));
        }
        let (error, rule) = (self.versus.standard_error?, judge.rule(self.arm, self.kpi.direction));
        // A difference within its standard error is mostly noise, and would forecast forever.
        let difference = self.versus.difference?.abs().max(error);
        let progress = (a.participants + b.participants) as f64 / rule.tuning;
        let baseline = arms[0].deciding(self.kpi.metric).estimate.filter(|baseline| baseline.is_normal());
        let growth = sequential_growth(difference, error, progress, rule.comparisons);
        Some((growth, baseline.map(|baseline| difference / baseline.abs())))
    }
}

impl Recommendation {
    fn new(action: Action, alternative: Option<&AlternativeName>, message: String) -> Self {
        Self { action, alternative: alternative.cloned(), message, more_participants: None, more_days: None }
    }
}
