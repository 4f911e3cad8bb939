//! Laws of the backup file.

use std::io::Cursor;

use proptest::prelude::*;
use sha2::{Digest, Sha256};

use super::file::{Frames, Kind, Result, Writer};
use super::saved::{Entry, Head, Saved, next_entry, pack_clients, unpack_clients};
use crate::facts::journal::Sticky;
use crate::facts::manifest::Manifest;
use crate::facts::samples::{Damage, damaged, experiment, facts, packed, seeded};
use crate::model::fact::{Arm, Exposure, Fact, Traits};
use crate::model::name::ClientId;
use crate::model::time::Moment;
use crate::store::to_json;

const NEXT_ID: u32 = 100;

fn clients() -> impl Strategy<Value = Vec<(u32, ClientId)>> {
    let client = ".{1,64}".prop_map(|text| text.parse().unwrap());
    prop::collection::btree_map(0..NEXT_ID, client, 0..10).prop_map(Vec::from_iter)
}

/// An experiment's frames, without the one that ends it.
fn begin(writer: &mut Writer, facts: Vec<Fact>, clients: &[(u32, ClientId)]) {
    let blocks = packed(facts);
    let mut manifest = Manifest::default();
    for block in &blocks {
        manifest.live.append(block);
    }
    writer.frame(
        Kind::Head,
        &to_json(&Head {
            experiment: experiment(),
            manifest,
            next_id: NEXT_ID,
        }),
    );
    for block in blocks.iter() {
        writer.frame(Kind::Block, &block.bytes);
    }
    writer.frame(Kind::Clients, &pack_clients(clients));
}

fn file(facts: Vec<Fact>, clients: &[(u32, ClientId)]) -> Vec<u8> {
    let mut writer = Writer::default();
    begin(&mut writer, facts, clients);
    writer.frame(Kind::Done, &[]);
    writer.seal()
}

fn read(bytes: &[u8]) -> Result<Vec<Saved>> {
    let mut frames = Frames::open(Cursor::new(bytes))?;
    let mut all = Vec::new();
    while let Some(Entry::Saved(saved)) = next_entry(&mut frames)? {
        all.push(*saved);
    }
    Ok(all)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_backup_gives_back_the_last_attempt_at_an_experiment(
        void in facts(NEXT_ID), facts in facts(NEXT_ID), clients in clients(),
    ) {
        let mut writer = Writer::default();
        begin(&mut writer, void, &clients);
        let first_piece = writer.take(1).unwrap();
        begin(&mut writer, facts.clone(), &clients);
        writer.frame(Kind::Done, &[]);
        let Ok([saved]) = <[_; 1]>::try_from(read(&[first_piece, writer.seal()].concat())?) else { panic!() };
        prop_assert_eq!(Vec::from_iter(saved.blocks.into_iter().map(|(_, block)| block)), packed(facts));
        prop_assert_eq!(unpack_clients(&saved.clients.concat())?, clients);
    }

    #[test]
    fn any_damage_is_refused(facts in facts(NEXT_ID), clients in clients(), damage: Damage) {
        let whole = file(facts, &clients);
        let bytes = damaged(whole.clone(), &damage);
        prop_assert_eq!(read(&bytes).is_ok(), bytes == whole);
    }

    #[test]
    fn damage_under_a_matching_checksum_never_changes_a_fact(facts in facts(NEXT_ID), damage: Damage) {
        let whole = file(facts.clone(), &[]);
        let bytes = damaged(whole[..whole.len() - 32].into(), &damage);
        for saved in read(&[&bytes[..], &Sha256::digest(&bytes)].concat()).unwrap_or_default() {
            let found = saved.blocks.into_iter().map(|(_, block)| block.bytes);
            prop_assert!(found.eq(packed(facts.clone()).into_iter().map(|block| block.bytes)));
        }
    }
}

#[test]
fn a_readmitted_client_is_remembered_as_a_participant() {
    let exposure = Exposure {
        id: 2,
        arm: Arm(1),
        moment: Moment::UNDATED,
        traits: Traits::default(),
    };
    let saved = read(&file(
        vec![
            Fact::Exclusion(0),
            Fact::Exclusion(2),
            Fact::Exposure(exposure),
        ],
        &[],
    ))
    .unwrap();
    let stickies = [0, 1, 2].map(|id| saved[0].client_facts.sticky(id));
    assert_eq!(
        stickies,
        [Sticky::Excluded, Sticky::Unknown, Sticky::In(Arm(1))]
    );
}

#[test]
fn an_id_that_would_be_given_out_again_is_refused() {
    assert!(read(&file(vec![Fact::Exclusion(NEXT_ID)], &[])).is_err());
    assert!(read(&file(Vec::new(), &[(NEXT_ID, "ada".parse().unwrap())])).is_err());
}
