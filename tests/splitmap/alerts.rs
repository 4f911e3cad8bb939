//! Watching, and webhooks. tests/clients/webhooks.test.js checks their signatures with the real library.

mod receiver;

use chrono::{Days, Utc};
use serde_json::{Value, json};

use self::receiver::Receiver;
use crate::api::create;
use crate::support::{Backend, Server, eventually, in_parallel, splitmap};
use crate::verdicts::track;

on_every_store!(a_verdict_is_told_under_one_id_whichever_node_finds_it_and_after_a_restart);

const VERDICT: &str = "recommendation.changed";
const WARNING: &str = "warning.raised";
const CHANGE: &str = "experiment.changed";

fn watching(backend: Backend, receiver: &Receiver, more: &[&str]) -> Server {
    let flags = [&["--watch-seconds", "1", "--webhook", &receiver.url], more].concat();
    Server::with(backend, &flags, &[])
}

/// 350 participants in each alternative, of whom 35 and 105 buy. One batch holds them all, so that no round
/// sees a part.
fn clear_win(at: &str) -> Vec<Value> {
    let mut events = Vec::new();
    for number in 0..350 {
        for (alternative, buyers) in [("a", 35), ("b", 105)] {
            let client = format!("{alternative}{number}");
            events.push(json!({
                "type": "participate", "experiment": "x", "client_id": client, "datetime": at,
                "alternatives": ["a", "b"], "force": alternative, "record_force": true,
            }));
            if number < buyers {
                events.push(json!({
                    "type": "convert", "experiment": "x", "client_id": client, "kpi": "buy", "datetime": at,
                }));
            }
        }
    }
    events
}

fn edit(server: &Server, patch: Value) {
    server.api("PATCH", "/experiments/x", &patch).ok();
}

/// Waits until a whole round has begun and ended, and every judgement has had its pause.
fn let_rounds_pass(server: &Server) {
    let round = server.metric("watch_rounds_total");
    eventually("rounds have passed", || {
        server.metric("watch_rounds_total") >= round + 2.0
    });
}

fn a_verdict_is_told_under_one_id_whichever_node_finds_it_and_after_a_restart(backend: Backend) {
    let receiver = Receiver::start();
    receiver.answer(|_| 500);
    let more = [
        "--public-url",
        "https://ab.example.com/",
        "--base-path",
        "/ab",
    ];
    let mut first = watching(backend, &receiver, &more);
    let flags = [
        &["--watch-seconds", "1", "--webhook", &receiver.url][..],
        &more,
    ]
    .concat();
    let mut second =
        (backend != Backend::Embedded).then(|| Server::on(first.store.clone(), &flags, &[]));
    track(&first, clear_win("2026-01-05"));
    eventually("an attempt has failed", || !receiver.attempts().is_empty());
    for node in second.iter_mut().chain([&mut first]) {
        assert!(!node.log().contains("s3cret"));
        node.restart();
    }
    receiver.answer(|_| 200);

    let told = receiver.wait_for(1, VERDICT).remove(0);
    let message = first.report("x", "")["recommendation"]["message"].take();
    let url = "https://ab.example.com/ab/experiments/x/";
    assert_eq!(
        told["data"],
        json!({
            "experiment": "x", "url": url, "action": "ship", "alternative": "b", "message": message,
            "participants": 700, "previous": { "action": "keep_running", "alternative": null },
        })
    );
    assert_eq!(
        told["text"],
        format!("Experiment “x”: {}\n{url}", message.as_str().unwrap())
    );
    for node in second.iter().chain([&first]) {
        let_rounds_pass(node);
    }
    let attempts = receiver.attempts();
    assert!(
        attempts
            .iter()
            .all(|attempt| attempt.id == attempts[0].id && attempt.body == told),
        "{attempts:?}"
    );
}

#[test]
fn a_verdict_that_wavers_is_told_once_each_way_and_anew_after_a_reset() {
    let receiver = Receiver::start();
    let server = watching(Backend::Embedded, &receiver, &[]);
    track(&server, clear_win("2026-01-05"));
    receiver.wait_for(1, VERDICT);
    for direction in ["lower", "higher", "lower", "higher"] {
        edit(
            &server,
            json!({ "kpis": { "buy": { "direction": direction } } }),
        );
        let_rounds_pass(&server);
    }
    let actions =
        |told: Vec<Value>| Vec::from_iter(told.iter().map(|body| body["data"]["action"].clone()));
    assert_eq!(actions(receiver.taken(VERDICT)), ["ship", "keep_control"]);

    server
        .api("POST", "/experiments/x/reset", &Value::Null)
        .ok();
    track(&server, clear_win("2026-01-06"));
    assert_eq!(
        actions(receiver.wait_for(3, VERDICT)),
        ["ship", "keep_control", "ship"]
    );
}

#[test]
fn a_warning_is_told_once_while_its_figures_change() {
    let receiver = Receiver::start();
    let server = watching(Backend::Embedded, &receiver, &[]);
    let mut lopsided = clear_win("2026-01-05");
    lopsided.retain(|event| event["force"] == "a");
    track(&server, lopsided);
    let told = receiver.wait_for(1, WARNING).remove(0);
    assert_eq!(
        (&told["data"]["code"], &told["data"]["blocking"]),
        (&json!("sample_ratio_mismatch"), &json!(true))
    );
    server.enrol("x", "another", "b", "&datetime=2026-01-05");
    let_rounds_pass(&server);
    assert_eq!(receiver.taken(WARNING).len(), 1);
    assert_eq!(
        receiver.wait_for(1, VERDICT)[0]["data"]["action"],
        "fix_setup"
    );
}

#[test]
fn the_teams_changes_are_told_in_order_and_a_name_cannot_call_a_channel() {
    let receiver = Receiver::start();
    // No round comes, so these are told as they happen.
    let server = Server::with(
        Backend::Embedded,
        &["--watch-seconds", "3600", "--webhook", &receiver.url],
        &[],
    );
    receiver.answer(|_| 503);
    let alternatives = json!([{ "name": "a" }, { "name": "b <!channel> & c" }]);
    server
        .api(
            "POST",
            "/experiments",
            &json!({ "name": "x", "alternatives": alternatives }),
        )
        .ok();
    eventually("an attempt has failed", || !receiver.attempts().is_empty());
    edit(&server, json!({ "status": "paused", "owner": "ada" }));
    edit(&server, json!({ "winner": "b <!channel> & c" }));
    receiver.answer(|_| 200);
    receiver.wait_for(3, CHANGE);
    server.api("DELETE", "/experiments/x", &Value::Null);

    let told = receiver.wait_for(4, CHANGE);
    assert_eq!(
        Vec::from_iter(told.iter().map(|body| body["text"].as_str().unwrap())),
        [
            "Experiment “x”: Created by dashboard@127.0.0.1.",
            "Experiment “x”: Paused, and settings (owner) changed by dashboard@127.0.0.1.",
            "Experiment “x”: “b &lt;!channel&gt; &amp; c” made the winner by dashboard@127.0.0.1.",
            "Experiment “x”: Deleted by dashboard@127.0.0.1.",
        ]
    );
    assert_eq!(told[1]["data"]["fields"], json!(["owner", "status"]));
}

#[test]
fn neither_a_refused_message_nor_a_failing_receiver_holds_up_the_others() {
    let choosy = Receiver::start();
    choosy.answer(|body| if body["type"] == CHANGE { 400 } else { 200 });
    let down = Receiver::start();
    down.answer(|_| 500);
    let server = watching(Backend::Embedded, &choosy, &["--webhook", &down.url]);
    create(&server, "x", json!({}));
    track(&server, clear_win("2026-01-05"));
    choosy.wait_for(1, VERDICT);
    assert!(
        down.attempts()
            .iter()
            .all(|attempt| attempt.body["type"] == CHANGE)
    );
}

#[test]
fn a_plan_that_ends_with_no_new_event_is_told() {
    let receiver = Receiver::start();
    let server = watching(Backend::Embedded, &receiver, &[]);
    let day = Utc::now().date_naive() - Days::new(2);
    let end = Utc::now().timestamp() + 8;
    let window = end - day.and_hms_opt(23, 59, 59).unwrap().and_utc().timestamp();
    let kpis = json!({ "buy": { "window_hours": window as f64 / 3600.0 } });
    create(&server, "x", json!({ "planned_size": 700, "kpis": kpis }));
    // Nobody is better, which only the end of the plan settles.
    let mut events = clear_win(&day.to_string());
    let number = |event: &Value| {
        event["client_id"].as_str().unwrap()[1..]
            .parse::<u32>()
            .unwrap()
    };
    events.retain(|event| event["type"] == "participate" || number(event) < 35);
    track(&server, events);

    let told = receiver.wait_for(1, VERDICT).remove(0);
    assert_eq!(told["data"]["action"], "keep_control");
    let at = chrono::DateTime::parse_from_rfc3339(told["timestamp"].as_str().unwrap());
    assert!(at.unwrap().timestamp() > end);
}

#[test]
fn tracked_events_and_then_links_change_the_verdict_of_an_experiment_that_nobody_calls() {
    let receiver = Receiver::start();
    let server = watching(Backend::Embedded, &receiver, &[]);
    create(
        &server,
        "x",
        json!({ "kpis": { "buy": { "tracking_checked": true } } }),
    );
    let (exposures, orders): (Vec<_>, Vec<_>) = clear_win("2026-01-05")
        .into_iter()
        .partition(|event| event["type"] == "participate");
    track(&server, exposures);
    let_rounds_pass(&server);
    let order = |client: &Value| json!({ "type": "track", "event": "buy", "client_id": client });
    track(
        &server,
        orders.iter().map(|bought| order(&bought["client_id"])),
    );
    assert_eq!(receiver.wait_for(1, VERDICT)[0]["data"]["action"], "ship");

    // The rest of control bought too, after logging in.
    let user = |number| json!(format!("user{number}"));
    track(&server, (35..350).map(|number| order(&user(number))));
    let_rounds_pass(&server);
    assert_eq!(receiver.taken(VERDICT).len(), 1);
    let link = |number| json!({ "type": "identify", "client_id": user(number), "anonymous_id": format!("a{number}") });
    track(&server, (35..350).map(link));
    assert_ne!(receiver.wait_for(2, VERDICT)[1]["data"]["action"], "ship");
}

#[test]
fn only_news_costs_a_report_and_the_list_shows_the_jobs() {
    let flags = ["--watch-seconds", "1", "--fold-ms", "3600000"];
    let mut server = Server::with(Backend::Embedded, &flags, &[]);
    create(
        &server,
        "x",
        json!({ "kpis": { "revenue": { "event": "order" } } }),
    );
    create(&server, "decided", json!({ "winner": "a" }));
    server.enrol("x", "ada", "a", "");
    let reports_after = |server: &Server, path: &str| {
        let_rounds_pass(server);
        let before = server.metric("judgements_total");
        server.tracking.get(path).ok();
        let_rounds_pass(server);
        server.metric("judgements_total") - before
    };
    assert_eq!(
        reports_after(&server, "/track?client_id=ada&event=unread"),
        0.0
    );
    assert_eq!(
        reports_after(&server, "/track?client_id=ada&event=order"),
        1.0
    );
    assert_eq!(
        reports_after(&server, "/identify?client_id=ada&anonymous_id=phone"),
        1.0
    );
    assert_eq!(
        reports_after(&server, "/convert?experiment=x&client_id=ada"),
        1.0
    );

    server.api("DELETE", "/experiments/decided", &Value::Null);
    server.restart();
    eventually("the list has the result", || {
        server.dashboard.get("/").text().contains("<b>1</b>")
    });
    assert_eq!(server.metric("judgements_total"), 0.0);
}

#[test]
fn in_a_large_store_news_is_found_without_waiting_for_the_sweep() {
    let server = Server::with(
        Backend::Embedded,
        &["--watch-seconds", "1", "--fold-ms", "3600000"],
        &[],
    );
    // The sweep comes to each of these once in eight rounds.
    let numbers = Vec::from_iter(0..400);
    in_parallel(16, &numbers, |number| {
        create(
            &server,
            &format!("e{number}"),
            json!({ "kpis": { format!("k{}", number % 100): {} } }),
        );
    });
    let_rounds_pass(&server);
    let before = server.metric("judgements_total");
    for number in [1, 150, 250, 350] {
        server.participate(&format!("e{number}"), "ada", "");
    }
    let_rounds_pass(&server);
    assert_eq!(server.metric("judgements_total"), before + 4.0);
    server.tracking.get("/track?client_id=ada&event=k7").ok();
    let_rounds_pass(&server);
    assert_eq!(server.metric("judgements_total"), before + 8.0);
}

#[test]
fn a_verdict_that_comes_back_is_told_once_it_has_stood_with_no_further_news() {
    let receiver = Receiver::start();
    let server = watching(Backend::Embedded, &receiver, &[]);
    track(&server, clear_win("2026-01-05"));
    for (told, direction) in [(1, "lower"), (2, "higher")] {
        receiver.wait_for(told, VERDICT);
        edit(
            &server,
            json!({ "kpis": { "buy": { "direction": direction } } }),
        );
    }
    assert_eq!(receiver.wait_for(3, VERDICT)[2]["data"]["action"], "ship");
}

#[test]
fn a_deleted_experiment_leaves_nothing_but_its_audit_log() {
    let receiver = Receiver::start();
    let mut server = watching(Backend::Embedded, &receiver, &[]);
    create(&server, "unmistakable", json!({}));
    let_rounds_pass(&server);
    server.api("DELETE", "/experiments/unmistakable", &Value::Null);
    receiver.wait_for(2, CHANGE);
    let_rounds_pass(&server);
    for (key, parts) in server.dump() {
        let text = format!(
            "{key} {}",
            String::from_utf8_lossy(&Vec::from_iter(
                parts
                    .into_iter()
                    .flat_map(|(name, value)| [name, value].concat())
            ))
        );
        assert!(
            key.contains("audit") || !text.contains("unmistakable"),
            "{text}"
        );
    }
}

#[test]
fn a_bad_setting_is_refused_without_being_repeated() {
    let folder = tempfile::tempdir().unwrap();
    for (variable, value, advice) in [
        (
            "SPLITMAP_WEBHOOK",
            "hooks.example.com/hunter2",
            "starts with https://",
        ),
        ("SPLITMAP_WEBHOOK_SECRET", "hunter2!", "must be Base64"),
    ] {
        let mut serve = splitmap();
        serve.args([
            "serve",
            "--listen",
            "127.0.0.1:0",
            "--dashboard",
            "127.0.0.1:0",
            "--store",
        ]);
        let output = serve
            .arg(folder.path())
            .env(variable, value)
            .output()
            .unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            message.contains(advice) && !message.contains("hunter2"),
            "{message}"
        );
    }
}
