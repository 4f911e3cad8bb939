//! How long converters take from first exposure to first conversion.

use roaring::RoaringBitmap;
use serde::Serialize;
use utoipa::ToSchema;

use crate::analysis::ledger::{Participant, Row};
use crate::analysis::population::Population;
use crate::analysis::roster::Kpi;
use crate::analysis::{Study, Warning};
use crate::model::fact::Arm;
use crate::model::name::{AlternativeName, ExperimentName, KpiName};
use crate::stats::quantile::Ranking;

const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;
/// Where each bin but the first starts.
const EDGES: [u64; 10] = [
    60,
    600,
    HOUR,
    6 * HOUR,
    DAY,
    2 * DAY,
    4 * DAY,
    7 * DAY,
    14 * DAY,
    30 * DAY,
];

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Delays {
    pub experiment: ExperimentName,
    /// It covers only some participants.
    pub exploratory: bool,
    pub kpis: Vec<KpiDelays>,
    /// The whole experiment's.
    pub warnings: Vec<Warning>,
}

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct KpiDelays {
    pub name: KpiName,
    /// Some events have a date but no time. Their delays are whole days, so no bin is shorter than one.
    pub whole_days: bool,
    /// Control first.
    pub alternatives: Vec<AlternativeDelays>,
}

/// It describes, and does not decide: the treatment may have changed who converts.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct AlternativeDelays {
    pub name: AlternativeName,
    pub converters: u64,
    /// Converters without a delay: their events are undated.
    pub untimed: u64,
    pub median_seconds: Option<f64>,
    /// Nine in ten converted within it.
    pub p90_seconds: Option<f64>,
    /// The same bins for every alternative, shortest first.
    pub bins: Vec<DelayBin>,
}

/// Delays from `low_seconds` up to but not including `high_seconds`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
pub struct DelayBin {
    pub low_seconds: u64,
    /// Null in the last bin.
    pub high_seconds: Option<u64>,
    pub converters: u64,
}

fn kpi_delays(study: &Study, population: &Population, kpi: &Kpi) -> KpiDelays {
    let definition = &study.experiment.definition;
    let mut arms = vec![(Vec::new(), 0); population.sizes.len()];
    let mut whole_days = false;
    let mut add = |participant: Participant, rows: &[Row]| {
        let (delays, untimed) = &mut arms[participant.arm.index()];
        let timed = rows.iter().filter_map(|row| {
            Some((
                u64::try_from(row.delay(participant.exposure)?).ok()?,
                row.moment.second().is_none(),
            ))
        });
        match timed.min() {
            Some((delay, date_only)) => {
                whole_days |= date_only || participant.exposure.second().is_none();
                delays.push(delay);
            }
            None => *untimed += 1,
        }
    };
    let is_stopped = |arm: Arm| study.endings.iter().any(|ending| ending.arm == arm.index());
    population.converters(kpi, |_, participant, rows| {
        if !is_stopped(participant.arm) {
            add(participant, rows);
        }
    });
    for ending in &study.endings {
        let then = study.until_stop(population, ending, [kpi]);
        then.converters(kpi, |_, participant, rows| {
            if participant.arm == ending.stop.arm {
                add(participant, rows);
            }
        });
    }
    let edges: Vec<u64> = EDGES
        .into_iter()
        .filter(|&edge| edge >= DAY || !whole_days)
        .collect();
    let alternatives =
        arms.into_iter()
            .zip(&definition.alternatives)
            .map(|((delays, untimed), alternative)| {
                let timed = delays.len() as u64;
                let mut ranking =
                    Ranking::new(delays.iter().map(|&delay| delay as f64).collect(), timed);
                AlternativeDelays {
                    name: alternative.name.clone(),
                    converters: timed + untimed,
                    untimed,
                    median_seconds: ranking.quantile(0.5).map(|quantile| quantile.estimate),
                    p90_seconds: ranking.quantile(0.9).map(|quantile| quantile.estimate),
                    bins: bins(&edges, &delays),
                }
            });
    KpiDelays {
        name: kpi.name.clone(),
        whole_days,
        alternatives: alternatives.collect(),
    }
}

fn bins(edges: &[u64], delays: &[u64]) -> Vec<DelayBin> {
    let lows = std::iter::once(&0).chain(edges).enumerate();
    let mut bins: Vec<_> = lows
        .map(|(index, &low)| DelayBin {
            low_seconds: low,
            high_seconds: edges.get(index).copied(),
            converters: 0,
        })
        .collect();
    for delay in delays {
        bins[edges.partition_point(|edge| edge <= delay)].converters += 1;
    }
    bins
}

pub fn delays(study: &Study, members: Option<&RoaringBitmap>) -> Delays {
    let definition = &study.experiment.definition;
    let population = study.population(members);
    Delays {
        experiment: definition.name.clone(),
        exploratory: study.slice.is_exploratory(),
        kpis: study
            .kpis()
            .map(|kpi| kpi_delays(study, &population.counted(kpi), kpi))
            .collect(),
        warnings: study.alarms().to_vec(),
    }
}
