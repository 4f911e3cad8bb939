//! An experiment's life, from a draft to its deletion, and the demo.

mod admission;
mod calls;
mod deciding;
mod drafts;
mod laws;
mod reruns;
mod stops;

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::support::keys::{Dump, rollups};
use crate::support::server::totals;
use crate::support::{Backend, Server};

on_every_store!(
    a_reset_keeps_the_settings_and_clears_the_counts,
    a_reset_under_traffic_leaves_whole_counts,
    deleting_an_experiment_touches_no_other_key,
    the_demo_fills_only_an_empty_store,
);

fn fill(server: &Server, experiment: &str) {
    for client in ["ada", "bo", "cy"] {
        server.enrol(
            experiment,
            client,
            "b",
            "&attr.country=SE&datetime=2024-01-05",
        );
        server.convert(
            experiment,
            client,
            "&kpi=users&value=2&event_id=e&datetime=2024-01-06",
        );
    }
}

fn a_reset_keeps_the_settings_and_clears_the_counts(backend: Backend) {
    let mut server = Server::start(backend);
    fill(&server, "x");
    server.wait_for_fold();
    server.participate("x", "di", "&traffic_fraction=0.5");
    server.act("x", "description", "description=Keep+me");
    server.act("x", "winner/", "alternative_name=b");
    assert_eq!(totals(&server.report("x", ""), "users").sum, 6.0);
    server.act("x", "reset/", "");

    let listed = &server.dashboard.get("/experiments.json").ok()["experiments"][0];
    let fields = [
        "description",
        "traffic_fraction",
        "total_participants",
        "excluded_clients",
        "has_winner",
        "kpis",
    ];
    assert_eq!(
        json!(fields.map(|field| &listed[field])),
        json!(["Keep me", 0.5, 0, 0, false, []])
    );
    assert_eq!(server.report("x", "")["kpis"], json!([]));
    assert_eq!(server.try_convert("x", "ada", "").status, 400);
    assert!(rollups(&server.dump(), "x").is_empty());

    fill(&server, "x");
    assert_eq!(
        totals(&server.report("x", ""), "users").sum,
        6.0,
        "event ids start afresh too"
    );
}

fn a_reset_under_traffic_leaves_whole_counts(backend: Backend) {
    let server = Server::with(backend, &["--fold-ms", "10"], &[]);
    server.participate("x", "ada", "");
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let (server, done) = (&server, &done);
            scope.spawn(move || {
                for client in (0..)
                    .map(|number| format!("{thread}-{number}"))
                    .take_while(|_| !done.load(Ordering::Relaxed))
                {
                    server.participate("x", &client, "");
                    assert!(
                        [200, 400].contains(&server.try_convert("x", &client, "&value=1").status)
                    );
                }
            });
        }
        let resets = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            for _ in 0..10 {
                server.report("x", "");
                server.act("x", "reset/", "");
            }
        }));
        done.store(true, Ordering::Relaxed);
        resets.unwrap();
    });
    server.wait_for_fold();
    let (facts, bitmaps) = (
        totals(&server.report("x", ""), "_default"),
        server.tracking.get("/experiments/x").ok(),
    );
    assert_eq!(
        json!([facts.participants, facts.converters]),
        json!([bitmaps["total_participants"], bitmaps["total_conversions"]])
    );
    assert_eq!(facts.magnitudes, facts.converters);
}

fn deleting_an_experiment_touches_no_other_key(backend: Backend) {
    let mut server = Server::start(backend);
    fill(&server, "keep");
    // The audit log tells of each deletion, and its time is kept.
    let dump = |server: &mut Server| -> Dump {
        let keys = server.dump().into_iter();
        keys.filter(|(key, _)| !key.starts_with("d:audit") && !key.starts_with("d:deleted"))
            .collect()
    };
    let before = dump(&mut server);
    let names = [
        "users", "c", "p", "e", "a", "b", "format", "kee", "keep2", "keep*", "all",
    ];
    names.iter().for_each(|name| fill(&server, name));
    server.wait_for_fold();
    for name in names {
        server.participate(name, "unfolded", "");
        server.act(name, "delete/", "");
    }
    assert_eq!(dump(&mut server), before);
}

#[test]
fn another_site_cannot_use_sixpacks_actions() {
    let server = Server::start(Backend::Embedded);
    fill(&server, "x");
    for action in [
        "winner/",
        "winner/reset/",
        "reset/",
        "delete/",
        "pause",
        "archive",
        "description",
    ] {
        for header in [
            ("origin", "https://elsewhere.example"),
            ("origin", "null"),
            ("sec-fetch-site", "cross-site"),
        ] {
            let answer = server.dashboard.send(
                "POST",
                &format!("/experiments/x/{action}"),
                &[header],
                b"alternative_name=b&description=x",
            );
            assert_eq!(answer.status, 403, "{action} with {header:?}");
        }
    }
    assert_eq!(
        server.tracking.get("/experiments/x").ok()["total_participants"],
        3
    );
    assert_eq!(
        server
            .dashboard
            .send(
                "POST",
                "/experiments/x/pause",
                &[("origin", &server.dashboard.url)],
                &[]
            )
            .status,
        302
    );
}

fn the_demo_fills_only_an_empty_store(backend: Backend) {
    let mut server = Server::with(backend, &["--demo"], &[]);
    let report = server.report("demo-checkout", "period=week");
    assert_eq!(report["alternatives"].as_array().unwrap().len(), 3);
    assert!(
        report["alternatives"][0]["series"]
            .as_array()
            .unwrap()
            .len()
            >= 5
    );
    assert!(totals(&report, "revenue").sum > 0.0);
    for experiment in server.dashboard.get("/experiments.json").ok()["experiments"]
        .as_array()
        .unwrap()
    {
        assert!(
            experiment["description"]
                .as_str()
                .unwrap()
                .contains("Simulated")
        );
    }
    server.act("demo-pricing-page", "delete/", "");
    server.restart();
    assert_eq!(
        server.report("demo-checkout", "")["participants"],
        report["participants"]
    );
    assert_eq!(
        server.tracking.get("/experiments/demo-pricing-page").status,
        404
    );
}
