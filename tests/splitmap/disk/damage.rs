//! Flipped bits, and files that are cut short or missing.

use std::fs;
use std::path::{Path, PathBuf};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;

use super::{contents, restart_and_flush};
use crate::backup::run::{run, run_on};
use crate::support::keys::folder::{files, logs, read_log};
use crate::support::{Backend, Server, Store};

const SERVE: [&str; 5] = [
    "serve",
    "--listen",
    "127.0.0.1:0",
    "--dashboard",
    "127.0.0.1:0",
];

/// It has 40 participants in a table, and 40 in its log.
fn shop() -> Server {
    let mut server = Server::with(Backend::Embedded, &["--fold-ms", "3600000"], &[]);
    for client in 0..80 {
        if client == 40 {
            restart_and_flush(&mut server);
        }
        server.participate("x", &format!("client-{client}"), "");
    }
    server
}

/// The store's one log, and the length of its header and records.
fn log(store: &Store) -> (PathBuf, usize) {
    let (number, path) = logs(store).pop_last().unwrap();
    let end = read_log(number, &fs::read(&path).unwrap()).1;
    (path, end)
}

fn table(store: &Store) -> PathBuf {
    files(Path::new(&store.location).join("tree/tables"))
        .pop()
        .unwrap()
}

fn flip(path: &Path, at: usize, bit: u8) {
    let mut bytes = fs::read(path).unwrap();
    bytes[at] ^= 1 << bit;
    fs::write(path, bytes).unwrap();
}

/// `verify` goes first, since a server that wrongly starts would never end.
#[track_caller]
fn assert_refused(store: &Store, file: &Path) {
    let before = contents(store);
    for command in [&["verify", "--repair"][..], &SERVE] {
        let told = run_on(store, command).fails_with("is damaged");
        assert!(
            told.contains(file.to_str().unwrap()) && told.contains("splitmap restore"),
            "{told}"
        );
    }
    assert!(contents(store) == before, "a file was changed");
}

#[test]
fn a_flipped_bit_in_any_file_is_named_and_nothing_is_changed() {
    let mut server = shop();
    assert!(server.signal("TERM").success());
    let store = server.store.clone();
    let mut random = StdRng::seed_from_u64(1);
    let (log, log_end) = log(&store);
    let mut places: Vec<_> = (0..60)
        .map(|_| (log.clone(), random.random_range(0..log_end)))
        .collect();
    places.extend([0, 15, 16, 24, log_end - 1].map(|at| (log.clone(), at)));
    places.push((Path::new(&store.location).join("version"), 0));
    for file in files(Path::new(&store.location).join("tree")) {
        let length = file.metadata().unwrap().len() as usize;
        places.extend((0..10).map(|_| (file.clone(), random.random_range(0..length))));
        places.push((file, length - 1));
    }

    for (file, at) in places {
        let bit = random.random_range(0..8);
        flip(&file, at, bit);
        assert_refused(&store, &file);
        flip(&file, at, bit);
    }
    server.restart();
    assert_eq!(server.report("x", "")["participants"], 80);
}

#[test]
fn a_flipped_bit_in_the_last_record_before_a_kill_is_damage_too() {
    let mut server = shop();
    server.kill();
    let (log, end) = log(&server.store);
    flip(&log, end - 1, 0);
    assert_refused(&server.store, &log);
}

#[test]
fn a_file_that_is_missing_or_cut_short_is_named() {
    let mut server = shop();
    server.kill();
    let store = &server.store;
    let mut all = files(Path::new(&store.location).join("tree"));
    all.push(log(store).0);
    for file in all {
        let sound = fs::read(&file).unwrap();
        fs::write(&file, &sound[..20]).unwrap();
        assert_refused(store, &file);
        fs::remove_file(&file).unwrap();
        let name = file.file_name().unwrap().to_str().unwrap();
        let named = if name.starts_with('v') {
            file.with_file_name("current")
        } else {
            file.clone()
        };
        assert_refused(store, &named);
        fs::write(&file, sound).unwrap();
    }
}

#[test]
fn verify_names_a_file_that_was_damaged_under_a_running_server() {
    let server = shop();
    for file in [table(&server.store), log(&server.store).0] {
        let in_place = || {
            let opened = fs::File::options()
                .read(true)
                .write(true)
                .open(&file)
                .unwrap();
            let mut byte = [0];
            std::os::unix::fs::FileExt::read_exact_at(&opened, &mut byte, 100).unwrap();
            std::os::unix::fs::FileExt::write_all_at(&opened, &[byte[0] ^ 1], 100).unwrap();
        };
        in_place();
        run(&["verify", "--url", &server.dashboard.url])
            .fails_with(&format!("{} is damaged", file.display()));
        in_place();
    }
    run(&["verify", "--url", &server.dashboard.url]).ok();
}

#[test]
fn what_precedes_the_damage_can_be_saved_as_the_refusal_says() {
    let mut server = shop();
    server.kill();
    let store = &server.store;
    let scratch = TempDir::new().unwrap();
    let file = scratch.path().join("saved").display().to_string();
    let participants_in = |backup: &str| {
        let restored = Store::new(Backend::Embedded);
        run_on(&restored, &["restore", backup]).ok();
        Server::on(restored.into(), &[], &[]).report("x", "")["participants"].take()
    };
    run_on(store, &["backup", &file]).ok();
    assert_eq!(participants_in(&file), 80);

    let (log, _) = log(store);
    let at = fs::read(&log)
        .unwrap()
        .windows(9)
        .position(|bytes| bytes == b"client-65")
        .unwrap();
    flip(&log, at, 3);
    let before = contents(store);
    run_on(store, &["backup", &file]).fails_with("lacks all that was written after the damage");
    assert!(contents(store) == before);
    assert_eq!(participants_in(&format!("{file}.partial")), 65);
}

#[test]
fn a_damaged_table_costs_only_the_experiments_that_need_the_damaged_part() {
    let mut server = Server::with(Backend::Embedded, &["--fold-ms", "3600000"], &[]);
    let client = |number: u32| format!("{number:03}-{}", "z".repeat(200));
    for number in 0..200 {
        server.participate("x", &client(number), "");
    }
    server.participate("y", "ada", "");
    restart_and_flush(&mut server);
    server.kill();
    // The last place that holds a client id is the way back from the internal id, which a backup reads.
    let table = table(&server.store);
    let wanted = client(100).into_bytes();
    flip(
        &table,
        fs::read(&table)
            .unwrap()
            .windows(wanted.len())
            .rposition(|bytes| bytes == wanted)
            .unwrap(),
        0,
    );
    assert_refused(&server.store, &table);

    let scratch = TempDir::new().unwrap();
    let file = scratch.path().join("saved").display().to_string();
    run_on(&server.store, &["backup", &file])
        .fails_with("the backup lacks x: a table of the store is damaged");
    let restored = Store::new(Backend::Embedded);
    run_on(&restored, &["restore", &format!("{file}.partial")]).ok();
    assert_eq!(
        run_on(&restored, &["verify"]).ok(),
        "y: ok\nVerified 1 experiment.\n"
    );
}
