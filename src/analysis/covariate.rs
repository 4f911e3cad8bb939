//! Which covariate a KPI has, and whether it is fit to adjust by.
//!
//! It is known before the exposure, so the alternatives must be alike in it. If they are not, adjusting by it
//! would add its difference to the result.

use std::sync::Arc;

use super::kpi::Kpi;
use super::ledger::Ledger;
use super::population::Population;
use super::stops::Ending;
use super::{CovariateSource, history};
use crate::model::definition::Metric;
use crate::model::fact::KpiId;
use crate::stats::balance;
use crate::stats::moments::Moments;
use crate::stats::rate::Tally;

/// Leaving a covariate out costs only power, so this is the less strict.
const MISSING_CHANCE: f64 = 1e-3;
const UNBALANCED_CHANCE: f64 = 1e-4;
/// Every KPI of tracked events is checked at every look, though nobody asked for it. And where history differs
/// by chance, it is the unadjusted result that misleads. So only what chance cannot explain is a fault.
const UNBALANCED_HISTORY_CHANCE: f64 = 1e-7;
/// With fewer participants who have any history, a slope would only fit their noise.
const LEAST_WITH_HISTORY: u64 = 10;

/// A number for each participant that the experiment cannot have changed.
#[derive(Debug, Clone, PartialEq)]
pub enum Covariate {
    /// It came with the exposure, under this KPI's name.
    Given(KpiId),
    /// It is worked out from earlier events, by internal id.
    History(Arc<Vec<f64>>),
}

/// Why a covariate is not used. Alternatives are given by their places.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum CovariateFault {
    /// One alternative does not send it, which leaves the plain comparison sound.
    Missing { arm: usize },
    /// A treatment's participants differ from control's, so they may not have been assigned at random.
    Unbalanced {
        arm: usize,
        mean: f64,
        control_mean: f64,
    },
    /// The same of their earlier events, which an exposure that is recorded late would also cause.
    UnbalancedHistory { arm: usize },
}

impl Covariate {
    pub fn source(&self) -> CovariateSource {
        match self {
            Self::Given(_) => CovariateSource::Pre,
            Self::History(_) => CovariateSource::History,
        }
    }
}

impl Kpi {
    /// Its covariate by internal id. It is 0 where it is missing, or was given over the KPI's largest value.
    pub fn covariates<'a>(&'a self, ledger: &'a Ledger) -> Option<impl Fn(u32) -> f64 + use<'a>> {
        let (column, max_value) = match self.covariate.as_ref()? {
            Covariate::Given(id) => (ledger.covariates(*id)?, self.max_value),
            Covariate::History(column) => (&column[..], None),
        };
        let max_value = max_value.unwrap_or(f64::INFINITY);
        Some(move |id: u32| match column.get(id as usize) {
            Some(&value) if value.abs() <= max_value => value,
            _ => 0.0,
        })
    }
}

/// One alternative's covariates. A unit's is the mean of its participants'.
#[derive(Clone, Copy, Default)]
pub(super) struct Covariates {
    pub moments: Moments,
    /// How many are not 0, which is what a missing one counts as.
    given: u64,
}

impl Covariates {
    fn push(&mut self, value: f64) {
        self.moments.push(value);
        self.given += u64::from(value != 0.0);
    }

    fn tally(&self) -> Tally {
        Tally {
            participants: self.moments.count,
            converters: self.given,
        }
    }
}

/// Gives the KPI its covariate, or else the reason why it may not use the one that it has.
/// A stopped alternative's participants are from another period than control's, so they may differ.
pub fn settle(everyone: &Population, stopped: &[Ending], kpi: &mut Kpi) {
    if kpi.metric == Metric::Quantile {
        return;
    }
    let ledger = everyone.ledger;
    let given = kpi.id.filter(|&id| ledger.covariates(id).is_some());
    kpi.covariate = match given {
        Some(id) => Some(Covariate::Given(id)),
        None => history::column(everyone, kpi).map(|column| Covariate::History(Arc::new(column))),
    };
    let Some(arms) = by_alternative(everyone, kpi) else {
        return;
    };
    let is_running = |arm: &usize| stopped.iter().all(|ending| ending.arm != *arm);
    let mut treatments = (1..arms.len()).filter(is_running);
    if given.is_some() {
        kpi.covariate_fault = treatments.find_map(|arm| compare(&arms[0], &arms[arm], arm));
    } else if arms.iter().map(|arm| arm.given).sum::<u64>() < LEAST_WITH_HISTORY {
        kpi.covariate = None;
    } else {
        let unbalanced = treatments.find(|&arm| differ_in_history(&arms[0], &arms[arm]));
        kpi.covariate_fault = unbalanced.map(|arm| CovariateFault::UnbalancedHistory { arm });
    }
    if kpi.covariate_fault.is_some() {
        kpi.covariate = None;
    }
}

fn by_alternative(everyone: &Population, kpi: &Kpi) -> Option<Vec<Covariates>> {
    let covariate = kpi.covariates(everyone.ledger)?;
    let Some(units) = everyone.selection.units else {
        return Some(of_participants(everyone, &covariate));
    };
    let mut arms = vec![Covariates::default(); everyone.sizes.len()];
    let mut by_unit = vec![Moments::default(); units.count()];
    everyone.participants(|id, _| by_unit[units.of(id)].push(covariate(id)));
    for (unit, own) in by_unit.iter().enumerate().filter(|(_, own)| own.count > 0) {
        arms[units.first(unit).1.arm.index()].push(own.mean);
    }
    Some(arms)
}

/// By alternative.
pub(super) fn of_participants(
    population: &Population,
    covariate: &(impl Fn(u32) -> f64 + Sync),
) -> Vec<Covariates> {
    let ranges = population.by_range(|ids| {
        let mut columns = vec![Vec::new(); population.sizes.len()];
        population.participants_in(ids, |id, participant| {
            columns[participant.arm.index()].push(covariate(id));
        });
        let describe = |column: &Vec<f64>| Covariates {
            moments: Moments::of_slice(column),
            given: column.iter().filter(|&&value| value != 0.0).count() as u64,
        };
        columns.iter().map(describe).collect::<Vec<_>>()
    });
    let mut arms = vec![Covariates::default(); population.sizes.len()];
    for range in ranges {
        for (own, other) in arms.iter_mut().zip(range) {
            own.moments.merge(&other.moments);
            own.given += other.given;
        }
    }
    arms
}

fn differ_in_history(control: &Covariates, treatment: &Covariates) -> bool {
    let by_count = balance::of_shares(control.tally(), treatment.tally());
    by_count.min(balance::of_means(control.moments, treatment.moments)) < UNBALANCED_HISTORY_CHANCE
}

fn compare(control: &Covariates, treatment: &Covariates, arm: usize) -> Option<CovariateFault> {
    let by_count = balance::of_shares(control.tally(), treatment.tally());
    if control.given == 0 || treatment.given == 0 {
        let arm = if control.given == 0 { 0 } else { arm };
        return (by_count < MISSING_CHANCE).then_some(CovariateFault::Missing { arm });
    }
    let by_mean = balance::of_means(control.moments, treatment.moments);
    (by_count.min(by_mean) < UNBALANCED_CHANCE).then_some(CovariateFault::Unbalanced {
        arm,
        mean: treatment.moments.mean,
        control_mean: control.moments.mean,
    })
}
