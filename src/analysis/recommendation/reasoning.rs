//! Why a recommendation is what it is, with the figures that its message needs.

use crate::analysis::warnings::Concern;
use crate::model::definition::Role;
use crate::model::name::{AlternativeName, KpiName};
use crate::model::time::Day;

#[derive(Debug, Clone, PartialEq)]
pub struct Reasoning {
    pub conclusion: Conclusion,
    /// The team's choice, which may go against it.
    pub winner: Option<AlternativeName>,
    /// What may have swayed the results, though no data can show that it did.
    pub doubt: Option<Concern>,
}

/// What the results say.
#[derive(Debug, Clone, PartialEq)]
pub enum Conclusion {
    Ship {
        treatment: AlternativeName,
        merit: Merit,
        risks: Vec<Risk>,
    },
    KeepControl {
        control: AlternativeName,
        grounds: ControlGrounds,
    },
    KeepRunning {
        traffic: Inflow,
        grounds: RunningGrounds,
        wait: Option<Wait>,
    },
    FixSetup(Concern),
}

impl Conclusion {
    /// The one to ship, or the control to keep.
    pub fn alternative(&self) -> Option<&AlternativeName> {
        match self {
            Self::Ship { treatment, .. } => Some(treatment),
            Self::KeepControl { control, .. } => Some(control),
            Self::KeepRunning { .. } | Self::FixSetup(_) => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum ControlGrounds {
    Objection(Objection),
    AllWorse,
    Finished(Aim),
}

#[derive(Debug, Clone, PartialEq)]
pub enum RunningGrounds {
    HeldBack(Objection),
    NoParticipants,
    NoConversions,
    /// A fixed-horizon test has yet to take its one look.
    TooEarly,
    NotYet(Aim),
}

/// Whether the participants that are still needed are coming.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Inflow {
    Flowing,
    NotStarted,
    Paused,
}

/// What the primary KPIs ask of a treatment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Aim {
    Better,
    WithinMargin,
}

/// A treatment's lift on one KPI.
#[derive(Debug, Clone, PartialEq)]
pub struct Effect {
    pub kpi: KpiName,
    pub role: Role,
    pub lift: Option<f64>,
    pub margin: Option<f64>,
}

/// What speaks for a treatment: it is within the KPI's margin or, without one, better.
#[derive(Debug, Clone, PartialEq)]
pub struct Merit(pub Effect);

/// Why a treatment is ruled out, or held back in spite of its merit.
#[derive(Debug, Clone, PartialEq)]
pub struct Objection {
    pub treatment: AlternativeName,
    pub merit: Option<Merit>,
    pub harm: Harm,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Harm {
    /// Beyond chance, and past the KPI's margin if it has one.
    Shown(Effect),
    Suspected(Effect),
    /// Too few participants' windows have closed to show any.
    Awaited(Effect),
    /// The lift is that without the outliers.
    BehindOutliers {
        effect: Effect,
        outliers: usize,
    },
}

/// The worst that a guardrail still allows of a treatment that ships.
#[derive(Debug, Clone, PartialEq)]
pub struct Risk {
    pub guardrail: KpiName,
    pub limit: RiskLimit,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RiskLimit {
    /// As a share of control's figure.
    Relative(f64),
    /// As a difference between two rates.
    Absolute(f64),
    Unknown,
}

/// How many more participants and days it takes, and for what.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Wait {
    /// 0 while a plan only waits for conversions.
    pub participants: u64,
    pub days: Option<u64>,
    pub purpose: Purpose,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Reaching the planned size.
    Plan,
    /// Giving the last participants their time to convert.
    Conversions { until: Day },
    /// Letting the windows close of participants who have already come.
    Windows { until: Day },
    /// Having enough data for the normal tests.
    Gate,
    /// Ruling out a harm of this size.
    Margin(f64),
    /// Confirming the difference so far, which is this share of control's figure.
    Difference { lift: Option<f64> },
}
