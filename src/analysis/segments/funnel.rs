//! How many participants are left after each of a series of KPIs.

use roaring::RoaringBitmap;
use serde::Serialize;
use utoipa::ToSchema;

use crate::analysis::judge::Judge;
use crate::analysis::population::Population;
use crate::analysis::roster::find;
use crate::analysis::{Estimate, Study, Warning, outcomes};
use crate::model::Invalid;
use crate::model::definition::Metric;
use crate::model::name::{AlternativeName, ExperimentName, KpiName};

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Funnel {
    pub experiment: ExperimentName,
    /// It covers only some participants, so its comparisons are hints and not verdicts.
    pub exploratory: bool,
    /// Everyone, before the first step. Control first.
    pub alternatives: Vec<FunnelEntry>,
    pub steps: Vec<FunnelStep>,
    /// The whole experiment's.
    pub warnings: Vec<Warning>,
}

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct FunnelEntry {
    pub name: AlternativeName,
    pub participants: u64,
    /// Its steps end with its stop, and are compared with control's until then.
    #[serde(skip)]
    pub is_stopped: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct FunnelStep {
    pub kpi: KpiName,
    /// Control first.
    pub alternatives: Vec<FunnelRemainder>,
}

/// One alternative after one step.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct FunnelRemainder {
    pub name: AlternativeName,
    /// Those who converted on this step's KPI and on every earlier one, in any order.
    pub participants: u64,
    /// As a share of those left after the step before. It is not tested, since the treatment may have
    /// changed who got that far.
    pub continued: Option<f64>,
    /// As a share of all the alternative's participants.
    pub rate: Estimate,
}

/// The steps are the KPIs of the study's slice.
pub fn funnel(study: &Study, members: Option<&RoaringBitmap>) -> Result<Funnel, Invalid> {
    let experiment = study.experiment;
    let mut population = study.population(members);
    let judge = study.judge(&population);
    // Every step is a share of the same participants, so all wait for the last window to close.
    if let Some(latest) = study.kpis().filter_map(|kpi| kpi.exposed_by).min() {
        population = population.within(population.selection.cutoff.exposed_by(latest));
    }
    let name = |arm: usize| experiment.definition.alternatives[arm].name.clone();
    let mut sizes = population.sizes.clone();
    let mut steps = funnel_steps(study, &population, &judge)?;
    for ending in &study.endings {
        let then = study.until_stop(&population, ending, study.kpis());
        for (step, mut at_stop) in steps.iter_mut().zip(funnel_steps(study, &then, &judge)?) {
            step.alternatives[ending.arm] = at_stop.alternatives.swap_remove(ending.arm);
        }
        sizes[ending.arm] = then.sizes[ending.arm];
    }
    let entries = sizes.iter().enumerate();
    let alternatives = entries.map(|(arm, &participants)| FunnelEntry {
        name: name(arm),
        participants,
        is_stopped: study.endings.iter().any(|ending| ending.arm == arm),
    });
    Ok(Funnel {
        experiment: experiment.name().clone(),
        exploratory: study.slice.is_exploratory(),
        alternatives: alternatives.collect(),
        steps,
        warnings: study.alarms().to_vec(),
    })
}

fn funnel_steps(
    study: &Study,
    population: &Population,
    judge: &Judge,
) -> Result<Vec<FunnelStep>, Invalid> {
    // Those who have taken every step so far. Before the first, that is everyone.
    let mut left: Option<RoaringBitmap> = None;
    let mut before = population.sizes.clone();
    let mut steps = Vec::new();
    for step in &study.slice.kpis {
        let kpi = find(&study.roster, "step", step)?;
        let mut ids = RoaringBitmap::new();
        let mut by_arm = vec![Vec::new(); before.len()];
        population.converters(kpi, |id, participant, _| {
            if left.as_ref().is_none_or(|left| left.contains(id)) {
                ids.insert(id);
                by_arm[participant.arm.index()].push(id);
            }
        });
        let after: Vec<u64> = by_arm.iter().map(|ids| ids.len() as u64).collect();
        let rates = outcomes::rates(population, &by_arm);
        let rates = judge.estimates(judge.kind(Metric::Rate), kpi.direction, None, &rates);
        let remainder = |(arm, rate): (usize, Estimate)| FunnelRemainder {
            name: study.experiment.definition.alternatives[arm].name.clone(),
            participants: after[arm],
            continued: (before[arm] > 0).then(|| after[arm] as f64 / before[arm] as f64),
            rate,
        };
        steps.push(FunnelStep {
            kpi: step.clone(),
            alternatives: rates.into_iter().enumerate().map(remainder).collect(),
        });
        left = Some(ids);
        before = after;
    }
    Ok(steps)
}
