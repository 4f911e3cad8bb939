//! The form's planner: from a few guesses about the traffic to the size and windows of a plan.

use super::draft::{Draft, KpiRow};
use super::fields::{field, number, share, word};
use crate::analysis::plan::{Plan, PlanRequest, PlannedSize};
use crate::model::Invalid;
use crate::model::definition::{Stopping, require};
use crate::view::words::counted;
use crate::web::query::Query;

/// The planner's inputs, which are not stored.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Planner {
    pub baseline: String,
    pub lift: String,
    pub daily: String,
    pub stddev: String,
    pub delay: String,
    others: Vec<Baseline>,
}

/// Of a KPI that has a margin, and is not the one that the planner's own baseline is of.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Baseline {
    pub kpi: String,
    pub baseline: String,
    pub stddev: String,
}

impl Planner {
    pub fn typed(fields: &Query) -> Self {
        let one = |name| field(fields, name).trim().to_owned();
        let others = fields
            .texts("other_kpi")
            .zip(fields.texts("other_baseline"))
            .zip(fields.texts("other_stddev"));
        let other = |((kpi, baseline), stddev): ((&str, &str), &str)| Baseline {
            kpi: kpi.into(),
            baseline: baseline.into(),
            stddev: stddev.into(),
        };
        Self {
            baseline: one("baseline"),
            lift: one("lift"),
            daily: one("daily"),
            stddev: one("stddev"),
            delay: one("delay"),
            others: others.map(other).collect(),
        }
    }
}

/// The named KPIs that are primary, or else a sole one without a role.
fn primaries(draft: &Draft) -> Vec<&KpiRow> {
    let with_role = |role: &str| {
        draft
            .kpis
            .iter()
            .filter(|row| !row.name.is_empty() && row.role == role)
            .collect::<Vec<_>>()
    };
    let is_sole = draft.kpis.iter().filter(|row| !row.name.is_empty()).count() == 1;
    let chosen = with_role("primary");
    if chosen.is_empty() && is_sole {
        with_role("")
    } else {
        chosen
    }
}

fn deciding(draft: &Draft) -> Vec<&KpiRow> {
    let guardrails = draft
        .kpis
        .iter()
        .filter(|row| !row.name.is_empty() && row.role == "guardrail");
    primaries(draft).into_iter().chain(guardrails).collect()
}

/// The KPI that the planner's own baseline is of: one that must improve, if there is any.
fn main_kpi(draft: &Draft) -> Option<&KpiRow> {
    primaries(draft)
        .into_iter()
        .min_by_key(|row| !row.margin.is_empty())
}

fn other_margins(draft: &Draft) -> impl Iterator<Item = &KpiRow> {
    deciding(draft)
        .into_iter()
        .filter(|&row| !row.margin.is_empty() && Some(row) != main_kpi(draft))
}

/// One for each other KPI with a margin, as far as it has been typed.
pub fn other_baselines(draft: &Draft) -> Vec<Baseline> {
    let baseline = |row: &KpiRow| {
        let typed = draft
            .planner
            .others
            .iter()
            .find(|other| other.kpi == row.name);
        typed.cloned().unwrap_or_else(|| Baseline {
            kpi: row.name.clone(),
            ..Baseline::default()
        })
    };
    other_margins(draft).map(baseline).collect()
}

/// Writes the size and the windows into the draft, and says what they are for.
pub fn fill_in(draft: &mut Draft) -> Result<String, Invalid> {
    let has_kpis = draft.kpis.iter().any(|row| !row.name.is_empty());
    require(
        !has_kpis || main_kpi(draft).is_some(),
        "Role",
        "a plan is for the primary KPI, so choose one above",
    )?;
    if let Some(days) = number("Days to convert", &draft.planner.delay)? {
        require(
            days > 0.0 && days <= 3650.0,
            "Days to convert",
            "must be above 0 and at most ten years",
        )?;
        let names: Vec<String> = deciding(draft)
            .into_iter()
            .map(|row| row.name.clone())
            .collect();
        require(
            !names.is_empty(),
            "Days to convert",
            "sets the primary KPI's window, so name that KPI above",
        )?;
        let main = main_kpi(draft).map(|row| row.name.clone());
        for row in draft
            .kpis
            .iter_mut()
            .filter(|row| names.contains(&row.name))
        {
            // Another KPI's own window may be longer for a reason, as a refund's is.
            if row.window.is_empty() || Some(&row.name) == main.as_ref() {
                row.window = (days * 24.0).to_string();
            }
        }
    }
    let (plan, purpose) = largest_plan(&draft.clone().trimmed())?;
    draft.planned_size = plan.planned_size.to_string();
    Ok(describe(plan, &purpose))
}

/// The plan that the main KPI or any margin needs, whichever is the largest, and what it is for.
fn largest_plan(draft: &Draft) -> Result<(Plan, String), Invalid> {
    let planner = &draft.planner;
    let weights = draft
        .alternatives
        .iter()
        .filter_map(|row| number("Weight", &row.weight).transpose());
    let windows = deciding(draft)
        .into_iter()
        .filter_map(|row| number("Window", &row.window).transpose());
    let common = PlanRequest {
        alternatives: Some(draft.alternatives.len().max(2)),
        weights: weights.collect::<Result<_, _>>()?,
        primary_kpis: Some(primaries(draft).len().max(1) as u32),
        daily_participants: number("Participants a day", &planner.daily)?,
        window_hours: windows
            .collect::<Result<Vec<_>, _>>()?
            .into_iter()
            .reduce(f64::max),
        stopping: word("Stopping", &draft.stopping)?,
        ..PlanRequest::default()
    };
    let for_margin = |row: &KpiRow, request: PlanRequest| {
        let request = PlanRequest {
            margin: row.margin()?,
            direction: word("Better is", &row.direction)?,
            ..request
        };
        Ok::<_, Invalid>((
            request.plan()?,
            format!("clear the margin of “{}” if it is unchanged", row.name),
        ))
    };

    let main = with_baseline(&common, "Baseline", &planner.baseline, &planner.stddev)?;
    let mut largest = match main_kpi(draft).filter(|row| !row.margin.is_empty()) {
        Some(row) => for_margin(row, main)?,
        None => {
            let lift = share("Smallest lift", &planner.lift)?.filter(|&lift| lift != 0.0);
            require(
                lift.is_some(),
                "Smallest lift",
                "give a percentage other than 0, such as 10",
            )?;
            (
                PlanRequest { lift, ..main }.plan()?,
                "find that lift".into(),
            )
        }
    };
    for (row, typed) in other_margins(draft).zip(other_baselines(draft)) {
        let label = format!("Baseline of {}", row.name);
        let own = for_margin(
            row,
            with_baseline(&common, &label, &typed.baseline, &typed.stddev)?,
        )?;
        if own.0.planned_size > largest.0.planned_size {
            largest = own;
        }
    }
    Ok(largest)
}

/// A baseline is a percentage, unless it has a standard deviation.
fn with_baseline(
    request: &PlanRequest,
    label: &str,
    baseline: &str,
    stddev: &str,
) -> Result<PlanRequest, Invalid> {
    let stddev = number("Standard deviation", stddev)?;
    let baseline = match stddev {
        Some(_) => number(label, baseline)?,
        None => share(label, baseline)?.filter(|&rate| rate > 0.0 && rate < 1.0),
    };
    let advice = "give a rate between 0 and 100 percent, or a value with its standard deviation";
    Ok(PlanRequest {
        baseline: baseline.ok_or_else(|| Invalid::new(label, advice))?,
        stddev,
        ..request.clone()
    })
}

fn describe(plan: Plan, purpose: &str) -> String {
    let size = |PlannedSize { participants, days }| {
        counted(participants, "participant")
            + &days
                .map(|days| format!(" ({})", counted(days, "day")))
                .unwrap_or_default()
    };
    let (own, other, other_rule) = match plan.stopping {
        Stopping::Planned => (plan.planned, plan.sequential, "Sequential"),
        Stopping::Sequential => (plan.sequential, plan.planned, "Planned"),
        Stopping::Fixed => (plan.fixed, plan.planned, "Planned"),
    };
    format!(
        "For a chance of {:.0}% to {purpose}, plan on {}. That size is filled in below. {other_rule} stopping takes {}.",
        plan.power * 100.0,
        size(own),
        size(other)
    )
}
