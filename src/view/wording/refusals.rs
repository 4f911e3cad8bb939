//! The parameter to blame for each refused question, and what to send instead.

use crate::analysis::refusal::{PlanRefusal, Refusal};
use crate::model::{Invalid, limits};
use crate::view::words::count;

impl From<Refusal> for Invalid {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::UnknownKpi {
                parameter,
                name,
                known,
            } => {
                let known: Vec<&str> = known.iter().map(|name| &**name).collect();
                let known = if known.is_empty() {
                    "no KPI".into()
                } else {
                    known.join(", ")
                };
                Self::new(
                    &parameter,
                    format!(
                        "no KPI is called {name}, and a tracked event needs one; this experiment has {known}"
                    ),
                )
            }
            Refusal::TooManyResults { results, most } => {
                let detail = format!(
                    "there would be {} results, one for each group, KPI and alternative, \
                     and {} is the most; name fewer KPIs or days",
                    count(results as u64),
                    count(most as u64)
                );
                Self::new("kpi", detail)
            }
            Refusal::TooManyCohorts { cohorts, most } => {
                let detail = format!(
                    "there would be {cohorts} cohorts, and {most} is the most; \
                     choose a longer period, or fewer days"
                );
                Self::new("period", detail)
            }
            Refusal::NobodySeen { among: Some(event) } => Self::new(
                "among",
                format!("nobody has a tracked event “{event}” in the last 28 days"),
            ),
            Refusal::NobodySeen { among: None } => Self::new(
                "kpi",
                "no event was tracked in the last 28 days, so give the baseline yourself",
            ),
            Refusal::OnlyConvertersSeen { event } => {
                let detail = format!(
                    "everyone with a tracked event has “{event}”, so nothing tells how many people do not; \
                     track an event that all visitors have, or give the baseline yourself"
                );
                Self::new("kpi", detail)
            }
            Refusal::NoBaseline { kpi } => {
                let detail = format!(
                    "the events of the last 28 days are too few to measure “{kpi}”; \
                     check its spelling, or give the baseline yourself"
                );
                Self::new("kpi", detail)
            }
            Refusal::TooManySeriesRows { most } => {
                let detail = format!(
                    "the series would have over {} rows; choose a longer period, fewer days or fewer KPIs",
                    count(most as u64)
                );
                Self::new("period", detail)
            }
        }
    }
}

impl From<PlanRefusal> for Invalid {
    fn from(refusal: PlanRefusal) -> Self {
        use PlanRefusal::*;
        const POSITIVE: &str = "must be above 0 and at most 1e15";
        const TOO_SMALL: &str =
            "is too small to find at this baseline and split, with any number of participants";
        match refusal {
            Power => Self::new("power", "must be at least 0.5 and below 1, such as 0.8"),
            PrimaryKpis => Self::new(
                "primary_kpis",
                format!("must be from 1 to {}", limits::KPIS),
            ),
            DailyParticipants => Self::new("daily_participants", "must be from 0.01 to 1e15"),
            WindowHours => Self::new("window_hours", "must be above 0 and at most ten years"),
            Lift => Self::new("lift", "must be a share other than 0, such as 0.1 for +10%"),
            LiftMissing => Self::new("lift", "is required, unless `margin` is given"),
            LiftAndMargin => Self::new("margin", "takes the place of `lift`; give only one"),
            LiftLeavesRates => {
                Self::new("lift", "must leave the rate between 0 and 1; 0.1 is +10%")
            }
            LiftTooSmall => Self::new("lift", TOO_SMALL),
            MarginTooSmall => Self::new("margin", TOO_SMALL),
            Stddev => Self::new("stddev", POSITIVE),
            BaselineValue => Self::new("baseline", "must not be 0, or beyond 1e15 in size"),
            BaselineRate => Self::new(
                "baseline",
                "must be a rate between 0 and 1, such as 0.05; for a value, give `stddev` too",
            ),
            Alternatives => Self::new(
                "alternatives",
                format!("must be from 2 to {}", limits::ALTERNATIVES),
            ),
            WeightCount => Self::new("weights", "give one for every alternative, or none"),
            WeightSize => Self::new("weights", POSITIVE),
        }
    }
}
