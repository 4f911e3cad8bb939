//! Which traffic fraction a request goes by, and which of its ids draws on it. No I/O.

use super::{Arrival, Request};
use crate::model::assignment::in_traffic;
use crate::model::experiment::Experiment;
use crate::model::time::Timestamp;

/// Whether the fraction takes each of a request's ids.
///
/// A login is no second draw: a device that was left out goes on deciding for its user. Without `readmit`
/// the store sees to that, since such a device stays out for good.
#[derive(Debug, Clone, Copy)]
pub struct Draws {
    own: bool,
    anonymous: bool,
}

impl Draws {
    pub fn of(
        experiment: &Experiment,
        request: &Request,
        arrival: &Arrival,
        subject: &str,
    ) -> Self {
        let definition = &experiment.definition;
        let fraction = asked(experiment, request, arrival).unwrap_or(experiment.traffic_fraction());
        let takes = |id: &str| in_traffic(experiment.name(), experiment.salt, id, fraction);
        let own = takes(subject);
        let anonymous = match &request.anonymous {
            Some(id) if definition.readmit && definition.unit.is_none() => takes(id),
            _ => own,
        };
        Self { own, anonymous }
    }

    /// Only then does it matter whether the device was left out.
    pub fn differ(self) -> bool {
        self.own != self.anonymous
    }

    pub fn takes(self, device_left_out: bool) -> bool {
        if device_left_out {
            self.anonymous
        } else {
            self.own
        }
    }

    pub fn may_take(self) -> bool {
        self.own || self.anonymous
    }
}

/// The request's traffic fraction, unless the team has set one.
fn asked(experiment: &Experiment, request: &Request, arrival: &Arrival) -> Option<f64> {
    arrival
        .traffic_fraction
        .filter(|_| request.trusted && experiment.definition.traffic_fraction.is_none())
}

/// The fraction to store for later requests that give none. This request goes by its own in any case.
pub fn new_fraction(
    experiment: &Experiment,
    request: &Request,
    arrival: &Arrival,
    now: Timestamp,
) -> Option<f64> {
    let asked = asked(experiment, request, arrival)?;
    (!arrival.prefetch && experiment.observed.takes_fraction(asked, now)).then_some(asked)
}
