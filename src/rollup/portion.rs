//! How many events one fold takes. Redis serves nobody else during a commit, so each must be short.

use foldhash::HashSet;

use crate::facts::journal::Event;
use crate::model::fact::{Arm, AttributeId, KpiId};
use crate::model::name::AttributeValue;
use crate::model::time::Day;

/// A magnitude goes into eight lists.
const MOST_MAGNITUDES: usize = 5000;
/// Each attribute value has a bitmap of its own.
const MOST_VALUES: usize = 10_000;
/// Each day of an alternative and a KPI has several keys.
const MOST_DAYS: usize = 5000;

/// What the events so far would have a commit write, beyond a few bytes each.
#[derive(Debug, Default)]
pub struct Portion {
    magnitudes: usize,
    values: HashSet<(AttributeId, AttributeValue)>,
    days: HashSet<(Option<KpiId>, Arm, Option<Day>)>,
}

impl Portion {
    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Exposure(exposure) => {
                self.values.extend(exposure.traits.attributes.iter().cloned());
                self.days.insert((None, exposure.arm, exposure.moment.day()));
            }
            Event::Conversion(arm, conversion) => {
                self.magnitudes += usize::from(conversion.value.is_some());
                self.days.insert((Some(conversion.kpi), *arm, conversion.moment.day()));
            }
            Event::Exclusion(_) => {}
        }
    }

    pub fn is_full(&self) -> bool {
        self.magnitudes >= MOST_MAGNITUDES || self.values.len() >= MOST_VALUES || self.days.len() >= MOST_DAYS
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fact::{Conversion, Exposure, Traits};
    use crate::model::time::Moment;

    fn on(day: u32) -> Moment {
        Moment::on(Day::from_number((1000 + day).into()).unwrap())
    }

    fn exposure(id: u32, day: u32, value: u32) -> Event {
        let attributes = vec![(AttributeId(0), value.to_string().parse().unwrap())];
        let traits = Traits { attributes, ..Traits::default() };
        Event::Exposure(Exposure { id, arm: Arm::CONTROL, moment: on(day), traits })
    }

    fn conversion(id: u32, day: u32, value: Option<f64>) -> Event {
        let moment = on(day);
        Event::Conversion(
            Arm::CONTROL,
            Conversion {
                id,
                kpi: KpiId(0),
                moment,
                clocked: false,
                public: false,
                repeat: false,
                value,
                event: None,
            },
        )
    }

    /// How many of 50,000 events fill a portion.
    fn filled_by(event: impl Fn(u32) -> Event) -> Option<u32> {
        let mut portion = Portion::default();
        (1..=50_000).find(|&id| {
            portion.add(&event(id));
            portion.is_full()
        })
    }

    #[test]
    fn events_that_share_their_keys_never_fill_it() {
        assert_eq!(filled_by(|id| exposure(id, id % 90, id % 200)), None);
        assert_eq!(filled_by(|id| conversion(id, id % 90, None)), None);
    }

    #[test]
    fn events_that_each_need_a_write_fill_it() {
        assert_eq!(filled_by(|id| exposure(id, 0, id)), Some(10_000));
        assert_eq!(filled_by(|id| exposure(id, id, 0)), Some(5000));
        assert_eq!(filled_by(|id| conversion(id, 0, Some(9.5))), Some(5000));
        assert_eq!(filled_by(|id| conversion(id, id, None)), Some(5000));
    }
}
