//! Stopping one alternative while the others go on.
//!
//! Each stop begins an epoch: epoch k is the time after k stops. The alternatives that are left keep their ratio.

use serde::{Deserialize, Serialize};

use super::assignment::choose_among;
use super::experiment::Experiment;
use super::fact::Arm;
use super::time::{Moment, Timestamp, WrittenTime};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    pub arm: Arm,
    /// The last second of the alternative's comparison.
    pub at: Timestamp,
    /// The first internal id that was given out afterwards.
    pub next_id: u32,
}

impl Stop {
    /// Whether the participant was assigned after it. A client who is readmitted has an old id, and one who is
    /// backfilled an old date.
    pub fn precedes(self, id: u32, exposure: Moment) -> bool {
        let is_later = |second: u32| i64::from(second) > self.at.epoch();
        id >= self.next_id || exposure.second().is_some_and(is_later)
    }
}

impl Experiment {
    /// Notes the stops that the definition has gained, and drops those that it has lost.
    pub fn follow_stops(&mut self, at: Timestamp, next_id: u32) {
        let definition = &self.definition;
        let stopped: Vec<_> = definition
            .arms()
            .filter(|&arm| definition.is_stopped(arm))
            .collect();
        self.stops.retain(|stop| stopped.contains(&stop.arm));
        for arm in stopped {
            if self.stop_of(arm).is_none() {
                self.stops.push(Stop { arm, at, next_id });
            }
        }
    }

    /// The alternative's last epoch, and the stop that ended it.
    pub fn stop_of(&self, arm: Arm) -> Option<(usize, Stop)> {
        let mut stops = self.stops.iter().copied().enumerate();
        stops.find(|(_, stop)| stop.arm == arm)
    }

    /// The epoch in which a participant was assigned. It is never past their own alternative's stop.
    pub fn epoch_of(&self, id: u32, arm: Arm, exposure: Moment) -> usize {
        let is_passed = |stop: &&Stop| stop.arm != arm && stop.precedes(id, exposure);
        self.stops.iter().take_while(is_passed).count()
    }

    /// The alternative that a new client was shown at an earlier moment, unless it has been stopped since. Counting
    /// them in another would credit that with what the stopped one did.
    pub fn choose_at(&self, subject: &str, exposure: Moment) -> Option<Arm> {
        let definition = &self.definition;
        let is_passed = |stop: &&Stop| {
            let at = definition.timezone.locate(WrittenTime::Instant(stop.at));
            let since = at.ok().and_then(|at| exposure.since(at));
            since.is_none_or(|seconds| seconds > 0)
        };
        let epoch = self.stops.iter().take_while(is_passed).count();
        let open = self.weights_in(epoch).into_iter();
        choose_among(definition, open, self.salt, subject)
            .filter(|&arm| !definition.is_stopped(arm))
    }

    /// Each alternative's weight in the epoch: 0 for those that were stopped by then.
    pub fn weights_in(&self, epoch: usize) -> Vec<f64> {
        let mut weights: Vec<f64> = self.definition.weights().collect();
        for stop in self.stops.iter().take(epoch) {
            weights[stop.arm.index()] = 0.0;
        }
        weights
    }
}
