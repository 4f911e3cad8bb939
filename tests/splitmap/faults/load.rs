//! Steady traffic on the experiment `x`, and a record of what was acknowledged.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::backup::run::run;
use crate::support::http::Port;
use crate::support::keys::{Rollup, rollups};
use crate::support::server::totals;
use crate::support::{Server, eventually};

const THREADS_A_NODE: usize = 3;
/// Ends the traffic of a test that is stuck.
const MOST_CLIENTS: u64 = 200_000;

/// Each client has a number, and converts once with it as the value. No event id protects them, and
/// nothing is sent twice.
#[derive(Default)]
pub struct Load {
    record: Arc<Record>,
    threads: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Record {
    stopped: AtomicBool,
    clients: AtomicU64,
    refusals: AtomicU64,
    joined: Mutex<BTreeSet<u64>>,
    paid: Mutex<BTreeSet<u64>>,
}

impl Record {
    fn drive(&self, port: &Port) -> Result<(), ureq::Error> {
        while !self.stopped.load(SeqCst) && self.clients.load(SeqCst) < MOST_CLIENTS {
            let client = self.clients.fetch_add(1, SeqCst);
            let steps = [
                (
                    "/participate?alternatives=a&alternatives=b".to_owned(),
                    &self.joined,
                ),
                (format!("/convert?value={client}"), &self.paid),
            ];
            for (path, acknowledged) in steps {
                let answer = port.try_send(
                    "GET",
                    &format!("{path}&experiment=x&client_id={client}"),
                    &[],
                    &[],
                )?;
                if answer.status != 200 {
                    // A failover may lose a participation between a client's two requests.
                    let lost = answer.text().contains("not participating");
                    assert!(
                        lost || answer.status == 503,
                        "{} {}",
                        answer.status,
                        answer.text()
                    );
                    assert_eq!(answer.json()["status"], "failed");
                    self.refusals.fetch_add(1, SeqCst);
                    thread::sleep(Duration::from_millis(10));
                    break;
                }
                acknowledged.lock().unwrap().insert(client);
            }
            thread::sleep(Duration::from_millis(3));
        }
        Ok(())
    }
}

impl Load {
    pub fn on(server: &Server) -> Self {
        let mut load = Self::default();
        load.add(server);
        load.flow();
        load
    }

    /// Traffic to a node ends when the node does.
    pub fn add(&mut self, server: &Server) {
        for _ in 0..THREADS_A_NODE {
            let (record, port) = (self.record.clone(), server.tracking.clone());
            self.threads
                .push(thread::spawn(move || drop(record.drive(&port))));
        }
    }

    /// Waits until many more clients have been served.
    pub fn flow(&self) {
        let paid = || self.record.paid.lock().unwrap().len();
        let before = paid();
        eventually("traffic flows", || paid() >= before + 100);
    }

    pub fn refusals(&self) -> u64 {
        self.record.refusals.load(SeqCst)
    }

    /// Waits until some more requests have been refused.
    pub fn stall(&self) {
        let before = self.refusals();
        eventually("tracking answers 503", || self.refusals() >= before + 6);
    }

    /// Forgets what has been acknowledged, which a failover may have lost.
    pub fn write_off(&self) {
        self.record.joined.lock().unwrap().clear();
        self.record.paid.lock().unwrap().clear();
    }

    /// Stops, and checks that the keys and the report hold every acknowledged event, and none twice,
    /// and that the rollups agree with the facts.
    pub fn assert_counted_once(mut self, server: &mut Server) {
        self.record.stopped.store(true, SeqCst);
        self.threads
            .drain(..)
            .for_each(|thread| thread.join().unwrap());
        let keys = rollups(&server.dump(), "x");
        let (Rollup::Clients(participants), Rollup::Values(values)) =
            (&keys["p:E:_all:all"], &keys["c:E:_all:vals:all"])
        else {
            panic!("the keys have the wrong types")
        };
        assert!(
            values.is_sorted_by(|this, next| this < next),
            "a value was counted twice"
        );
        let participants: BTreeSet<u64> = participants
            .iter()
            .map(|client| client.parse().unwrap())
            .collect();
        let payers = values.iter().map(|&value| value as u64).collect();
        for (acknowledged, counted) in [
            (&self.record.joined, &participants),
            (&self.record.paid, &payers),
        ] {
            assert_eq!(
                &*acknowledged.lock().unwrap() - counted,
                BTreeSet::new(),
                "these clients were lost"
            );
        }
        let report = totals(&server.report("x", ""), "_default");
        assert_eq!(report.participants, participants.len() as u64);
        assert_eq!(
            [report.converters, report.magnitudes],
            [payers.len() as u64; 2]
        );
        assert_eq!(report.sum, values.iter().sum::<f64>());
        run(&["verify", "--url", &server.dashboard.url]).ok();
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.record.stopped.store(true, SeqCst);
    }
}
