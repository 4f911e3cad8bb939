//! What the primary KPIs and the guardrails say of one treatment, and whether that lets it ship.

use super::document::{KpiReport, Report, VersusControl};
use super::words::{lift, percent, points};
use crate::model::definition::{Direction, Metric, Role};
use crate::model::name::AlternativeName;
use crate::stats::comparison::{Margin, Verdict};

/// One treatment's result on one KPI.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub kpi: &'a KpiReport,
    pub arm: usize,
    pub versus: &'a VersusControl,
}

pub struct Treatment<'a> {
    pub name: &'a AlternativeName,
    /// On the primary KPIs and the guardrails.
    pub evidence: Vec<Evidence<'a>>,
}

impl<'a> Treatment<'a> {
    pub fn new(report: &'a Report, arm: usize) -> Self {
        let evidence = report.kpis.iter().filter(|kpi| kpi.role != Role::Secondary).filter_map(|kpi| {
            let versus = kpi.alternatives[arm].deciding(kpi.metric).versus_control.as_ref()?;
            Some(Evidence { kpi, arm, versus })
        });
        Self { name: &report.alternatives[arm].name, evidence: evidence.collect() }
    }

    pub fn primaries(&self) -> impl Iterator<Item = Evidence<'a>> {
        self.evidence.iter().copied().filter(|evidence| evidence.kpi.role == Role::Primary)
    }

    /// The primary KPIs on which it must improve: those without a margin.
    pub fn goals(&self) -> impl Iterator<Item = Evidence<'a>> {
        self.primaries().filter(|evidence| evidence.kpi.margin.is_none())
    }

    pub fn wins(&self) -> impl Iterator<Item = Evidence<'a>> {
        self.goals().filter(|evidence| evidence.versus.verdict == Verdict::Better)
    }

    /// Whether the primary KPIs ask for nothing more.
    pub fn leads(&self) -> bool {
        if self.goals().next().is_some() {
            return self.wins().next().is_some();
        }
        self.primaries().next().is_some() && !self.primaries().any(Evidence::holds_back)
    }

    /// A harm that more data is not expected to undo.
    pub fn harm(&self) -> Option<Evidence<'a>> {
        self.evidence.iter().copied().find(|evidence| evidence.rules_out())
    }

    /// The doubts that keep it from shipping, though they do not rule it out.
    pub fn doubts(&self) -> impl Iterator<Item = Evidence<'a>> {
        self.evidence.iter().copied().filter(|evidence| evidence.holds_back())
    }

    /// `better than control on “purchase” (+12.3%)`, or the same of a margin.
    pub fn merit(&self) -> Option<String> {
        if let Some(win) = self.wins().next() {
            return Some(format!("better than control on {}", win.describe()));
        }
        let first = self.primaries().next().filter(|_| self.leads())?;
        Some(format!(
            "no more than {} worse than control on {}",
            percent(first.kpi.margin?),
            first.describe()
        ))
    }

    /// Why it is ruled out, or else why it is held back in spite of its lead.
    pub fn objection(&self) -> Option<String> {
        let fault = match self.harm() {
            Some(harm) => harm.describe_harm(),
            None => self.doubts().next().filter(|_| self.leads())?.describe_doubt(),
        };
        Some(match self.merit() {
            Some(merit) => format!("“{}” is {merit}, but {fault}", self.name),
            None => format!("“{}” {fault}", self.name),
        })
    }
}

impl Evidence<'_> {
    fn rules_out(self) -> bool {
        match self.versus.margin {
            Some(margin) => margin == Margin::Beyond,
            None => self.versus.verdict == Verdict::Worse,
        }
    }

    fn holds_back(self) -> bool {
        match self.versus.margin {
            Some(margin) => margin != Margin::Within,
            None => self.kpi.role == Role::Guardrail && self.versus.looks_harmed,
        }
    }

    /// Nobody has converted on it in any alternative, and the team has not said that this is real.
    pub fn is_silent(self) -> bool {
        !self.kpi.tracking_checked && self.kpi.alternatives.iter().all(|arm| arm.converters == 0)
    }

    pub fn gain(self) -> f64 {
        let difference = self.versus.difference.unwrap_or(0.0);
        if self.kpi.direction == Direction::Lower { -difference } else { difference }
    }

    fn subject(self) -> String {
        let role = if self.kpi.role == Role::Guardrail { "the guardrail " } else { "" };
        format!("{role}“{}”", self.kpi.name)
    }

    /// `“purchase” (+12.3%)`.
    fn describe(self) -> String {
        self.subject() + &self.versus.lift.map(|own| format!(" ({})", lift(own))).unwrap_or_default()
    }

    fn describe_harm(self) -> String {
        match self.kpi.margin {
            Some(margin) => format!("is more than {} worse on {}", percent(margin), self.describe()),
            None => format!("is worse on {}", self.describe()),
        }
    }

    fn describe_doubt(self) -> String {
        match self.kpi.margin {
            Some(margin) => format!("may be more than {} worse on {}", percent(margin), self.describe()),
            None => format!("looks worse on {}", self.describe()),
        }
    }

    /// For a guardrail that is not known to be better, the worst that the data still allow.
    pub fn remaining_risk(self) -> Option<String> {
        if self.kpi.role != Role::Guardrail || self.versus.verdict == Verdict::Better {
            return None;
        }
        let worst = |[low, high]: [f64; 2]| if self.kpi.direction == Direction::Lower { high } else { -low };
        let test = self.versus.deciding;
        let harm = match (test.lift_interval, test.interval) {
            (Some(lifts), _) => percent(worst(lifts)),
            (None, Some(differences)) if self.kpi.metric == Metric::Rate => points(worst(differences)),
            _ => {
                return Some(format!(
                    "The guardrail “{}” has too little data to rule out any harm.",
                    self.kpi.name
                ));
            }
        };
        Some(format!("The guardrail “{}” may still be up to {harm} worse.", self.kpi.name))
    }
}
