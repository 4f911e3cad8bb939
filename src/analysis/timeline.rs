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
use crate::stats::Interval;
use crate::stats::comparison::{Comparison, Look, Rule, Summary};
use crate::stats::cuped::Covariate;
use crate::stats::moments::Moments;
use crate::stats::quantile;
use crate::stats::rate::Tally;
use crate::stats::sample::{Pair, Sample};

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

/// Sums over participants of the outcome y and the covariate x. Raw sums, because a later purchase
/// changes an outcome that is already counted.
#[derive(Clone, Copy, Default)]
struct Sums {
    tally: Tally,
    y: f64,
    yy: f64,
    xy: f64,
    x: Moments,
}

impl Study<'_> {
    /// The timeline of one KPI of [`Study::report`].
    pub fn timeline(&self, kpi: &Kpi, members: Option<&RoaringBitmap>) -> Timeline {
        let population = self.population(members);
        let (judge, changes) = (self.judge(&population), changes(&population, kpi));
        let all_days: BTreeSet<Day> = changes.keys().filter_map(|&(day, _)| day).collect();
        let every = (all_days.len() * population.sizes.len()).div_ceil(MOST_POINTS).max(1);
        let days: BTreeSet<Day> = all_days.iter().copied().rev().step_by(every).collect();
        let summaries = |arm: usize| {
            let on = |day| changes.get(&(day, Arm(arm as u8))).copied().unwrap_or_default();
            let mut sums = on(None);
            let mut summaries = Vec::new();
            for &day in &all_days {
                sums.add(&on(Some(day)));
                if days.contains(&day) {
                    summaries.push(sums.summary());
                }
            }
            summaries
        };
        let control = summaries(0);
        let alternatives = (0..population.sizes.len())
            .map(|arm| points(&judge, kpi, arm, &control, &summaries(arm)))
            .collect();
        Timeline { kpi: kpi.name.clone(), metric: kpi.metric, days: days.into_iter().collect(), alternatives }
    }
}

/// From control's and the alternative's summaries on each day.
fn points(judge: &Judge, kpi: &Kpi, arm: usize, control: &[Summary], own: &[Summary]) -> Vec<Point> {
    let point = |day: usize| {
        let mut rule = judge.rule(arm, kpi.direction);
        if rule.look == Look::Final && day + 1 < own.len() {
            rule = Rule { look: Look::Sequential, ..rule };
        }
        let versus = (arm > 0).then(|| Comparison::new(kind(kpi.metric), &control[day], &own[day], rule));
        Point {
            estimate: own[day].sample.map(|sample| sample.mean),
            lift: versus.and_then(|versus| versus.pair).and_then(Pair::lift),
            band: versus.and_then(|versus| versus.finding().test.lift_interval),
        }
    };
    (0..own.len()).map(point).collect()
}

/// What each day added to the sums.
fn changes(population: &Population, kpi: &Kpi) -> Daily<Sums> {
    let mut changes = Daily::<Sums>::default();
    for (&key, &count) in &population.daily {
        changes.entry(key).or_default().tally.participants = count;
    }
    let covariate = population.covariates(kpi);
    if let Some(covariate) = &covariate {
        population.participants(|id, participant| {
            changes.entry((participant.exposure.day(), participant.arm)).or_default().x.push(covariate(id));
        });
    }
    let limit = limit(population, kpi).unwrap_or(f64::INFINITY);
    let mut in_order: Vec<Row> = Vec::new();
    population.converters(kpi, |id, participant, rows| {
        rows.clone_into(&mut in_order);
        in_order.sort_by_key(|row| row.moment);
        let x = covariate.as_ref().map_or(0.0, |covariate| covariate(id));
        let (mut total, mut before) = (0.0_f64, 0.0);
        for (index, row) in in_order.iter().enumerate() {
            total += row.value().unwrap_or(0.0);
            let y = if kpi.metric == Metric::Rate { 1.0 } else { total.min(limit) };
            // Nobody may convert before they are counted as a participant.
            let day = row.moment.day().max(participant.exposure.day());
            let sums = changes.entry((day, participant.arm)).or_default();
            sums.tally.converters += u64::from(index == 0);
            sums.y += y - before;
            sums.yy += y * y - before * before;
            sums.xy += x * (y - before);
            before = y;
        }
    });
    changes
}

/// Today's cap, used for every day so that the line does not move with it.
fn limit(population: &Population, kpi: &Kpi) -> Option<f64> {
    let quantile = kpi.cap?;
    let mut totals = Vec::new();
    population.converters(kpi, |_, _, rows| totals.push(rows.iter().filter_map(Row::value).sum()));
    quantile::cap(totals.into_iter(), quantile)
}

impl Sums {
    fn add(&mut self, other: &Self) {
        self.tally.participants += other.tally.participants;
        self.tally.converters += other.tally.converters;
        self.y += other.y;
        self.yy += other.yy;
        self.xy += other.xy;
        self.x.merge(&other.x);
    }

    fn summary(&self) -> Summary {
        let mean = self.y / self.tally.participants as f64;
        let Moments { count, mean: x_mean, m2, .. } = self.x;
        Summary {
            tally: self.tally,
            sample: Sample::new(self.tally.participants, mean, (self.yy - mean * self.y).max(0.0)),
            covariate: (count > 0).then_some(Covariate {
                mean: x_mean,
                m2,
                co_moment: self.xy - x_mean * self.y,
            }),
        }
    }
}
