//! Where an experiment's analysis ends: at the team's decision, or with its plan.

use super::population::Population;
use super::roster::Kpi;
use crate::model::definition::Stopping;
use crate::model::experiment::{Experiment, Origin};
use crate::model::slice::AsOf;
use crate::model::time::{Day, Moment, Timestamp, WrittenTime, Zone};

const DAY_SECONDS: i64 = 86_400;

#[derive(Debug, Clone, Copy, Default)]
pub struct Horizon {
    /// The last second that counts, once the analysis has ended.
    pub as_of: Option<Timestamp>,
    /// The last second of the plan, once all its participants are in and have dates.
    pub plan_end: Option<Timestamp>,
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
    /// A file's rows may be sorted by alternative, so their order must not settle a tie.
    shuffles_ties: bool,
}

/// A participant's place in the order of arrival.
type Place = (Moment, u32);

impl Cutoff {
    pub fn leaves_everyone(&self) -> bool {
        self.end.is_none() && self.last.is_none()
    }

    pub fn holds_participant(&self, id: u32, exposure: Moment) -> bool {
        self.holds_event(exposure) && self.last.is_none_or(|last| self.place(id, exposure) <= last)
    }

    /// An undated event always counts, and so does one that has only the last day's date.
    pub fn holds_event(&self, moment: Moment) -> bool {
        self.end.is_none_or(|end| moment <= end)
    }

    fn place(&self, id: u32, exposure: Moment) -> Place {
        // Multiplying by an odd number maps no two ids to one, and this one spreads any run of them evenly.
        (exposure, if self.shuffles_ties { id.wrapping_mul(0x9e37_79b1) } else { id })
    }
}

impl Horizon {
    /// The experiment's own end. `everyone` has no cutoff.
    pub fn of(experiment: &Experiment, roster: &[Kpi], everyone: &Population, now: Timestamp) -> Self {
        let definition = &experiment.definition;
        let decided = experiment.decision.at;
        let mut cutoff = Cutoff { shuffles_ties: experiment.origin == Origin::Import, ..Cutoff::default() };
        let planned_size = definition.planned_size.filter(|_| definition.stopping == Stopping::Planned);
        let Some(last) = planned_size.and_then(|size| nth_place(everyone, size, cutoff)) else {
            return Self::default().ending(decided, &definition.timezone);
        };
        cutoff.last = Some(last).filter(|_| Some(everyone.size()) > planned_size);
        let plan_end = last.0.day().and_then(|day| plan_end(day, roster, &definition.timezone));
        let is_complete =
            plan_end.is_none_or(|end| end < now && decided.is_none_or(|decided| end <= decided));
        let as_of = if is_complete { plan_end.or(decided) } else { decided };
        Self { as_of, plan_end, is_complete, cutoff }.ending(as_of, &definition.timezone)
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

/// The last second of a plan whose last participant comes on `day`: that day's end, plus the longest
/// window of a KPI that decides.
pub fn plan_end(day: Day, roster: &[Kpi], zone: &Zone) -> Option<Timestamp> {
    let windows = roster.iter().filter(|kpi| kpi.decides()).filter_map(|kpi| kpi.window_hours);
    let window = (windows.fold(0.0, f64::max) * 3600.0).ceil() as i64;
    Some(Timestamp::from_epoch(last_second(day, zone)?.epoch() + window))
}

fn last_second(day: Day, zone: &Zone) -> Option<Timestamp> {
    let midnight = WrittenTime::Local((i64::from(day.number()) + 1) * DAY_SECONDS);
    let midnight = zone.locate(midnight).ok()?.second()?;
    Some(Timestamp::from_epoch(i64::from(midnight) - 1))
}

/// The place of the participant who came `nth`, counting from 1, if so many have come.
fn nth_place(everyone: &Population, nth: u64, cutoff: Cutoff) -> Option<Place> {
    let mut earlier = 0;
    for (day, count) in everyone.by_day() {
        if earlier + count < nth {
            earlier += count;
            continue;
        }
        let mut places = Vec::new();
        everyone.participants(|id, participant| {
            if participant.exposure.day() == day {
                places.push(cutoff.place(id, participant.exposure));
            }
        });
        return Some(*places.select_nth_unstable((nth - earlier - 1) as usize).1);
    }
    None
}
