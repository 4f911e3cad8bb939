//! Deliveries: importing, replacing and rolling back.

mod export;
mod live;
mod refusals;
mod small;

use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::analyze::{analysis, file, outcome};
use crate::support::http::{Answer, escape};
use crate::support::keys::{
    Dump, assert_equal_rollups, embedded_dump, folder, redis_dump, rollups,
};
use crate::support::server::{Totals, totals};
use crate::support::{Backend, Server, Store, eventually, splitmap};

on_every_store!(
    replacing_and_rolling_back_equal_a_fresh_import_and_readers_see_only_whole_states,
    kill_9_in_mid_import_leaves_the_previous_state_and_no_leftovers,
    a_staged_version_changes_nothing_and_shows_what_it_would_change,
    a_later_chunk_may_bring_the_exposure_or_a_conflict,
    only_active_versions_decide_a_metric,
    a_mistyped_alternative_stops_counting_once_its_file_is_replaced,
);

const COLUMNS: &str =
    "alternative=arm&client=user&time=day&kpi=paid&kpi=spend&attribute=country&pre=spend=before";
const HEADER: &str = "user,arm,day,paid,spend,country,before\n";
const ORDERS: &str = "client=user&time=day&kpi=buy=amount&event_id=order";

impl Server {
    /// `splitmap import`, with flags that hold no spaces.
    pub fn import(&self, path: &Path, flags: &str) -> Command {
        let mut command = splitmap();
        command
            .arg("import")
            .arg(path)
            .args(flags.split(' '))
            .args(["--url", &self.dashboard.url]);
        command
    }

    pub fn upload(&self, experiment: &str, query: &str, text: &str) -> Answer {
        self.dashboard.send(
            "POST",
            &format!("/api/v1/experiments/{experiment}/deliveries?{query}"),
            &[],
            text.as_bytes(),
        )
    }

    /// Gives the version's id.
    #[track_caller]
    fn deliver(&self, experiment: &str, chunk: &str, text: &str) -> Value {
        self.upload(experiment, &format!("chunk={chunk}&{COLUMNS}"), text)
            .ok()["id"]
            .take()
    }

    #[track_caller]
    fn activate(&self, chunk: &str, version: &Value) {
        self.api(
            "PUT",
            &format!("/experiments/x/deliveries/{chunk}/active"),
            &json!({"version": version}),
        )
        .ok();
    }

    fn deliveries(&self) -> Value {
        self.api("GET", "/experiments/x/deliveries", &Value::Null)
            .ok()
    }

    /// The whole report and one segment's, without the experiment's name.
    fn results(&self, experiment: &str) -> [Value; 2] {
        ["", "segment=country:SE"].map(|query| {
            let mut report = self.report(experiment, query);
            report["experiment"].take();
            report
        })
    }
}

/// Clients recur within a month and between months, and a few turn up in the wrong alternative.
fn month(month: u32, seed: u64, rows: u32) -> String {
    let mut random = StdRng::seed_from_u64(seed);
    let row = |_| {
        let client = random.random_range(0..rows);
        let arm = ["control", "blue", "green"]
            [(client as usize + usize::from(random.random_bool(0.02))) % 3];
        let (day, paid) = (random.random_range(1..=9), random.random_bool(0.4));
        let spend = if paid {
            f64::from(random.random_range(-40..400)) / 4.0
        } else {
            0.0
        };
        let (country, before) = (
            ["SE", "DK", ""][random.random_range(0..3)],
            random.random_range(0..50),
        );
        format!("user-{client},{arm},2026-{month:02}-{day:02},{paid},{spend},{country},{before}\n")
    };
    HEADER.to_owned() + &(0..rows).map(row).collect::<String>()
}

/// Sums depend on the order in which clients got their ids, in their last digits.
fn is_close(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Number(_), Value::Number(_)) => {
            let [found, expected] = [found, expected].map(|number| number.as_f64().unwrap());
            (found - expected).abs() <= 1e-9 * expected.abs().max(1.0)
        }
        (Value::Array(found), Value::Array(expected)) => {
            found.len() == expected.len()
                && found
                    .iter()
                    .zip(expected)
                    .all(|(found, expected)| is_close(found, expected))
        }
        (Value::Object(found), Value::Object(expected)) => {
            found.len() == expected.len()
                && found
                    .iter()
                    .all(|(name, found)| is_close(found, &expected[name]))
        }
        _ => found == expected,
    }
}

#[track_caller]
fn assert_same(found: &Value, expected: &Value) {
    assert!(is_close(found, expected), "{found}\nis not\n{expected}");
}

fn replacing_and_rolling_back_equal_a_fresh_import_and_readers_see_only_whole_states(
    backend: Backend,
) {
    let mut server = Server::start(backend);
    let (january, february, corrected) = (month(1, 1, 600), month(2, 2, 600), month(1, 3, 500));
    let joined = |january: &str| january.to_owned() + february.strip_prefix(HEADER).unwrap();
    let fresh = [
        ("january", january.clone()),
        ("both", joined(&january)),
        ("corrected", joined(&corrected)),
    ];
    fresh
        .iter()
        .for_each(|(name, text)| drop(server.deliver(name, "all", text)));
    let whole_states = fresh.map(|(name, _)| server.results(name));

    let first = server.deliver("x", "2026-01", &january);
    let mut step = |expected: &str, change: &(dyn Fn(&Server) + Sync)| {
        thread::scope(|scope| {
            let changing = scope.spawn(|| change(&server));
            while !changing.is_finished() {
                for (kind, seen) in server.results("x").iter().enumerate() {
                    assert!(
                        whole_states
                            .iter()
                            .any(|state| is_close(seen, &state[kind])),
                        "a mixed state: {seen}"
                    );
                }
            }
        });
        assert_same(
            &json!(server.results("x")),
            &json!(server.results(expected)),
        );
        let dump = server.dump();
        assert_equal_rollups(&rollups(&dump, "x"), &rollups(&dump, expected));
    };
    step("january", &|_| {});
    step("both", &|server| {
        drop(server.deliver("x", "2026-02", &february))
    });
    step("corrected", &|server| {
        drop(server.deliver("x", "2026-01", &corrected))
    });
    step("both", &|server| server.activate("2026-01", &first));
    step("january", &|server| {
        server.activate("2026-02", &Value::Null)
    });

    let flags: Vec<_> = COLUMNS
        .split('&')
        .map(|option| format!("--{option}"))
        .collect();
    assert_same(
        &analysis(
            file(&january).path(),
            &format!("{} --stopping=sequential", flags.join(" ")),
        )["kpis"],
        &whole_states[0][0]["kpis"],
    );
}

fn only_active_versions_decide_a_metric(backend: Backend) {
    let server = Server::start(backend);
    let upload = |experiment, chunk: &str, rows: &str| {
        let query = format!("chunk={chunk}&alternative=v&control=a&kpi=k");
        server.upload(experiment, &query, &format!("v,k\n{rows}"))
    };
    let kpi = |experiment| server.report(experiment, "")["kpis"][0].take();
    let (ones, amounts) = ("a,1\nb,0\n", "a,10\nb,25\n");
    upload("ones", "jan", ones).ok();
    upload("amounts", "jan", amounts).ok();
    assert_eq!(
        [&kpi("ones")["metric"], &kpi("amounts")["metric"]],
        ["rate", "value"]
    );

    upload("x", "jan&stage=true", ones).ok();
    let with_amounts = upload("x", "jan", amounts).ok()["id"].take();
    assert_eq!(kpi("x"), kpi("amounts"));
    upload("x", "jan", ones).ok();
    assert_eq!(kpi("x"), kpi("ones"));
    server.activate("jan", &with_amounts);
    assert_eq!(kpi("x"), kpi("amounts"));

    upload("amounts", "feb", ones).ok();
    assert_eq!(kpi("amounts")["alternatives"][0]["value"]["estimate"], 5.5);
    assert_eq!(upload("ones", "feb", amounts).status, 409);
}

fn a_mistyped_alternative_stops_counting_once_its_file_is_replaced(backend: Backend) {
    let server = Server::start(backend);
    let clean = format!("v,k\n{}", "a,1\nb,0\n".repeat(50));
    for text in [format!("{clean}b_old,1\n"), clean] {
        server
            .upload("x", "chunk=jan&alternative=v&control=a&kpi=k", &text)
            .ok();
    }
    let report = server.report("x", "");
    assert_eq!(
        (&report["comparisons"], &report["sample_ratio"]["p_value"]),
        (&json!(1), &json!(1.0))
    );
}

/// Grows as soon as an import has written something.
fn footprint(store: &Store) -> u64 {
    if store.backend != Backend::Embedded {
        return store
            .redis_keys()
            .iter()
            .filter(|(key, ..)| key.starts_with("f:"))
            .count() as u64;
    }
    folder::synced_bytes(store) >> 19
}

/// Without the keys in which a store keeps its lease and its latest commits.
fn data(mut dump: Dump) -> Dump {
    dump.retain(|key, _| {
        !["state", "commits", "meta"]
            .iter()
            .any(|part| key.ends_with(&format!(":{part}")))
    });
    dump
}

fn kill_9_in_mid_import_leaves_the_previous_state_and_no_leftovers(backend: Backend) {
    let mut server = Server::start(backend);
    server.deliver("x", "2026-01", &month(1, 1, 300));
    let (results, listed, before) = (
        server.results("x"),
        server.deliveries(),
        data(server.dump()),
    );
    let large = file(month(1, 2, 100_000));

    for experiment in ["x", "new"] {
        let size = footprint(&server.store);
        let flags = format!(
            "--experiment={experiment} --chunk=2026-01 --alternative=arm --client=user --time=day --kpi=spend"
        );
        let mut import = server
            .import(large.path(), &flags)
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        eventually("the import has written something", || {
            footprint(&server.store) > size
        });
        server.kill();
        assert!(
            !import.wait().unwrap().success(),
            "the import ended before the kill"
        );
        let left = if backend == Backend::Embedded {
            embedded_dump(&server.store)
        } else {
            redis_dump(&server.store)
        };
        assert!(data(left) != before, "the kill left nothing to tidy");

        server.restart();
        assert_eq!(
            (server.results("x"), server.deliveries()),
            (results.clone(), listed.clone())
        );
        assert_eq!(
            server
                .api("GET", "/experiments/new/report", &Value::Null)
                .status,
            404
        );
        eventually("the leftovers are gone", || data(server.dump()) == before);
    }
}

fn a_staged_version_changes_nothing_and_shows_what_it_would_change(backend: Backend) {
    let mut server = Server::start(backend);
    let import = |spend: u32, more: &str| {
        let path = file(format!("arm;spend\ncontrol;10\nblue;{spend}\n"));
        outcome(&mut server.import(
            path.path(),
            &format!("--experiment=x --chunk=år%1 --alternative=arm --kpi=spend{more}"),
        ))
        .unwrap()
        .0
    };
    import(20, "");
    let printed = import(30, " --stage");

    assert!(
        printed.contains("staged")
            && printed.contains("20 → 30")
            && printed.contains("+100.0% → +200.0%"),
        "{printed}"
    );
    assert_eq!(totals(&server.report("x", ""), "spend").sum, 30.0);
    let (listed, chunk) = (server.deliveries(), escape("år%1"));
    let [old, new] = [0, 1].map(|at| {
        listed["chunks"][0]["versions"][at]["id"]
            .as_str()
            .unwrap()
            .to_owned()
    });
    assert_eq!(
        (&listed["chunks"][0]["key"], &listed["chunks"][0]["active"]),
        (&json!("år%1"), &json!(old))
    );
    let holding = |id, active| json!({"chunk": "år%1", "id": id, "active": active, "used": 2});
    assert_eq!(
        listed["collections"][1],
        json!({"kpi": "spend", "versions": [holding(&old, true), holding(&new, false)]})
    );

    let delete = |id: &str| {
        server
            .api(
                "DELETE",
                &format!("/experiments/x/deliveries/{chunk}/versions/{id}"),
                &Value::Null,
            )
            .status
    };
    assert_eq!(delete(&old), 409);
    assert_eq!(
        server
            .api(
                "PUT",
                &format!("/experiments/x/deliveries/{chunk}/active"),
                &json!({})
            )
            .status,
        400
    );
    server.activate(&chunk, &json!(new));
    assert_eq!([delete(&old), delete(&old)], [204, 404]);
    assert_eq!(
        totals(&server.report("x", ""), "spend"),
        Totals {
            participants: 2,
            converters: 2,
            magnitudes: 2,
            sum: 40.0
        }
    );
    let dump = server.dump();
    assert_eq!(
        [old, new].map(|id| dump.keys().any(|key| key.contains(&id))),
        [false, true]
    );
}

fn a_later_chunk_may_bring_the_exposure_or_a_conflict(backend: Backend) {
    let server = Server::start(backend);
    let expose = |chunk, rows| {
        server
            .upload(
                "x",
                &format!("chunk={chunk}&alternative=arm&client=user"),
                &format!("user,arm\n{rows}"),
            )
            .ok()
    };
    expose("1", "ada,control\nbo,blue");
    server
        .upload(
            "x",
            "chunk=orders&client=user&kpi=buy",
            "user,buy\nada,5\ncy,7\n",
        )
        .ok();
    assert_eq!(totals(&server.report("x", ""), "buy").sum, 5.0);

    let later = expose("2", "cy,blue\nada,blue");

    assert_eq!(
        later["collections"][0]["left_out"]["in_two_alternatives"],
        1
    );
    let report = server.report("x", "");
    assert_eq!(
        (
            totals(&report, "buy").sum,
            &report["participants"],
            &report["conflicts"]
        ),
        (7.0, &json!(2), &json!(1))
    );
}

#[test]
fn a_delivered_zero_of_someone_who_does_not_count_is_no_conversion_left_out() {
    let server = Server::start(Backend::Embedded);
    let people = "id,arm\nada,a\nbo,b\ncy,a\ncy,b\n";
    server
        .upload(
            "x",
            "chunk=people&client=id&alternative=arm&control=a",
            people,
        )
        .ok();
    let orders = "id,order,amount\nada,o1,5.5\ncy,o2,0\ncy,o3,7.5\nstranger,o4,0\n";
    let delivered = server
        .upload(
            "x",
            "chunk=orders&client=id&kpi=amount&event_id=order",
            orders,
        )
        .ok();
    let summary = delivered["collections"].as_array().unwrap().last().unwrap();
    for left_out in [
        &summary["left_out"],
        &server.report("x", "")["kpis"][0]["left_out"],
    ] {
        assert_eq!(left_out["not_a_participant"], 0);
        assert_eq!(left_out["in_two_alternatives"], 1);
    }
}
