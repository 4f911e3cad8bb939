//! The planner: how many participants and days an experiment needs, before it starts.

use serde::Serialize;
use utoipa::{IntoParams, ToSchema};

use crate::model::definition::{Stopping, require};
use crate::model::{Invalid, limits};
use crate::stats::planning::{DEFAULT_POWER, Goal, gate_size};

/// Past this a plan means only that the lift is too small to find.
const MOST_PARTICIPANTS: f64 = 1e15;

#[derive(Debug, Clone, PartialEq, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PlanRequest {
    /// Control's conversion rate, such as 0.05. With `stddev`, its value per participant.
    pub baseline: f64,
    /// The smallest relative change worth finding: 0.1 is +10%, and -0.1 a drop of 10%.
    pub lift: f64,
    /// For a KPI judged on value: the standard deviation between participants, counting those who do
    /// not convert as 0.
    pub stddev: Option<f64>,
    /// How many alternatives, control included. 2 by default.
    pub alternatives: Option<usize>,
    /// One for each alternative, control first. Equal by default.
    #[param(required = false)]
    pub weights: Vec<f64>,
    /// How many KPIs are primary. 1 by default.
    pub primary_kpis: Option<u32>,
    /// The chance of finding the lift if it is real. 0.8 by default.
    pub power: Option<f64>,
    /// New participants a day, all alternatives together. Without it there are no durations.
    pub daily_participants: Option<f64>,
    /// Which size becomes `planned_size`. `sequential` by default.
    #[param(inline, nullable = false)]
    pub stopping: Option<Stopping>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, ToSchema)]
pub struct Plan {
    /// The size for `stopping`, to store as the experiment's `planned_size`.
    pub planned_size: u64,
    pub stopping: Stopping,
    /// Treatments times primary KPIs.
    pub comparisons: u32,
    pub power: f64,
    /// For looking at any time. A real effect is usually found well before this size.
    pub sequential: PlannedSize,
    /// For looking once, at the end.
    pub fixed: PlannedSize,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, ToSchema)]
pub struct PlannedSize {
    /// All alternatives together.
    pub participants: u64,
    /// Null without `daily_participants`.
    pub days: Option<u64>,
}

impl PlanRequest {
    pub fn plan(&self) -> Result<Plan, Invalid> {
        let (power, primary_kpis) = (self.power.unwrap_or(DEFAULT_POWER), self.primary_kpis.unwrap_or(1));
        require((0.5..1.0).contains(&power), "power", "must be at least 0.5 and below 1, such as 0.8")?;
        let kpis_fit = (1..=limits::KPIS).contains(&(primary_kpis as usize));
        require(kpis_fit, "primary_kpis", &format!("must be from 1 to {}", limits::KPIS))?;
        let has_traffic = self.daily_participants.is_none_or(|daily| is_positive(daily) && daily >= 0.01);
        require(has_traffic, "daily_participants", "must be from 0.01 to 1e15")?;
        let (variances, weights) = (self.variances()?, &self.weights()?);
        let goal = Goal { difference: self.baseline * self.lift, variances, weights, primary_kpis, power };
        let sequential = self.size(goal.sequential_size(), weights)?;
        let fixed = self.size(goal.fixed_size(), weights)?;
        let stopping = self.stopping.unwrap_or_default();
        let planned_size = if stopping == Stopping::Fixed { fixed } else { sequential }.participants;
        Ok(Plan { planned_size, stopping, comparisons: goal.comparisons(), power, sequential, fixed })
    }

    fn treatment_mean(&self) -> f64 {
        self.baseline * (1.0 + self.lift)
    }

    fn variances(&self) -> Result<[f64; 2], Invalid> {
        require(is_positive(self.lift.abs()), "lift", "must be a share other than 0, such as 0.1 for +10%")?;
        if let Some(stddev) = self.stddev {
            require(is_positive(stddev), "stddev", "must be above 0 and at most 1e15")?;
            require(is_positive(self.baseline.abs()), "baseline", "must not be 0, or beyond 1e15 in size")?;
            return Ok([stddev * stddev; 2]);
        }
        let is_rate = |rate: f64| rate > 0.0 && rate < 1.0;
        let detail = "must be a rate between 0 and 1, such as 0.05; for a value, give `stddev` too";
        require(is_rate(self.baseline), "baseline", detail)?;
        require(is_rate(self.treatment_mean()), "lift", "must leave the rate between 0 and 1; 0.1 is +10%")?;
        Ok([self.baseline, self.treatment_mean()].map(|rate| rate * (1.0 - rate)))
    }

    fn weights(&self) -> Result<Vec<f64>, Invalid> {
        let given = self.weights.len();
        let count = self.alternatives.unwrap_or(given.max(2));
        let detail = format!("must be from 2 to {}", limits::ALTERNATIVES);
        require((2..=limits::ALTERNATIVES).contains(&count), "alternatives", &detail)?;
        require(given == 0 || given == count, "weights", "give one for every alternative, or none")?;
        require(
            self.weights.iter().copied().all(is_positive),
            "weights",
            "must be above 0 and at most 1e15",
        )?;
        Ok(if given == 0 { vec![1.0; count] } else { self.weights.clone() })
    }

    /// No smaller than the gate allows, however large the effect.
    fn size(&self, for_power: f64, weights: &[f64]) -> Result<PlannedSize, Invalid> {
        let rates = self.stddev.is_none().then(|| [self.baseline, self.treatment_mean()]);
        let participants = for_power.max(gate_size(rates, weights));
        let detail = "is too small to find at this baseline and split, with any number of participants";
        require(for_power.is_finite() && participants <= MOST_PARTICIPANTS, "lift", detail)?;
        let days = self.daily_participants.map(|daily| (participants / daily).ceil() as u64);
        Ok(PlannedSize { participants: participants as u64, days })
    }
}

fn is_positive(number: f64) -> bool {
    number > 0.0 && number <= limits::MAGNITUDE
}
