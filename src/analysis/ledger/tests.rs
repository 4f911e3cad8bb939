use std::num::NonZeroU64;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::packed::UnsortedRows;
use super::*;
use crate::model::fact::{Conversion, EventHash, Exposure, Traits};

const FEED: FeedId = FeedId(0);

fn moment(random: &mut StdRng) -> Moment {
    let second = 1_740_830_400 + random.random_range(0..5) * 40_000;
    Moment::from_parts(Day::from_number(i64::from(second / 86_400)), Some(second))
}

/// Some on each side of where pages meet.
fn id(random: &mut StdRng) -> u32 {
    random.random_range(1..4) * 1000 + random.random_range(0..6) - 3
}

fn conversion(random: &mut StdRng) -> Conversion {
    Conversion {
        id: id(random),
        kpi: KpiId(0),
        moment: moment(random),
        clocked: false,
        public: false,
        repeat: false,
        value: Some(f64::from(random.random_range(1..1000))),
        event: None,
    }
}

fn exposure(id: u32, arm: u8, moment: Moment) -> Exposure {
    Exposure {
        id,
        arm: Arm(arm),
        moment,
        traits: Traits::default(),
    }
}

/// Delivered facts that come a few at a time, each time under another journal.
#[test]
fn a_scan_of_any_range_gives_what_the_facts_say_however_they_came() {
    for seed in 0..100 {
        let random = &mut StdRng::seed_from_u64(seed);
        let mut ledger = Ledger::default();
        let mut exposures = Vec::new();
        let mut delivered = Vec::new();
        for _ in 0..8 {
            for _ in 0..3 {
                let arm = u8::from(random.random_bool(0.1));
                let exposure = exposure(id(random), arm, moment(random));
                ledger.add(&Fact::Exposure(exposure.clone()), Rank(1));
                exposures.push(exposure);
            }
            for _ in 0..random.random_range(0..30) {
                let event = NonZeroU64::new(random.random_range(0..20)).map(EventHash);
                let row = Conversion {
                    event,
                    ..conversion(random)
                };
                ledger.add(&Fact::Conversion(row), Rank(1));
                delivered.push(row);
            }
            let live = conversion(random);
            let late = exposure(id(random), 0, moment(random));
            ledger.settle(&[
                Event::Exposure(late.clone()),
                Event::Conversion(Arm(0), live),
            ]);

            let ids = id(random)..id(random);
            let mut expected = BTreeMap::new();
            for id in ids.clone().filter(|id| !(3..997).contains(&(id % 1000))) {
                let mut own: Vec<_> = exposures.iter().filter(|own| own.id == id).collect();
                if own.is_empty() && late.id == id {
                    own.push(&late);
                }
                let Some(first) = own.iter().map(|own| own.moment).min() else {
                    continue;
                };
                let mut events = BTreeSet::new();
                let total: f64 = (delivered.iter())
                    .filter(|row| row.id == id && row.event.is_none_or(|id| events.insert(id)))
                    .filter(|row| row.moment >= first)
                    .chain(Some(&live).filter(|row| row.id == id))
                    .filter_map(|row| row.value)
                    .sum();
                if total > 0.0 && own.iter().all(|other| other.arm == own[0].arm) {
                    expected.insert(id, (first, total));
                }
            }
            let mut found = BTreeMap::new();
            let visit = |converter: Converter| {
                let total: f64 = converter.rows.iter().filter_map(Row::value).sum();
                if total > 0.0 {
                    found.insert(converter.id, (converter.participant.exposure, total));
                }
            };
            ledger.scan_ids(FEED, ids, |_| true, visit);
            assert_eq!(found, expected, "seed {seed}");
        }
    }
}

#[test]
fn a_packed_row_comes_back_to_the_bit() {
    let random = &mut StdRng::seed_from_u64(0);
    let values = [0.0, 19.99, -0.07, 0.1 + 0.2, 21_474_836.48, -1e15, 1e-300];
    let mut rows = Vec::new();
    for (id, value) in (995..).zip(values.map(Some).into_iter().chain([None])) {
        let conversion = Conversion {
            id,
            value,
            public: id % 2 == 0,
            repeat: id % 4 == 0,
            event: NonZeroU64::new(u64::from(id % 3)).map(EventHash),
            ..conversion(random)
        };
        rows.push(Row::archived(&conversion, id % 5 < 2));
    }
    let mut unsorted = UnsortedRows::default();
    rows.iter().rev().for_each(|row| unsorted.push(row));
    let packed = PackedRows::from(unsorted);
    assert_eq!(format!("{:?}", packed.unpacked()), format!("{rows:?}"));
}
