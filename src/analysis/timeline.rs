//! Each KPI's result as it stood at the end of every day.

use std::collections::BTreeSet;

use roaring::RoaringBitmap;

use super::horizon::last_second;
use super::judge::Judge;
use super::kpi::Part;
use super::ledger::Row;
use super::population::{Daily, Population};
use super::roster::Kpi;
use super::{Study, outcomes, windows};
use crate::facts::by_day::ByDay;
use crate::model::definition::Metric;
use crate::model::fact::Arm;
use crate::model::name::KpiName;
use crate::model::time::{Day, Moment, Zone};
use crate::stats::Interval;
use crate::stats::aggregate::{Aggregate, Converters};
use crate::stats::comparison::{Comparison, Look, Summary};
use crate::stats::sample::Pair;

/// The most points that a timeline has, all alternatives together. Past it, some days are skipped.
pub(super) const MOST_POINTS: usize = 10_000;

/// A timeline that measures each of its days anew skips enough of them to visit only this many participants
/// and events...
const MOST_VISITS: usize = 5_000_000;
/// ...but keeps this many.
const LEAST_DAYS: usize = 8;

/// One KPI's deciding metric over time. The last day's figures are the report's.
#[derive(Debug, Clone, PartialEq)]
pub struct Timeline {
    pub kpi: KpiName,
    pub metric: Metric,
    /// Every day with an event, oldest first. Undated events count from the first.
    pub days: Vec<Day>,
    /// Control first, each with one point for each of `days`.
    pub alternatives: Vec<Vec<Point>>,
}

/// Everything up to the end of one day.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Point {
    pub estimate: Option<f64>,
    /// `None` for control.
    pub lift: Option<f64>,
    /// The lift's interval by the test that gives the verdict, while it can give one.
    pub band: Option<Interval>,
}

/// What one day did to one alternative's aggregate.
#[derive(Clone, Copy, Default)]
struct Change {
    /// The day's new participants, and its converters with their totals at its end.
    added: Aggregate,
    /// Those of its converters who had converted before, with the totals that they had then.
    outdated: Converters,
}

/// Some days, and each alternative's summary at the end of each.
struct Course {
    days: Vec<Day>,
    arms: Vec<Vec<Summary>>,
}

impl Study<'_> {
    /// The timeline of one KPI of [`Study::report`].
    pub fn timeline(&self, kpi: &Kpi, members: Option<&RoaringBitmap>) -> Timeline {
        let population = self.population(members);
        let judge = self.judge(&population);
        let Course { days, arms } = self.course(&population, kpi);
        let mut alternatives: Vec<Vec<Point>> = (0..arms.len())
            .map(|arm| points(&judge, kpi, arm, &arms[0], &arms[arm]))
            .collect();
        for ending in &self.endings {
            let then = self.course(&self.until_stop(&population, ending, [kpi]), kpi);
            let own = points(
                &judge,
                kpi,
                ending.arm,
                &then.arms[0],
                &then.arms[ending.arm],
            );
            let as_it_stood = |day: &Day| {
                let so_far = then.days.partition_point(|own| own <= day);
                own[..so_far].last().copied().unwrap_or_default()
            };
            alternatives[ending.arm] = days.iter().map(as_it_stood).collect();
        }
        Timeline {
            kpi: kpi.name.clone(),
            metric: kpi.metric,
            days,
            alternatives,
        }
    }

    fn course(&self, population: &Population, kpi: &Kpi) -> Course {
        let adds_up = kpi.metric.is_per_participant()
            && kpi.minus.is_none()
            && kpi.after_hours.is_none()
            && population.selection.units.is_none();
        if adds_up {
            by_merging(population, kpi)
        } else {
            by_measuring(
                &population.counted(kpi),
                kpi,
                &self.experiment.definition.timezone,
            )
        }
    }
}

/// At most so many of the days, evenly spread and ending with the last.
pub(super) fn thinned(days: &BTreeSet<Day>, most: usize) -> BTreeSet<Day> {
    let step = days.len().div_ceil(most).max(1);
    days.iter().copied().rev().step_by(step).collect()
}

/// Adds one day after another, in one pass over the events.
fn by_merging(population: &Population, kpi: &Kpi) -> Course {
    let changes = changes(population, kpi);
    let all_days: BTreeSet<Day> = changes.keys().filter_map(|&(day, _)| day).collect();
    let shown_days = thinned(&all_days, MOST_POINTS / population.sizes.len());
    let summaries = |arm: usize| {
        let mut so_far = Aggregate::default();
        let mut summaries = Vec::new();
        for day in [None].into_iter().chain(all_days.iter().copied().map(Some)) {
            if let Some(change) = changes.get(&(day, Arm(arm as u8))) {
                so_far.converters.remove(&change.outdated);
                so_far.merge(&change.added);
            }
            if day.is_some_and(|day| shown_days.contains(&day)) {
                summaries.push(match kpi.metric {
                    Metric::Rate => so_far.rate(),
                    _ => so_far.value(),
                });
            }
        }
        summaries
    };
    Course {
        arms: (0..population.sizes.len()).map(summaries).collect(),
        days: shown_days.into_iter().collect(),
    }
}

/// Measures each day as the report does, for a metric whose days do not add up.
fn by_measuring(population: &Population, kpi: &Kpi, zone: &Zone) -> Course {
    let (all_days, events) = days_with_news(population, kpi);
    let affordable = MOST_VISITS / (population.size() as usize + events).max(1);
    let most = affordable.clamp(LEAST_DAYS, MOST_POINTS / population.sizes.len());
    let days: Vec<Day> = thinned(&all_days, most).into_iter().collect();
    let today = outcomes::collect(population, kpi);
    let limit = outcomes::cap(&today, kpi).and_then(|cap| cap.value);

    let mut arms = vec![Vec::new(); population.sizes.len()];
    let mut add = |outcomes: &[outcomes::Outcomes]| {
        for (summaries, own) in arms.iter_mut().zip(outcomes) {
            summaries.push(own.deciding(kpi, limit));
        }
    };
    if let [earlier @ .., _] = &days[..] {
        for &day in earlier {
            let end = Moment::from_parts(Some(day), Some(u32::MAX));
            let mut cutoff = population.selection.cutoff.ending_by(end);
            let last = last_second(day, zone);
            if let Some(latest) = last.and_then(|last| windows::closed_through(last, kpi, zone)) {
                cutoff = cutoff.exposed_by(latest);
            }
            add(&outcomes::collect(&population.within(cutoff), kpi));
        }
        add(&today);
    }
    Course { days, arms }
}

/// The days on which the KPI's result changed, and how many events it has.
fn days_with_news(population: &Population, kpi: &Kpi) -> (BTreeSet<Day>, usize) {
    let exposures = population.daily.keys().filter_map(|&(day, _)| day);
    let mut events = 0;
    let mut has_event = ByDay::<bool>::default();
    for (_, event) in kpi.parts() {
        population.converters(event, |_, _, rows| {
            events += rows.len();
            for row in rows {
                *has_event.on(row.moment.day()) = true;
            }
        });
    }
    let days = match kpi.after_hours.and(kpi.window_hours) {
        // Participants count from the day on which their windows close.
        Some(hours) => exposures
            .filter_map(|day| day.plus((hours / 24.0) as i64))
            .collect(),
        None => {
            let event_days = has_event
                .into_days()
                .filter_map(|(day, has)| day.filter(|_| has));
            exposures.chain(event_days).collect()
        }
    };
    (days, events)
}

/// From control's and the alternative's summaries on each day.
pub(super) fn points(
    judge: &Judge,
    kpi: &Kpi,
    arm: usize,
    control: &[Summary],
    own: &[Summary],
) -> Vec<Point> {
    let point = |day: usize| {
        let mut rule = judge.rule(arm, kpi.direction);
        if rule.look == Look::Final && day + 1 < own.len() {
            rule.look = Look::Sequential;
        }
        let versus = (arm > 0)
            .then(|| Comparison::new(judge.kind(kpi.metric), &control[day], &own[day], rule));
        Point {
            estimate: own[day].sample.map(|sample| sample.mean),
            lift: versus.and_then(|versus| versus.pair).and_then(Pair::lift),
            band: versus.and_then(|versus| versus.finding().test.lift_interval),
        }
    };
    (0..own.len()).map(point).collect()
}

fn changes(population: &Population, kpi: &Kpi) -> Daily<Change> {
    let mut changes = Daily::<Change>::default();
    for (&key, &count) in &population.daily {
        changes.entry(key).or_default().added.participants = count;
    }
    let covariate = kpi.covariates(population.ledger);
    if let Some(covariate) = &covariate {
        population.participants(|id, participant| {
            let change = changes
                .entry((participant.exposure.day(), participant.arm))
                .or_default();
            change.added.covariate.push(covariate(id));
        });
    }
    // Today's cap is used for every day, so that the line does not move with it.
    let limit = outcomes::limit(population, kpi).unwrap_or(f64::INFINITY);
    let mut in_order: Vec<Row> = Vec::new();
    population.converters(kpi, |id, participant, rows| {
        rows.clone_into(&mut in_order);
        in_order.sort_by_key(|row| row.moment);
        // Nobody may convert before they are counted as a participant.
        let day_of = |row: &Row| row.moment.day().max(participant.exposure.day());
        let covariate = covariate.as_ref().map_or(0.0, |covariate| covariate(id));
        let mut earlier_total: Option<f64> = None;
        for rows in in_order.chunk_by(|this, next| day_of(this) == day_of(next)) {
            let change = changes
                .entry((day_of(&rows[0]), participant.arm))
                .or_default();
            if let Some(total) = earlier_total {
                change.outdated.push(total.min(limit), covariate);
            }
            let total =
                earlier_total.unwrap_or(0.0) + kpi.contribution(Part::Conversion, rows).total;
            change.added.converters.push(total.min(limit), covariate);
            earlier_total = Some(total);
        }
    });
    changes
}
