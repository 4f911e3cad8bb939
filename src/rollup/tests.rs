//! Laws of the fold.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::sample::Index;

use super::fold::{Cell, Delta, Folded, Group, Rollups};
use crate::facts::journal::Event;
use crate::facts::manifest::Partition;
use crate::facts::samples::{conversion, exposure, moment, seeded};
use crate::model::fact::{Conversion, KpiId, Revisit};
use crate::model::time::{Day, Period};

/// What tracking can record, in any order, but for a readmission coming after its exclusion.
pub fn traffic() -> impl Strategy<Value = Vec<Event>> {
    let client = |id: u32| {
        // Either side of a bitmap's first container.
        let id = 65_530 + id;
        let conversions = prop::collection::vec(conversion(id, moment()), 0..5);
        (
            prop::option::weighted(0.8, exposure(id, moment())),
            any::<bool>(),
            conversions,
        )
            .prop_map(move |(exposure, excluded, conversions)| {
                let mut events = Vec::from_iter(excluded.then_some(Event::Exclusion(id)));
                if let Some(exposure) = exposure {
                    events.extend(
                        conversions
                            .into_iter()
                            .map(|paid| Event::Conversion(exposure.arm, paid)),
                    );
                    events.push(Event::Exposure(exposure));
                }
                events
            })
    };
    let shuffled = Vec::from_iter((0..12).map(client))
        .prop_map(|clients| clients.concat())
        .prop_shuffle();
    shuffled.prop_map(|mut events: Vec<Event>| {
        for later in 0..events.len() {
            let Event::Exclusion(id) = events[later] else {
                continue;
            };
            let readmits =
                |event: &Event| matches!(event, Event::Exposure(exposure) if exposure.id == id);
            if let Some(earlier) = events[..later].iter().position(readmits) {
                events.swap(earlier, later);
            }
        }
        events
    })
}

/// Traffic in which some participants come again, at any time, after their arrival.
pub fn traffic_with_revisits() -> impl Strategy<Value = Vec<Event>> {
    let revisits = prop::collection::vec((any::<Index>(), any::<Index>(), moment()), 0..12);
    (traffic(), revisits).prop_map(|(mut events, revisits)| {
        for (of, after, moment) in revisits {
            if events.is_empty() {
                break;
            }
            let first = of.index(events.len());
            if let Event::Exposure(exposure) = &events[first] {
                let id = exposure.id;
                let revisit = Event::Revisit(exposure.arm, Revisit { id, moment });
                events.insert(first + 1 + after.index(events.len() - first), revisit);
            }
        }
        events
    })
}

/// Rollups as a store would keep them.
#[derive(Default)]
pub struct Kept {
    pub rollups: Rollups,
    pub values: BTreeMap<(KpiId, Cell), Vec<f64>>,
    partitions: BTreeSet<Partition>,
}

impl Kept {
    /// Gives the fold only what it asks for, and keeps only what it says it changed.
    pub fn fold(&mut self, events: &[Event]) {
        let mut delta = Delta::default();
        for event in events {
            delta.add(event);
        }
        let needs = delta.needs(&self.partitions);
        let mut base = Rollups {
            groups: self.rollups.groups.clone(),
            magnitudes: self.rollups.magnitudes.clone(),
        };
        base.groups.retain(|group, _| needs.groups.contains(group));
        base.magnitudes
            .retain(|cell, _| needs.magnitudes.contains(cell));
        self.keep(delta.fold(base));
        self.partitions.extend(
            events
                .iter()
                .map(|event| Partition::of(&event.clone().into())),
        );
    }

    pub fn keep(
        &mut self,
        Folded {
            rollups,
            changed,
            appended,
        }: Folded,
    ) {
        self.rollups.groups.extend(
            rollups
                .groups
                .into_iter()
                .filter(|(group, _)| changed.contains(group)),
        );
        self.rollups.groups.retain(|_, ids| !ids.is_empty());
        self.rollups.magnitudes.extend(rollups.magnitudes);
        for appended in appended {
            let list = self
                .values
                .entry((appended.kpi, appended.cell))
                .or_default();
            assert_eq!(appended.at, list.len() as u64);
            list.extend(appended.values.iter());
            list.sort_by(f64::total_cmp);
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_participant_counts_once_on_their_earliest_day(events in traffic_with_revisits(), batch in 1..40usize) {
        let mut earliest = BTreeMap::<u32, Day>::new();
        for event in &events {
            let (id, day) = match event {
                Event::Exposure(exposure) => (exposure.id, exposure.moment.day().unwrap()),
                Event::Revisit(_, revisit) => (revisit.id, revisit.moment.day().unwrap()),
                _ => continue,
            };
            earliest.entry(id).and_modify(|first| *first = day.min(*first)).or_insert(day);
        }
        let mut folded = Kept::default();
        for events in events.chunks(batch) {
            folded.fold(events);
        }
        let mut counted = Vec::new();
        for (group, ids) in &folded.rollups.groups {
            if let Group::Participants(Cell { arm: None, period: Period::Day(day) }) = *group {
                counted.extend(ids.iter().map(|id| (id, day)));
            }
        }
        counted.sort();
        prop_assert_eq!(counted, Vec::from_iter(earliest));
    }

    #[test]
    fn a_converter_counts_once_on_the_day_of_their_earliest_conversion(events in traffic(), batch in 1..40usize) {
        let mut earliest = BTreeMap::<(KpiId, u32), Day>::new();
        for event in &events {
            if let Event::Conversion(_, Conversion { id, kpi, moment, .. }) = event {
                let day = moment.day().unwrap();
                earliest.entry((*kpi, *id)).and_modify(|first| *first = day.min(*first)).or_insert(day);
            }
        }
        let mut folded = Kept::default();
        for events in events.chunks(batch) {
            folded.fold(events);
        }
        let mut counted = Vec::new();
        for (group, ids) in &folded.rollups.groups {
            if let Group::Converters(kpi, Cell { arm: None, period: Period::Day(day) }) = *group {
                counted.extend(ids.iter().map(|id| ((kpi, id), day)));
            }
        }
        counted.sort();
        prop_assert_eq!(counted, Vec::from_iter(earliest));
    }
}
