//! Generated facts, for the property tests here and of what is built on them.

use std::num::NonZeroU64;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::block::{Block, Packer};
use crate::model::definition::Definition;
use crate::model::experiment::{Experiment, Origin};
use crate::model::fact::{
    Arm, AttributeId, Conversion, Correction, EventHash, Exposure, Fact, KpiId, Revisit, Traits,
};
use crate::model::limits;
use crate::model::name::AttributeValue;
use crate::model::time::{Moment, Timestamp, Zone};

/// An experiment with two alternatives, two KPIs and two attributes.
pub fn experiment() -> Experiment {
    let alternatives = ["a", "b"].map(|name| name.parse().unwrap()).into();
    let definition = Definition::new("x".parse().unwrap(), alternatives, Zone::default());
    let mut experiment = Experiment::new(definition, Origin::Live, Timestamp::from_epoch(0));
    for name in ["one", "two"] {
        experiment.observed.add_kpi(&name.parse().unwrap()).unwrap();
        experiment
            .observed
            .add_attribute(&name.parse().unwrap())
            .unwrap();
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

/// A time on either side of the ends of a month and of a year.
pub fn moment() -> impl Strategy<Value = Moment> {
    let day = prop::sample::select(
        &[
            "1971-01-01",
            "2025-12-31",
            "2026-01-01",
            "2026-01-02",
            "2026-02-01",
        ][..],
    );
    (day, prop::option::of(1..=u32::MAX))
        .prop_map(|(day, second)| Moment::from_parts(day.parse().ok(), second))
}

fn magnitude() -> impl Strategy<Value = f64> {
    prop_oneof![4 => -100.0..100.0, 1 => -limits::MAGNITUDE..=limits::MAGNITUDE, 1 => Just(0.0)]
}

fn value() -> impl Strategy<Value = AttributeValue> {
    prop_oneof![4 => "[ab]", 1 => ".{1,64}"].prop_map(|text| text.parse().unwrap())
}

pub fn exposure(id: u32, moment: impl Strategy<Value = Moment>) -> impl Strategy<Value = Exposure> {
    let attributes = prop::collection::btree_map((0..2u8).prop_map(AttributeId), value(), 0..=2);
    let covariates = prop::collection::btree_map((0..2u8).prop_map(KpiId), magnitude(), 0..=2);
    (0..2u8, moment, attributes, covariates).prop_map(
        move |(arm, moment, attributes, covariates)| {
            let traits = Traits {
                attributes: Vec::from_iter(attributes),
                covariates: Vec::from_iter(covariates),
            };
            Exposure {
                id,
                arm: Arm(arm),
                moment,
                traits,
            }
        },
    )
}

pub fn conversion(
    id: u32,
    moment: impl Strategy<Value = Moment>,
) -> impl Strategy<Value = Conversion> {
    (
        0..2u8,
        moment,
        any::<(bool, u64, bool)>(),
        prop::option::of(magnitude()),
    )
        .prop_map(move |(kpi, moment, (clocked, hash, marked), value)| {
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
        })
}

/// Facts of every kind, with ids below `ids`.
pub fn facts(ids: u32) -> impl Strategy<Value = Vec<Fact>> {
    let moment = || prop_oneof![4 => moment(), 1 => Just(Moment::UNDATED)];
    let fact = prop_oneof![0..4u32, 0..ids, Just(ids - 1)].prop_flat_map(move |id| {
        let correction =
            (0..2u8, prop::option::of(value())).prop_map(move |(attribute, value)| Correction {
                id,
                attribute: AttributeId(attribute),
                value,
            });
        prop_oneof![
            exposure(id, moment()).prop_map(Fact::Exposure),
            conversion(id, moment()).prop_map(Fact::Conversion),
            correction.prop_map(Fact::Correction),
            Just(Fact::Exclusion(id)),
            moment().prop_map(move |moment| Fact::Revisit(Revisit { id, moment })),
        ]
    });
    prop::collection::vec(fact, 1..30)
}

pub fn packed(facts: impl IntoIterator<Item = Fact>) -> Vec<Block> {
    let mut packer = Packer::default();
    for fact in facts {
        packer.push(&fact);
    }
    packer.finish()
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
