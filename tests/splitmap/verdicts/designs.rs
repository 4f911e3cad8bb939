//! Results of experiments with units, with a stopped alternative, and beside other experiments.

use serde_json::{Value, json};

use super::messy::{totals_in_csv, with};
use super::{arms, conversion, create, edit, exposure, page, track};
use crate::support::{Backend, Server, assert_close, eventually};

on_every_store!(
    accounts_are_analysed_as_they_were_randomised,
    an_erased_accounts_members_stay_one_unit,
    experiments_that_interact_say_so_and_those_that_only_overlap_do_not
);

fn accounts_are_analysed_as_they_were_randomised(backend: Backend) {
    let server = Server::start(backend);
    let alternatives = json!([{"name": "a"}, {"name": "b"}]);
    let definition = json!({"name": "x", "alternatives": alternatives, "unit": "account"});
    server.api("POST", "/experiments", &definition).ok();
    let join = |account: u32, members: u32, buyers: u32| {
        let client = move |member| format!("{account}-{member}");
        let alternative = ["a", "b"][account as usize % 2];
        let joined = move |member| {
            with(
                exposure("x", &client(member), alternative),
                "attr",
                json!({"account": account}),
            )
        };
        let bought = move |member| conversion("x", &client(member), "buy", None);
        (0..members).map(joined).chain((0..buyers).map(bought))
    };
    track(
        &server,
        (2..240).flat_map(|account| join(account, 2, account / 2 % 2)),
    );
    server.wait_for_fold();
    // Counted one by one, the members of this account would win it for `b`, and upset the split.
    track(&server, join(0, 2, 0).chain(join(1, 400, 380)));

    let report = server.report("x", "");
    let treatment = &report["alternatives"][1];
    assert_eq!(
        json!([
            treatment["participants"],
            treatment["units"],
            report["sample_ratio"]["p_value"]
        ]),
        json!([638, 120, 1.0])
    );
    assert_eq!(
        arms(&report)[1]["rate"]["versus_control"]["reason_code"],
        "not_significant"
    );
    assert!(page(&server, "x").contains("Each “account” was assigned as a whole"));
}

fn an_erased_accounts_members_stay_one_unit(backend: Backend) {
    let server = Server::start(backend);
    let alternatives = json!([{"name": "a"}, {"name": "b"}]);
    let definition = json!({"name": "x", "alternatives": alternatives, "unit": "account"});
    server.api("POST", "/experiments", &definition).ok();
    let members = ["ada", "bo", "cy", "di"];
    for member in members {
        server.enrol("x", member, "b", "&attr.account=large");
    }
    server.enrol("x", "ed", "b", "&attr.account=small");
    for erased in ["bo", "ada", "di", "cy", "ed"] {
        let path = format!("/client?id={erased}");
        server.api("DELETE", &path, &Value::Null).ok();
        let treatment = &server.report("x", "")["alternatives"][1];
        assert_eq!([&treatment["participants"], &treatment["units"]], [5, 2]);
    }
    let large = server.report("x", "segment=account:large");
    assert_eq!(large["participants"], 0);
}

#[test]
fn members_who_are_backfilled_after_a_stop_do_not_upset_the_split() {
    let server = Server::start(Backend::Embedded);
    let alternatives = json!([{"name": "a"}, {"name": "b"}, {"name": "c"}]);
    let definition = json!({"name": "x", "alternatives": alternatives, "unit": "account"});
    server.api("POST", "/experiments", &definition).ok();
    let members = |day: u32| {
        (0..600).map(move |account| {
            json!({
                "type": "participate", "experiment": "x", "client_id": format!("{account}-{day}"),
                "attr": {"account": account}, "datetime": format!("2025-03-0{day}"),
            })
        })
    };
    track(&server, members(5));
    let stop = json!([{"name": "a"}, {"name": "b"}, {"name": "c", "stopped": true}]);
    edit(&server, "x", json!({"alternatives": stop}));
    let before = server.report("x", "");
    track(&server, members(1).take(300));

    let after = server.report("x", "");
    assert!(after["participants"].as_u64() > before["participants"].as_u64());
    assert_eq!(after["sample_ratio"], before["sample_ratio"]);
}

#[test]
fn archiving_keeps_the_windows_that_closed_after_the_last_event() {
    let server = Server::start(Backend::Embedded);
    let kpis = json!({"renew": {"after_hours": 600, "window_hours": 1080}});
    create(&server, "x", &["a", "b"], kpis);
    server.enrol("x", "ada", "a", "&datetime=2025-03-01");
    server.convert("x", "ada", "&kpi=renew&datetime=2025-03-29");
    edit(&server, "x", json!({"status": "archived"}));
    let report = server.report("x", "");
    let control = &arms(&report)[0];
    assert_eq!([&control["participants"], &control["converters"]], [1, 1]);
}

#[test]
fn a_stopped_alternatives_results_end_with_the_stop() {
    let server = Server::start(Backend::Embedded);
    create(&server, "x", &["a", "b", "c"], json!({}));
    let cohort = |name: &str, alternative: &str, buyers: u32| {
        let client = |place| format!("{name}-{alternative}{place}");
        track(
            &server,
            (0..100).map(|place| exposure("x", &client(place), alternative)),
        );
        track(
            &server,
            (0..buyers).map(|place| conversion("x", &client(place), "buy", None)),
        );
    };
    for alternative in ["a", "b", "c"] {
        cohort("early", alternative, 20);
    }
    edit(
        &server,
        "x",
        json!({"alternatives": [{"name": "a"}, {"name": "b"}, {"name": "c", "stopped": true}]}),
    );
    for alternative in ["a", "b"] {
        cohort("sale", alternative, 80);
    }
    track(&server, [conversion("x", "early-c99", "buy", None)]);

    let report = server.report("x", "");
    let stopped = &arms(&report)[2];
    assert_close(&arms(&report)[0]["rate"]["estimate"], 0.5, 1e-9);
    assert_eq!(
        json!([
            stopped["converters"],
            stopped["rate"]["versus_control"]["lift"],
            report["warnings"]
        ]),
        json!([20, 0.0, []])
    );
    assert!(page(&server, "x").contains("stopped when control had 20.00%"));
    assert_eq!(totals_in_csv(&server, "x", "")[2]["control_at_stop"], "0.2");
}

fn experiments_that_interact_say_so_and_those_that_only_overlap_do_not(backend: Backend) {
    let server = Server::start(backend);
    let names = ["button", "banner", "price"];
    for name in names {
        create(&server, name, &["old", "new"], json!({"buy": {}}));
    }
    let mut events = Vec::new();
    for person in 0..1600 {
        let client = format!("p{person}");
        let is_new = [0, 1, 2].map(|bit| person >> bit & 1 == 1);
        for (name, is_new) in names.into_iter().zip(is_new) {
            events.push(exposure(name, &client, if is_new { "new" } else { "old" }));
        }
        // The new button doubles the rate unless the new banner covers it. The new price adds half to any.
        let [button, banner, price] = is_new;
        let in_200 = if button && !banner { 100 } else { 50 } * if price { 3 } else { 2 } / 2;
        if person / 8 < in_200 {
            events.push(json!({"type": "track", "client_id": client, "event": "buy"}));
        }
    }
    track(&server, events);

    let warnings = |name: &str| server.report(name, "")["warnings"].take();
    eventually("the interaction is found", || {
        warnings("button") != json!([])
    });
    let found = warnings("button");
    let summary =
        |warning: &Value| json!([warning["code"], warning["alternative"], warning["blocking"]]);
    assert_eq!(
        found
            .as_array()
            .unwrap()
            .iter()
            .map(summary)
            .collect::<Vec<_>>(),
        [json!(["interaction", "new", false])]
    );
    let sentence =
        "depends on the experiment “banner”: it is 0.00% with “new” and +100.0% with “old”";
    assert!(
        found[0]["message"].as_str().unwrap().contains(sentence),
        "{found}"
    );
    assert!(page(&server, "banner").contains("depends on the experiment “button”"));
    assert_eq!(warnings("price"), json!([]));

    edit(&server, "banner", json!({"winner": "old"}));
    eventually("a decided experiment no longer counts", || {
        warnings("button") == json!([])
    });
}
