//! Each KPI's result as it stood at the end of every day.

use std::collections::BTreeSet;

use roaring::RoaringBitmap;

use super::Study;
use super::judge::{Judge, kind};
use super::ledger::Row;
use super::population::{Daily, Population};
use super::roster::Kpi;
use crate::model::definition::Metric;
use crate::model::fact::Arm;
use crate::model::name::KpiName;
use crate::model::time::Day;
use crate::stats::aggregate::{Aggregate, Converters};
use crate::stats::comparison::{Comparison, Look, Summary};
use crate::stats::sample::Pair;
use crate::stats::{Interval, quantile};

/// The most points that a timeline has, all alternatives together. Past it, some days are skipped.
const MOST_POINTS: usize = 10_000;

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
#[derive(Debug, Clone, Copy, PartialEq)]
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

impl Study<'_> {
    /// The timeline of one KPI of [`Study::report`].
    pub fn timeline(&self, kpi: &Kpi, members: Option<&RoaringBitmap>) -> Timeline {
        let population = self.population(members);
        let judge = self.judge(&population);
        let changes = changes(&population, kpi);
        let all_days: BTreeSet<Day> = changes.keys().filter_map(|&(day, _)| day).collect();
        let step = (all_days.len() * population.sizes.len())
            .div_ceil(MOST_POINTS)
            .max(1);
        let shown_days: BTreeSet<Day> = all_days.iter().copied().rev().step_by(step).collect();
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
                        Metric::Value => so_far.value(),
                    });
                }
            }
            summaries
        };
        let control = summaries(0);
        let alternatives = (0..population.sizes.len())
            .map(|arm| points(&judge, kpi, arm, &control, &summaries(arm)))
            .collect();
        Timeline {
            kpi: kpi.name.clone(),
            metric: kpi.metric,
            days: shown_days.into_iter().collect(),
            alternatives,
        }
    }
}

/// From control's and the alternative's summaries on each day.
fn points(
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
        let versus =
            (arm > 0).then(|| Comparison::new(kind(kpi.metric), &control[day], &own[day], rule));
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
    let covariate = population.covariates(kpi);
    if let Some(covariate) = &covariate {
        population.participants(|id, participant| {
            let change = changes
                .entry((participant.exposure.day(), participant.arm))
                .or_default();
            change.added.covariate.push(covariate(id));
        });
    }
    let limit = limit(population, kpi).unwrap_or(f64::INFINITY);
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
                earlier_total.unwrap_or(0.0) + rows.iter().filter_map(Row::value).sum::<f64>();
            change.added.converters.push(total.min(limit), covariate);
            earlier_total = Some(total);
        }
    });
    changes
}

/// Today's cap, used for every day so that the line does not move with it.
fn limit(population: &Population, kpi: &Kpi) -> Option<f64> {
    let quantile = kpi.cap?;
    let mut totals = Vec::new();
    population.converters(kpi, |_, _, rows| {
        totals.push(rows.iter().filter_map(Row::value).sum())
    });
    quantile::cap(totals.into_iter(), quantile)
}
