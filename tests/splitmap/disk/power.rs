//! Power cuts under load.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::simulated::Disk;
use crate::backup::run::run_on;
use crate::formats::assert_opens;
use crate::support::http::Port;
use crate::support::keys::{Rollup, embedded_dump, rollups};
use crate::support::{Backend, Server, Store, eventually, fixture};

const EXPERIMENTS: u64 = 3;

/// Each client has a number, which picks their experiment and is the value of their one conversion.
#[derive(Default)]
struct Acknowledged {
    clients: AtomicU64,
    joined: Mutex<BTreeSet<u64>>,
    paid: Mutex<BTreeSet<u64>>,
}

impl Acknowledged {
    /// `None` once the server is gone.
    fn visit(&self, port: &Port) -> Option<()> {
        let client = self.clients.fetch_add(1, SeqCst);
        let send = |path: String| {
            let path = format!(
                "{path}&experiment=x{}&client_id={client}",
                client % EXPERIMENTS
            );
            Some(port.try_send("GET", &path, &[], &[]).ok()?.ok())
        };
        send("/participate?alternatives=a&alternatives=b".into())?;
        self.joined.lock().unwrap().insert(client);
        send(format!("/convert?value={client}"))?;
        self.paid.lock().unwrap().insert(client);
        Some(())
    }

    /// Kills the server under load, once that many more clients have paid.
    fn load_and_kill(&self, mut server: Server, more: usize) {
        let port = server.tracking.clone();
        let enough = self.paid.lock().unwrap().len() + more;
        std::thread::scope(|scope| {
            for _ in 0..6 {
                scope.spawn(|| while self.visit(&port).is_some() {});
            }
            eventually("the load has run a while", || {
                self.paid.lock().unwrap().len() >= enough
            });
            server.kill();
        });
    }

    /// How many acknowledged events the store lacks. It must hold none twice.
    fn lost(&self, disk: &Disk) -> usize {
        let mut server = disk.serve(&["--fold-ms", "20"]);
        server.wait_for_fold();
        assert!(server.signal("TERM").success());
        run_on(&disk.store, &["verify"]).ok();
        let dump = embedded_dump(&disk.store);
        let mut joined = BTreeSet::new();
        let mut paid = BTreeSet::new();
        for experiment in 0..EXPERIMENTS {
            let keys = rollups(&dump, &format!("x{experiment}"));
            if let Some(Rollup::Clients(clients)) = keys.get("p:E:_all:all") {
                joined.extend(clients.iter().map(|client| client.parse::<u64>().unwrap()));
            }
            if let Some(Rollup::Values(values)) = keys.get("c:E:_all:vals:all") {
                assert!(
                    values.iter().all(|&value| paid.insert(value as u64)),
                    "a value was counted twice"
                );
            }
        }
        self.joined.lock().unwrap().difference(&joined).count()
            + self.paid.lock().unwrap().difference(&paid).count()
    }
}

/// Each start flushes the log, and every few compact. So each round also cuts the power at one of the
/// syncs of that work, before it does under load.
fn assert_nothing_is_lost(rounds: u32, cut: impl Fn(&Disk, &mut StdRng)) {
    let disk = Disk::under(Store::new(Backend::Embedded));
    let acknowledged = Acknowledged::default();
    let mut random = StdRng::seed_from_u64(rounds.into());
    for round in 0..rounds {
        acknowledged.load_and_kill(disk.serve(&["--fold-ms", "20"]), random.random_range(1..40));
        cut(&disk, &mut random);
        disk.run_until_sync(&["verify"], 1 + round % 25);
        cut(&disk, &mut random);
    }
    assert_eq!(acknowledged.lost(&disk), 0);
}

#[test]
fn fifty_power_cuts_lose_nothing_acknowledged() {
    assert_nothing_is_lost(50, |disk, _| disk.cut_power());
}

#[test]
fn half_written_files_after_a_power_cut_are_not_taken_for_damage() {
    assert_nothing_is_lost(15, Disk::cut_power_while_writing);
}

/// Also shows that the simulated cut does discard writes.
#[test]
fn syncing_once_a_second_loses_events_in_a_power_cut_but_not_in_a_kill() {
    let disk = Disk::under(Store::new(Backend::Embedded));
    let acknowledged = Acknowledged::default();
    acknowledged.load_and_kill(disk.serve(&["--sync", "second"]), 30);
    assert_eq!(acknowledged.lost(&disk), 0);

    for _ in 0..3 {
        acknowledged.load_and_kill(disk.serve(&["--sync", "second"]), 30);
        disk.cut_power();
    }
    assert!(acknowledged.lost(&disk) > 0);
}

#[test]
fn a_store_whose_creation_lost_power_is_created_again() {
    let sample = fixture("format-1/sample.backup");
    let restore = ["restore", sample.to_str().unwrap()];
    for sync in 1..=16 {
        let disk = Disk::under(Store::new(Backend::Embedded));
        assert!(!disk.run_until_sync(&restore, sync));
        disk.cut_power();
        assert!(disk.run_until_sync(&restore, u32::from(u16::MAX)));
        disk.cut_power();
        assert!(
            run_on(&disk.store, &["verify"])
                .ok()
                .contains("Verified 4 experiments")
        );
        if sync == 16 {
            assert_opens(std::sync::Arc::into_inner(disk.store).unwrap());
        }
    }
}
