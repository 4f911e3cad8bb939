//! The form's planner: from a few guesses about the traffic to the size and windows of a plan.

use serde::Serialize;

use super::draft::Draft;
use super::kpi_row::KpiRow;
use crate::analysis::plan::{Plan, PlanRequest, PlannedSize};
use crate::model::definition::Stopping;
use crate::model::{Invalid, require};
use crate::view::number::Unit;
use crate::view::words::counted;
use crate::web::pages::fields::{Choices, field, number, share, spelling, word};
use crate::web::query::Query;

pub const UNITS: Choices = &[
    ("", "As its KPI is judged"),
    ("rate", "A rate, in percent"),
    ("value", "A value or count"),
];

/// The planner's inputs, which are not stored.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Planner {
    pub main: Baseline,
    pub lift: String,
    pub daily: String,
    pub delay: String,
    /// The event that the people have on whom a baseline is measured.
    pub among: String,
    /// Of the other KPIs that have a margin. Those left empty are not here.
    pub others: Vec<Baseline>,
}

/// What a KPI measures today.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Baseline {
    /// Empty in the planner's main baseline.
    pub kpi: String,
    pub figure: String,
    /// One of [`UNITS`].
    pub unit: String,
    pub stddev: String,
}

impl Planner {
    pub fn typed(fields: &Query) -> Self {
        let one = |name| field(fields, name).trim().to_owned();
        let [mut figures, mut units, mut stddevs] =
            ["other_baseline", "other_unit", "other_stddev"].map(|name| fields.texts(name));
        let text = |cell: Option<&str>| cell.unwrap_or_default().trim().to_owned();
        let others = fields.texts("other_kpi").map(|kpi| Baseline {
            kpi: kpi.into(),
            figure: text(figures.next()),
            unit: text(units.next()),
            stddev: text(stddevs.next()),
        });
        Self {
            main: Baseline {
                kpi: String::new(),
                figure: one("baseline"),
                unit: one("baseline_unit"),
                stddev: one("stddev"),
            },
            lift: one("lift"),
            daily: one("daily"),
            delay: one("delay"),
            among: one("among"),
            others: others
                .filter(|other| !other.figure.is_empty() || !other.stddev.is_empty())
                .collect(),
        }
    }

    pub fn is_blank(&self) -> bool {
        *self == Self::default()
    }
}

fn named(draft: &Draft) -> impl Iterator<Item = &KpiRow> {
    draft.kpis.iter().filter(|row| !row.name.is_empty())
}

fn with_role<'a>(draft: &'a Draft, role: &str) -> Vec<&'a KpiRow> {
    named(draft)
        .filter(|row| row.text("role") == role)
        .collect()
}

/// The named KPIs that are primary, or else a sole one without a role.
fn primaries(draft: &Draft) -> Vec<&KpiRow> {
    let chosen = with_role(draft, "primary");
    if chosen.is_empty() && named(draft).count() == 1 {
        with_role(draft, "")
    } else {
        chosen
    }
}

fn deciding(draft: &Draft) -> Vec<&KpiRow> {
    [primaries(draft), with_role(draft, "guardrail")].concat()
}

fn has_margin(row: &KpiRow) -> bool {
    !row.text("margin").is_empty()
}

/// The KPI that the planner's own baseline is of: one that must improve, if there is any.
pub fn main_kpi(draft: &Draft) -> Option<&KpiRow> {
    primaries(draft)
        .into_iter()
        .min_by_key(|row| has_margin(row))
}

pub fn other_margins(draft: &Draft) -> impl Iterator<Item = &KpiRow> {
    deciding(draft)
        .into_iter()
        .filter(|&row| has_margin(row) && Some(row) != main_kpi(draft))
}

/// One for each other KPI with a margin, as far as it has been typed.
pub fn other_baselines(draft: &Draft) -> Vec<Baseline> {
    let baseline = |row: &KpiRow| {
        let mut others = draft.planner.others.iter();
        let typed = others.find(|other| other.kpi == row.name);
        typed.cloned().unwrap_or_else(|| Baseline {
            kpi: row.name.clone(),
            ..Baseline::default()
        })
    };
    other_margins(draft).map(baseline).collect()
}

/// Writes the size and the windows into the draft, and says what they are for.
pub fn fill_in(draft: &mut Draft) -> Result<String, Invalid> {
    require(
        named(draft).count() == 0 || main_kpi(draft).is_some(),
        "Role",
        "a plan is for the primary KPI, so choose one above",
    )?;
    set_windows(draft)?;
    let (plan, purpose) = largest_plan(&draft.trimmed())?;
    draft.entries.set("planned_size", plan.planned_size);
    Ok(describe(plan, &purpose))
}

pub fn set_windows(draft: &mut Draft) -> Result<(), Invalid> {
    let label = "Days to convert";
    let Some(days) = number(label, &draft.planner.delay)? else {
        return Ok(());
    };
    require(
        days > 0.0 && days <= 3650.0,
        label,
        "must be above 0 and at most ten years",
    )?;
    let names: Vec<String> = deciding(draft).iter().map(|row| row.name.clone()).collect();
    require(
        !names.is_empty(),
        label,
        "sets the primary KPI's window, so name that KPI above",
    )?;
    let main = main_kpi(draft).map(|row| row.name.clone());
    for row in &mut draft.kpis {
        // Another KPI's own window may be longer for a reason, as a refund's is. So is one for retention.
        let is_free = row.text("window_hours").is_empty() || Some(&row.name) == main.as_ref();
        if names.contains(&row.name) && is_free && row.text("after_hours").is_empty() {
            row.entries.set("window_hours", days * 24.0);
        }
    }
    Ok(())
}

/// The plan that the main KPI or any margin needs, whichever is the largest, and what it is for.
fn largest_plan(draft: &Draft) -> Result<(Plan, String), Invalid> {
    let planner = &draft.planner;
    let alternatives = draft.entries.alternatives();
    let weights = alternatives
        .iter()
        .filter_map(|row| number("Weight", &row.weight).transpose());
    let windows = deciding(draft)
        .into_iter()
        .filter_map(|row| number("Window", row.text("window_hours")).transpose());
    let common = PlanRequest {
        alternatives: Some(alternatives.len().max(2)),
        weights: weights.collect::<Result<_, _>>()?,
        primary_kpis: Some(primaries(draft).len().max(1) as u32),
        daily_participants: number("Participants a day", &planner.daily)?,
        window_hours: windows
            .collect::<Result<Vec<_>, _>>()?
            .into_iter()
            .reduce(f64::max),
        stopping: word("Stopping", draft.entries.text("stopping"))?,
        ..PlanRequest::default()
    };
    let main = planner.main.read(draft, main_kpi(draft), &common)?;
    let mut largest = match main_kpi(draft).filter(|row| has_margin(row)) {
        Some(row) => for_margin(row, main)?,
        None => for_lift(&planner.lift, main)?,
    };
    for (row, typed) in other_margins(draft).zip(other_baselines(draft)) {
        let own = for_margin(row, typed.read(draft, Some(row), &common)?)?;
        if own.0.planned_size > largest.0.planned_size {
            largest = own;
        }
    }
    Ok(largest)
}

fn for_lift(typed: &str, request: PlanRequest) -> Result<(Plan, String), Invalid> {
    let label = "Smallest lift";
    let lift = share(label, typed)?.filter(|&lift| lift != 0.0);
    let lift = lift.ok_or(Invalid::new(
        label,
        "give a percentage other than 0, such as 10",
    ))?;
    let lifted = request.baseline * (1.0 + lift);
    let unit = request.stddev.map_or(Unit::Rate, |_| Unit::Amount);
    require(
        unit == Unit::Amount || lifted > 0.0 && lifted < 1.0,
        label,
        "must leave the rate between 0 and 100 percent",
    )?;
    let [from, to] = [request.baseline, lifted].map(|figure| unit.show(figure));
    let request = PlanRequest {
        lift: Some(lift),
        ..request
    };
    Ok((
        request.plan()?,
        format!("find a change from {from} to {to}"),
    ))
}

fn for_margin(row: &KpiRow, request: PlanRequest) -> Result<(Plan, String), Invalid> {
    let request = PlanRequest {
        margin: row.write(None, Default::default())?["margin"].as_f64(),
        direction: word("Better is", row.text("direction"))?,
        ..request
    };
    let purpose = format!("clear the margin of “{}” if it is unchanged", row.name);
    Ok((request.plan()?, purpose))
}

impl Baseline {
    /// Whether the figure is a rate, or `None` if nothing says so. 3.2 could be a percentage or an
    /// amount, and the two plans can be a hundred times apart.
    fn is_rate(&self, label: &str, judged_on: &str) -> Result<Option<bool>, Invalid> {
        let typed = match self.unit.as_str() {
            "" if self.figure.ends_with('%') => Some(true),
            "" => (!self.stddev.is_empty()).then_some(false),
            unit => Some(unit == "rate"),
        };
        let judged = (!judged_on.is_empty()).then_some(judged_on == "rate");
        match (typed, judged) {
            (Some(true), Some(false)) => Err(Invalid::new(
                label,
                "its KPI is not judged on the share who convert, so give a value and its standard deviation",
            )),
            (Some(false), Some(true)) => Err(Invalid::new(
                label,
                "its KPI is judged on the share who convert, so give a rate and no standard deviation",
            )),
            _ => Ok(typed.or(judged)),
        }
    }

    /// The request with this baseline, which is of the KPI in `row`.
    fn read(
        &self,
        draft: &Draft,
        row: Option<&KpiRow>,
        request: &PlanRequest,
    ) -> Result<PlanRequest, Invalid> {
        let label = &match self.kpi.as_str() {
            "" => "Baseline".into(),
            kpi => format!("Baseline of {kpi}"),
        };
        let judged_on = row.map_or(String::new(), |row| match row.text("metric") {
            "" => {
                let seen = draft.seen.iter().find(|(name, _)| *name == row.name);
                spelling(seen.and_then(|(_, metric)| *metric))
            }
            chosen => chosen.into(),
        });
        let refuse = |advice: &str| Invalid::new(label, advice);
        let figure = number(label, &self.figure)?.ok_or_else(|| {
            refuse("give a rate in percent, or a value with its standard deviation")
        })?;
        let is_rate = self
            .is_rate(label, &judged_on)?
            .ok_or_else(|| refuse("choose whether it is a rate or a value"))?;
        let stddev = number("Standard deviation", &self.stddev)?;
        let baseline = match (is_rate, stddev) {
            (true, None) if figure > 0.0 && figure < 100.0 => figure / 100.0,
            (true, None) => return Err(refuse("a rate must be between 0 and 100 percent")),
            (true, Some(_)) => return Err(refuse("a rate takes no standard deviation")),
            (false, Some(_)) => figure,
            (false, None) => return Err(refuse("a value needs its standard deviation")),
        };
        Ok(PlanRequest {
            baseline,
            stddev,
            ..request.clone()
        })
    }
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
