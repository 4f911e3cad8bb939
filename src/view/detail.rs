//! All that a report says of one KPI, and of the traffic.

use askama::Template;
use askama::filters::HtmlSafe;

use super::chart::Chart;
use super::number::{MISSING, Unit, p_value};
use super::scoreboard::measure;
use super::table::Table;
use super::wording::{kpis, results};
use super::words::count;
use super::{Key, plots, traffic};
use crate::analysis::timeline::Timeline;
use crate::analysis::{
    AlternativeReport, Estimate, KpiReport, Magnitudes, Report, Traffic, VersusControl,
};
use crate::model::definition::Metric;
use crate::stats::comparison::Look;

/// One KPI over time, its statistics, and its magnitudes.
#[derive(Template)]
#[template(path = "report/detail.html")]
pub struct Detail {
    measure: String,
    keys: Vec<Key>,
    /// `None` until there are two days to join.
    cumulative: Option<Chart>,
    lifts: Vec<Chart>,
    test: Look,
    statistics: Table,
    magnitudes: Option<Table>,
    histograms: Vec<Chart>,
}

impl HtmlSafe for Detail {}

impl Detail {
    pub fn new(report: &Report, kpi: &KpiReport, timelines: &[Timeline]) -> Self {
        let names = names(report);
        let timeline = timelines
            .iter()
            .find(|timeline| timeline.kpi == kpi.name && timeline.days.len() > 1);
        let has_values = kpi
            .alternatives
            .iter()
            .any(|alternative| alternative.magnitudes.is_some());
        Self {
            measure: kpis::title(kpi),
            keys: keys(report),
            cumulative: timeline.map(|timeline| plots::cumulative(timeline, &names)),
            lifts: timeline
                .map(|timeline| plots::lifts(timeline, &names))
                .unwrap_or_default(),
            test: report.test,
            statistics: statistics(report, kpi),
            magnitudes: has_values.then(|| magnitudes(report, kpi)),
            histograms: if has_values {
                plots::histograms(&kpi.alternatives)
            } else {
                Vec::new()
            },
        }
    }
}

/// How many took part, when, and whether they were split as planned.
#[derive(Template)]
#[template(path = "report/traffic.html")]
pub struct TrafficDetail {
    chart: Option<Chart>,
    split: Table,
    check: String,
    saw_several: Option<String>,
}

impl HtmlSafe for TrafficDetail {}

impl TrafficDetail {
    pub fn new(report: &Report) -> Self {
        let arms = || report.alternatives.iter();
        let randomised = |arm: &Traffic| arm.units.unwrap_or(arm.participants);
        let total: u64 = arms().map(randomised).sum();
        let share = |part: u64| (total > 0).then(|| part as f64 / total as f64);
        let mut split = Table::of_alternatives("Traffic split".into(), names(report).into_iter());
        let cells = arms().map(|arm| count(arm.participants));
        split.column(
            "Participants",
            "Clients who were assigned this alternative, each counted once.",
            cells,
        );
        let mut whole = "Its part of all participants.";
        if let Some(unit) = &report.unit {
            let help =
                format!("Each “{unit}” was assigned as a whole, and counts once in every test.");
            split.column("Units", &help, arms().map(|arm| count(randomised(arm))));
            whole = "Its part of all units.";
        }
        let shares = arms().map(|arm| Unit::Rate.show(share(randomised(arm))));
        split.column("Share", whole, shares);
        let planned = arms().map(|arm| Unit::Rate.show(arm.expected_share));
        split.column(
            "Planned",
            "The part that its weight should give it.",
            planned,
        );
        let check = match (report.sample_ratio.p_value, report.sample_ratio.mismatch) {
            (None, _) => "There are too few participants to check the split.".into(),
            (_, true) => "The split is too far from the weights to be chance (p < 0.001).".into(),
            (p, false) => format!("The split agrees with the weights (p = {}).", p_value(p)),
        };
        Self {
            chart: traffic::chart(&report.alternatives),
            split,
            check,
            saw_several: results::saw_several(report),
        }
    }
}

pub fn names(report: &Report) -> Vec<&str> {
    report
        .alternatives
        .iter()
        .map(|alternative| &*alternative.name)
        .collect()
}

pub fn keys(report: &Report) -> Vec<Key> {
    names(report)
        .into_iter()
        .enumerate()
        .map(|(arm, name)| Key::new(arm, name))
        .collect()
}

fn statistics(report: &Report, kpi: &KpiReport) -> Table {
    let mut table = Table::of_alternatives(
        format!("Statistics of {}", kpi.name),
        names(report).into_iter(),
    );
    let bounded =
        |unit: Unit, figure: &Estimate| (unit.show(figure.estimate), unit.span(figure.interval));
    let help = "The share of participants who converted at least once, above its 95% interval.";
    table.column(
        measure(Metric::Rate),
        help,
        kpi.alternatives
            .iter()
            .map(|arm| bounded(Unit::Rate, &arm.rate)),
    );
    // Beside a rate, values are shown as a sum.
    let metric = match kpi.metric {
        Metric::Rate if kpi.alternatives[0].value.is_some() => Metric::Value,
        metric => metric,
    };
    if let Some(meaning) = meaning(metric) {
        let title = if metric == kpi.metric {
            kpis::title(kpi)
        } else {
            measure(metric).into()
        };
        let figures = kpi.alternatives.iter().map(|arm| arm.deciding(metric));
        table.column(
            &title,
            &format!("{meaning}, above its 95% interval."),
            figures.map(|figure| bounded(Unit::Amount, figure)),
        );
    }
    test_columns(&mut table, kpi, report.test);

    let estimates = || kpi.alternatives.iter().map(|arm| arm.deciding(kpi.metric));
    let help = "How likely it is the best of all alternatives. Not a reason to stop.";
    table.column(
        "Chance to be best",
        help,
        estimates().map(|figure| Unit::Chance.show(figure.chance_best)),
    );
    let losses = estimates().map(|figure| loss(Unit::of(kpi.metric), figure.expected_loss));
    table.column(
        "Expected loss",
        "What choosing it costs on average, as another may be better.",
        losses,
    );
    table
}

/// What a metric other than the rate is.
fn meaning(metric: Metric) -> Option<&'static str> {
    Some(match metric {
        Metric::Rate => return None,
        Metric::Value => "The sum of values over all participants, converters or not",
        Metric::Count => "The number of events over all participants, converters or not",
        Metric::ValuePerConversion => "The mean of the values, however many each participant has",
        Metric::Ratio => "The total of the one event over the total of the other",
        Metric::Quantile => "The value that this share of all events stays within",
    })
}

/// The comparisons with control, by the test that gives the verdicts.
fn test_columns(table: &mut Table, kpi: &KpiReport, test: Look) {
    let comparisons = || {
        kpi.alternatives
            .iter()
            .map(|arm| arm.deciding(kpi.metric).versus_control.as_ref())
    };
    let tested =
        |versus: Option<&VersusControl>| versus.map(|versus| versus.deciding).unwrap_or_default();
    let unit = Unit::of(kpi.metric).difference();
    let help = format!(
        "{} minus control's, above the range that the data allow.",
        kpis::title(kpi)
    );
    let differences = comparisons().map(|versus| {
        (
            unit.show(versus.and_then(|versus| versus.difference)),
            unit.span(tested(versus).interval),
        )
    });
    table.column("Difference", &help, differences);
    let help = match test {
        Look::Sequential => {
            "Below 0.05, chance is a poor explanation. It holds however often you look."
        }
        Look::Final => {
            "Below 0.05, chance is a poor explanation. It allows for every look before the plan's end."
        }
        Look::Fixed => {
            "Below 0.05, chance is a poor explanation. It holds for one look, at the end."
        }
    };
    table.column(
        "p-value",
        help,
        comparisons().map(|versus| p_value(tested(versus).p_value)),
    );
    if kpi.cuped {
        let help = "The share of the variance that CUPED explains by earlier behaviour. A verdict takes that much fewer participants.";
        let removed = comparisons().map(|versus| versus?.cuped?.variance_removed);
        table.column(
            "Noise removed",
            help,
            removed.map(|share| Unit::Rate.show(share)),
        );
    }
}

/// Far in a posterior's tail, a loss has digits that mean nothing.
fn loss(unit: Unit, loss: Option<f64>) -> String {
    let rounded = loss.map(|loss| (loss * 1e6).round() / 1e6);
    unit.difference()
        .show(rounded)
        .trim_start_matches('+')
        .into()
}

fn magnitudes(report: &Report, kpi: &KpiReport) -> Table {
    let arms = || kpi.alternatives.iter();
    let mut table =
        Table::of_alternatives(format!("Values of {}", kpi.name), names(report).into_iter());
    magnitude_columns(
        &mut table,
        &arms()
            .map(|alternative| alternative.magnitudes)
            .collect::<Vec<_>>(),
    );
    if !matches!(kpi.metric, Metric::Rate | Metric::Value) {
        return table;
    }
    for (index, of_control) in kpi.alternatives[0].quantiles.iter().enumerate() {
        let rank = of_control.quantile * 100.0;
        let help = format!(
            "{rank:.0}% of participants have a total of at most this, counting 0 for no conversion."
        );
        let total = |arm: &AlternativeReport| Unit::Amount.show(arm.quantiles[index].estimate);
        table.column(&format!("P{rank:.0} total"), &help, arms().map(total));
    }
    table
}

fn magnitude_columns(table: &mut Table, rows: &[Option<Magnitudes>]) {
    let figures = |figure: fn(Magnitudes) -> Option<f64>| {
        rows.iter()
            .map(move |magnitudes| Unit::Amount.show(magnitudes.and_then(figure)))
    };

    let cells = rows
        .iter()
        .map(|magnitudes| magnitudes.map_or(MISSING.into(), |magnitudes| count(magnitudes.count)));
    table.column(
        "Values",
        "Conversions that carry a value. One participant may have several.",
        cells,
    );
    table.column(
        "Sum",
        "All those values added up, before any cap.",
        figures(|of| Some(of.sum)),
    );
    table.column(
        "Mean",
        "The average value of one conversion.",
        figures(|of| Some(of.mean)),
    );
    table.column(
        "Std. dev.",
        "How far a value typically is from the mean.",
        figures(|of| of.stddev),
    );
}

/// One KPI's counts in each period, the latest first. `None` if no event has a date.
pub fn rollups(report: &Report, kpi: &KpiReport) -> Option<Table> {
    let periods = &kpi.alternatives[0].series;
    if periods.is_empty() {
        return None;
    }
    let cells = || {
        (0..periods.len())
            .rev()
            .flat_map(|index| kpi.alternatives.iter().map(move |arm| &arm.series[index]))
    };
    let groups = periods
        .iter()
        .rev()
        .map(|period| super::periods::period_title(&period.period));
    let mut table = Table::of_groups(
        format!("{} by period", kpi.name),
        "Period",
        groups,
        &names(report),
    );
    let help = "Those first exposed in the period.";
    table.column(
        "Participants",
        help,
        cells().map(|cell| count(cell.participants)),
    );
    let help = "Those who first converted in the period, whenever they were exposed.";
    table.column(
        "Converters",
        help,
        cells().map(|cell| count(cell.converters)),
    );
    let magnitudes: Vec<_> = cells().map(|cell| cell.magnitudes).collect();
    if magnitudes.iter().any(Option::is_some) {
        magnitude_columns(&mut table, &magnitudes);
    }
    Some(table)
}
