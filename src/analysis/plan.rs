//! The planner: how many participants and days an experiment needs, before it starts.

use serde::Serialize;
use utoipa::{IntoParams, ToSchema};

use super::refusal::PlanRefusal;
use crate::model::definition::{Direction, Stopping, validate_margin};
use crate::model::{Invalid, limits};
use crate::stats::comparison::Kind;
use crate::stats::planning::{DEFAULT_POWER, Goal, gate_size, margin_contrast};

/// Past this a plan means only that the lift is too small to find.
const MOST_PARTICIPANTS: f64 = 1e15;

#[derive(Debug, Clone, Default, PartialEq, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PlanRequest {
    /// Control's conversion rate, such as 0.05. With `stddev`, its value per participant. Required without `kpi`.
    #[param(required = false)]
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
        let power = self.power.unwrap_or(DEFAULT_POWER);
        let primary_kpis = self.primary_kpis.unwrap_or(1);
        require((0.5..1.0).contains(&power), PlanRefusal::Power)?;
        let kpis_fit = (1..=limits::KPIS).contains(&(primary_kpis as usize));
        require(kpis_fit, PlanRefusal::PrimaryKpis)?;
        let has_traffic = self
            .daily_participants
            .is_none_or(|daily| is_positive(daily) && daily >= 0.01);
        require(has_traffic, PlanRefusal::DailyParticipants)?;
        let has_window = self
            .window_hours
            .is_none_or(|hours| hours > 0.0 && hours <= limits::WINDOW_HOURS);
        require(has_window, PlanRefusal::WindowHours)?;
        let (difference, variances) = self.contrast()?;
        let weights = &self.weights()?;
        let kind = if self.stddev.is_some() {
            Kind::Mean
        } else {
            Kind::Rate
        };
        let goal = Goal {
            kind,
            difference,
            variances,
            weights,
            primary_kpis,
            power,
        };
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
                require(is_positive(lift.abs()), PlanRefusal::Lift)?;
                Ok((self.baseline * lift, self.variances()?))
            }
            (None, Some(margin)) => {
                validate_margin("margin", margin)?;
                let harm = if self.direction == Some(Direction::Lower) {
                    margin
                } else {
                    -margin
                };
                Ok(margin_contrast(self.baseline, self.variances()?[0], harm))
            }
            (None, None) => Err(PlanRefusal::LiftMissing.into()),
            (Some(_), Some(_)) => Err(PlanRefusal::LiftAndMargin.into()),
        }
    }

    fn variances(&self) -> Result<[f64; 2], Invalid> {
        if let Some(stddev) = self.stddev {
            require(is_positive(stddev), PlanRefusal::Stddev)?;
            require(is_positive(self.baseline.abs()), PlanRefusal::BaselineValue)?;
            return Ok([stddev * stddev; 2]);
        }
        let is_rate = |rate: f64| rate > 0.0 && rate < 1.0;
        require(is_rate(self.baseline), PlanRefusal::BaselineRate)?;
        require(is_rate(self.treatment_mean()), PlanRefusal::LiftLeavesRates)?;
        Ok([self.baseline, self.treatment_mean()].map(|rate| rate * (1.0 - rate)))
    }

    fn weights(&self) -> Result<Vec<f64>, Invalid> {
        let given = self.weights.len();
        let count = self.alternatives.unwrap_or(given.max(2));
        require(
            (2..=limits::ALTERNATIVES).contains(&count),
            PlanRefusal::Alternatives,
        )?;
        require(given == 0 || given == count, PlanRefusal::WeightCount)?;
        require(
            self.weights.iter().copied().all(is_positive),
            PlanRefusal::WeightSize,
        )?;
        Ok(if given == 0 {
            vec![1.0; count]
        } else {
            self.weights.clone()
        })
    }

    /// No smaller than the gate allows, however large the effect.
    fn size(&self, for_power: f64, weights: &[f64]) -> Result<PlannedSize, Invalid> {
        let rates = self
            .stddev
            .is_none()
            .then(|| [self.baseline, self.treatment_mean()]);
        let participants = for_power.max(gate_size(rates, weights));
        let refusal = if self.margin.is_some() {
            PlanRefusal::MarginTooSmall
        } else {
            PlanRefusal::LiftTooSmall
        };
        require(
            for_power.is_finite() && participants <= MOST_PARTICIPANTS,
            refusal,
        )?;
        let waiting = (self.window_hours.unwrap_or(0.0) / 24.0).ceil();
        let days = self
            .daily_participants
            .map(|daily| ((participants / daily).ceil() + waiting) as u64);
        Ok(PlannedSize {
            participants: participants as u64,
            days,
        })
    }
}

fn is_positive(number: f64) -> bool {
    number > 0.0 && number <= limits::MAGNITUDE
}

fn require(holds: bool, refusal: PlanRefusal) -> Result<(), PlanRefusal> {
    if holds { Ok(()) } else { Err(refusal) }
}
