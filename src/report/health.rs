//! Signs that an experiment is set up or tracked wrongly.

use super::document::{KpiReport, Report, Warning, WarningCode};
use super::roster::Kpi;
use super::words::{count, counted, percent};
use crate::model::definition::{Direction, Metric, Role, Stopping};
use crate::model::experiment::Origin;

/// With this many participants, a KPI that nobody has met is more likely untracked than rare.
const SILENT_PARTICIPANTS: u64 = 1000;
/// An alternative that should have this many converters has none by chance once in 20,000 times.
const SILENT_CONVERTERS: f64 = 10.0;

pub fn warnings(report: &Report, roster: &[Kpi], origin: Origin) -> Vec<Warning> {
    let of_kpis = report.kpis.iter().flat_map(|kpi| {
        [
            (WarningCode::NoValues, no_values(kpi)),
            (WarningCode::NegativeValues, negative_values(kpi)),
            (WarningCode::NoConversions, no_conversions(report, kpi)),
        ]
    });
    let of_experiment = [
        (WarningCode::SampleRatioMismatch, mismatch(report)),
        (WarningCode::NoPrimaryKpi, no_primary(roster)),
        (WarningCode::Conflicts, conflicts(report)),
        (WarningCode::FixedWithoutPlan, unplanned(report, origin)),
    ];
    let all = of_experiment.into_iter().chain(of_kpis);
    all.filter_map(|(code, message)| Some(Warning { code, message: message? })).collect()
}

fn mismatch(report: &Report) -> Option<String> {
    report.sample_ratio.mismatch.then_some(())?;
    let gaps =
        report.alternatives.iter().map(|arm| (arm, arm.participants as f64 / report.participants as f64));
    // The one that lost participants is the one to look into.
    let (arm, share) = gaps.min_by(|(a, a_share), (b, b_share)| {
        (a_share - a.expected_share).total_cmp(&(b_share - b.expected_share))
    })?;
    let advice = if report.sample_ratio.withholds_verdicts {
        "Look for a redirect, a crash or a filter that loses some of them before they are counted."
    } else {
        "If the split was meant to be uneven, give the weights; if not, do not trust these results."
    };
    Some(format!(
        "“{}” has {} of the participants instead of {}, which is too far off to be chance. {advice}",
        arm.name,
        percent(share),
        percent(arm.expected_share)
    ))
}

fn no_primary(roster: &[Kpi]) -> Option<String> {
    (!roster.is_empty() && roster.iter().all(|kpi| kpi.role != Role::Primary))
        .then(|| "No KPI is primary, so nothing can decide the experiment. Give one that role.".into())
}

fn conflicts(report: &Report) -> Option<String> {
    (report.conflicts > 0).then(|| {
        format!("The results leave out {} seen in two alternatives.", counted(report.conflicts, "client"))
    })
}

fn unplanned(report: &Report, origin: Origin) -> Option<String> {
    (origin == Origin::Live && report.stopping == Stopping::Fixed && report.planned_size.is_none()).then(
        || {
            "Fixed-horizon verdicts hold for one look only. Set a planned size, or use sequential stopping."
                .into()
        },
    )
}

pub fn no_values(kpi: &KpiReport) -> Option<String> {
    let lacking = kpi.metric == Metric::Value
        && kpi.alternatives.iter().any(|arm| arm.converters > 0)
        && kpi.alternatives.iter().all(|arm| arm.magnitudes.is_none());
    lacking.then(|| {
        format!(
            "“{}” is judged on value, but none of its conversions has one. Send values, or judge it on its rate.",
            kpi.name
        )
    })
}

/// Refunds sent as negative amounts, with "lower is better", would make more refunds the better result.
fn negative_values(kpi: &KpiReport) -> Option<String> {
    let total: f64 = kpi
        .alternatives
        .iter()
        .filter_map(|arm| arm.magnitudes.as_ref())
        .map(|magnitudes| magnitudes.sum)
        .sum();
    (kpi.metric == Metric::Value && kpi.direction == Direction::Lower && total < 0.0).then(|| {
        format!(
            "“{}” has negative values and lower is better, so more of them counts as a gain. \
             If they are losses, make higher better, or judge it on its rate.",
            kpi.name
        )
    })
}

fn no_conversions(report: &Report, kpi: &KpiReport) -> Option<String> {
    let converters: u64 = kpi.alternatives.iter().map(|arm| arm.converters).sum();
    let rate = converters as f64 / report.participants as f64;
    let (among, participants) = if converters == 0 {
        (!report.exploratory && report.participants >= SILENT_PARTICIPANTS).then_some(())?;
        (String::new(), report.participants)
    } else {
        let mut silent = kpi.alternatives.iter().filter(|arm| arm.converters == 0);
        let arm = silent.find(|arm| arm.participants as f64 * rate >= SILENT_CONVERTERS)?;
        (format!(" in “{}”", arm.name), arm.participants)
    };
    Some(format!(
        "None of the {} participants{among} has converted on “{}”. Check that it is tracked.",
        count(participants),
        kpi.name
    ))
}
