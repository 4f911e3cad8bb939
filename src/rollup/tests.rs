//! Laws of the codecs and of the fold.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU64;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::derive::{Run, derive};
use super::fold::{Cell, Delta, Folded, Group, Rollups};
use crate::facts::block::{Attributes, Block, Packer, unpack};
use crate::facts::journal::{self, Event, Sticky, arrival_record, conversion_record, push_record};
use crate::facts::manifest::{Partition, Rank, Source};
use crate::model::definition::Definition;
use crate::model::experiment::{Experiment, Origin};
use crate::model::fact::{
    Arm, AttributeId, Conversion, Correction, EventHash, Exposure, Fact, KpiId, Traits,
};
use crate::model::limits;
use crate::model::name::AttributeValue;
use crate::model::time::{Day, Moment, Period, Timestamp, Zone};

/// With two alternatives, two KPIs and two attributes.
pub fn experiment() -> Experiment {
    let alternatives = ["a", "b"].map(|name| name.parse().unwrap()).into();
    let definition = Definition::new("x".parse().unwrap(), alternatives, Zone::default());
    let mut experiment = Experiment::new(definition, Origin::Live, Timestamp::from_epoch(0));
    for name in ["one", "two"] {
        experiment.observed.add_kpi(&name.parse().unwrap()).unwrap();
        experiment.observed.add_attribute(&name.parse().unwrap()).unwrap();
    }
    experiment
}

pub fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(128)
    }
}

/// On either side of the ends of a month and of a year.
fn moment() -> impl Strategy<Value = Moment> {
    let day =
        prop::sample::select(&["1971-01-01", "2025-12-31", "2026-01-01", "2026-01-02", "2026-02-01"][..]);
    (day, prop::option::of(1..=u32::MAX))
        .prop_map(|(day, second)| Moment::from_parts(day.parse().ok(), second))
}

fn magnitude() -> impl Strategy<Value = f64> {
    prop_oneof![4 => -100.0..100.0, 1 => -limits::MAGNITUDE..=limits::MAGNITUDE, 1 => Just(0.0)]
}

fn value() -> impl Strategy<Value = AttributeValue> {
    prop_oneof![4 => "[ab]", 1 => ".{1,64}"].prop_map(|text| text.parse().unwrap())
}

fn exposure(id: u32, moment: impl Strategy<Value = Moment>) -> impl Strategy<Value = Exposure> {
    let attributes = prop::collection::btree_map((0..2u8).prop_map(AttributeId), value(), 0..=2);
    let covariates = prop::collection::btree_map((0..2u8).prop_map(KpiId), magnitude(), 0..=2);
    (0..2u8, moment, attributes, covariates).prop_map(move |(arm, moment, attributes, covariates)| {
        let traits =
            Traits { attributes: Vec::from_iter(attributes), covariates: Vec::from_iter(covariates) };
        Exposure { id, arm: Arm(arm), moment, traits }
    })
}

fn conversion(id: u32, moment: impl Strategy<Value = Moment>) -> impl Strategy<Value = Conversion> {
    (0..2u8, moment, any::<(bool, u64, bool)>(), prop::option::of(magnitude())).prop_map(
        move |(kpi, moment, (clocked, hash, marked), value)| {
            let event = NonZeroU64::new(hash).filter(|_| marked).map(EventHash);
            Conversion {
                id,
                kpi: KpiId(kpi),
                moment,
                clocked,
                public: hash % 2 == 0,
                repeat: false,
                value,
                event,
            }
        },
    )
}

/// Any at all, with ids below `ids`.
pub fn facts(ids: u32) -> impl Strategy<Value = Vec<Fact>> {
    let moment = || prop_oneof![4 => moment(), 1 => Just(Moment::UNDATED)];
    let fact =
        prop_oneof![0..4u32, 0..ids, Just(ids - 1)].prop_flat_map(move |id| {
            let correction = (0..2u8, prop::option::of(value())).prop_map(move |(attribute, value)| {
                Correction { id, attribute: AttributeId(attribute), value }
            });
            prop_oneof![
                exposure(id, moment()).prop_map(Fact::Exposure),
                conversion(id, moment()).prop_map(Fact::Conversion),
                correction.prop_map(Fact::Correction),
                Just(Fact::Exclusion(id)),
            ]
        });
    prop::collection::vec(fact, 1..30)
}

pub fn packed(facts: impl IntoIterator<Item = Fact>) -> Vec<Block> {
    let mut packer = Packer::default();
    facts.into_iter().for_each(|fact| packer.push(&fact));
    packer.finish()
}

fn unpacked(blocks: &[Block]) -> Vec<Fact> {
    let (experiment, mut facts) = (experiment(), Vec::new());
    for block in blocks {
        unpack(&experiment, block.partition, &block.bytes, Attributes::Read, |fact| facts.push(fact.clone()))
            .unwrap();
    }
    facts
}

/// The facts that tracking can give, as events and as one journal entry.
fn journaled(facts: Vec<Fact>) -> (Vec<Event>, Vec<u8>) {
    let (mut events, mut entry) = (Vec::new(), Vec::new());
    for fact in facts {
        let (id, sticky, record, event) = match fact {
            Fact::Exposure(seen) => (
                seen.id,
                Sticky::In(seen.arm),
                arrival_record(seen.moment, &seen.traits),
                Event::Exposure(seen),
            ),
            Fact::Exclusion(id) => (
                id,
                Sticky::Excluded,
                arrival_record(Moment::UNDATED, &Traits::default()),
                Event::Exclusion(id),
            ),
            Fact::Conversion(paid) => {
                (paid.id, Sticky::In(Arm(1)), conversion_record(&paid), Event::Conversion(Arm(1), paid))
            }
            Fact::Correction(_) => continue,
        };
        push_record(&mut entry, id, sticky, &record);
        events.push(event);
    }
    (events, entry)
}

/// Where to cut, and which bytes to replace.
pub type Damage = (prop::sample::Index, Vec<(prop::sample::Index, u8)>);

pub fn damaged(mut bytes: Vec<u8>, (cut, changes): &Damage) -> Vec<u8> {
    bytes.truncate(cut.index(2 * bytes.len() + 1));
    for (at, byte) in changes.iter().take(3.min(bytes.len())) {
        *at.get_mut(&mut bytes) = *byte;
    }
    bytes
}

/// What tracking can record, in any order, but for a readmission coming after its exclusion.
fn traffic() -> impl Strategy<Value = Vec<Event>> {
    let client = |id: u32| {
        // Either side of a bitmap's first container.
        let id = 65_530 + id;
        let conversions = prop::collection::vec(conversion(id, moment()), 0..5);
        (prop::option::weighted(0.8, exposure(id, moment())), any::<bool>(), conversions).prop_map(
            move |(exposure, excluded, conversions)| {
                let mut events = Vec::from_iter(excluded.then_some(Event::Exclusion(id)));
                if let Some(exposure) = exposure {
                    events.extend(conversions.into_iter().map(|paid| Event::Conversion(exposure.arm, paid)));
                    events.push(Event::Exposure(exposure));
                }
                events
            },
        )
    };
    let shuffled = Vec::from_iter((0..12).map(client)).prop_map(|clients| clients.concat()).prop_shuffle();
    shuffled.prop_map(|mut events: Vec<Event>| {
        for later in 0..events.len() {
            let Event::Exclusion(id) = events[later] else { continue };
            let readmits = |event: &Event| matches!(event, Event::Exposure(exposure) if exposure.id == id);
            if let Some(earlier) = events[..later].iter().position(readmits) {
                events.swap(earlier, later);
            }
        }
        events
    })
}

/// Rollups as a store would keep them.
#[derive(Default)]
struct Kept {
    rollups: Rollups,
    values: BTreeMap<(KpiId, Cell), Vec<f64>>,
    partitions: BTreeSet<Partition>,
}

impl Kept {
    /// Gives the fold only what it asks for, and keeps only what it says it changed.
    fn fold(&mut self, events: &[Event]) {
        let mut delta = Delta::default();
        events.iter().for_each(|event| delta.add(event));
        let (needs, mut base) = (
            delta.needs(&self.partitions),
            Rollups { groups: self.rollups.groups.clone(), magnitudes: self.rollups.magnitudes.clone() },
        );
        base.groups.retain(|group, _| needs.groups.contains(group));
        base.magnitudes.retain(|cell, _| needs.magnitudes.contains(cell));
        self.keep(delta.fold(base));
        self.partitions.extend(events.iter().map(|event| Partition::of(&event.clone().into())));
    }

    fn keep(&mut self, Folded { rollups, changed, appended }: Folded) {
        self.rollups.groups.extend(rollups.groups.into_iter().filter(|(group, _)| changed.contains(group)));
        self.rollups.groups.retain(|_, ids| !ids.is_empty());
        self.rollups.magnitudes.extend(rollups.magnitudes);
        for appended in appended {
            let list = self.values.entry((appended.kpi, appended.cell)).or_default();
            assert_eq!(appended.at, list.len() as u64);
            list.extend(appended.values.iter());
            list.sort_by(f64::total_cmp);
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn blocks_give_back_their_facts_in_order_within_each_partition(mut facts in facts(limits::CLIENTS)) {
        let blocks = packed(facts.clone());
        facts.sort_by_key(Partition::of);
        prop_assert_eq!(blocks.iter().map(|block| block.rows).sum::<u64>(), facts.len() as u64);
        prop_assert_eq!(unpacked(&blocks), facts);
    }

    #[test]
    fn the_journal_gives_back_its_events(facts in facts(limits::CLIENTS)) {
        let (events, entry) = journaled(facts);
        prop_assert_eq!(journal::events(&experiment(), &[entry]), Ok(events));
    }

    #[test]
    fn damaged_bytes_are_refused_or_give_facts_that_can_be_stored(facts in facts(limits::CLIENTS), damage: Damage) {
        let experiment = experiment();
        let entry = damaged(journaled(facts.clone()).1, &damage);
        let mut read = Vec::from_iter(journal::events(&experiment, &[entry]).into_iter().flatten().map(Fact::from));
        for Block { partition, bytes, .. } in packed(facts) {
            let bytes = damaged(bytes, &damage);
            unpack(&experiment, partition, &bytes, Attributes::Read, |fact| read.push(fact.clone())).ok();
        }
        read.sort_by_key(Partition::of);
        prop_assert_eq!(unpacked(&packed(read.clone())), read);
    }

    #[test]
    fn any_series_of_folds_adds_up_to_what_the_facts_give(events in traffic(), batch in 1..40usize) {
        let (mut folded, mut runs) = (Kept::default(), Vec::new());
        for events in events.chunks(batch) {
            folded.fold(events);
            runs.extend(packed(events.iter().cloned().map(Fact::from)).into_iter().map(|block| {
                Run { rank: Rank::LIVE, source: Source::Live, partition: block.partition, blocks: vec![block.bytes] }
            }));
        }
        let mut derived = Kept::default();
        derived.keep(derive(&experiment(), &runs).unwrap().folded);
        prop_assert_eq!(&folded.rollups.groups, &derived.rollups.groups);
        prop_assert_eq!(&folded.values, &derived.values);

        for (cell, values) in &derived.values {
            let (moments, count) = (folded.rollups.magnitudes[cell], values.len() as f64);
            let tolerance = 1e-9 * values.iter().fold(0.0, |largest: f64, value| largest.max(value.abs()));
            let sum: f64 = values.iter().sum();
            let squares: f64 = values.iter().map(|value| (value - sum / count).powi(2)).sum();
            prop_assert_eq!(moments.count, values.len() as u64);
            prop_assert!((moments.sum() - sum).abs() <= tolerance);
            prop_assert!(moments.stddev().is_none_or(|stddev| (stddev - (squares / (count - 1.0)).sqrt()).abs() <= tolerance));
        }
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
        let (mut folded, mut counted) = (Kept::default(), Vec::new());
        events.chunks(batch).for_each(|events| folded.fold(events));
        for (group, ids) in &folded.rollups.groups {
            if let Group::Converters(kpi, Cell { arm: None, period: Period::Day(day) }) = *group {
                counted.extend(ids.iter().map(|id| ((kpi, id), day)));
            }
        }
        counted.sort();
        prop_assert_eq!(counted, Vec::from_iter(earliest));
    }
}

#[test]
fn a_large_partition_is_split_into_blocks_below_a_megabyte() {
    let traits = Traits {
        attributes: vec![(AttributeId(0), "x".repeat(256).parse().unwrap())],
        covariates: Vec::new(),
    };
    let exposure =
        |id| Fact::Exposure(Exposure { id, arm: Arm(0), moment: Moment::UNDATED, traits: traits.clone() });
    let facts: Vec<_> = (0..8000).map(exposure).collect();
    let blocks = packed(facts.clone());
    assert_eq!(blocks.len(), 3);
    assert!(blocks.iter().all(|block| block.bytes.len() <= 1_000_000));
    assert!(unpacked(&blocks) == facts);
}
