//! Removing a KPI or an attribute with its data.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};

use super::erasure::traces;
use super::{activate, ask, assert_verified, client, correct, deliver, each, list, restored};
use crate::support::server::totals;
use crate::support::{Backend, Server, eventually};

on_every_store!(
    a_removal_leaves_no_trace_and_the_next_name_starts_empty,
    a_removal_reaches_versions_that_are_not_active,
    tracking_goes_on_exactly_during_removals,
    a_removal_cut_short_is_completed,
    one_form_undoes_a_public_caller_who_filled_their_share,
);

#[track_caller]
fn remove(server: &Server, what: &str) {
    let answer =
        server
            .dashboard
            .send("DELETE", &format!("/api/v1/experiments/x/{what}"), &[], &[]);
    assert_eq!(answer.status, 204, "{}", answer.text());
}

/// The keys that hold the text, apart from the history and the audit log, which tell of the removal.
fn leftovers(server: &mut Server, text: &str) -> Vec<String> {
    let dump = server.dump();
    traces(&dump, &[text])
        .into_iter()
        .filter(|key| !key.contains("history") && !key.starts_with("d:audit"))
        .map(String::from)
        .collect()
}

fn a_removal_leaves_no_trace_and_the_next_name_starts_empty(backend: Backend) {
    let mut server = Server::start(backend);
    server.enrol(
        "x",
        "ada",
        "a",
        "&attr.junk=junk-1&attr.country=SE&pre.junk=7&pre.buy=1",
    );
    server.enrol("x", "bo", "b", "&attr.junk=junk-2&attr.country=SE");
    for more in [
        "&kpi=junk&value=9&event_id=1",
        "&kpi=buy&value=2&event_id=1",
    ]
    .repeat(2)
    {
        server.convert("x", "ada", more);
    }
    correct(&server, "bo", json!({"junk": "junk-3", "country": "NO"})).ok();
    server
        .api(
            "PATCH",
            "/experiments/x",
            &json!({"kpis": {"junk": {}}, "attributes": ["junk"]}),
        )
        .ok();
    assert!(leftovers(&mut server, "junk").len() > 10);
    let other = (backend != Backend::Embedded).then(|| Server::on(server.store.clone(), &[], &[]));
    other.iter().for_each(|other| drop(other.report("x", "")));

    remove(&server, "kpis/junk");
    remove(&server, "attributes/junk");

    assert_eq!(leftovers(&mut server, "junk"), [""; 0]);
    assert_verified(&server);
    let history = ask(&server, "history").ok();
    let entry = list(&history["history"]).last().unwrap();
    assert_eq!(
        json!([entry["action"], entry["changes"][0]["old"]]),
        json!(["removed", "junk"])
    );
    assert_eq!(
        server
            .api("DELETE", "/experiments/x/kpis/junk", &Value::Null)
            .status,
        404
    );
    assert_eq!(totals(&restored(&server).report("x", ""), "buy").sum, 2.0);

    server.enrol("x", "cy", "a", "&attr.device=phone");
    for more in [
        "&kpi=new",
        "&kpi=junk&value=4&event_id=1",
        "&kpi=buy&value=2&event_id=1",
    ] {
        server.convert("x", "ada", more);
    }
    let reader = other.as_ref().unwrap_or(&server);
    let report = reader.report("x", "");
    assert_eq!(
        ["new", "junk", "buy"].map(|kpi| totals(&report, kpi).sum),
        [0.0, 4.0, 2.0]
    );
    let events = ask(reader, "events.csv").text();
    assert!(
        events
            .lines()
            .next()
            .unwrap()
            .ends_with("value,attr.device,attr.country,pre.buy"),
        "{events}"
    );
    assert_eq!(
        client(reader, "GET", "bo")["experiments"][0]["attributes"],
        json!({"country": "NO"})
    );
    assert_eq!(
        each(
            &ask(reader, "breakdown?by=device").ok()["segments"],
            "/value"
        ),
        json!(["phone", null])
    );
    assert_verified(&server);
}

const COLUMNS: &str = "alternative=arm&control=a&client=id&attribute=junk&kpi=junk_sum&kpi=buy";

fn file(version: u32) -> String {
    format!(
        "id,arm,junk,junk_sum,buy\nada,a,junk-{version},5,{}\nbo,b,junk,6,0\n",
        version + 2
    )
}

fn a_removal_reaches_versions_that_are_not_active(backend: Backend) {
    let mut server = Server::start(backend);
    let replaced = deliver(&server, "all", COLUMNS, &file(0));
    deliver(&server, "all", COLUMNS, &file(1));
    deliver(&server, "more", &format!("{COLUMNS}&stage=true"), &file(2));
    server
        .api(
            "PATCH",
            "/experiments/x",
            &json!({"exclude": {"junk": ["1"]}}),
        )
        .ok();
    assert_eq!(
        server
            .api("DELETE", "/experiments/x/attributes/junk", &Value::Null)
            .status,
        409
    );
    server
        .api("PATCH", "/experiments/x", &json!({"exclude": null}))
        .ok();

    remove(&server, "attributes/junk");
    remove(&server, "kpis/junk_sum");
    activate(&server, "all", &replaced);

    assert_eq!(leftovers(&mut server, "junk"), [""; 0]);
    let report = server.report("x", "");
    assert_eq!(
        (each(&report["kpis"], "/name"), totals(&report, "buy").sum),
        (json!(["buy"]), 2.0)
    );
    deliver(&server, "all", COLUMNS, &file(3));
    assert_eq!(
        totals(&server.report("x", "segment=junk:junk-3"), "junk_sum").sum,
        5.0
    );
    assert_verified(&server);
}

fn tracking_goes_on_exactly_during_removals(backend: Backend) {
    let server = Server::with(backend, &["--fold-ms", "20"], &[]);
    let visit = |number: u64| {
        let id = number.to_string();
        server.participate("x", &id, "&attr.junk=1&attr.kept=1&pre.junk=1");
        server.convert("x", &id, "&kpi=junk&value=1&event_id=1");
        server.convert("x", &id, "&kpi=buy&value=1&event_id=1");
    };
    visit(0);
    let stop = AtomicBool::new(false);
    let visits = std::thread::scope(|scope| {
        let tracking = scope.spawn(|| {
            1 + (1..3000)
                .take_while(|_| !stop.load(SeqCst))
                .map(visit)
                .count()
        });
        for what in ["kpis/junk", "attributes/junk"].repeat(3) {
            let path = format!("/experiments/x/{what}");
            eventually("the name is back", || {
                server.api("DELETE", &path, &Value::Null).status != 404
            });
        }
        stop.store(true, SeqCst);
        tracking.join().unwrap()
    });

    assert_eq!(
        totals(&server.report("x", "segment=kept:1"), "buy").sum,
        visits as f64
    );
    let removals = each(&ask(&server, "history").ok()["history"], "/action");
    assert_eq!(
        list(&removals)
            .iter()
            .filter(|action| *action == "removed")
            .count(),
        6
    );
    // An event id counts once more exactly where its conversion was removed.
    for number in 0..visits {
        server.convert("x", &number.to_string(), "&kpi=junk&value=1&event_id=1");
    }
    assert_eq!(totals(&server.report("x", ""), "junk").sum, visits as f64);
    assert_verified(&server);
}

fn a_removal_cut_short_is_completed(backend: Backend) {
    let mut server = Server::start(backend);
    let days: String = (1..=9)
        .flat_map(|month| {
            (10..=28).map(move |day| format!("c{month}{day},a,junk,2026-0{month}-{day}\n"))
        })
        .collect();
    let file = format!("id,arm,junk,day\n{days}bo,b,junk,2026-01-10\n");
    for _ in 0..4 {
        deliver(
            &server,
            "all",
            "alternative=arm&control=a&client=id&attribute=junk&time=day",
            &file,
        );
    }
    deliver(
        &server,
        "all",
        "alternative=arm&control=a&client=id&time=day",
        "id,arm,day\nada,a,2026-01-10\n",
    );
    let first = ask(&server, "deliveries").ok()["chunks"][0]["versions"][0]["id"].take();
    activate(&server, "all", &first);
    let port = server.dashboard.clone();

    let removing = std::thread::spawn(move || {
        port.try_send("DELETE", "/api/v1/experiments/x/attributes/junk", &[], &[])
            .is_ok()
    });
    eventually("the removal has begun", || {
        let record = server.api("GET", "/client?id=bo", &Value::Null);
        record.status == 200 && record.json()["experiments"][0]["attributes"] == json!({})
    });
    server.restart();
    removing.join().unwrap();

    eventually("the removal is complete", || {
        ask(&server, "report?segment=junk:junk").status == 400
    });
    assert_verified(&server);
    assert_eq!(leftovers(&mut server, "junk"), [""; 0]);
    assert_eq!(server.report("x", "")["participants"], 172);
}

fn one_form_undoes_a_public_caller_who_filled_their_share(backend: Backend) {
    let server = Server::start(backend);
    server.enrol("x", "ada", "a", "&attr.ours=1");
    let public = |path: String| {
        server
            .tracking
            .send("GET", &path, &[("origin", "https://shop.example")], &[])
    };
    let flood = |stem: &str| {
        let names: String = (0..50)
            .map(|number| format!("&pre.{stem}{number}=1"))
            .collect();
        let attributes: String = (0..16)
            .map(|number| format!("&attr.{stem}{number}=1"))
            .collect();
        public(format!(
            "/participate?experiment=x&client_id={stem}{names}{attributes}"
        ))
        .ok();
    };
    flood("junk");
    assert_eq!(
        public("/convert?experiment=x&client_id=ada&kpi=buy".into()).status,
        400
    );

    let page = server
        .dashboard
        .get("/experiments/x/actions/remove?choice=public")
        .text();
    let sent = page
        .split("<input ")
        .filter(|input| input.contains(" checked>") || input.contains("\"etag\""));
    let fields: Vec<_> = sent
        .map(|input| {
            let quoted: Vec<_> = input.split('"').collect();
            format!("{}={}", quoted[3], quoted[5])
        })
        .collect();
    assert_eq!(fields.len(), 1 + 50 + 16);
    assert_eq!(
        server
            .dashboard
            .post_form("/experiments/x/actions/remove", &fields.join("&"))
            .status,
        303
    );

    flood("good");
    assert_eq!(
        server.metric(r#"dropped_attributes_total{reason="no_room"}"#),
        0.0
    );
    assert_eq!(
        ["ours", "good15"].map(|name| totals(
            &server.report("x", &format!("segment={name}:1")),
            ""
        )
        .participants),
        [1, 1]
    );
    assert_verified(&server);
}
