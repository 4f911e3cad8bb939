//! The same files through `import`, the API and the upload page.

mod chunks;

use serde_json::{Value, json};

use super::{assert_estimates, assert_notes, counts, samples};
use crate::analyze::outcome;
use crate::segments::assert_verified;
use crate::support::http::Answer;
use crate::support::server::totals;
use crate::support::{Backend, Server, eventually, in_parallel};

on_every_store!(
    import_gives_what_analyze_gives,
    a_delivered_zero_supersedes_the_tracked_order_until_it_is_rolled_back,
    so_it_does_an_event_that_named_no_experiment,
    a_delivery_finds_a_participant_whose_id_it_spells_in_another_way,
);

fn import(server: &Server, words: &str) -> Result<(String, String), String> {
    let url = &server.dashboard.url;
    outcome(&mut samples().command(&format!("import {words} --url {url}")))
}

fn import_gives_what_analyze_gives(backend: Backend) {
    let server = Server::start(backend);
    for (at, words) in [
        "two_files_groups.csv two_files_orders.csv --alternative arm --client user --time joined --time day --kpi amount",
        "file_per_arm_control.csv file_per_arm_new.csv --alternative _file --control file_per_arm_control --kpi bought",
        "workbook.xlsx --alternative arm --kpi bought --margin bought=0.1",
        "table.parquet --alternative arm --kpi bought --tracking-checked",
        "two_experiments.csv --alternative arm --client user --kpi bought --where test=checkout",
        "duplicate_rows.csv --alternative arm --client user_id --kpi views --duplicates drop",
        "missing_measure.csv --alternative arm --kpi load_ms --lower load_ms --empty missing",
        "ratio_ctr.csv --alternative arm --client user --ratio ctr=clicks/views",
        "rate_of_amounts.csv --alternative arm --kpi spent --metric spent=rate",
    ]
    .into_iter()
    .enumerate()
    {
        let words = format!("{words} --experiment x{at} --stopping fixed");
        // The second finds the settings that the first has made.
        for _ in 0..2 {
            import(&server, &format!("{words} --chunk all")).unwrap();
        }
        let expected = samples().report(&words);
        let found = server.report(&format!("x{at}"), "");
        assert_eq!(
            [&found["kpis"][0], &found["recommendation"]],
            [&expected["kpis"][0], &expected["recommendation"]],
            "{words}"
        );
    }
}

fn a_delivered_zero_supersedes_the_tracked_order_until_it_is_rolled_back(backend: Backend) {
    let mut server = Server::start(backend);
    for client in ["ada", "bo", "cy"] {
        server.enrol("x", client, "a", "");
    }
    server.convert("x", "ada", "&kpi=buy&value=20&event_id=1");
    server.convert("x", "bo", "&kpi=buy&value=5&event_id=2");
    let query = "chunk=refunds&client=user&kpi=buy&event_id=order";
    let version = server
        .upload("x", query, "user,buy,order\nada,0,1\nbo,,2\ncy,0,3\n")
        .ok();
    assert_eq!(version["collections"][0]["supersedes"], 1);
    server.convert("x", "cy", "&kpi=buy&value=9&event_id=3");

    let bought = |server: &Server| {
        let own = totals(&server.report("x", ""), "buy");
        (own.converters, own.sum)
    };
    assert_eq!(bought(&server), (1, 5.0));
    server.wait_for_fold();
    assert_eq!(server.dump()["c:x/buy:_all:sum:all"][&Vec::new()], b"5");
    let path = "/experiments/x/deliveries/refunds/active";
    server.api("PUT", path, &json!({"version": null})).ok();
    assert_eq!(bought(&server), (3, 34.0));
}

fn a_delivery_finds_a_participant_whose_id_it_spells_in_another_way(backend: Backend) {
    let server = Server::start(backend);
    for client in ["12", "13", "013"] {
        server.enrol("x", client, "a", "");
    }
    let orders = "user,buy\n12.0,5\n0012,2\n013,4\n13,9\n14.0,100\n";
    let version = server
        .upload("x", "chunk=all&client=user&kpi=buy", orders)
        .ok();
    assert_notes(&version, "as \"##.0\" for \"##\": 2");
    let bought = totals(&server.report("x", ""), "buy");
    assert_eq!((bought.converters, bought.sum), (3, 20.0));
}

fn so_it_does_an_event_that_named_no_experiment(backend: Backend) {
    let server = Server::start(backend);
    let definition = json!({
        "name": "x", "alternatives": [{"name": "a"}, {"name": "b"}], "kpis": {"buy": {}},
    });
    server.api("POST", "/experiments", &definition).ok();
    for (client, value) in [("ada", 20), ("bo", 5)] {
        server.enrol("x", client, "a", "&datetime=2025-03-01");
        let path = format!("/track?client_id={client}&event=buy&value={value}&event_id=1");
        server.tracking.get(&path).ok();
    }
    let in_keys = |converters: u64| {
        let answer = server.dashboard.get("/experiments/x.json?kpi=buy");
        answer.status == 200 && answer.json()["total_conversions"] == converters
    };
    eventually("both orders are in the keys", || in_keys(2));

    let query = "chunk=refunds&client=user&kpi=buy&event_id=order";
    let refunds = "user,buy,order\nada,0,1\n";
    let staged = server
        .upload("x", &format!("{query}&stage=true"), refunds)
        .ok();
    let id = staged["id"].as_str().unwrap();
    let path = format!("/experiments/x/deliveries/refunds/versions/{id}/comparison");
    let shift = &server.api("GET", &path, &Value::Null).ok()["results"][0];
    assert_eq!(
        [
            &shift["before"]["converters"],
            &shift["after"]["converters"]
        ],
        [2, 1]
    );
    let without_ids = "chunk=more&client=user&kpi=buy&stage=true";
    assert_says(
        &server.upload("x", without_ids, "user,buy\nbo,5\n"),
        201,
        "They add up",
    );
    server.upload("x", query, refunds).ok();

    let bought = totals(&server.report("x", ""), "buy");
    assert_eq!((bought.converters, bought.sum), (1, 5.0));
    eventually("one has left the keys", || in_keys(1));
    assert_verified(&server);
}

#[track_caller]
fn assert_says(answer: &Answer, status: u16, expected: &str) {
    let text = answer.text();
    assert!(answer.status == status && text.contains(expected), "{text}");
}

#[test]
fn an_import_is_refused_where_analyze_is() {
    let server = Server::start(Backend::Embedded);
    for (words, expected) in [
        ("daily_totals.csv --kpi orders", "--participants"),
        ("repeated_users.csv --kpi minutes", "--client"),
        (
            "duplicate_rows.csv --client user_id --kpi views",
            "--duplicates",
        ),
        ("missing_measure.csv --kpi load_ms", "--empty"),
    ] {
        let words = format!("{words} --alternative arm --experiment x --chunk all");
        let message = import(&server, &words).unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
}

const SALES: &str = "user,arm,revenue,Revenue\nada,control,10,1\nbo,$5 off,0,2\ncy,10/20,30,3\n";
const SOLD: &str = "client=user&alternative=arm&kpi=revenue";

#[test]
fn a_name_that_is_nearly_anothers_makes_no_second_chunk_or_kpi() {
    let server = Server::start(Backend::Embedded);
    let upload = |query: &str| server.upload("x", query, SALES);
    upload(&format!("chunk=dec&{SOLD}")).ok();
    assert_says(
        &upload(&format!("chunk=Dec&{SOLD}")),
        400,
        "a chunk \\\"dec\\\"",
    );
    assert_says(
        &upload("chunk=jan&client=user&kpi=Revenue"),
        400,
        "write revenue=COL",
    );
    let report = server.report("x", "");
    assert_eq!(totals(&report, "revenue").sum, 40.0);
    assert_eq!(report["alternatives"][1]["name"], "$5 off");
    assert_says(&server.dashboard.get("/experiments/x/"), 200, "10/20");
    let tracked = "/participate?experiment=y&client_id=a&alternatives=a&alternatives=10/20";
    assert_eq!(server.tracking.get(tracked).status, 400);
}

#[test]
fn options_set_up_a_kpi_but_never_undo_a_choice() {
    let server = Server::start(Backend::Embedded);
    let upload = |more: &str| server.upload("x", &format!("{SOLD}&{more}"), SALES);
    upload("chunk=1").ok();
    assert_says(
        &upload("chunk=1&empty=missing&stage=true"),
        409,
        "must change no result",
    );
    assert_says(
        &upload("chunk=2&empty=missing"),
        409,
        "import 1 with --empty",
    );
    upload("chunk=1&metric=revenue=rate").ok();
    assert_eq!(server.report("x", "")["kpis"][0]["metric"], "rate");
    assert_says(
        &upload("chunk=1&metric=revenue=value"),
        409,
        "edit the experiment's settings",
    );
}

/// Posts a form. A field called `file` is the sample of that name.
fn post(server: &Server, path: &str, fields: &[(&str, &str)]) -> Answer {
    let mut body = Vec::new();
    for &(name, value) in fields {
        let (more, content) = match name {
            "file" => (
                format!("; filename=\"{value}\""),
                std::fs::read(samples().path.join(value)).unwrap(),
            ),
            _ => (String::new(), value.into()),
        };
        let head =
            format!("--edge\r\nContent-Disposition: form-data; name=\"{name}\"{more}\r\n\r\n");
        body.extend([head.as_bytes(), &content, b"\r\n"].concat());
    }
    body.extend(b"--edge--\r\n");
    let media_type = ("content-type", "multipart/form-data; boundary=edge");
    server.dashboard.send("POST", path, &[media_type], &body)
}

/// What follows `before` on the page, up to a quote.
fn value_after<'a>(page: &'a str, before: &str) -> &'a str {
    let (_, rest) = page.split_once(before).unwrap();
    rest.split('"').next().unwrap()
}

#[test]
fn the_page_previews_files_and_a_double_click_imports_them_once() {
    let server = Server::start(Backend::Embedded);
    let files = [
        ("file", "two_files_groups.csv"),
        ("file", "two_files_orders.csv"),
    ];
    let preview = post(&server, "/new/upload", &files);
    assert_says(&preview, 200, "<td>2026-02-03</td>");
    assert_says(&preview, 200, "value=\"kpi=amount%3Damount\" selected");

    assert_says(&preview, 200, "Is the test finished?");

    let page = preview.text();
    let mut fields = vec![
        ("ticket", value_after(&page, "name=\"ticket\" value=\"")),
        ("once", value_after(&page, "name=\"once\" value=\"")),
        ("experiment", "x"),
        ("chunk", "all"),
        ("use", "alternative=arm"),
        ("use", "kpi=amount%3Damount"),
    ];
    assert_says(
        &post(&server, "/new/upload", &fields),
        400,
        "<td>2026-02-03</td>",
    );
    fields.push(("use", "client=user"));
    let answers = in_parallel(2, &[0, 1], |_| post(&server, "/new/upload", &fields));
    assert_eq!([answers[0].status, answers[1].status], [303; 2]);
    assert_eq!(answers[0].header("location"), answers[1].header("location"));
    let report = server.report("x", "");
    assert_eq!(counts(&report), [(30, 300), (54, 300)]);
    assert_estimates(&report, [2.5, 4.5], 1e-12);
    let listing = server.api("GET", "/experiments/x/deliveries", &Value::Null);
    assert_eq!(
        listing.ok()["chunks"][0]["versions"]
            .as_array()
            .unwrap()
            .len(),
        1
    );

    let again = post(&server, "/experiments/x/upload", &[("file", "typed.xlsx")]);
    assert_says(&again, 200, "<option value=\"all\"");
    assert_says(&again, 200, "value=\"kpi=amount%3Dspend\"");
    let gone = [("ticket", "0"), ("replace", "all"), ("use", "client=user")];
    assert_says(
        &post(&server, "/experiments/x/upload", &gone),
        400,
        "name=\"replace\" value=\"all\"",
    );
}
