//! A report as text for a terminal.

use super::number::{MISSING, Unit, amount, p_value};
use super::scoreboard::stands_alone;
use super::wording::{kpis, results};
use super::words::{count, counted, percent};
use crate::analysis::{
    AlternativeReport, KpiReport, NextStep, Recommendation, Report, VersusControl,
};
use crate::model::definition::{Direction, Metric, Role};
use crate::stats::comparison::{Look, Reason, Verdict};

/// Indented and aligned: the first `words` columns to the left, and the figures after them to the right.
pub fn grid(rows: &[Vec<String>], words: usize) -> String {
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| cell.chars().count())
            .max()
    };
    let line = |row: &Vec<String>| {
        let padded = row.iter().enumerate().map(|(column, cell)| {
            let width = width(column).unwrap_or(0);
            if column < words {
                format!("  {cell:<width$}")
            } else {
                format!("  {cell:>width$}")
            }
        });
        padded.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

pub fn report(report: &Report) -> String {
    let kpis = report
        .kpis
        .iter()
        .filter(|kpi| stands_alone(report, kpi))
        .map(kpi_table);
    let warnings = report
        .warnings
        .iter()
        .map(|warning| format!("Warning: {}\n", warning.message()));
    let advice = report.recommendation.iter().map(recommendation);
    let sections: Vec<_> = [heading(report)]
        .into_iter()
        .chain(kpis)
        .chain(warnings)
        .chain(advice)
        .collect();
    sections.join("\n")
}

/// With the flag that does what the dashboard has a button for.
fn recommendation(advice: &Recommendation) -> String {
    let flag = match advice.next_step {
        Some(NextStep::ChoosePrimary) => " Name it with --primary.",
        Some(NextStep::ConfirmTracking(_)) => " If the counts are real, add --tracking-checked.",
        Some(NextStep::SetWeights) => " Give them with --weight.",
        Some(NextStep::EditKpi) => " See --metric and --lower.",
        Some(NextStep::MakeWinner(_)) | None => "",
    };
    format!("Recommendation: {}{flag}\n", advice.message())
}

fn heading(report: &Report) -> String {
    let mut lines = vec![format!(
        "{}: {}",
        report.experiment,
        counted(report.participants, "participant")
    )];
    if report.exploratory {
        let days = [("from", report.from), ("to", report.to)].into_iter();
        let days = days.filter_map(|(end, day)| Some(format!("exposed {end} {}", day?)));
        let filters: Vec<_> = report
            .segments
            .iter()
            .map(ToString::to_string)
            .chain(days)
            .collect();
        lines.push(format!(
            "Only {}. A slice is exploratory: confirm what it shows.",
            filters.join(", ")
        ));
    }
    let test = match report.test {
        Look::Final => "The final tests of a complete plan",
        Look::Fixed => "Fixed-horizon tests, valid for one look",
        Look::Sequential => "Sequential tests, valid however often you look",
    };
    lines.push(match report.comparisons {
        0 | 1 => format!("{test}."),
        many => format!("{test}; p-values are corrected for {many} comparisons."),
    });
    lines.extend(report.sample_ratio.p_value.map(|p| {
        let outcome = if report.sample_ratio.mismatch {
            "mismatch"
        } else {
            "no mismatch"
        };
        format!("Sample ratio: {outcome} (p-value {}).", p_value(Some(p)))
    }));
    lines.extend(results::saw_several(report));
    lines.join("\n") + "\n"
}

fn kpi_table(kpi: &KpiReport) -> String {
    let estimate = match kpi.metric {
        Metric::Rate => "Rate",
        Metric::Value | Metric::Count | Metric::ValuePerConversion => "Mean",
        Metric::Ratio => "Ratio",
        Metric::Quantile => "Quantile",
    };
    let header = [
        "Alternative",
        "Participants",
        "Converters",
        estimate,
        "Lift",
        "95% interval",
        "p-value",
        "Verdict",
    ];
    let mut rows = vec![header.map(String::from).to_vec()];
    let mut reasons = String::new();
    for alternative in &kpi.alternatives {
        let AlternativeReport {
            name,
            participants,
            converters,
            ..
        } = alternative;
        let own = alternative.deciding(kpi.metric);
        let mut row = vec![
            name.to_string(),
            count(*participants),
            count(*converters),
            Unit::of(kpi.metric).show(own.estimate),
        ];
        if let Some(versus) = &own.versus_control {
            row.extend(comparison(versus));
            if let Some(within) = versus.non_inferior {
                reasons += &format!(
                    "  {name}: {} the margin.\n",
                    if within {
                        "Within"
                    } else {
                        "Not shown to be within"
                    }
                );
            }
            if !matches!(
                versus.reason_code,
                Reason::Significant | Reason::NotSignificant
            ) {
                reasons += &format!("  {name}: {}\n", versus.reason);
            }
        }
        rows.push(row);
    }
    format!(
        "{} ({})\n{}{reasons}",
        kpi.name,
        settings(kpi).join(", "),
        grid(&rows, 1)
    )
}

fn settings(kpi: &KpiReport) -> Vec<String> {
    let metric = match kpi.metric {
        Metric::Rate => "share who convert".into(),
        Metric::Ratio | Metric::Quantile => kpis::title(kpi),
        _ => kpis::title(kpi).to_lowercase(),
    };
    let events = kpis::events(kpi);
    let cap = kpi.cap.and_then(|cap| {
        Some(format!(
            "{} capped at {} ({})",
            count(cap.capped),
            amount(cap.value?),
            percent(cap.quantile)
        ))
    });
    let settings = [
        (kpi.role == Role::Primary).then(|| "primary".into()),
        (kpi.role == Role::Guardrail).then(|| "guardrail".into()),
        Some(metric),
        (!events.is_empty()).then(|| events.join(", ")),
        kpi.margin
            .map(|margin| format!("margin {}", percent(margin))),
        (kpi.direction == Direction::Lower).then(|| "lower is better".into()),
        kpi.window_hours
            .filter(|_| kpi.after_hours.is_none())
            .map(|hours| format!("within {hours} hours")),
        cap,
        kpis::adjustment(kpi),
    ];
    settings.into_iter().flatten().collect()
}

fn comparison(versus: &VersusControl) -> [String; 4] {
    let interval = versus.deciding.lift_interval;
    let p = versus.deciding.p_value;
    let span = if interval.is_some() {
        Unit::Lift.span(interval)
    } else {
        MISSING.into()
    };
    [
        Unit::Lift.show(versus.lift),
        span,
        p_value(p),
        verdict(versus.verdict).into(),
    ]
}

pub fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Better => "better",
        Verdict::Worse => "worse",
        Verdict::Undecided => "undecided",
    }
}
