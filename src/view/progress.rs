//! How far an experiment has come toward its plan, and where its analysis ended.

use askama::Template;
use askama::filters::HtmlSafe;

use super::words::{count, counted};
use crate::analysis::{PlanProgress, Report};

#[derive(Template)]
#[template(path = "report/progress.html")]
pub struct Progress {
    plan: PlanProgress,
    so_far: String,
    outlook: String,
}

impl HtmlSafe for Progress {}

impl Progress {
    /// `None` without a planned size.
    pub fn new(report: &Report) -> Option<Self> {
        let plan = report.plan?;
        let so_far = format!(
            "{} of {}",
            count(plan.participants),
            counted(plan.planned_size, "planned participant")
        );
        let outlook = match plan.ends_on {
            Some(day) if plan.complete => format!("Ended on {day}"),
            None if plan.complete => "Complete".into(),
            Some(day) if plan.participants >= plan.planned_size => format!("Ends on {day}"),
            Some(day) => format!("Should end on {day}"),
            None if report.as_of.is_some() => "Stopped early".into(),
            None => "The end date shows once traffic is coming in".into(),
        };
        Some(Self {
            plan,
            so_far,
            outlook,
        })
    }
}

/// Says so if the analysis has an end.
pub fn ending(report: &Report) -> Option<String> {
    report
        .as_of
        .map(|as_of| format!("Results as of {}.", report.timezone.clock(as_of)))
}
