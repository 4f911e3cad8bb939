//! A report for each week of first exposure, which shows novelty wearing off.

use std::collections::BTreeMap;

use foldhash::HashMap;
use roaring::RoaringBitmap;
use serde::Serialize;
use utoipa::ToSchema;

use super::check_size;
use super::heterogeneity::{self, Heterogeneity};
use crate::analysis::{Periods, Report, Study, Warning};
use crate::model::Invalid;
use crate::model::name::ExperimentName;
use crate::model::time::Granularity;

/// Five years of weeks. Each cohort has a series, so the answer grows with the square of their number.
const MOST_COHORTS: usize = 262;

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Cohorts {
    pub experiment: ExperimentName,
    pub period: Granularity,
    /// Oldest first. None is empty.
    pub cohorts: Vec<Cohort>,
    pub heterogeneity: Vec<Heterogeneity>,
    /// The whole experiment's.
    pub warnings: Vec<Warning>,
}

/// The participants first exposed in one period, with all their conversions.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Cohort {
    /// Such as `2026-W12`. Null for those whose exposure has no date, who come first.
    pub period: Option<String>,
    pub report: Report,
}

impl Cohort {
    pub fn title(&self) -> &str {
        self.period.as_deref().unwrap_or("Undated")
    }
}

pub fn cohorts(
    study: &Study,
    members: Option<&RoaringBitmap>,
    period: Granularity,
) -> Result<Cohorts, Invalid> {
    let mut by_day = HashMap::<_, RoaringBitmap>::default();
    study.population(members).participants(|id, participant| {
        by_day.entry(participant.exposure.day()).or_default().insert(id);
    });
    let mut by_period = BTreeMap::<_, RoaringBitmap>::new();
    for (day, ids) in by_day {
        *by_period.entry(day.map(|day| day.period(period))).or_default() |= ids;
    }
    if by_period.len() > MOST_COHORTS {
        let detail = format!(
            "there would be {} cohorts, and {MOST_COHORTS} is the most; choose a longer period, or fewer days",
            by_period.len()
        );
        return Err(Invalid::new("period", detail));
    }
    check_size(study, by_period.len())?;
    let periods = Periods::at_least(period).shared_by(by_period.len());
    let mut cohorts = Vec::new();
    for (own, ids) in by_period {
        cohorts.push(Cohort {
            period: own.map(|own| own.to_string()),
            report: study.report(Some(&ids), periods)?,
        });
    }
    let groups: Vec<_> = cohorts.iter().map(|cohort| (cohort.title(), &cohort.report)).collect();
    Ok(Cohorts {
        experiment: study.experiment.name().clone(),
        period,
        heterogeneity: heterogeneity::tests(&groups),
        warnings: study.alarms().to_vec(),
        cohorts,
    })
}
