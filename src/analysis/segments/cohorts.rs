//! A report for each week of first exposure, which shows novelty wearing off.

use std::collections::BTreeMap;

use foldhash::HashMap;
use roaring::RoaringBitmap;
use serde::Serialize;
use utoipa::ToSchema;

use super::heterogeneity::{self, Heterogeneity};
use super::{GroupTitle, check_size};
use crate::analysis::refusal::Refusal;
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
    pub fn title(&self) -> GroupTitle {
        self.period
            .clone()
            .map_or(GroupTitle::Undated, GroupTitle::Named)
    }
}

pub fn cohorts(
    study: &Study,
    members: Option<&RoaringBitmap>,
    period: Granularity,
) -> Result<Cohorts, Invalid> {
    let mut by_day = HashMap::<_, RoaringBitmap>::default();
    study.population(members).participants(|id, participant| {
        by_day
            .entry(participant.exposure.day())
            .or_default()
            .insert(id);
    });
    let mut by_period = BTreeMap::<_, RoaringBitmap>::new();
    for (day, ids) in by_day {
        *by_period
            .entry(day.map(|day| day.period(period)))
            .or_default() |= ids;
    }
    if by_period.len() > MOST_COHORTS {
        return Err(Refusal::TooManyCohorts {
            cohorts: by_period.len(),
            most: MOST_COHORTS,
        }
        .into());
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
    let groups: Vec<_> = cohorts
        .iter()
        .map(|cohort| (cohort.title(), &cohort.report))
        .collect();
    Ok(Cohorts {
        experiment: study.experiment.name().clone(),
        period,
        heterogeneity: heterogeneity::tests(&groups),
        warnings: study.alarms().to_vec(),
        cohorts,
    })
}
