//! Signs that one alternative's events have stopped, for good or for a time, while the others' go on.

use std::collections::BTreeMap;

use super::signs::AlternativeSigns;
use super::{Alternatives, Concern, Signs, Warning};
use crate::analysis::population::Daily;
use crate::analysis::roster::Kpi;
use crate::facts::by_day::ByDay;
use crate::model::time::Day;
use crate::stats::balance;
use crate::stats::few_events::chance_of_none;

/// One quiet day may only be a late delivery.
const QUIET_DAYS: i32 = 2;
const STOPPED_CHANCE: f64 = 1e-4;
const SOONER_CHANCE: f64 = 0.01;

/// Counts above 0, by day.
type Days = BTreeMap<Day, u64>;

/// Where one alternative's events end.
struct Stop {
    last_day: Day,
    /// The other alternatives' events after that day.
    others: u64,
}

/// It touches every KPI, so it blocks until each one that decides is confirmed.
pub fn participants(
    alternatives: &Alternatives,
    daily: &Daily<u64>,
    roster: &[Kpi],
) -> Option<Warning> {
    let deciding = || roster.iter().filter(|kpi| kpi.decides());
    if deciding().count() > 0 && deciding().all(|kpi| kpi.tracking_checked) {
        return None;
    }
    let mut arms = vec![Days::new(); alternatives.sizes.len()];
    for (&(day, arm), &count) in daily {
        if let Some(day) = day {
            arms[arm.index()].insert(day, count);
        }
    }
    let all = together(alternatives, &arms);
    alternatives.in_use().find_map(|arm| {
        let Stop { last_day, others } = stop(&arms[arm], &all)?;
        let concern = Concern::ParticipantsStopped {
            alternative: alternatives.name(arm),
            last_day,
            others,
        };
        Some(Warning::new(concern, true))
    })
}

pub fn conversions(alternatives: &Alternatives, kpi: &Kpi, signs: &Signs) -> Option<Concern> {
    let arms: Vec<Days> = signs
        .arms
        .iter()
        .map(|arm| days(&arm.by_latest_conversion))
        .collect();
    let all = together(alternatives, &arms);
    alternatives.in_use().find_map(|arm| {
        let Stop { last_day, others } = stop(&arms[arm], &all)?;
        let has_run_out = converts_sooner(alternatives, signs, arm, last_day)
            || has_kept_its_pace(&signs.arms[arm], last_day);
        let is_explained = has_run_out && !misses_newcomers(alternatives, signs, arm);
        (!is_explained).then(|| Concern::ConversionsStopped {
            kpi: kpi.name.clone(),
            alternative: alternatives.name(arm),
            last_day,
            others,
        })
    })
}

/// Whether the alternative's participants convert sooner than the others'. Once nobody new comes, as in a
/// pause or a full plan, its conversions then end first with nothing broken.
fn converts_sooner(alternatives: &Alternatives, signs: &Signs, arm: usize, last_day: Day) -> bool {
    let is_ahead = |count: &dyn Fn(usize) -> u64| {
        let own = alternatives.tally(arm, count(arm));
        let others = alternatives.others_tally(arm, count);
        own.rate() > others.rate() && balance::of_shares(own, others) < SOONER_CHANCE
    };
    let by_last_day = |arm: usize| {
        days(&signs.arms[arm].by_first_conversion)
            .range(..=last_day)
            .map(|(_, count)| count)
            .sum()
    };
    is_ahead(&|arm| signs.arms[arm].same_day) || is_ahead(&by_last_day)
}

/// Whether the alternative's own delays predict hardly any conversion after its last. The others' later ones are
/// then something that it never had, such as orders after a reminder.
fn has_kept_its_pace(own: &AlternativeSigns, last_day: Day) -> bool {
    let cohorts = days(&own.by_exposure);
    let (Some((&first, _)), Some((&last, _))) =
        (cohorts.first_key_value(), cohorts.last_key_value())
    else {
        return false;
    };
    // Its earliest participants must have had the time to show a longer delay.
    let longest = own.by_delay.len().saturating_sub(1) as i32;
    if last_day.since(first) < longest + QUIET_DAYS {
        return false;
    }
    let cohort_days = f64::from(last.since(first) + 1);
    let mut expected = 0.0;
    for (delay, &converters) in (0..).zip(&own.by_delay) {
        // With this delay, so many days' participants would convert after the last day.
        let overrunning = (delay - last_day.since(last)).max(0);
        expected += converters as f64 * f64::from(overrunning) / cohort_days;
    }
    (-expected).exp() >= STOPPED_CHANCE
}

/// Whether too many who were first exposed after the alternative's last converter have converted in the
/// others for none to have done so in it. No speed explains that.
fn misses_newcomers(alternatives: &Alternatives, signs: &Signs, arm: usize) -> bool {
    let arms = by_exposure(signs);
    let Some((&last_cohort, _)) = arms[arm].last_key_value() else {
        return false;
    };
    is_beyond_chance(&arms[arm], &together(alternatives, &arms), last_cohort)
}

/// An outage that has ended: of the participants who came on some days, only the others' ever converted.
/// Going by exposure keeps a slow alternative, such as one with a free trial, from looking like one.
pub fn gap(alternatives: &Alternatives, kpi: &Kpi, signs: &Signs) -> Option<Concern> {
    let arms = by_exposure(signs);
    let all = together(alternatives, &arms);
    let total = all.values().sum();
    // A gap could begin on any day.
    let least_chance = STOPPED_CHANCE / all.len() as f64;
    for arm in alternatives.in_use() {
        let own = arms[arm].values().sum();
        let mut quiet: Vec<Day> = Vec::new();
        let mut others = 0;
        for (&day, &converters) in &all {
            if !arms[arm].contains_key(&day) {
                quiet.push(day);
                others += converters;
                continue;
            }
            if let [from, .., to] = quiet[..]
                && chance_of_none(own, others, total) < least_chance
            {
                let kpi = kpi.name.clone();
                return Some(Concern::ConversionsMissing {
                    kpi,
                    alternative: alternatives.name(arm),
                    from,
                    to,
                    others,
                });
            }
            quiet.clear();
            others = 0;
        }
    }
    None
}

/// Each alternative's converters, by the day of their exposure.
fn by_exposure(signs: &Signs) -> Vec<Days> {
    signs
        .arms
        .iter()
        .map(|arm| days(&arm.by_exposure))
        .collect()
}

/// `all` includes the alternative's `own`.
fn stop(own: &Days, all: &Days) -> Option<Stop> {
    let (&last_day, _) = own.last_key_value()?;
    let (&latest, _) = all.last_key_value()?;
    let has_stopped = latest.since(last_day) >= QUIET_DAYS && is_beyond_chance(own, all, last_day);
    has_stopped.then(|| Stop {
        last_day,
        others: after(all, last_day),
    })
}

/// Whether so many of `all` come after the day that some should be the alternative's `own`.
fn is_beyond_chance(own: &Days, all: &Days, day: Day) -> bool {
    after(own, day) == 0
        && chance_of_none(own.values().sum(), after(all, day), all.values().sum()) < STOPPED_CHANCE
}

fn after(days: &Days, day: Day) -> u64 {
    days.iter()
        .filter(|&(&other, _)| other > day)
        .map(|(_, count)| count)
        .sum()
}

fn together(alternatives: &Alternatives, arms: &[Days]) -> Days {
    let mut all = Days::new();
    for (&day, count) in alternatives.in_use().flat_map(|arm| &arms[arm]) {
        *all.entry(day).or_default() += count;
    }
    all
}

fn days(counts: &ByDay<u64>) -> Days {
    let counts = counts.clone().into_days().filter(|&(_, count)| count > 0);
    counts
        .filter_map(|(day, count)| Some((day?, count)))
        .collect()
}
