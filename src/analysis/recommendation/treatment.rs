//! What the primary KPIs and the guardrails say of one treatment, and whether that lets it ship.

use super::{Effect, Harm, Merit, Objection, Risk, RiskLimit};
use crate::analysis::warnings::Concern;
use crate::analysis::{AlternativeReport, KpiReport, Report, VersusControl};
use crate::model::definition::{Direction, Metric, Role};
use crate::model::name::AlternativeName;
use crate::stats::Interval;
use crate::stats::comparison::Verdict;
use crate::stats::finding::Margin;

/// One treatment's result on one KPI.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub kpi: &'a KpiReport,
    pub arm: usize,
    pub versus: &'a VersusControl,
}

pub struct Treatment<'a> {
    pub name: &'a AlternativeName,
    evidence: Vec<Evidence<'a>>,
}

impl<'a> Treatment<'a> {
    pub fn new(report: &'a Report, arm: usize) -> Self {
        let evidence = report
            .kpis
            .iter()
            .filter(|kpi| kpi.role != Role::Secondary)
            .filter_map(|kpi| {
                let versus = kpi.alternatives[arm]
                    .deciding(kpi.metric)
                    .versus_control
                    .as_ref()?;
                Some(Evidence { kpi, arm, versus })
            });
        Self {
            name: &report.alternatives[arm].name,
            evidence: evidence.collect(),
        }
    }

    /// On the primary KPIs and the guardrails.
    pub fn evidence(&self) -> impl Iterator<Item = Evidence<'a>> {
        self.evidence.iter().copied()
    }

    pub fn primaries(&self) -> impl Iterator<Item = Evidence<'a>> {
        self.evidence()
            .filter(|evidence| evidence.kpi.role == Role::Primary)
    }

    /// The primary KPIs on which it must improve: those without a margin.
    pub fn goals(&self) -> impl Iterator<Item = Evidence<'a>> {
        self.primaries()
            .filter(|evidence| evidence.kpi.margin.is_none())
    }

    pub fn wins(&self) -> impl Iterator<Item = Evidence<'a>> {
        self.goals()
            .filter(|evidence| evidence.versus.verdict == Verdict::Better)
    }

    /// Its first win or, where every primary KPI has a margin, the first of them once all are within it.
    pub fn merit(&self) -> Option<Merit> {
        let evidence = if self.goals().next().is_some() {
            self.wins().next()?
        } else if self
            .primaries()
            .all(|evidence| evidence.versus.margin == Some(Margin::Within))
        {
            self.primaries().next()?
        } else {
            return None;
        };
        Some(Merit(evidence.effect()))
    }

    /// Whether the primary KPIs ask for nothing more.
    pub fn leads(&self) -> bool {
        self.merit().is_some()
    }

    /// Whether it does a harm that more data is not expected to undo.
    pub fn is_ruled_out(&self) -> bool {
        self.evidence().any(Evidence::rules_out)
    }

    /// What keeps it from shipping, though it may not rule it out.
    pub fn doubts(&self) -> impl Iterator<Item = Evidence<'a>> {
        self.evidence()
            .filter(|evidence| evidence.doubt().is_some())
    }

    /// Why it is ruled out, or else why it is held back in spite of its lead.
    pub fn objection(&self) -> Option<Objection> {
        let harm = match self.evidence().find(|evidence| evidence.rules_out()) {
            Some(evidence) => Harm::Shown(evidence.effect()),
            None if self.leads() => self.evidence().find_map(Evidence::doubt)?,
            None => return None,
        };
        Some(Objection {
            treatment: self.name.clone(),
            merit: self.merit(),
            harm,
        })
    }
}

impl Evidence<'_> {
    fn effect(self) -> Effect {
        Effect {
            kpi: self.kpi.name.clone(),
            role: self.kpi.role,
            lift: self.versus.lift,
            margin: self.kpi.margin,
        }
    }

    /// Whether its result could come of a false lift of up to `shift` in figures per participant.
    pub fn may_be_due_to_shift(self, shift: f64) -> bool {
        let is_per_participant = matches!(
            self.kpi.metric,
            Metric::Rate | Metric::Value | Metric::Count
        );
        is_per_participant && self.may_be_due_to([shift.min(0.0), shift.max(0.0)])
    }

    /// Whether one of these false lifts could be all that is behind its verdict, or behind its standing
    /// against a margin.
    pub fn may_be_due_to(self, [least, most]: Interval) -> bool {
        let is_decided = match self.versus.margin {
            Some(margin) => margin != Margin::Undecided,
            None => matches!(self.versus.verdict, Verdict::Better | Verdict::Worse),
        };
        // The treatment's figure over control's, at which the decision turns.
        let turn = match (self.kpi.margin, self.kpi.direction) {
            (None, _) => 1.0,
            (Some(margin), Direction::Lower) => 1.0 + margin,
            (Some(margin), _) => 1.0 - margin,
        };
        let [low, high] = self.versus.deciding.lifts();
        let reaches = 1.0 + low <= turn * (1.0 + most) && turn * (1.0 + least) <= 1.0 + high;
        is_decided && reaches && !self.kpi.tracking_checked
    }

    /// Whether it passes as not worse, but would be worse without one of these false lifts.
    pub fn may_hide_harm(self, [least, most]: Interval) -> bool {
        let [low, high] = self.versus.deciding.lifts();
        let would_be_worse = if self.kpi.direction == Direction::Lower {
            low > least
        } else {
            high < most
        };
        would_be_worse && self.kpi.margin.is_none() && !self.kpi.tracking_checked
    }

    fn rules_out(self) -> bool {
        match self.versus.margin {
            Some(margin) => margin == Margin::Beyond,
            None => self.versus.verdict == Verdict::Worse,
        }
    }

    fn doubt(self) -> Option<Harm> {
        if let Some(sway) = self.versus.sway.filter(|sway| sway.hides_harm) {
            let effect = Effect {
                lift: sway.lift_without,
                ..self.effect()
            };
            return Some(Harm::BehindOutliers {
                effect,
                outliers: sway.outliers,
            });
        }
        if self.is_awaited() {
            return Some(Harm::Awaited(self.effect()));
        }
        let is_doubtful = match self.versus.margin {
            Some(margin) => margin != Margin::Within,
            None if self.kpi.role == Role::Guardrail => self.versus.looks_harmed,
            // Too little data for any test must not let a primary KPI pass as not worse.
            None => self.versus.looks_harmed && self.versus.deciding.p_value.is_none(),
        };
        is_doubtful.then(|| Harm::Suspected(self.effect()))
    }

    /// It has too little data for the normal tests, and most of its participants' windows are still open.
    fn is_awaited(self) -> bool {
        self.kpi.open_windows > self.kpi.participants()
            && self.versus.verdict == Verdict::Undecided
            && self.versus.gate_growth.is_none_or(|times| times > 1.0)
    }

    /// It has no conversion or no denominator in any alternative, and the team has not said that this is real.
    pub fn is_silent(self) -> bool {
        let has_nothing = |arm: &AlternativeReport| {
            arm.converters == 0 || arm.deciding(self.kpi.metric).estimate.is_none()
        };
        !self.kpi.tracking_checked
            && !self.is_awaited()
            && self.kpi.alternatives.iter().all(has_nothing)
    }

    /// A silent KPI favours no alternative, so it raises no blocking warning. But nothing ships on it.
    pub fn tracking_fault(self) -> Option<Concern> {
        self.is_silent().then(|| Concern::Unmeasured {
            kpi: self.kpi.name.clone(),
            role: self.kpi.role,
        })
    }

    pub fn gain(self) -> f64 {
        let difference = self.versus.difference.unwrap_or(0.0);
        if self.kpi.direction == Direction::Lower {
            -difference
        } else {
            difference
        }
    }

    /// For a guardrail that is not known to be better, the worst that the data still allow.
    pub fn remaining_risk(self) -> Option<Risk> {
        if self.kpi.role != Role::Guardrail || self.versus.verdict == Verdict::Better {
            return None;
        }
        let lower_is_better = self.kpi.direction == Direction::Lower;
        let worst = |[low, high]: Interval| if lower_is_better { high } else { -low };
        let test = self.versus.deciding;
        let limit = match (test.lift_interval, test.interval) {
            // An interval that allows the loss of everything has ruled out nothing.
            (Some(lifts), _) if !lower_is_better && worst(lifts) >= 1.0 => RiskLimit::Unknown,
            (Some(lifts), _) => RiskLimit::Relative(worst(lifts)),
            (None, Some(differences)) if self.kpi.metric == Metric::Rate => {
                RiskLimit::Absolute(worst(differences))
            }
            _ => RiskLimit::Unknown,
        };
        Some(Risk {
            guardrail: self.kpi.name.clone(),
            limit,
        })
    }
}
