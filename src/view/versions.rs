//! The results with a delivered version active, beside the results now.

use super::number::{MISSING, Unit};
use super::table::Table;
use super::words::count;
use crate::analysis::versions::{Figures, VersionComparison};
use crate::model::definition::{Definition, Metric};
use crate::stats::comparison::Verdict;

pub fn table(definition: &Definition, comparison: &VersionComparison) -> Table {
    let names: Vec<&str> = definition
        .alternatives
        .iter()
        .map(|alternative| &*alternative.name)
        .collect();
    let kpis = comparison
        .results
        .iter()
        .step_by(names.len())
        .map(|shift| shift.kpi.to_string());
    let mut table = Table::of_groups("Results with this version".into(), "KPI", kpis, &names);
    let mut column = |title, help, show: fn(Figures, Metric) -> String| {
        let cells = comparison.results.iter().map(|shift| {
            let [now, then] = [shift.before, shift.after].map(|figures| {
                figures.map_or(MISSING.into(), |figures| show(figures, shift.metric))
            });
            let note = if now == then {
                String::new()
            } else {
                format!("now {now}")
            };
            (then, note)
        });
        table.column(title, help, cells);
    };
    column("Participants", "Clients in the alternative.", |of, _| {
        count(of.participants)
    });
    column(
        "Converters",
        "Those who converted at least once.",
        |of, _| count(of.converters),
    );
    column("Sum", "All the conversions' values added up.", |of, _| {
        Unit::Amount.show(of.sum)
    });
    column(
        "Result",
        "What the KPI measures, such as the conversion rate.",
        |of, metric| Unit::of(metric).show(of.estimate),
    );
    column(
        "Lift",
        "The change from control's result, in percent of it.",
        |of, _| Unit::Lift.show(of.lift),
    );
    column(
        "Verdict",
        "Better or worse than control, once chance is ruled out.",
        |of, _| verdict(of.verdict).into(),
    );
    table
}

fn verdict(verdict: Option<Verdict>) -> &'static str {
    match verdict {
        Some(Verdict::Better) => "Better",
        Some(Verdict::Worse) => "Worse",
        Some(Verdict::Undecided) => "Undecided",
        None => MISSING,
    }
}
