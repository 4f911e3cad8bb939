//! The planner: how many participants and days an experiment needs, before it starts.

use serde::Serialize;
use utoipa::{IntoParams, ToSchema};

use crate::model::definition::{Direction, Stopping, require, validate_margin};
use crate::model::{Invalid, limits};
use crate::stats::comparison::Kind;
use crate::stats::planning::{DEFAULT_POWER, Goal, gate_size, margin_contrast};

/// Past this a plan means only that the lift is too small to find.
const MOST_PARTICIPANTS: f64 = 1e15;

#[derive(Debug, Clone, Default, PartialEq, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PlanRequest {
    /// Control's conversion rate, such as 0.05. With `stddev`, its value per participant.
    pub baseline: f64,
    /// The smallest relative change worth finding: 0.1 is +10%, and -0.1 a drop of 10%.
    pub lift: Option<f64>,
    /// In place of `lift`, the relative harm to rule out if the treatment changes nothing, such as 0.01.
    pub margin: Option<f64>,
    /// With `margin`, which way is better. `higher` by default.
    #[param(inline, nullable = false)]
    pub direction: Option<Direction>,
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
    /// How long people take to convert: the window to give the KPI, which every duration includes.
    pub window_hours: Option<f64>,
    /// Which size becomes `planned_size`. `planned` by default.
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
    /// For looking at any time up to this size, and then taking a final test.
    pub planned: PlannedSize,
    /// For looking at any time, without an end. A real effect is usually found well before this size.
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
        let has_window = self.window_hours.is_none_or(|hours| hours > 0.0 && hours <= limits::WINDOW_HOURS);
        require(has_window, "window_hours", "must be above 0 and at most ten years")?;
        let (difference, variances) = self.contrast()?;
        let weights = &self.weights()?;
        let kind = if self.stddev.is_some() { Kind::Mean } else { Kind::Rate };
        let goal = Goal { kind, difference, variances, weights, primary_kpis, power };
        let planned = self.size(goal.planned_size(), weights)?;
        let sequential = self.size(goal.sequential_size(), weights)?;
        let fixed = self.size(goal.fixed_size(), weights)?;
        let stopping = self.stopping.unwrap_or(Stopping::Planned);
        let planned_size = match stopping {
            Stopping::Planned => planned.participants,
            Stopping::Sequential => sequential.participants,
            Stopping::Fixed => fixed.participants,
        };
        Ok(Plan {
            planned_size,
            stopping,
            comparisons: goal.comparisons(),
            power,
            planned,
            sequential,
            fixed,
        })
    }

    fn treatment_mean(&self) -> f64 {
        self.baseline * (1.0 + self.lift.unwrap_or(0.0))
    }

    /// The difference to find, and the variances of control and the treatment.
    fn contrast(&self) -> Result<(f64, [f64; 2]), Invalid> {
        match (self.lift, self.margin) {
            (Some(lift), None) => {
                require(
                    is_positive(lift.abs()),
                    "lift",
                    "must be a share other than 0, such as 0.1 for +10%",
                )?;
                Ok((self.baseline * lift, self.variances()?))
            }
            (None, Some(margin)) => {
                validate_margin("margin", margin)?;
                let harm = if self.direction == Some(Direction::Lower) { margin } else { -margin };
                Ok(margin_contrast(self.baseline, self.variances()?[0], harm))
            }
            (None, None) => Err(Invalid::new("lift", "is required, unless `margin` is given")),
            (Some(_), Some(_)) => Err(Invalid::new("margin", "takes the place of `lift`; give only one")),
        }
    }

    fn variances(&self) -> Result<[f64; 2], Invalid> {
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
        let parameter = if self.margin.is_some() { "margin" } else { "lift" };
        require(for_power.is_finite() && participants <= MOST_PARTICIPANTS, parameter, detail)?;
        let waiting = (self.window_hours.unwrap_or(0.0) / 24.0).ceil();
        let days = self.daily_participants.map(|daily| ((participants / daily).ceil() + waiting) as u64);
        Ok(PlannedSize { participants: participants as u64, days })
    }
}

fn is_positive(number: f64) -> bool {
    number > 0.0 && number <= limits::MAGNITUDE
}
