//! The charts of one KPI.

use super::chart::Chart;
use super::columns::{Columns, label_days};
use super::number::{Unit, amount, duration};
use super::scale::Scale;
use super::words::counted;
use crate::analysis::segments::delay::{AlternativeDelays, KpiDelays};
use crate::analysis::timeline::{Point, Timeline};
use crate::analysis::{AlternativeReport, Bin};

/// Each alternative's estimate as it stood at the end of every day.
pub fn cumulative(timeline: &Timeline, names: &[&str]) -> Chart {
    let unit = Unit::of(timeline.metric);
    let figures = timeline
        .alternatives
        .iter()
        .flat_map(|points| settled(points, |point| point.estimate));
    let reach = 2.0 * figures.map(f64::abs).fold(0.0, f64::max);
    let all = timeline
        .alternatives
        .iter()
        .flatten()
        .filter_map(|point| point.estimate);
    let figures = all.filter(|figure| figure.abs() <= reach);
    let label = format!("{} in each alternative, by day", timeline.kpi);
    let mut chart = Chart::new(label, Scale::holding(figures), unit);
    for (arm, points) in timeline.alternatives.iter().enumerate() {
        chart.line(arm, &by_day(timeline, points, |point| point.estimate));
    }
    label_days(&mut chart, &timeline.days, |index| {
        let arms = names.iter().zip(&timeline.alternatives);
        arms.map(|(name, points)| format!("\n{name}: {}", unit.show(points[index].estimate)))
            .collect()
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
        label_days(&mut chart, &timeline.days, |index| {
            format!(
                "\n{}\n{}",
                Unit::Lift.show(points[index].lift),
                Unit::Lift.span(points[index].band)
            )
        });
        chart
    };
    timeline
        .alternatives
        .iter()
        .enumerate()
        .skip(1)
        .map(lift)
        .collect()
}

/// The figures after the first third of them, whose wild swings would flatten the rest of a chart.
fn settled<T>(points: &[Point], figure: impl Fn(&Point) -> Option<T>) -> Vec<T> {
    let mut figures: Vec<T> = points.iter().filter_map(figure).collect();
    figures.split_off(figures.len() / 3)
}

fn by_day<T>(
    timeline: &Timeline,
    points: &[Point],
    figure: impl Fn(&Point) -> Option<T>,
) -> Vec<(f64, T)> {
    let days = timeline.days.iter().zip(points);
    days.filter_map(|(&day, point)| {
        Some((
            Columns::of_days(&timeline.days).centre_of(day),
            figure(point)?,
        ))
    })
    .collect()
}

/// One chart of magnitudes for each alternative, all on the same axes. Bars are shares of that
/// alternative's conversions, so that an uneven split does not change their height.
pub fn histograms(alternatives: &[AlternativeReport]) -> Vec<Chart> {
    let share = |arm: &AlternativeReport, bin: &Bin| {
        arm.magnitudes
            .map_or(0.0, |magnitudes| bin.count as f64 / magnitudes.count as f64)
    };
    let shares = alternatives
        .iter()
        .flat_map(|arm| arm.histogram.iter().map(move |bin| share(arm, bin)));
    let scale = Scale::holding(shares.chain([0.0]));
    let histogram = |(arm, alternative): (usize, &AlternativeReport)| {
        let mut chart = Chart::new(
            format!("Values of conversions in {}", alternative.name),
            scale,
            Unit::Rate,
        );
        let columns = Columns::new(alternative.histogram.len());
        let bins = || {
            alternative
                .histogram
                .iter()
                .enumerate()
                .map(|(index, bin)| (columns.centre(index), bin))
        };
        chart.bars(
            arm,
            columns.width(),
            bins().map(|(centre, bin)| (centre, [0.0, share(alternative, bin)])),
        );
        // The outer edges stretch to hold outliers, so only the inner ones are to scale.
        let edges = bins().skip(usize::from(columns.count > 1));
        let inner = alternative.histogram.get(1).filter(|_| columns.count > 2);
        let label = |edge: f64| match inner.map(|bin| bin.high - bin.low) {
            Some(step) if step >= 1.0 => compact(edge, step),
            _ => amount(edge),
        };
        chart.label_x(edges.map(|(centre, bin)| (centre - columns.width() / 2.0, label(bin.low))));
        let tip = |bin: &Bin| {
            format!(
                "{}\n{}",
                Unit::Amount.span(Some([bin.low, bin.high])),
                counted(bin.count, "conversion")
            )
        };
        chart.explain(
            columns.width(),
            bins().map(|(centre, bin)| (centre, tip(bin))),
        );
        chart
    };
    alternatives.iter().enumerate().map(histogram).collect()
}

/// `1.25M`, for an edge among others that are `step` apart.
fn compact(edge: f64, step: f64) -> String {
    let prefixes = [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")];
    // Two decimals must be enough to tell one edge from the next.
    let fits = |&(size, _): &(f64, &str)| edge.abs() >= size.max(1e4) && step >= size / 100.0;
    match prefixes.into_iter().find(fits) {
        Some((size, prefix)) => format!("{}{prefix}", (edge / size * 100.0).round() / 100.0),
        None => amount(edge),
    }
}

/// The share of each alternative's converters who had converted by the end of each bin.
pub fn delays(kpi: &KpiDelays) -> Chart {
    let mut chart = Chart::new(
        format!("Time to convert on {}", kpi.name),
        Scale::holding([0.0, 1.0]),
        Unit::Rate,
    );
    let ends: Vec<u64> = kpi.alternatives[0]
        .bins
        .iter()
        .filter_map(|bin| bin.high_seconds)
        .collect();
    let columns = Columns::new(ends.len());
    let within = |arm: &AlternativeDelays, index: usize| {
        let so_far = arm.bins[..=index]
            .iter()
            .map(|bin| bin.converters)
            .sum::<u64>();
        let timed = arm.converters - arm.untimed;
        (timed > 0).then(|| so_far as f64 / timed as f64)
    };
    for (arm, delays) in kpi.alternatives.iter().enumerate() {
        let points = (0..ends.len())
            .filter_map(|index| Some((columns.centre(index), within(delays, index)?)));
        chart.line(arm, &points.collect::<Vec<_>>());
    }
    let label = |index: usize| duration(Some(ends[index] as f64));
    chart.label_x((0..ends.len()).map(|index| (columns.centre(index), label(index))));
    let tip = |index| {
        let shares = kpi
            .alternatives
            .iter()
            .map(|arm| format!("\n{}: {}", arm.name, Unit::Rate.show(within(arm, index))));
        (
            columns.centre(index),
            label(index) + &shares.collect::<String>(),
        )
    };
    chart.explain(columns.width(), (0..ends.len()).map(tip));
    chart
}
