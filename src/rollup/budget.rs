//! How many events one fold takes. Redis serves nobody else during a commit, so each must be short.

use foldhash::HashSet;

use crate::facts::journal::Event;
use crate::model::fact::{Arm, AttributeId, KpiId};
use crate::model::name::AttributeValue;
use crate::model::time::Day;

/// The most conversion values in one fold. Each goes into eight lists.
pub const MOST_MAGNITUDES: usize = 5000;
/// The most distinct attribute values in one fold. Each has a bitmap of its own.
const MOST_VALUES: usize = 10_000;
/// The most combinations of day, alternative and KPI in one fold. Each has several keys.
const MOST_DAYS: usize = 5000;

/// Whether one commit may write so many keys, and append so many items to lists or hashes.
pub fn fits_one_commit(keys: usize, items: usize) -> bool {
    // A key takes Redis as long as 20 items do, and 100,000 items take it about 12 ms.
    20 * keys + items <= 100_000
}

/// Counts the costly writes that a fold's events would need, so that the fold can stop in time.
#[derive(Debug, Default)]
pub struct FoldBudget {
    magnitudes: usize,
    values: HashSet<(AttributeId, AttributeValue)>,
    days: HashSet<(Option<KpiId>, Arm, Option<Day>)>,
}

impl FoldBudget {
    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Exposure(exposure) => {
                self.values
                    .extend(exposure.traits.attributes.iter().cloned());
                self.days
                    .insert((None, exposure.arm, exposure.moment.day()));
            }
            Event::Conversion(arm, conversion) => {
                self.magnitudes += usize::from(conversion.value.is_some());
                self.days
                    .insert((Some(conversion.kpi), *arm, conversion.moment.day()));
            }
            Event::Revisit(arm, revisit) => {
                self.days.insert((None, *arm, revisit.moment.day()));
            }
            Event::Exclusion(_) => {}
        }
    }

    pub fn is_spent(&self) -> bool {
        self.magnitudes >= MOST_MAGNITUDES
            || self.values.len() >= MOST_VALUES
            || self.days.len() >= MOST_DAYS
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
        let traits = Traits {
            attributes,
            ..Traits::default()
        };
        Event::Exposure(Exposure {
            id,
            arm: Arm::CONTROL,
            moment: on(day),
            traits,
        })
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

    /// How many of 50,000 events use up a budget.
    fn spent_by(event: impl Fn(u32) -> Event) -> Option<u32> {
        let mut budget = FoldBudget::default();
        (1..=50_000).find(|&id| {
            budget.add(&event(id));
            budget.is_spent()
        })
    }

    #[test]
    fn events_that_share_their_keys_never_spend_it() {
        assert_eq!(spent_by(|id| exposure(id, id % 90, id % 200)), None);
        assert_eq!(spent_by(|id| conversion(id, id % 90, None)), None);
    }

    #[test]
    fn events_that_each_need_a_write_spend_it() {
        assert_eq!(spent_by(|id| exposure(id, 0, id)), Some(10_000));
        assert_eq!(spent_by(|id| exposure(id, id, 0)), Some(5000));
        assert_eq!(spent_by(|id| conversion(id, 0, Some(9.5))), Some(5000));
        assert_eq!(spent_by(|id| conversion(id, id, None)), Some(5000));
    }
}
