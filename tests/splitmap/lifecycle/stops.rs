//! Stopping one alternative, and randomising by a unit.

use serde_json::{Value, json};

use super::calls::{
    assert_refused, assert_share, count, counted, create, crowd, crowd_with, edit, get, reset,
    shown, visit,
};
use crate::support::{Backend, Server};

on_every_store!(a_stopped_alternative_takes_nobody_and_the_others_keep_their_ratio);

/// The alternatives `a`, `b` and `c`, weighted 1, 3 and 4.
pub fn stopping(stopped: &[&str]) -> Value {
    let alternatives = [("a", 1), ("b", 3), ("c", 4)]
        .map(|(name, weight)| json!({"name": name, "weight": weight, "stopped": stopped.contains(&name)}));
    json!({"alternatives": alternatives})
}

fn a_stopped_alternative_takes_nobody_and_the_others_keep_their_ratio(backend: Backend) {
    let server = Server::start(backend);
    create(&server, "x", stopping(&[]));
    let before = crowd(&server, "x", 500);
    edit(&server, "x", stopping(&["c"])).ok();

    let after = crowd(&server, "x", 2500);
    for (before, after) in before.iter().zip(&after) {
        assert_eq!(
            *after,
            if before.0 == "c" {
                shown("a")
            } else {
                before.clone()
            }
        );
    }
    let [in_a, in_b] = ["a", "b"].map(|name| count(&after[500..], &counted(name)));
    assert_eq!(in_a + in_b, 2000);
    assert_share(in_a, 2000, 0.25);
    assert_eq!(
        visit(&server, "x", "ada", "&force=c&record_force=true"),
        shown("c")
    );
    let report = server.report("x", "");
    assert_eq!(report["participants"], 2500);
    assert_eq!(report["sample_ratio"]["mismatch"], false);

    assert_refused(edit(&server, "x", stopping(&[])), 409, "cannot resume");
    assert_refused(
        edit(&server, "x", stopping(&["a", "c"])),
        400,
        "control cannot",
    );
    assert_refused(
        edit(&server, "x", stopping(&["b", "c"])),
        400,
        "last treatment",
    );
    // A new draw would be random, and upset the sample ratio now and then.
    let restarted = reset(&server, "x", "reshuffle=false").ok();
    assert_eq!(restarted["alternatives"][2]["stopped"], false);
    assert_eq!(crowd(&server, "x", 500), before);
    assert_share(count(&before, &counted("c")), 500, 0.5);
    assert_eq!(server.report("x", "")["sample_ratio"]["mismatch"], false);
}

#[test]
fn the_members_of_a_unit_share_its_alternative_also_through_a_stop() {
    let server = Server::start(Backend::Embedded);
    let mut settings = stopping(&[]);
    settings["unit"] = "account".into();
    settings["traffic_fraction"] = 0.8.into();
    create(&server, "x", settings);
    let members = |member: &str| {
        let fields = |account| json!({"client_id": format!("{member}{account}"), "attr": {"account": account}});
        crowd_with(&server, "x", 400, fields)
    };
    let founders = members("founder");
    assert_eq!(members("colleague"), founders);
    assert_share(count(&founders, &counted("c")), 400, 0.4);

    edit(&server, "x", stopping(&["c"])).ok();
    for (founder, newcomer) in founders.into_iter().zip(members("newcomer")) {
        assert_eq!(
            newcomer,
            if founder.0 == "c" {
                shown("a")
            } else {
                founder
            }
        );
    }

    for missing in ["", "&attr.account=undefined"] {
        assert_eq!(visit(&server, "x", "ada", missing), shown("a"));
    }
    assert_eq!(get(&server, "/experiments/x/turned_away")["no_unit"], 2);
    assert_refused(edit(&server, "x", json!({"unit": null})), 409, "reset");
    let removal = server.api("DELETE", "/experiments/x/attributes/account", &Value::Null);
    assert_refused(removal, 409, "unit");
}

#[test]
fn an_exposure_dated_before_a_stop_counts_only_in_the_alternative_that_was_shown() {
    let server = Server::start(Backend::Embedded);
    create(&server, "x", stopping(&[]));
    let seen = crowd_with(&server, "x", 400, |_| json!({"prefetch": true}));
    assert_share(count(&seen, &shown("c")), 400, 0.5);
    edit(&server, "x", stopping(&["c"])).ok();

    let dates = [
        json!({"age_seconds": 3600}),
        json!({"datetime": "2024-01-30T12:00:00Z"}),
        json!({"datetime": "2024-01-30"}),
    ];
    let reported = crowd_with(&server, "x", 400, |number| dates[number % 3].clone());
    let expected = seen.iter().map(|(alternative, _)| match &**alternative {
        "c" => shown("a"),
        other => counted(other),
    });
    assert_eq!(reported, expected.collect::<Vec<_>>());
    assert_eq!(server.report("x", "")["sample_ratio"]["mismatch"], false);
}

#[test]
fn neither_sixpacks_statistics_nor_the_funnel_set_a_stopped_alternative_against_all_of_control() {
    let server = Server::start(Backend::Embedded);
    create(&server, "x", stopping(&[]));
    crowd(&server, "x", 400);
    crowd_with(
        &server,
        "x",
        300,
        |_| json!({"type": "convert", "kpi": "buy"}),
    );
    edit(&server, "x", stopping(&["c"])).ok();

    let statistics = server.dashboard.get("/experiments/x.json?kpi=buy").ok();
    let [b, c] = [1, 2].map(|arm| &statistics["alternatives"][arm]["test_statistic"]);
    assert!(b.is_number() && c == "N/A", "{statistics}");
    let funnel = server.dashboard.get("/experiments/x/funnel?step=buy");
    assert_eq!(
        funnel
            .text()
            .matches("compared with control until then")
            .count(),
        1
    );
}
