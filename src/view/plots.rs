//! The charts of a report.

use askama::Template;
use askama::filters::HtmlSafe;

use super::chart::{self, Chart};
use super::number::{Unit, amount, duration, short_day};
use super::scale::Scale;
use super::words::{count, counted};
use crate::analysis::segments::delay::{AlternativeDelays, KpiDelays};
use crate::analysis::timeline::{Point, Timeline};
use crate::analysis::{AlternativeReport, Bin, Traffic, TrafficPeriod};
use crate::model::time::Day;

/// Each alternative's estimate as it stood at the end of every day.
pub fn cumulative(timeline: &Timeline, names: &[&str]) -> Chart {
    let unit = Unit::of(timeline.metric);
    let figures = timeline.alternatives.iter().flat_map(|points| settled(points, |point| point.estimate));
    let reach = 2.0 * figures.map(f64::abs).fold(0.0, f64::max);
    let all = timeline.alternatives.iter().flatten().filter_map(|point| point.estimate);
    let figures = all.filter(|figure| figure.abs() <= reach);
    let label = format!("{} in each alternative, by day", timeline.kpi);
    let mut chart = Chart::new(label, Scale::holding(figures), unit);
    for (arm, points) in timeline.alternatives.iter().enumerate() {
        chart.line(arm, &by_day(timeline, points, |point| point.estimate));
    }
    date(&mut chart, &timeline.days, |index| {
        let arms = names.iter().zip(&timeline.alternatives);
        arms.map(|(name, points)| format!("\n{name}: {}", unit.show(points[index].estimate))).collect()
    });
    chart
}

/// One chart for each treatment, all on one axis. Bands drawn over each other would hide each other.
pub fn lifts(timeline: &Timeline, names: &[&str]) -> Vec<Chart> {
    let figures = timeline.alternatives.iter().flat_map(|points| {
        let bands = settled(points, |point| point.band).into_iter().flatten();
        bands.chain(settled(points, |point| point.lift))
    });
    let scale = Scale::holding(figures.chain([0.0]));
    let lift = |(arm, points): (usize, &Vec<Point>)| {
        let label = format!("Lift of {} on {}, by day", names[arm], timeline.kpi);
        let mut chart = Chart::new(label, scale, Unit::Lift);
        chart.band(arm, &by_day(timeline, points, |point| point.band));
        chart.line(arm, &by_day(timeline, points, |point| point.lift));
        date(&mut chart, &timeline.days, |index| {
            format!("\n{}\n{}", Unit::Lift.show(points[index].lift), Unit::Lift.span(points[index].band))
        });
        chart
    };
    timeline.alternatives.iter().enumerate().skip(1).map(lift).collect()
}

/// The figures after the first third of them, whose wild swings would flatten the rest of a chart.
fn settled<T>(points: &[Point], figure: impl Fn(&Point) -> Option<T>) -> Vec<T> {
    let mut figures: Vec<T> = points.iter().filter_map(figure).collect();
    figures.split_off(figures.len() / 3)
}

fn by_day<T>(timeline: &Timeline, points: &[Point], figure: impl Fn(&Point) -> Option<T>) -> Vec<(f64, T)> {
    let days = timeline.days.iter().zip(points);
    days.filter_map(|(&day, point)| Some((Columns::of_days(&timeline.days).centre_of(day), figure(point)?)))
        .collect()
}

fn date(chart: &mut Chart, days: &[Day], figures: impl Fn(usize) -> String) {
    let columns = Columns::of_days(days);
    chart.label_x(days.iter().map(|&day| (columns.centre_of(day), columns.label(day))));
    let tip = |(index, &day): (usize, &Day)| (columns.centre_of(day), format!("{day}{}", figures(index)));
    chart.explain(columns.width(), days.iter().enumerate().map(tip));
}

/// Equal columns across a chart.
#[derive(Clone, Copy)]
struct Columns {
    count: usize,
    /// The number of the first column's day, where columns are days.
    first: u16,
}

impl Columns {
    fn new(count: usize) -> Self {
        Self { count, first: 0 }
    }

    /// One for every day from the first to the last, so that a gap in traffic shows as one.
    fn of_days(days: &[Day]) -> Self {
        let [first, last] = [days.first(), days.last()].map(|day| day.map_or(0, |day| day.number()));
        Self { count: usize::from(last - first) + 1, first }
    }

    fn width(self) -> f64 {
        100.0 / self.count as f64
    }

    fn centre(self, index: usize) -> f64 {
        (index as f64 + 0.5) * self.width()
    }

    fn centre_of(self, day: Day) -> f64 {
        self.centre(usize::from(day.number() - self.first))
    }

    fn label(self, day: Day) -> String {
        if self.count > 365 { day.to_string() } else { short_day(day) }
    }
}

/// New participants in each period, stacked by alternative. `None` if no exposure has a date.
pub fn traffic(alternatives: &[Traffic]) -> Option<Chart> {
    let totals = totals(alternatives);
    let highest = totals.iter().map(|period| period.participants).max()?;
    // Up to at least 5, so that no label is a fraction of a participant.
    let scale = Scale::holding([0.0, highest.max(5) as f64]);
    let mut chart = Chart::new("New participants over time".into(), scale, Unit::Amount);
    let split = |index: usize| {
        let line = |arm: &Traffic| format!("\n{}: {}", arm.name, count(arm.series[index].participants));
        alternatives.iter().map(line).collect::<String>()
    };
    let (columns, centres): (Columns, Vec<f64>) = if let Some(days) = days(&totals) {
        date(&mut chart, &days, split);
        let columns = Columns::of_days(&days);
        (columns, days.iter().map(|&day| columns.centre_of(day)).collect())
    } else {
        let columns = Columns::new(totals.len());
        let periods = || totals.iter().enumerate();
        chart.label_x(periods().map(|(index, total)| (columns.centre(index), total.period.clone())));
        let tips =
            periods().map(|(index, total)| (columns.centre(index), total.period.clone() + &split(index)));
        chart.explain(columns.width(), tips);
        (columns, (0..totals.len()).map(|index| columns.centre(index)).collect())
    };
    let mut stacks = vec![0.0; totals.len()];
    for (arm, alternative) in alternatives.iter().enumerate() {
        let bars = stacks.iter_mut().zip(&alternative.series).map(|(stack, period)| {
            let below = std::mem::replace(stack, *stack + period.participants as f64);
            [below, *stack]
        });
        chart.bars(arm, columns.width(), centres.iter().copied().zip(bars));
    }
    Some(chart)
}

fn totals(alternatives: &[Traffic]) -> Vec<TrafficPeriod> {
    let total = |(index, first): (usize, &TrafficPeriod)| TrafficPeriod {
        period: first.period.clone(),
        participants: alternatives.iter().map(|arm| arm.series[index].participants).sum(),
    };
    alternatives.iter().take(1).flat_map(|control| control.series.iter().enumerate().map(total)).collect()
}

/// The periods as days, if they are days.
fn days(periods: &[TrafficPeriod]) -> Option<Vec<Day>> {
    periods.iter().map(|period| period.period.parse().ok()).collect()
}

/// One chart of magnitudes for each alternative, all on the same axes. Bars are shares of that
/// alternative's conversions, so that an uneven split does not change their height.
pub fn histograms(alternatives: &[AlternativeReport]) -> Vec<Chart> {
    let share = |arm: &AlternativeReport, bin: &Bin| {
        arm.magnitudes.map_or(0.0, |magnitudes| bin.count as f64 / magnitudes.count as f64)
    };
    let shares = alternatives.iter().flat_map(|arm| arm.histogram.iter().map(move |bin| share(arm, bin)));
    let scale = Scale::holding(shares.chain([0.0]));
    let histogram = |(arm, alternative): (usize, &AlternativeReport)| {
        let mut chart =
            Chart::new(format!("Values of conversions in {}", alternative.name), scale, Unit::Rate);
        let columns = Columns::new(alternative.histogram.len());
        let bins =
            || alternative.histogram.iter().enumerate().map(|(index, bin)| (columns.centre(index), bin));
        chart.bars(
            arm,
            columns.width(),
            bins().map(|(centre, bin)| (centre, [0.0, share(alternative, bin)])),
        );
        // The outer edges stretch to hold outliers, so only the inner ones are to scale.
        let edges = bins().skip(usize::from(columns.count > 1));
        chart.label_x(edges.map(|(centre, bin)| (centre - columns.width() / 2.0, amount(bin.low))));
        let tip = |bin: &Bin| {
            format!("{}\n{}", Unit::Amount.span(Some([bin.low, bin.high])), counted(bin.count, "conversion"))
        };
        chart.explain(columns.width(), bins().map(|(centre, bin)| (centre, tip(bin))));
        chart
    };
    alternatives.iter().enumerate().map(histogram).collect()
}

/// The share of each alternative's converters who had converted by the end of each bin.
pub fn delays(kpi: &KpiDelays) -> Chart {
    let mut chart =
        Chart::new(format!("Time to convert on {}", kpi.name), Scale::holding([0.0, 1.0]), Unit::Rate);
    let ends: Vec<u64> = kpi.alternatives[0].bins.iter().filter_map(|bin| bin.high_seconds).collect();
    let columns = Columns::new(ends.len());
    let within = |arm: &AlternativeDelays, index: usize| {
        let (so_far, timed) =
            (arm.bins[..=index].iter().map(|bin| bin.converters).sum::<u64>(), arm.converters - arm.untimed);
        (timed > 0).then(|| so_far as f64 / timed as f64)
    };
    for (arm, delays) in kpi.alternatives.iter().enumerate() {
        let points =
            (0..ends.len()).filter_map(|index| Some((columns.centre(index), within(delays, index)?)));
        chart.line(arm, &points.collect::<Vec<_>>());
    }
    let label = |index: usize| duration(Some(ends[index] as f64));
    chart.label_x((0..ends.len()).map(|index| (columns.centre(index), label(index))));
    let tip = |index| {
        let shares = kpi
            .alternatives
            .iter()
            .map(|arm| format!("\n{}: {}", arm.name, Unit::Rate.show(within(arm, index))));
        (columns.centre(index), label(index) + &shares.collect::<String>())
    };
    chart.explain(columns.width(), (0..ends.len()).map(tip));
    chart
}

/// Recent daily traffic, small enough for a row of a list.
#[derive(Clone, Template)]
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
        let counts: Vec<f64> =
            (1 - Self::DAYS..=0).map(|ago| last.plus(ago).and_then(on).unwrap_or(0.0)).collect();
        let (highest, columns) = (counts.iter().copied().fold(1.0, f64::max), Columns::new(counts.len()));
        let point = |(index, count): (usize, &f64)| (columns.centre(index), 100.0 - count / highest * 100.0);
        Some(Self { path: chart::path(counts.iter().enumerate().map(point)), last })
    }
}
