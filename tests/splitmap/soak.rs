//! Tracking, reports and imports together: under `kill -9` for half the time, and then on one process,
//! whose memory is watched. `SPLITMAP_SOAK_SECONDS` makes it longer.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use serde_json::Value;

use crate::backup::run::run;
use crate::support::http::Port;
use crate::support::keys::{Rollup, rollups};
use crate::support::server::totals;
use crate::support::{Backend, Server, eventually};

on_every_store!(every_acknowledged_event_counts_once_after_a_soak);

/// The clients whom each delivery names. They have the lowest numbers.
const DELIVERED: u64 = 200;
/// Besides what the data takes: write buffers, and the allocator's spare pages.
const SLACK_BYTES: u64 = 64 << 20;
/// The embedded store's block cache and memtables, which imports fill however little data there is.
const CACHE_BYTES: u64 = 128 << 20;
const BYTES_A_CLIENT: u64 = 1024;

/// What the server has acknowledged. Each client has a number, which is the value of their conversions.
#[derive(Default)]
struct Record {
    clients: AtomicU64,
    joined: Mutex<BTreeSet<u64>>,
    /// Sent once, without an event id.
    tipped: Mutex<BTreeSet<u64>>,
    /// Orders have an event id, so those that got no answer are sent again.
    unanswered_orders: Mutex<Vec<u64>>,
    ordered: Mutex<BTreeSet<u64>>,
    /// Every row of a delivery has the delivery's number as its value.
    deliveries_sent: AtomicU64,
    delivery: AtomicU64,
    reports: AtomicU64,
}

/// The answer, which must be a success, or `None` if the server was killed first.
fn call(port: &Port, method: &str, path: &str, body: &str) -> Option<Value> {
    let answer = port.try_send(method, path, &[], body.as_bytes()).ok()?;
    assert!(
        answer.status < 300,
        "{path}: {} {}",
        answer.status,
        answer.text()
    );
    Some(serde_json::from_slice(&answer.bytes).unwrap_or_default())
}

fn count(clients: &Mutex<BTreeSet<u64>>) -> u64 {
    clients.lock().unwrap().len() as u64
}

impl Record {
    fn visit(&self, tracking: &Port) -> Option<()> {
        let unanswered = self.unanswered_orders.lock().unwrap().pop();
        unanswered.map_or(Some(()), |client| self.order(tracking, client))?;
        let client = self.clients.fetch_add(1, SeqCst);
        let send = |path| {
            call(
                tracking,
                "GET",
                &format!("{path}&experiment=x&client_id={client}"),
                "",
            )
        };
        send(format!(
            "/participate?alternatives=a&alternatives=b&attr.group={}",
            client % 7
        ))?;
        self.joined.lock().unwrap().insert(client);
        send(format!("/convert?kpi=tip&value={client}"))?;
        self.tipped.lock().unwrap().insert(client);
        self.order(tracking, client)
    }

    fn order(&self, tracking: &Port, client: u64) -> Option<()> {
        let path =
            format!("/convert?experiment=x&client_id={client}&kpi=order&value={client}&event_id=1");
        let answer = call(tracking, "GET", &path, "");
        match answer {
            Some(_) => drop(self.ordered.lock().unwrap().insert(client)),
            None => self.unanswered_orders.lock().unwrap().push(client),
        }
        answer.map(drop)
    }

    /// Replaces the chunk, and deletes its other versions.
    fn deliver(&self, dashboard: &Port) -> Option<()> {
        const PATH: &str = "/api/v1/experiments/x/deliveries";
        let number = self.deliveries_sent.fetch_add(1, SeqCst) + 1;
        let rows: String = (0..DELIVERED)
            .map(|client| format!("{client},{number}.0\n"))
            .collect();
        let path = format!("{PATH}?chunk=all&client=user&event=kpi&value=amount");
        call(
            dashboard,
            "POST",
            &path,
            &format!("user,amount,kpi\n{}", rows.replace('\n', ",refund\n")),
        )?;
        self.delivery.store(number, SeqCst);
        let listed = call(dashboard, "GET", PATH, "")?;
        for version in listed["chunks"][0]["versions"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["active"] == false)
        {
            call(
                dashboard,
                "DELETE",
                &format!("{PATH}/all/versions/{}", version["id"].as_str().unwrap()),
                "",
            )?;
        }
        Some(())
    }

    /// A report has all that was acknowledged before it, and one whole delivery.
    fn read(&self, dashboard: &Port) -> Option<()> {
        let (joined, tipped, delivery) = (
            count(&self.joined),
            count(&self.tipped),
            self.delivery.load(SeqCst),
        );
        let report = call(dashboard, "GET", "/api/v1/experiments/x/report", "")?;
        let (tips, refunds) = (totals(&report, "tip"), totals(&report, "refund"));
        assert!(
            tips.participants >= joined && tips.converters >= tipped,
            "{tips:?} lacks events"
        );
        assert_eq!(tips.magnitudes, tips.converters, "a tip was counted twice");
        let mut possible = delivery..=self.deliveries_sent.load(SeqCst);
        assert!(
            possible.any(|number| refunds.sum == (number * DELIVERED) as f64),
            "{refunds:?} is not one delivery"
        );
        self.reports.fetch_add(1, SeqCst);
        call(
            dashboard,
            "GET",
            "/api/v1/experiments/x/report?segment=group:3",
            "",
        )
        .map(drop)
    }

    /// Keeps all kinds of work going until `meanwhile` ends.
    fn under_load(&self, server: &mut Server, meanwhile: impl FnOnce(&mut Server)) {
        let (tracking, dashboard, over) = (
            server.tracking.clone(),
            server.dashboard.clone(),
            AtomicBool::new(false),
        );
        let repeat = |pause, work: &dyn Fn() -> Option<()>| {
            while !over.load(SeqCst) && work().is_some() {
                thread::sleep(Duration::from_millis(pause));
            }
        };
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| repeat(25, &|| self.visit(&tracking)));
            }
            scope.spawn(|| repeat(700, &|| self.deliver(&dashboard)));
            scope.spawn(|| repeat(900, &|| self.read(&dashboard)));
            let _ending = Ending(&over);
            let before = count(&self.ordered);
            eventually("traffic flows", || count(&self.ordered) >= before + 20);
            meanwhile(server);
        });
    }

    fn assert_counted_once(&self, server: &mut Server) {
        let unanswered = std::mem::take(&mut *self.unanswered_orders.lock().unwrap());
        unanswered
            .into_iter()
            .for_each(|client| self.order(&server.tracking, client).unwrap());
        self.read(&server.dashboard).unwrap();
        run(&["verify", "--url", &server.dashboard.url]).ok();

        let keys = rollups(&server.dump(), "x");
        let numbers = |key: &str| match &keys[key] {
            Rollup::Clients(clients) => clients
                .iter()
                .map(|client| client.parse().unwrap())
                .collect(),
            Rollup::Values(values) => {
                assert!(
                    values.is_sorted_by(|this, next| this < next),
                    "{key} holds an event twice"
                );
                values
                    .iter()
                    .map(|&value| value as u64)
                    .collect::<BTreeSet<_>>()
            }
            Rollup::Number(_) => panic!("{key} has the wrong type"),
        };
        assert!(
            self.joined
                .lock()
                .unwrap()
                .is_subset(&numbers("p:E:_all:all")),
            "a participant was lost"
        );
        assert!(
            self.tipped
                .lock()
                .unwrap()
                .is_subset(&numbers("c:E/tip:_all:vals:all")),
            "a tip was lost"
        );
        assert!(
            *self.ordered.lock().unwrap() == numbers("c:E/order:_all:vals:all"),
            "the orders differ"
        );
        run(&["verify", "--url", &server.dashboard.url]).ok();
    }
}

/// Ends the load on a panic too, so that a failing test does not hang.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

fn resident_bytes(server: &Server) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"))
        .unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
}

fn every_acknowledged_event_counts_once_after_a_soak(backend: Backend) {
    let seconds: u32 =
        std::env::var("SPLITMAP_SOAK_SECONDS").map_or(6, |text| text.parse().unwrap());
    let (half, kills) = (
        Duration::from_secs(seconds.into()) / 2,
        (seconds / 24).max(4),
    );
    let (mut server, record) = (Server::start(backend), Record::default());
    (0..DELIVERED).for_each(|_| record.visit(&server.tracking).unwrap());

    for _ in 0..kills {
        record.under_load(&mut server, |server| {
            thread::sleep(half / kills);
            // Half of the kills aim at an import, which takes a small share of the time.
            if rand::random() {
                let sent = record.deliveries_sent.load(SeqCst);
                let under_way =
                    || record.delivery.load(SeqCst) < record.deliveries_sent.load(SeqCst);
                eventually("an import starts", || {
                    under_way() || record.deliveries_sent.load(SeqCst) > sent
                });
                thread::sleep(Duration::from_millis(rand::random_range(0..40)));
            }
            server.kill();
        });
        server.restart();
    }

    let mut samples = Vec::new();
    record.under_load(&mut server, |server| {
        for _ in 0..6 {
            thread::sleep(half / 6);
            samples.push((count(&record.joined), resident_bytes(server)));
        }
    });
    record.assert_counted_once(&mut server);

    let events = count(&record.joined) + count(&record.tipped) + count(&record.ordered);
    let (deliveries, reports) = (
        record.deliveries_sent.into_inner(),
        record.reports.into_inner(),
    );
    println!(
        "{backend:?}: {kills} kills, {events} events, {deliveries} imports, {reports} reports"
    );
    for (clients, bytes) in &samples {
        println!(
            "{backend:?}: {:.1} MiB at {clients} clients",
            *bytes as f64 / f64::from(1 << 20)
        );
    }
    let [(first_clients, first_bytes), .., (clients, bytes)] = samples[..] else {
        unreachable!()
    };
    let fixed = SLACK_BYTES
        + if backend == Backend::Embedded {
            CACHE_BYTES
        } else {
            0
        };
    assert!(
        bytes <= first_bytes + fixed + BYTES_A_CLIENT * (clients - first_clients),
        "memory grew beyond the data"
    );
}
