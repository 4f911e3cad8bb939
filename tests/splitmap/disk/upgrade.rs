//! The upgrade of a folder from format 1.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use super::contents;
use super::simulated::{Disk, Fault};
use crate::backup::run::run_on;
use crate::formats::{assert_opens, unpacked};
use crate::support::keys::folder::entries;
use crate::support::{Store, fixture};

fn old_store() -> Store {
    unpacked(&fixture("format-1/embedded.tar.gz"))
}

/// The fixture without the 64 MB of zeros that end its journal, which fjall drops at a restart too.
fn restarted_old_store() -> Store {
    let store = old_store();
    drop(
        fjall::Database::builder(&store.location)
            .worker_threads_unchecked(0)
            .open()
            .unwrap(),
    );
    store
}

#[test]
fn an_upgraded_folder_records_format_2_and_the_release_before_refuses_it() {
    let store = old_store();
    run_on(&store, &["verify"]).ok();

    let folder = Path::new(&store.location);
    assert_eq!(
        fs::read_to_string(folder.join("version")).unwrap(),
        "splitmap 2\n"
    );
    assert!(
        ["keyspaces", "0.jnl", "upgrade"]
            .iter()
            .all(|old| !folder.join(old).exists())
    );
    // This is the first thing that release does.
    let before = contents(&store);
    assert!(matches!(
        fjall::Database::builder(folder).open(),
        Err(fjall::Error::InvalidVersion(None))
    ));
    assert!(contents(&store) == before);
}

#[test]
fn an_upgrade_copies_tables_and_large_values_as_well_as_the_journal() {
    let store = restarted_old_store();
    let large: Vec<u8> = (0..100_000u32).flat_map(u32::to_le_bytes).collect();
    {
        let database = fjall::Database::builder(&store.location).open().unwrap();
        for name in ["data", "meta", "clients", "log"] {
            let keyspace = database
                .keyspace(name, fjall::KeyspaceCreateOptions::default)
                .unwrap();
            keyspace.insert(format!("zz\0{name}"), &large).unwrap();
            keyspace.rotate_memtable_and_wait().unwrap();
        }
    }
    run_on(&store, &["verify"]).ok();
    assert_eq!(
        entries(&store)
            .values()
            .filter(|value| **value == large)
            .count(),
        4
    );
    assert_opens(store);
}

#[test]
fn an_upgrade_is_finished_after_a_kill_or_a_power_cut_at_any_sync() {
    for lose_power in [false, true] {
        let disk = Disk::under(restarted_old_store());
        let mut sync = 1;
        while Path::new(&disk.store.location).join("keyspaces").exists() {
            disk.run_until_sync(&["verify"], sync);
            if lose_power {
                disk.cut_power();
            }
            sync += 1;
        }
        assert!(sync > 10, "the upgrade was hardly interrupted");
        assert_opens(Arc::into_inner(disk.store).unwrap());
    }
}

#[test]
fn an_upgrade_that_does_not_fit_on_the_disk_leaves_the_folder_as_it_was() {
    let disk = Disk::under(restarted_old_store());
    let before = contents(&disk.store);
    disk.begin(Fault::TablesFull);
    let output = disk.command(&["verify"]).output().unwrap();
    assert!(
        !output.status.success()
            && String::from_utf8_lossy(&output.stderr).contains("the disk is full")
    );
    assert!(contents(&disk.store) == before);
}

#[test]
fn a_damaged_journal_of_format_1_is_refused_but_an_unfinished_one_is_not() {
    let store = restarted_old_store();
    let journal = Path::new(&store.location).join("0.jnl");
    let sound = fs::read(&journal).unwrap();
    let batch_ends = sound
        .windows(4)
        .enumerate()
        .filter(|(_, bytes)| bytes == b"FJL\x03");
    let batch_ends: Vec<_> = batch_ends.map(|(at, _)| at + 4).collect();
    // The first byte of a batch in the middle, and the last byte of the last.
    for at in [batch_ends[batch_ends.len() / 2], sound.len() - 1] {
        let mut bytes = sound.clone();
        bytes[at] ^= 0x40;
        fs::write(&journal, bytes).unwrap();
        let before = contents(&store);
        run_on(&store, &["verify"]).fails_with("0.jnl is damaged");
        assert!(contents(&store) == before);
    }

    fs::write(&journal, [&sound[..], &sound[..20]].concat()).unwrap();
    assert_opens(store);
}
