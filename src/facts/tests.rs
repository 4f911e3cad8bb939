//! Laws of blocks and the journal, and what the manifest and the client tables say.

use std::collections::BTreeMap;

use proptest::prelude::*;
use roaring::RoaringBitmap;

use super::block::{Attributes, Block, unpack};
use super::by_day::ByDay;
use super::client_facts::ClientFacts;
use super::journal::{self, Event, Sticky, arrival_record, conversion_record, push_record};
use super::manifest::{Chunk, Manifest, Partition, Partitions, Rank, Source, Version};
use super::samples::{Damage, damaged, experiment, facts, packed, seeded};
use super::summary::Summary;
use crate::model::fact::{Arm, AttributeId, Conversion, Exposure, Fact, KpiId, Traits};
use crate::model::id::DeliveryVersion;
use crate::model::limits;
use crate::model::time::{Day, Moment, Timestamp};

fn unpacked(blocks: &[Block]) -> Vec<Fact> {
    let experiment = experiment();
    let mut facts = Vec::new();
    for block in blocks {
        unpack(
            &experiment,
            block.partition,
            &block.bytes,
            Attributes::Read,
            |fact| facts.push(fact.clone()),
        )
        .unwrap();
    }
    facts
}

/// The facts that tracking can give, as events and as one journal entry.
fn journaled(facts: Vec<Fact>) -> (Vec<Event>, Vec<u8>) {
    let mut events = Vec::new();
    let mut entry = Vec::new();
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
            Fact::Conversion(paid) => (
                paid.id,
                Sticky::In(Arm(1)),
                conversion_record(&paid),
                Event::Conversion(Arm(1), paid),
            ),
            Fact::Revisit(again) => (
                again.id,
                Sticky::In(Arm(1)),
                super::journal::revisit_record(again.moment),
                Event::Revisit(Arm(1), again),
            ),
            Fact::Correction(_) | Fact::Person(..) | Fact::Joined(_) => continue,
        };
        push_record(&mut entry, id, sticky, &record);
        events.push(event);
    }
    (events, entry)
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
}

#[test]
fn a_large_partition_is_split_into_blocks_below_a_megabyte() {
    let traits = Traits {
        attributes: vec![(AttributeId(0), "x".repeat(256).parse().unwrap())],
        covariates: Vec::new(),
    };
    let exposure = |id| {
        Fact::Exposure(Exposure {
            id,
            arm: Arm(0),
            moment: Moment::UNDATED,
            traits: traits.clone(),
        })
    };
    let facts: Vec<_> = (0..8000).map(exposure).collect();
    let blocks = packed(facts.clone());
    assert_eq!(blocks.len(), 3);
    assert!(blocks.iter().all(|block| block.bytes.len() <= 1_000_000));
    assert!(unpacked(&blocks) == facts);
}

fn day(text: &str) -> Day {
    text.parse().unwrap()
}

fn exposure(id: u32, arm: u8, on: &str) -> Exposure {
    Exposure {
        id,
        arm: Arm(arm),
        moment: Moment::on(day(on)),
        traits: Traits::default(),
    }
}

fn conversion(id: u32, kpi: u8, on: &str) -> Conversion {
    let moment = Moment::on(day(on));
    Conversion {
        id,
        kpi: KpiId(kpi),
        moment,
        clocked: false,
        public: false,
        repeat: false,
        value: None,
        event: None,
    }
}

fn listed(blocks: &[Block]) -> Partitions {
    let mut partitions = Partitions::default();
    for block in blocks {
        partitions.append(block);
    }
    partitions
}

/// A delivered file with one conversion under this KPI.
fn version(kpi: u8) -> Version {
    let partitions = listed(&packed([Fact::Conversion(conversion(
        0,
        kpi,
        "2026-01-01",
    ))]));
    Version {
        id: DeliveryVersion::random(),
        created_at: Timestamp::from_epoch(0),
        summary: Summary::default(),
        partitions,
        unknown: Default::default(),
    }
}

#[test]
fn a_block_that_names_an_alternative_the_experiment_lacks_is_refused() {
    let block = &packed([Fact::Exposure(exposure(0, 2, "2026-01-01"))])[0];
    assert!(
        unpack(
            &experiment(),
            block.partition,
            &block.bytes,
            Attributes::Read,
            |_| {}
        )
        .is_err()
    );
}

#[test]
fn live_facts_rank_first_then_each_chunks_active_version_by_key() {
    let [replaced, february, january, staged] = [0, 1, 2, 3].map(version);
    let expected = [
        (Rank::LIVE, Source::Live),
        (Rank(1), Source::Delivery(january.id)),
        (Rank(2), Source::Delivery(february.id)),
    ];
    let chunks = [
        (
            "2026-02",
            Chunk {
                active: Some(february.id),
                versions: vec![replaced, february],
                ..Chunk::default()
            },
        ),
        (
            "2025-12",
            Chunk {
                active: None,
                versions: vec![staged],
                ..Chunk::default()
            },
        ),
        (
            "2026-01",
            Chunk {
                active: Some(january.id),
                versions: vec![january],
                ..Chunk::default()
            },
        ),
    ];
    let chunks = chunks
        .map(|(key, chunk)| (key.parse().unwrap(), chunk))
        .into();
    let manifest = Manifest {
        chunks,
        ..Manifest::default()
    };

    let active: Vec<_> = manifest
        .active()
        .map(|(rank, source, _)| (rank, source))
        .collect();
    assert_eq!(active, expected);
    assert_eq!(manifest.kpis(), [KpiId(1), KpiId(2)].into());
    assert_eq!(manifest.sources().count(), 5);
}

#[test]
fn a_partitions_checksum_depends_on_the_order_of_its_blocks() {
    let [first, second] = [1, 2].map(|id| packed([Fact::Exclusion(id)]).remove(0));
    let partition = first.partition;

    let forwards = listed(&[first.clone(), second.clone()]).0[&partition];
    let backwards = listed(&[second, first]).0[&partition];

    assert_eq!((forwards.blocks, forwards.rows), (2, 2));
    assert_ne!(forwards.checksum, backwards.checksum);
}

#[test]
fn only_a_conversion_on_the_servers_clock_moves_to_a_later_exposure() {
    let convert = |id, on, clocked| {
        Event::Conversion(
            Arm(0),
            Conversion {
                clocked,
                ..conversion(id, 0, on)
            },
        )
    };
    // Client 1 is exposed in this journal, client 2 was folded earlier, and client 3 was exposed long ago.
    let exposed = Event::Exposure(exposure(1, 0, "2026-01-05"));
    let folded = BTreeMap::from([(day("2026-01-04"), RoaringBitmap::from([2]))]);
    let mut events = [
        exposed.clone(),
        convert(1, "2026-01-02", true),
        convert(1, "2026-01-06", true),
        convert(2, "2026-01-02", true),
        convert(2, "2026-01-01", false),
        convert(3, "2026-01-02", true),
    ];

    assert_eq!(journal::first_clocked_day(&events), Some(day("2026-01-02")));
    journal::postpone_to_exposure(&mut events, day("2026-01-02"), folded);

    let expected = [
        exposed,
        convert(1, "2026-01-05", true),
        convert(1, "2026-01-06", true),
        convert(2, "2026-01-04", true),
        convert(2, "2026-01-01", false),
        convert(3, "2026-01-02", true),
    ];
    assert_eq!(events, expected);
}

#[test]
fn a_readmitted_client_is_a_participant_whichever_fact_is_read_first() {
    let mut clients = ClientFacts::default();
    clients.add(&Fact::Exclusion(0));
    clients.add(&Fact::Exposure(exposure(0, 1, "2026-01-01")));
    clients.add(&Fact::Exposure(exposure(1, 1, "2026-01-01")));
    clients.add(&Fact::Exclusion(1));
    clients.add(&Fact::Exclusion(3));

    let expected = [
        Sticky::In(Arm(1)),
        Sticky::In(Arm(1)),
        Sticky::Unknown,
        Sticky::Excluded,
        Sticky::Unknown,
    ];
    assert_eq!([0, 1, 2, 3, 4].map(|id| clients.sticky(id)), expected);
    assert_eq!(clients.count(), 3);
}

#[test]
fn a_table_by_day_gives_the_undated_first_and_the_days_in_order() {
    let mut table = ByDay::<u32>::default();
    for on in [
        Some(day("2026-03-01")),
        None,
        Some(day("1971-01-01")),
        Some(day("2026-03-01")),
    ] {
        *table.on(on) += 1;
    }
    let used: Vec<_> = table.into_days().filter(|&(_, count)| count > 0).collect();
    assert_eq!(
        used,
        [
            (None, 1),
            (Some(day("1971-01-01")), 1),
            (Some(day("2026-03-01")), 2)
        ]
    );
}
