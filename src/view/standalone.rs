//! A report as one HTML file that needs no server and no other file.

use askama::Template;

use super::STYLESHEET;
use super::advice::{self, Advice};
use super::detail::{Detail, TrafficDetail, rollups};
use super::scoreboard::{Scoreboard, by_role};
use super::table::Table;
use super::words::counted;
use crate::analysis::timeline::Timeline;
use crate::analysis::{KpiReport, Report};

#[derive(Template)]
#[template(path = "standalone.html")]
struct Standalone<'a> {
    source: &'a str,
    report: &'a Report,
    participants: String,
    advice: Option<Advice>,
    warnings: Vec<String>,
    notes: &'a [String],
    scoreboard: Scoreboard,
    kpis: Vec<(&'a KpiReport, Detail, Option<Table>)>,
    traffic: TrafficDetail,
}

/// `source` names the files that the report is of, and `notes` say what became of their rows.
pub fn page(
    source: &str,
    report: &Report,
    timelines: &[Timeline],
    notes: &[String],
) -> askama::Result<String> {
    let advice = Advice::of(report);
    let kpis = by_role(report);
    let anchor = |kpi: &KpiReport| {
        format!(
            "#kpi-{}",
            kpis.iter()
                .take_while(|other| other.name != kpi.name)
                .count()
        )
    };
    Standalone {
        source,
        report,
        participants: counted(report.participants, "participant"),
        warnings: advice::warnings(report, advice.as_ref()),
        notes,
        advice,
        scoreboard: Scoreboard::of_kpis(report, anchor),
        kpis: kpis
            .iter()
            .map(|&kpi| {
                (
                    kpi,
                    Detail::new(report, kpi, timelines),
                    rollups(report, kpi),
                )
            })
            .collect(),
        traffic: TrafficDetail::new(report),
    }
    .render()
}
