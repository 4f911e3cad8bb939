//! Why a question cannot be answered as it was asked. Each becomes an [`Invalid`](crate::model::Invalid).

use crate::model::name::KpiName;

#[derive(Debug, Clone, PartialEq)]
pub enum Refusal {
    /// A KPI without conversions or settings is most likely misspelled.
    UnknownKpi {
        parameter: String,
        name: KpiName,
        known: Vec<KpiName>,
    },
    /// A result is one KPI in one alternative of one group.
    TooManyResults {
        results: usize,
        most: usize,
    },
    TooManyCohorts {
        cohorts: usize,
        most: usize,
    },
    TooManySeriesRows {
        most: usize,
    },
    /// No tracked event gives a baseline its people.
    NobodySeen {
        among: Option<KpiName>,
    },
    /// Those who did not convert left no event, so their number is unknown.
    OnlyConvertersSeen {
        event: KpiName,
    },
    NoBaseline {
        kpi: KpiName,
    },
}

/// What is wrong with a request to the planner.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PlanRefusal {
    Power,
    PrimaryKpis,
    DailyParticipants,
    WindowHours,
    Lift,
    LiftMissing,
    LiftAndMargin,
    LiftLeavesRates,
    LiftTooSmall,
    MarginTooSmall,
    Stddev,
    BaselineValue,
    BaselineRate,
    Alternatives,
    WeightCount,
    WeightSize,
}
