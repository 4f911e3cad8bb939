//! Charts of how many participants came, and when.

use askama::Template;
use askama::filters::HtmlSafe;
use serde::{Deserialize, Serialize};

use super::chart::{self, Chart};
use super::columns::{Columns, label_days};
use super::number::Unit;
use super::periods::{period_tick, period_title};
use super::scale::Scale;
use super::words::count;
use crate::analysis::{Traffic, TrafficPeriod};
use crate::model::time::Day;

/// New participants in each period, stacked by alternative. `None` if no exposure has a date.
pub fn chart(alternatives: &[Traffic]) -> Option<Chart> {
    let totals = totals(alternatives);
    let highest = totals.iter().map(|period| period.participants).max()?;
    // Up to at least 5, so that no label is a fraction of a participant.
    let scale = Scale::holding([0.0, highest.max(5) as f64]);
    let mut chart = Chart::new("New participants over time".into(), scale, Unit::Amount);
    let split = |index: usize| {
        let line =
            |arm: &Traffic| format!("\n{}: {}", arm.name, count(arm.series[index].participants));
        alternatives.iter().map(line).collect::<String>()
    };
    let (columns, centres): (Columns, Vec<f64>) = if let Some(days) = days(&totals) {
        label_days(&mut chart, &days, split);
        let columns = Columns::of_days(&days);
        (
            columns,
            days.iter().map(|&day| columns.centre_of(day)).collect(),
        )
    } else {
        let columns = Columns::new(totals.len());
        let periods = || totals.iter().enumerate();
        chart.label_x(
            periods().map(|(index, total)| (columns.centre(index), period_tick(&total.period))),
        );
        let tips = periods().map(|(index, total)| {
            (
                columns.centre(index),
                period_title(&total.period) + &split(index),
            )
        });
        chart.explain(columns.width(), tips);
        (
            columns,
            (0..totals.len())
                .map(|index| columns.centre(index))
                .collect(),
        )
    };
    let mut stacks = vec![0.0; totals.len()];
    for (arm, alternative) in alternatives.iter().enumerate() {
        let bars = stacks
            .iter_mut()
            .zip(&alternative.series)
            .map(|(stack, period)| {
                let below = *stack;
                *stack += period.participants as f64;
                [below, *stack]
            });
        chart.bars(arm, columns.width(), centres.iter().copied().zip(bars));
    }
    Some(chart)
}

fn totals(alternatives: &[Traffic]) -> Vec<TrafficPeriod> {
    let total = |(index, first): (usize, &TrafficPeriod)| TrafficPeriod {
        period: first.period.clone(),
        participants: alternatives
            .iter()
            .map(|arm| arm.series[index].participants)
            .sum(),
    };
    alternatives
        .iter()
        .take(1)
        .flat_map(|control| control.series.iter().enumerate().map(total))
        .collect()
}

/// The periods as days, if they are days.
fn days(periods: &[TrafficPeriod]) -> Option<Vec<Day>> {
    periods
        .iter()
        .map(|period| period.period.parse().ok())
        .collect()
}

/// Recent daily traffic, small enough for a row of a list.
#[derive(Clone, Template, Serialize, Deserialize)]
#[template(path = "report/sparkline.html")]
pub struct Sparkline {
    path: String,
    last: Day,
}

impl HtmlSafe for Sparkline {}

impl Sparkline {
    const DAYS: i64 = 30;

    /// Of the days up to the latest exposure. `alternatives` must have their series by day.
    pub fn new(alternatives: &[Traffic]) -> Option<Self> {
        let totals = totals(alternatives);
        let days = days(&totals)?;
        let last = *days.last()?;
        let on = |day| Some(totals[days.binary_search(&day).ok()?].participants as f64);
        let counts: Vec<f64> = (1 - Self::DAYS..=0)
            .map(|ago| last.plus(ago).and_then(on).unwrap_or(0.0))
            .collect();
        let highest = counts.iter().copied().fold(1.0, f64::max);
        let columns = Columns::new(counts.len());
        let point = |(index, count): (usize, &f64)| {
            (columns.centre(index), 100.0 - count / highest * 100.0)
        };
        Some(Self {
            path: chart::path(counts.iter().enumerate().map(point)),
            last,
        })
    }
}
