//! How much longer an experiment takes.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use super::horizon::plan_end;
use super::judge::Judge;
use super::recommendation::{Evidence, Purpose, Treatment, Wait};
use super::roster::longest_window;
use super::{PlanProgress, Report, Study};
use crate::model::definition::{Status, Stopping};
use crate::model::experiment::Origin;
use crate::model::time::{Day, Timestamp, WrittenTime};
use crate::stats::finding::Margin;
use crate::stats::gate::LEAST_PARTICIPANTS;
use crate::stats::planning::sequential_growth;

/// How many days of traffic a forecast goes by: one of each weekday.
const RECENT_DAYS: i32 = 7;

/// `None` without a planned size.
pub fn progress(study: &Study) -> Option<PlanProgress> {
    let definition = &study.experiment.definition;
    let planned_size = definition
        .planned_size
        .filter(|_| study.slice.as_of.is_none())?;
    let participants = study.whole.size();
    let remaining = planned_size.saturating_sub(participants);
    let window_hours = longest_window(&study.roster);
    let is_planned = definition.stopping == Stopping::Planned;
    // Under the other rules a file is taken as it is, and only a window is worth waiting for.
    let awaits_conversions =
        is_planned || (window_hours > 0.0 && study.experiment.origin == Origin::Live);
    let end_after = |day: Day| plan_end(day, window_hours, &definition.timezone);

    let (complete, ends_on) = if remaining > 0 {
        let days = days_to_gather(study, remaining);
        let full_on = days.and_then(|days| day_of(study, study.now)?.plus(days as i64));
        (
            false,
            if awaits_conversions {
                full_on.and_then(|day| day_of(study, end_after(day)?))
            } else {
                full_on
            },
        )
    } else if is_planned {
        (
            study.horizon.is_complete,
            study.horizon.plan_end.and_then(|end| day_of(study, end)),
        )
    } else {
        let full_on = study
            .whole
            .day_of_nth(planned_size)
            .and_then(|(day, _)| day);
        let end = full_on.filter(|_| awaits_conversions).and_then(end_after);
        let last_second = study.horizon.as_of.unwrap_or(study.now);
        (
            end.is_none_or(|end| end < last_second),
            end.and_then(|end| day_of(study, end)),
        )
    };
    let is_stopped_early = !complete && definition.winner.is_some();
    Some(PlanProgress {
        participants,
        planned_size,
        complete,
        ends_on: ends_on.filter(|_| !is_stopped_early),
    })
}

fn day_of(study: &Study, time: Timestamp) -> Option<Day> {
    study
        .experiment
        .definition
        .timezone
        .locate(WrittenTime::Instant(time))
        .ok()?
        .day()
}

/// Until the plan is complete or, without one, until the first likely verdict.
pub fn wait(report: &Report, study: &Study, judge: &Judge, open: &[Treatment]) -> Option<Wait> {
    if let Some(plan) = report.plan.filter(|plan| !plan.complete) {
        let participants = plan.planned_size.saturating_sub(plan.participants);
        let days = plan
            .ends_on
            .zip(day_of(study, study.now))
            .map(|(end, today)| end.since(today).max(1) as u64);
        let purpose = match plan.ends_on {
            Some(until) if participants == 0 => Purpose::Conversions { until },
            _ => Purpose::Plan,
        };
        return Some(Wait {
            participants,
            days,
            purpose,
        });
    }
    let soonest = open
        .iter()
        .filter_map(|treatment| growth_to_ship(treatment, judge));
    let Growth {
        participants: needed,
        window_hours,
        purpose,
    } = soonest.min_by(Growth::by_size)?;
    if window_hours > 0.0 && needed <= report.participants as f64 {
        return wait_for_windows(study, needed.ceil() as u64, window_hours);
    }
    let more = (needed - report.participants as f64).max(1.0);
    // Two digits are as many as a forecast deserves.
    let unit = 10f64.powi((more.log10() as i32 - 1).max(0));
    let participants = ((more / unit).ceil() * unit) as u64;
    let window_days = (window_hours / 24.0).ceil() as u64;
    Some(Wait {
        participants,
        days: days_to_gather(study, participants).map(|days| days.saturating_add(window_days)),
        purpose,
    })
}

/// Until the windows of the first so many participants have closed.
fn wait_for_windows(study: &Study, participants: u64, window_hours: f64) -> Option<Wait> {
    let (day, _) = study.whole.day_of_nth(participants)?;
    let end = plan_end(day?, window_hours, &study.experiment.definition.timezone)?;
    let until = day_of(study, end)?;
    let days = until.since(day_of(study, study.now)?);
    (days >= 0).then(|| Wait {
        participants: 0,
        days: Some(days.max(1) as u64),
        purpose: Purpose::Windows { until },
    })
}

/// What a result takes.
struct Growth {
    /// In all, those who have come included.
    participants: f64,
    /// How long after their exposure participants begin to count.
    window_hours: f64,
    purpose: Purpose,
}

impl Growth {
    fn by_size(&self, other: &Self) -> Ordering {
        self.participants.total_cmp(&other.participants)
    }
}

/// A treatment needs one of its goals, and all of its doubts settled.
fn growth_to_ship(treatment: &Treatment, judge: &Judge) -> Option<Growth> {
    let goals = treatment.goals().filter(|_| !treatment.leads());
    let first_goal = goals
        .filter_map(|evidence| growth(evidence, judge))
        .min_by(Growth::by_size);
    let doubts = treatment
        .doubts()
        .filter(|evidence| treatment.leads() || evidence.kpi.margin.is_some());
    doubts
        .filter_map(|evidence| growth(evidence, judge))
        .chain(first_goal)
        .max_by(Growth::by_size)
}

fn growth(evidence: Evidence, judge: &Judge) -> Option<Growth> {
    let kpi = evidence.kpi;
    let counted = kpi.participants();
    let (participants, purpose) = match times_the_data(evidence, judge) {
        Some((times, purpose)) => (counted as f64 * times, purpose),
        None if kpi.open_windows > 0 && evidence.versus.gate_growth.is_none() => {
            let least = LEAST_PARTICIPANTS * kpi.alternatives.len() as u64;
            (least.max(counted + 1) as f64, Purpose::Gate)
        }
        None => return None,
    };
    Some(Growth {
        participants,
        window_hours: kpi.after_hours.and(kpi.window_hours).unwrap_or(0.0),
        purpose,
    })
}

/// How many times the KPI's present participants a result takes, and what for.
fn times_the_data(
    Evidence { kpi, arm, versus }: Evidence,
    judge: &Judge,
) -> Option<(f64, Purpose)> {
    let times = versus.gate_growth?;
    if times > 1.0 {
        return Some((times, Purpose::Gate));
    }
    let error = versus.standard_error?;
    let rule = judge.rule(arm, kpi.direction);
    let baseline = kpi.alternatives[0]
        .deciding(kpi.metric)
        .estimate
        .map(f64::abs)
        .filter(|baseline| baseline.is_normal());
    let (difference, purpose) = match kpi
        .margin
        .filter(|_| versus.margin == Some(Margin::Undecided))
    {
        // If the treatment changes nothing, the whole margin lies between it and harm.
        Some(margin) => (margin * baseline?, Purpose::Margin(margin)),
        None => {
            // A difference within its standard error is mostly noise, and would forecast forever.
            let difference = versus.difference?.abs().max(error);
            (
                difference,
                Purpose::Difference {
                    lift: baseline.map(|baseline| difference / baseline),
                },
            )
        }
    };
    let progress = versus.pair?.size() / rule.tuning;
    let times = sequential_growth(difference, error, progress, rule.comparisons);
    (times > 1.0).then_some((times, purpose))
}

/// At the last week's traffic. `None` while nobody can come.
fn days_to_gather(study: &Study, participants: u64) -> Option<u64> {
    if study.experiment.definition.status != Status::Running {
        return None;
    }
    let dated = study
        .whole
        .by_day()
        .into_iter()
        .filter_map(|(day, count)| Some((day?, count)));
    Some((participants as f64 / daily_traffic(&dated.collect())?).ceil() as u64)
}

/// Participants a day, lately. The last day is left out if there are others, as it may not be over.
fn daily_traffic(days: &BTreeMap<Day, u64>) -> Option<f64> {
    let bulk = last_day_of_the_bulk(days)?;
    let last = *days.keys().rfind(|day| day.since(bulk) <= RECENT_DAYS)?;
    let span = last.since(*days.keys().next()?).min(RECENT_DAYS);
    let recent = days
        .iter()
        .filter(|&(&day, _)| (1..=span).contains(&last.since(day)));
    let average = recent.map(|(_, count)| count).sum::<u64>() as f64 / f64::from(span.max(1));
    // What the last day has so far is a floor, for traffic that has only just begun or been raised.
    Some(average.max(days[&last] as f64))
}

/// The last day but for the latest hundredth of participants. A few who are dated far ahead of all the
/// others say nothing of the pace.
fn last_day_of_the_bulk(days: &BTreeMap<Day, u64>) -> Option<Day> {
    let mut strays = days.values().sum::<u64>() / 100;
    for (&day, &count) in days.iter().rev() {
        if count > strays {
            return Some(day);
        }
        strays -= count;
    }
    None
}
