//! The e/p/c keys, read from outside.

use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::support::keys::{Rollup, assert_equal_rollups, rollups};
use crate::support::server::{Totals, totals};
use crate::support::{Backend, Server, assert_close, in_parallel};

on_every_store!(
    any_order_batching_and_fold_timing_gives_the_naive_keys,
    a_large_mean_does_not_drown_a_small_spread
);

const DAYS: [&str; 6] = [
    "2023-12-30",
    "2023-12-31",
    "2024-01-01",
    "2024-01-02",
    "2024-02-01",
    "2025-06-15",
];

struct Purchase {
    client: String,
    kpi: &'static str,
    day: &'static str,
    value: Option<f64>,
}

/// Each client's alternative and day of exposure.
type Exposures = BTreeMap<String, (String, &'static str)>;

fn cells<'a>(alternative: &'a str, day: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    [alternative, "_all"].into_iter().flat_map(|alternative| {
        ["all", &day[..4], &day[..7], day].map(|period| (alternative, period))
    })
}

fn naive_keys(exposures: &Exposures, purchases: &[Purchase]) -> BTreeMap<String, Rollup> {
    let (mut sets, mut lists) = (
        BTreeMap::<_, BTreeSet<_>>::new(),
        BTreeMap::<_, Vec<f64>>::new(),
    );
    for (client, (alternative, day)) in exposures {
        for (a, t) in cells(alternative, day) {
            sets.entry(format!("p:E:{a}:{t}"))
                .or_default()
                .insert(client.clone());
        }
    }
    for Purchase {
        client,
        kpi,
        day,
        value,
    } in purchases
    {
        let (alternative, k) = (
            &exposures[client].0,
            if *kpi == "_default" {
                String::new()
            } else {
                format!("/{kpi}")
            },
        );
        let earliest = purchases
            .iter()
            .filter(|other| other.client == *client && other.kpi == *kpi)
            .map(|other| other.day)
            .min();
        for (a, t) in cells(alternative, earliest.unwrap()) {
            sets.entry(format!("c:E{k}:{a}:users:{t}"))
                .or_default()
                .insert(client.clone());
        }
        for (a, t) in cells(alternative, day).filter(|_| value.is_some()) {
            lists
                .entry(format!("c:E{k}:{a}:vals:{t}"))
                .or_default()
                .extend(value);
        }
    }
    let mut keys: BTreeMap<_, _> = sets
        .into_iter()
        .map(|(key, clients)| (key, Rollup::Clients(clients)))
        .collect();
    for (key, mut values) in lists {
        let (count, sum) = (values.len() as f64, values.iter().sum::<f64>());
        keys.insert(key.replace(":vals:", ":sum:"), Rollup::Number(sum));
        if count >= 2.0 {
            let squares: f64 = values
                .iter()
                .map(|value| (value - sum / count).powi(2))
                .sum();
            keys.insert(
                key.replace(":vals:", ":stddev:"),
                Rollup::Number((squares / (count - 1.0)).sqrt()),
            );
        }
        values.sort_by(f64::total_cmp);
        keys.insert(key, Rollup::Values(values));
    }
    keys
}

fn naive_totals(exposures: &Exposures, purchases: &[Purchase], kpi: &str) -> Totals {
    // The keys count a conversion that is dated before its exposure, and a report does not.
    let own = || {
        purchases
            .iter()
            .filter(|purchase| purchase.kpi == kpi && purchase.day >= exposures[&purchase.client].1)
    };
    Totals {
        participants: exposures.len() as u64,
        converters: own()
            .map(|purchase| &purchase.client)
            .collect::<BTreeSet<_>>()
            .len() as u64,
        magnitudes: own().filter_map(|purchase| purchase.value).count() as u64,
        sum: own().filter_map(|purchase| purchase.value).sum(),
    }
}

/// Sends random conversions in bursts of random width, checks the report after each, and sometimes
/// waits for a fold in between.
fn play(server: &Server, experiment: &str, random: &mut StdRng) -> BTreeMap<String, Rollup> {
    let (mut exposures, mut purchases) = (Exposures::new(), Vec::new());
    for _ in 0..8 {
        for _ in 0..2 {
            let (client, day) = (
                format!("client-{}", exposures.len()),
                *DAYS.choose(random).unwrap(),
            );
            exposures.insert(
                client.clone(),
                (
                    server.participate(experiment, &client, &format!("&datetime={day}")),
                    day,
                ),
            );
        }
        let sent = purchases.len();
        for _ in 0..random.random_range(1..12) {
            purchases.push(Purchase {
                client: format!("client-{}", random.random_range(0..exposures.len())),
                kpi: ["_default", "buy"].choose(random).unwrap(),
                day: DAYS.choose(random).unwrap(),
                // Quarters add up exactly, in any order.
                value: random
                    .random_bool(0.7)
                    .then(|| f64::from(random.random_range(-40..400)) / 4.0),
            });
        }
        in_parallel(
            random.random_range(1..6),
            &purchases[sent..],
            |Purchase {
                 client,
                 kpi,
                 day,
                 value,
             }| {
                let value = value
                    .map(|value| format!("&value={value}"))
                    .unwrap_or_default();
                server.convert(
                    experiment,
                    client,
                    &format!("&kpi={kpi}&datetime={day}T12:00:00{value}"),
                )
            },
        );
        let report = server.report(experiment, "");
        for kpi in ["_default", "buy"] {
            assert_eq!(
                totals(&report, kpi),
                naive_totals(&exposures, &purchases, kpi),
                "{experiment}"
            );
        }
        let from_bitmaps = &server
            .tracking
            .get(&format!("/experiments/{experiment}"))
            .ok()["total_conversions"];
        let converters = purchases
            .iter()
            .filter(|purchase| purchase.kpi == "_default")
            .map(|purchase| &purchase.client);
        assert_eq!(*from_bitmaps, converters.collect::<BTreeSet<_>>().len());
        if random.random_bool(0.4) {
            server.wait_for_fold();
        }
    }
    naive_keys(&exposures, &purchases)
}

fn any_order_batching_and_fold_timing_gives_the_naive_keys(backend: Backend) {
    let mut server = Server::with(backend, &["--fold-ms", "100"], &[]);
    let seeds: Vec<u64> = (0..16).collect();
    let expected = in_parallel(4, &seeds, |&seed| {
        play(
            &server,
            &format!("seed-{seed}"),
            &mut StdRng::seed_from_u64(seed),
        )
    });
    let dump = server.dump();
    for (seed, expected) in seeds.iter().zip(expected) {
        assert_equal_rollups(&rollups(&dump, &format!("seed-{seed}")), &expected);
    }
}

fn a_large_mean_does_not_drown_a_small_spread(backend: Backend) {
    let mut server = Server::start(backend);
    server.enrol("x", "ada", "a", "");
    for value in ["1000000000.25", "1000000000.5", "1000000000.75"] {
        server.convert("x", "ada", &format!("&value={value}"));
        server.wait_for_fold();
    }
    assert_close(
        &server.report("x", "")["kpis"][0]["alternatives"][0]["magnitudes"]["stddev"],
        0.25,
        1e-9,
    );
    let keys = rollups(&server.dump(), "x");
    assert_eq!(
        (&keys["c:E:a:stddev:all"], &keys["c:E:_all:sum:all"]),
        (&Rollup::Number(0.25), &Rollup::Number(3_000_000_001.5))
    );
}

#[test]
fn an_experiments_own_keys_have_their_redis_types() {
    let mut server = Server::start(Backend::Redis);
    server.enrol("x", "ada", "b", "");
    server.convert("x", "ada", "&kpi=buy");
    server.participate("x", "bo", "&traffic_fraction=0.000000001");
    server.act("x", "description", "description=Why");
    server.act("x", "winner/", "alternative_name=b");

    let dump = server.dump();
    let text = |bytes: &Vec<u8>| String::from_utf8(bytes.clone()).unwrap();
    let names = |key: &str| dump[key].keys().map(text).collect::<Vec<_>>();
    let values = |key: &str| dump[key].values().map(text).collect::<Vec<_>>();
    assert_eq!(
        [
            names("e"),
            names("e:x:kpis"),
            values("e:x:winner"),
            values("format")
        ],
        [["x"], ["buy"], ["b"], ["2"]]
    );
    assert_eq!(
        [
            values("e:x:alternatives"),
            names("e:x:users"),
            values("e:x:users")
        ],
        [["a", "b"], ["ada", "bo"], ["0", "1"]]
    );
    let field = |name: &str| text(&dump["e:x"][name.as_bytes()]);
    assert_eq!(
        [field("description"), field("traffic_fraction")],
        ["Why", "0.000000001"]
    );
    assert!(field("created_at").starts_with("20"));
    assert_eq!(
        rollups(&dump, "x")["e:E:excluded"],
        Rollup::Clients(["bo".into()].into())
    );
}
