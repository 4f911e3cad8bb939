//! Where an experiment's analysis ends: at the team's decision, or with its plan.

use super::ledger::{Ledger, Participant, Row};
use super::population::Population;
use crate::model::definition::Stopping;
use crate::model::experiment::{Experiment, Origin};
use crate::model::slice::AsOf;
use crate::model::stop::Stop;
use crate::model::time::{DAY_SECONDS, Day, Moment, Timestamp, WrittenTime, Zone};

#[derive(Debug, Clone, Copy, Default)]
pub struct Horizon {
    /// The last second that counts, once the analysis has ended.
    pub as_of: Option<Timestamp>,
    /// The last second of the plan, once all its participants are in and have dates.
    pub plan_end: Option<Timestamp>,
    /// The day of the plan's last participant, once they are in and have a date.
    pub full_on: Option<Day>,
    /// The plan has run its course, so its final test decides.
    pub is_complete: bool,
    pub cutoff: Cutoff,
}

/// Which participants and conversions lie within the analysis.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Cutoff {
    end: Option<Moment>,
    /// The place of the plan's last participant, once there are others after them.
    last: Option<Place>,
    /// The latest exposure that counts, for a KPI that waits until a participant's window has closed.
    exposed_by: Option<Moment>,
    /// Whoever was assigned after this stop is left out.
    stop: Option<Stop>,
    /// A file's rows may be sorted by alternative, so their order must not settle a tie.
    shuffles_ties: bool,
}

/// A participant's place in the order of arrival.
type Place = (Moment, u32);

impl Cutoff {
    pub fn leaves_everyone(&self) -> bool {
        self.end.is_none()
            && self.last.is_none()
            && self.exposed_by.is_none()
            && self.stop.is_none()
    }

    /// The same, with nothing after this moment.
    pub fn ending_by(self, end: Moment) -> Self {
        Self {
            end: Some(self.end.map_or(end, |own| own.min(end))),
            ..self
        }
    }

    /// The same, with nobody who was exposed after this moment.
    pub fn exposed_by(self, latest: Moment) -> Self {
        Self {
            exposed_by: Some(self.exposed_by.map_or(latest, |own| own.min(latest))),
            ..self
        }
    }

    /// The same, with nobody who was assigned after the stop.
    pub fn before(self, stop: Stop) -> Self {
        Self {
            stop: Some(stop),
            ..self
        }
    }

    pub fn holds_participant(&self, id: u32, exposure: Moment) -> bool {
        self.holds_event(exposure)
            && self.stop.is_none_or(|stop| !stop.precedes(id, exposure))
            && self.exposed_by.is_none_or(|latest| exposure <= latest)
            && self
                .last
                .is_none_or(|last| self.place(id, exposure) <= last)
    }

    /// An undated event always counts, and so does one that has only the last day's date.
    pub fn holds_event(&self, moment: Moment) -> bool {
        self.end.is_none_or(|end| moment <= end)
    }

    /// Whether both a conversion and whoever made it lie within the analysis.
    pub fn holds_row(&self, ledger: &Ledger, row: &Row) -> bool {
        let holds = |participant: Participant| self.holds_participant(row.id, participant.exposure);
        self.holds_event(row.moment) && ledger.participant(row.id).is_none_or(holds)
    }

    fn place(&self, id: u32, exposure: Moment) -> Place {
        // Multiplying by an odd number maps no two ids to one, and this one spreads any run of them evenly.
        (
            exposure,
            if self.shuffles_ties {
                id.wrapping_mul(0x9e37_79b1)
            } else {
                id
            },
        )
    }
}

/// A plan whose participants are all in.
#[derive(Debug, Clone, Copy)]
pub struct FullPlan {
    /// Of the last participant's exposure.
    day: Option<Day>,
    cutoff: Cutoff,
}

impl FullPlan {
    /// `None` without planned stopping, or short of the size. `everyone` has no cutoff.
    pub fn of(experiment: &Experiment, everyone: &Population) -> Option<Self> {
        let definition = &experiment.definition;
        let size = definition
            .planned_size
            .filter(|_| definition.stopping == Stopping::Planned)?;
        let (day, earlier) = everyone.day_of_nth(size)?;
        let mut cutoff = Cutoff {
            shuffles_ties: experiment.origin == Origin::Import,
            ..Cutoff::default()
        };
        if everyone.size() > size {
            let mut places = Vec::new();
            everyone.participants(|id, participant| {
                if participant.exposure.day() == day {
                    places.push(cutoff.place(id, participant.exposure));
                }
            });
            let (_, last, _) = places.select_nth_unstable((size - earlier - 1) as usize);
            cutoff.last = Some(*last);
        }
        Some(Self { day, cutoff })
    }
}

impl Horizon {
    /// The experiment's own end. `window_hours` is the longest of the KPIs that decide.
    pub fn of(
        experiment: &Experiment,
        plan: Option<FullPlan>,
        window_hours: f64,
        now: Timestamp,
    ) -> Self {
        let zone = &experiment.definition.timezone;
        let decided = experiment.decision.at;
        let Some(FullPlan { day, cutoff }) = plan else {
            return Self::default().ending(decided, zone);
        };
        let plan_end = day.and_then(|day| plan_end(day, window_hours, zone));
        let is_complete =
            plan_end.is_none_or(|end| end < now && decided.is_none_or(|decided| end <= decided));
        let as_of = if is_complete {
            plan_end.or(decided)
        } else {
            decided
        };
        Self {
            as_of,
            plan_end,
            full_on: day,
            is_complete,
            cutoff,
        }
        .ending(as_of, zone)
    }

    /// Everything up to a moment that a reader chose, whatever the plan or the decision.
    pub fn at(as_of: AsOf, experiment: &Experiment, now: Timestamp) -> Self {
        let zone = &experiment.definition.timezone;
        let as_of = match as_of {
            AsOf::Now => Some(experiment.decision.stamp(now)),
            AsOf::Time(time) => Some(time),
            AsOf::EndOf(day) => last_second(day, zone),
        };
        Self::default().ending(as_of, zone)
    }

    fn ending(mut self, as_of: Option<Timestamp>, zone: &Zone) -> Self {
        self.as_of = as_of;
        self.cutoff.end = as_of.and_then(|as_of| zone.locate(WrittenTime::Instant(as_of)).ok());
        self
    }
}

/// The last second of a plan whose last participant comes on `day`: that day's end, plus a window.
pub fn plan_end(day: Day, window_hours: f64, zone: &Zone) -> Option<Timestamp> {
    let window = (window_hours * 3600.0).ceil() as i64;
    Some(Timestamp::from_epoch(
        last_second(day, zone)?.epoch() + window,
    ))
}

pub fn last_second(day: Day, zone: &Zone) -> Option<Timestamp> {
    let midnight = WrittenTime::Local((i64::from(day.number()) + 1) * DAY_SECONDS);
    let midnight = zone.locate(midnight).ok()?.second()?;
    Some(Timestamp::from_epoch(i64::from(midnight) - 1))
}
