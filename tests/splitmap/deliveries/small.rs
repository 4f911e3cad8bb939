//! Small changes of an experiment, which change its rollups in place.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::segments::{assert_verified, client};
use crate::support::keys::{Rollup, rollups};
use crate::support::{Backend, Server};

on_every_store!(
    the_rollups_of_a_live_experiment_stay_the_fold_of_its_facts,
    the_rollups_of_an_imported_experiment_stay_the_fold_of_its_facts,
    taking_an_outlier_back_leaves_exact_figures,
);

const PEOPLE: &str =
    "alternative=arm&control=a&client=user&time=day&attribute=country&attribute=plan";
const ORDERS: &str = "client=user&time=day&event=kpi&value=amount&event_id=order";
const DAYS: [&str; 4] = ["2025-12-30", "2025-12-31", "2026-01-01", "2026-02-01"];
const AMOUNTS: [f64; 7] = [0.0, 0.1, 9.99, 9.99, 250.0, -40.0, 1e12];
/// The changes are about so few clients that they keep meeting.
const BUSY_CLIENTS: u32 = 8;
/// The others make the lists longer than one read.
const CLIENTS: u32 = 400;

struct World {
    server: Server,
    random: StdRng,
    is_live: bool,
    versions: BTreeMap<&'static str, Vec<Value>>,
}

impl World {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).unwrap()
    }

    fn someone(&mut self) -> u32 {
        self.random.random_range(0..BUSY_CLIENTS)
    }

    fn deliver(&mut self, chunk: &'static str, columns: &str, file: &str) {
        let query = format!("chunk={chunk}&{columns}");
        let version = self.server.upload("x", &query, file).ok()["id"].take();
        self.versions.entry(chunk).or_default().push(version);
    }

    /// Now and then someone lands in the other alternative. The first rows give both alternatives.
    fn expose(&mut self, chunk: &'static str, clients: Vec<u32>) {
        let mut file = "user,day,arm,country,plan\n".to_owned();
        let mut events = Vec::new();
        for number in clients {
            let strays = number > 1 && self.random.random_bool(0.1);
            let arm = ["a", "b"][(number as usize + usize::from(strays)) % 2];
            let day = self.pick(&DAYS[..3]);
            let country = self.pick(&["SE", "NO", "DK"]);
            let plan = self.pick(&["free", "paid", ""]);
            file += &format!("c{number},{day},{arm},{country},{plan}\n");
            events.push(json!({
                "type": "participate", "experiment": "x", "alternatives": ["a", "b"],
                "client_id": format!("c{number}"), "datetime": day, "force": arm, "record_force": true,
                "attr": {"country": country, "plan": plan},
            }));
        }
        if self.is_live {
            let body = json!(events).to_string();
            let tracking = &self.server.tracking;
            tracking.send("POST", "/events", &[], body.as_bytes()).ok();
        } else {
            self.deliver(chunk, PEOPLE, &file);
        }
    }

    fn order(&mut self) -> (&'static str, &'static str, f64, u32) {
        let kpi = self.pick(&["buy", "buy", "tip"]);
        let order = self.random.random_range(0..3);
        (self.pick(&DAYS), kpi, self.pick(&AMOUNTS), order)
    }

    fn deliver_orders(&mut self, chunk: &'static str, clients: Vec<u32>) {
        let mut file = "user,day,kpi,amount,order\n".to_owned();
        for number in clients {
            let (day, kpi, amount, order) = self.order();
            file += &format!("c{number},{day},{kpi},{amount},{order}\n");
        }
        // A file whose amounts are all 0 would be one of rates.
        file += &format!("c{},{},buy,5,0\n", CLIENTS - 1, DAYS[3]);
        self.deliver(chunk, ORDERS, &file);
    }

    fn step(&mut self) {
        let count = self.random.random_range(1..4);
        let some: Vec<u32> = (0..count).map(|_| self.someone()).collect();
        match self.random.random_range(0..10) {
            0..=2 => {
                let chunk = self.pick(&["orders-0", "orders-2"]);
                self.deliver_orders(chunk, some)
            }
            3 | 4 => {
                let chunk = self.pick(&["people-0", "people-2"]);
                self.expose(chunk, some)
            }
            5 | 6 if self.is_live => {
                for number in some {
                    let (day, kpi, amount, order) = self.order();
                    let more = format!("&kpi={kpi}&value={amount}&datetime={day}&event_id={order}");
                    self.server.try_convert("x", &format!("c{number}"), &more);
                }
            }
            5..=8 => {
                let chunks: Vec<_> = self.versions.keys().copied().collect();
                let chunk = self.pick(&chunks);
                let choices = [&self.versions[chunk][..], &[Value::Null]].concat();
                let version = choices.choose(&mut self.random).unwrap();
                self.server.activate(chunk, version);
            }
            _ => drop(client(&self.server, "DELETE", &format!("c{}", some[0]))),
        }
    }
}

fn run(backend: Backend, is_live: bool, seed: u64) {
    let fold_ms = ["25", "3600000"][seed as usize % 2];
    let mut world = World {
        server: Server::with(backend, &["--fold-ms", fold_ms], &[]),
        random: StdRng::seed_from_u64(seed),
        is_live,
        versions: BTreeMap::new(),
    };
    world.expose("people-1", (0..CLIENTS).collect());
    world.deliver_orders("orders-0", (0..BUSY_CLIENTS).collect());
    world.deliver_orders("orders-1", (0..CLIENTS).chain(0..CLIENTS).collect());
    for _ in 0..30 {
        world.step();
        assert_verified(&world.server);
    }
}

fn the_rollups_of_a_live_experiment_stay_the_fold_of_its_facts(backend: Backend) {
    (0..2).for_each(|seed| run(backend, true, seed));
}

fn the_rollups_of_an_imported_experiment_stay_the_fold_of_its_facts(backend: Backend) {
    (2..4).for_each(|seed| run(backend, false, seed));
}

fn taking_an_outlier_back_leaves_exact_figures(backend: Backend) {
    let mut server = Server::start(backend);
    server.enrol("x", "ada", "a", "");
    let deliver = |chunk: &str, amounts: &[&str]| {
        let rows: String = amounts.iter().map(|sum| format!("ada,{sum}\n")).collect();
        let query = format!("chunk={chunk}&client=user&kpi=buy");
        server
            .upload("x", &query, &format!("user,buy\n{rows}"))
            .ok();
    };
    deliver("first", &["999999999999999.9", "2"]);
    deliver("second", &["4", "6"]);
    deliver("first", &["2"]);
    let keys = rollups(&server.dump(), "x");
    assert_eq!(
        keys["c:E/buy:a:vals:all"],
        Rollup::Values(vec![2.0, 4.0, 6.0])
    );
    assert_eq!(keys["c:E/buy:a:sum:all"], Rollup::Number(12.0));
    assert_eq!(keys["c:E/buy:a:stddev:all"], Rollup::Number(2.0));
}

/// Shown on Redis by spoiling the facts of the other days.
#[test]
fn a_small_delivery_and_an_erasure_read_only_their_clients_days() {
    let mut server = Server::start(Backend::Redis);
    for (name, day) in ["ada", "bo", "cy"].into_iter().zip(DAYS) {
        server.enrol("x", name, "a", &format!("&attr.plan=paid&datetime={day}"));
    }
    server.wait_for_fold();
    for day in &DAYS[1..3] {
        let (key, mut redis) = server.store.reach(&format!("f:x:live:p:{day}"));
        let mut spoil = ::redis::cmd("LSET");
        spoil.arg(key).arg(0).arg("spoiled");
        spoil.exec(&mut redis).unwrap();
    }
    let file = format!("user,day,kpi,amount,order\nada,{},buy,7,1\n", DAYS[3]);
    let query = format!("chunk=orders&{ORDERS}");
    server.upload("x", &query, &file).ok();
    assert_eq!(
        client(&server, "DELETE", "ada")["experiments"],
        json!(["x"])
    );
    let dump = server.dump();
    assert_eq!(
        rollups(&dump, "x")["c:E/buy:a:sum:all"],
        Rollup::Number(7.0)
    );
    let blocks = &dump[&format!("f:x:live:p:{}", DAYS[0])];
    let has_plan = |block: &Vec<u8>| block.windows(4).any(|bytes| bytes == b"paid");
    assert!(!blocks.values().any(has_plan));
}
