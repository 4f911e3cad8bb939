//! Traffic on which a naive report gives a confident wrong answer, in every output that shows one.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{arms, conversion, create, edit, exposure, of_rates, page, track};
use crate::analyze::{analysis, file};
use crate::pages::{assert_says, filled, words};
use crate::support::{Backend, Server, assert_close, eventually, fixture};

on_every_store!(
    the_analysis_ends_at_the_decision,
    buyers_who_pay_during_a_pause_count,
    conversions_before_their_exposure_never_count,
);

/// The recommendation, which the API, the CSV, the page and the list must all give.
#[track_caller]
fn advice(server: &Server, experiment: &str) -> (String, String) {
    let advice = &server.report(experiment, "")["recommendation"];
    let [action, message] =
        ["action", "message"].map(|field| advice[field].as_str().unwrap().to_owned());
    let row = &totals_in_csv(server, experiment, "")[0];
    assert_eq!(
        [&row["recommendation"], &row["advice"]],
        [&action, &message]
    );
    let headline = message.split([':', '.']).next().unwrap();
    assert_says(
        &server.dashboard.get(&format!("/experiments/{experiment}/")),
        200,
        headline,
    );
    eventually("the list has it", || {
        words(&server.dashboard.get(&format!("/?q={experiment}"))).contains(headline)
    });
    assert_eq!(
        page(server, experiment).contains("the winner</a>"),
        ["ship", "keep_control"].contains(&&*action) && advice["winner"].is_null()
    );
    (action, message)
}

pub(super) fn totals_in_csv(
    server: &Server,
    experiment: &str,
    query: &str,
) -> Vec<HashMap<String, String>> {
    let export = server
        .dashboard
        .get(&format!(
            "/api/v1/experiments/{experiment}/report.csv?{query}"
        ))
        .bytes;
    let rows = csv::Reader::from_reader(&export[..]).into_deserialize::<HashMap<String, String>>();
    rows.map(Result::unwrap)
        .filter(|row| row["period"] == "all")
        .collect()
}

/// `analyze` on the experiment's exported events.
fn analyzed(server: &Server, experiment: &str, flags: &str) -> Value {
    let log = file(
        server
            .dashboard
            .get(&format!("/api/v1/experiments/{experiment}/events.csv"))
            .bytes,
    );
    let columns = "--alternative=alternative --control=a --client=client --time=time --event=event --value=value --exposure=_exposure";
    analysis(log.path(), format!("{columns} {flags}").trim())
}

pub(super) fn with(mut event: Value, field: &str, value: Value) -> Value {
    event[field] = value;
    event
}

fn converters(report: &Value) -> Value {
    json!([arms(report)[0]["converters"], arms(report)[1]["converters"]])
}

#[test]
fn a_guardrail_with_few_events_that_is_plainly_harmed_blocks_shipping() {
    let server = Server::start(Backend::Embedded);
    for (name, cancellations, action) in
        [("x", [2, 45], "fix_setup"), ("y", [3, 40], "keep_control")]
    {
        of_rates(
            &server,
            name,
            1000,
            &[("buy", [200, 300]), ("cancel", cancellations)],
        );
        edit(
            &server,
            name,
            json!({"kpis": {"cancel": {"role": "guardrail", "direction": "lower"}}}),
        );
        assert_eq!(advice(&server, name).0, action);
        assert_eq!(
            analyzed(&server, name, "--guardrail=cancel --lower=cancel")["recommendation"]["action"],
            action
        );

        edit(
            &server,
            name,
            json!({"kpis": {"cancel": {"tracking_checked": true}}}),
        );
        assert_eq!(advice(&server, name).0, "keep_control");
    }
}

#[test]
fn broken_tracking_asks_for_a_fix_and_names_the_alternative() {
    let server = Server::start(Backend::Embedded);
    let guardrail = json!({"kpis": {"buy": {"role": "primary"}, "refund": {"role": "guardrail", "direction": "lower"}}});
    of_rates(&server, "none", 2000, &[("buy", [0, 200])]);
    of_rates(&server, "one", 2000, &[("buy", [1, 200])]);
    of_rates(&server, "values", 2000, &[("buy", [200, 0])]);
    track(
        &server,
        (0..200).map(|place| conversion("values", &format!("b{place}"), "buy", Some(20.0))),
    );
    of_rates(
        &server,
        "quiet",
        2000,
        &[("buy", [200, 400]), ("refund", [60, 0])],
    );
    edit(&server, "quiet", guardrail.clone());
    of_rates(&server, "mute", 2000, &[("buy", [200, 400])]);
    edit(&server, "mute", guardrail);

    for (name, named) in [
        ("none", "“a”"),
        ("one", "“a”"),
        ("values", "“a”"),
        ("quiet", "“b”"),
        ("mute", "“refund”"),
    ] {
        let (action, message) = advice(&server, name);
        assert!(
            action == "fix_setup" && message.contains(named),
            "{name}: {message}"
        );
    }
    for name in ["none", "one", "values"] {
        assert_eq!(
            analyzed(&server, name, "")["recommendation"]["action"],
            "fix_setup"
        );
    }
    assert_eq!(
        analyzed(&server, "one", "--tracking-checked")["recommendation"]["action"],
        "ship"
    );
    assert_says(
        &server.dashboard.get("/experiments/none/timing"),
        200,
        "None of the 2,000 participants in “a”",
    );

    assert!(page(&server, "mute").contains("actions/confirm?choice=refund"));
    let path = "/experiments/mute/actions/confirm";
    server.dashboard.post_form(
        path,
        &filled(&server.dashboard.get(path), &[("choice", "refund")]),
    );
    assert_eq!(advice(&server, "mute").0, "ship");
}

#[test]
fn among_several_kpis_the_team_chooses_the_primary_one() {
    let server = Server::start(Backend::Embedded);
    of_rates(
        &server,
        "x",
        1000,
        &[("click", [200, 400]), ("buy", [200, 100])],
    );
    assert_eq!(advice(&server, "x").0, "fix_setup");
    assert_eq!(
        analyzed(&server, "x", "")["recommendation"]["action"],
        "fix_setup"
    );
    assert_eq!(
        analyzed(&server, "x", "--primary=buy")["recommendation"]["action"],
        "keep_control"
    );

    let path = "/experiments/x/actions/primary";
    assert!(page(&server, "x").contains(path));
    server.dashboard.post_form(
        path,
        &filled(&server.dashboard.get(path), &[("choice", "buy")]),
    );
    assert_eq!(advice(&server, "x").0, "keep_control");
}

fn the_analysis_ends_at_the_decision(backend: Backend) {
    let server = Server::start(backend);
    of_rates(&server, "x", 1000, &[("buy", [100, 160])]);
    assert_eq!(server.report("x", "")["as_of"], Value::Null);
    edit(&server, "x", json!({"winner": "b"}));
    track(
        &server,
        (500..560).map(|place| conversion("x", &format!("a{place}"), "buy", None)),
    );

    let report = server.report("x", "");
    assert_eq!(
        (
            converters(&report),
            &report["kpis"][0]["left_out"]["after_end"]
        ),
        (json!([100, 160]), &json!(60))
    );
    assert!(report["as_of"].is_string());
    assert_eq!(advice(&server, "x").0, "ship");
    assert_eq!(converters(&analyzed(&server, "x", "")), json!([100, 160]));
    let later = server.report("x", "as_of=now");
    assert_eq!(
        json!([
            converters(&later),
            later["exploratory"],
            later["recommendation"]
        ]),
        json!([[160, 160], true, null])
    );
    assert_eq!(
        server.dashboard.get("/experiments/x.json?kpi=buy").ok()["total_conversions"],
        320
    );

    edit(&server, "x", json!({"winner": "a"}));
    assert_eq!(server.report("x", "")["as_of"], report["as_of"]);
    edit(&server, "x", json!({"winner": null}));
    let report = server.report("x", "");
    assert_eq!(
        json!([report["as_of"], report["warnings"][0]["code"]]),
        json!([null, "winner_cleared"])
    );
    server.act("x", "reset/", "");
    assert_eq!(server.report("x", "")["warnings"], json!([]));
}

fn buyers_who_pay_during_a_pause_count(backend: Backend) {
    let server = Server::start(backend);
    of_rates(&server, "x", 500, &[("buy", [150, 50])]);
    edit(&server, "x", json!({"status": "paused"}));
    track(
        &server,
        (50..150).map(|place| conversion("x", &format!("b{place}"), "buy", None)),
    );

    assert_eq!(converters(&server.report("x", "")), json!([150, 150]));
    assert!(advice(&server, "x").1.starts_with("Resume to find out"));
}

fn conversions_before_their_exposure_never_count(backend: Backend) {
    let server = Server::start(backend);
    create(&server, "x", &["a", "b"], json!({}));
    for (client, arm, bought) in [("early", "b", "2026-01-05"), ("late", "a", "2026-01-11")] {
        server.enrol("x", client, arm, "&datetime=2026-01-10T12:00:00Z");
        server.convert(
            "x",
            client,
            &format!("&kpi=buy&datetime={bought}T12:00:00Z"),
        );
    }

    for query in ["", "from=2026-01-10"] {
        let report = server.report("x", query);
        assert_eq!(
            json!([
                converters(&report),
                report["kpis"][0]["left_out"]["before_exposure"]
            ]),
            json!([[1, 0], 1])
        );
    }
    assert_eq!(
        analyzed(&server, "x", "--stopping=sequential")["kpis"],
        server.report("x", "")["kpis"]
    );
    assert_eq!(
        totals_in_csv(&server, "x", "")[0]["left_out"],
        "1 before exposure"
    );
    assert_says(
        &server.dashboard.get("/experiments/x/"),
        200,
        "conversions left out: 1 before exposure",
    );
}

#[test]
fn a_kpi_whose_first_conversion_has_no_value_is_judged_on_value() {
    let server = Server::start(Backend::Embedded);
    of_rates(&server, "x", 2, &[("revenue", [1, 0])]);
    assert_eq!(server.report("x", "")["kpis"][0]["metric"], "rate");
    server.convert("x", "b0", "&kpi=revenue&value=30");

    assert_eq!(server.report("x", "")["kpis"][0]["metric"], "value");
    assert_eq!(analyzed(&server, "x", "")["kpis"][0]["metric"], "value");
}

#[test]
fn a_small_alternative_that_has_met_no_big_order_is_not_called_worse() {
    // One order in forty is 100 times the rest, and the small alternative has had none in its thirty.
    let spent = |place: u32| if place % 40 == 39 { 1000 } else { 10 };
    let rows = |arm: &str, size: u32| -> String {
        (0..size)
            .map(|place| {
                format!(
                    "{arm},{}\n",
                    if place < size * 3 / 100 {
                        spent(place)
                    } else {
                        0
                    }
                )
            })
            .collect()
    };
    let orders = file(format!("arm,spent\n{}{}", rows("a", 9000), rows("b", 1000)));
    let report = analysis(
        orders.path(),
        "--alternative=arm --control=a --kpi=spent --weight=a=9 --weight=b=1",
    );

    let versus = &arms(&report)[1]["value"]["versus_control"];
    let by_welch =
        versus["difference"].as_f64().unwrap() / versus["standard_error"].as_f64().unwrap();
    assert!(by_welch < -2.0, "{by_welch}");
    assert_eq!(versus["reason_code"], "not_significant");
}

#[test]
fn the_interval_beside_a_verdict_is_of_the_test_that_gave_it() {
    let server = Server::start(Backend::Embedded);
    create(&server, "x", &["a", "b"], json!({}));
    edit(
        &server,
        "x",
        json!({"stopping": "fixed", "planned_size": 2000}),
    );
    let events = [("a", 25), ("b", 45)]
        .into_iter()
        .flat_map(|(arm, buyers)| {
            (0..1000).flat_map(move |place| {
                let (client, day) = (
                    format!("{arm}{place}"),
                    json!(format!("2026-01-0{}", 1 + place % 2)),
                );
                let bought = (place < buyers).then(|| {
                    with(
                        conversion("x", &client, "buy", None),
                        "datetime",
                        day.clone(),
                    )
                });
                [with(exposure("x", &client, arm), "datetime", day)]
                    .into_iter()
                    .chain(bought)
            })
        });
    track(&server, events);

    // Fieller's interval, by SciPy.
    let from_file = analysis(
        &fixture("lift_interval.csv"),
        "--alternative=arm --kpi=bought",
    );
    for report in [server.report("x", ""), from_file] {
        let versus = &arms(&report)[1]["rate"]["versus_control"];
        assert_eq!(versus["verdict"], "better");
        assert_close(
            &versus["fixed"]["lift_interval"][0],
            0.12549022611856864,
            1e-6,
        );
    }
    assert!(totals_in_csv(&server, "x", "")[1]["lift_low"].starts_with("0.12549"));
    let html = page(&server, "x");
    assert!(
        html.contains("<small>+12.5% to +211.1%</small>")
            && html.contains("+80.0%\n+12.5% to +211.1%</title>"),
        "{html}"
    );
}

#[test]
fn a_small_sample_of_values_gets_a_verdict_at_a_fixed_horizon() {
    let report = analysis(
        &fixture("small_sample.csv"),
        "--alternative=arm --kpi=minutes",
    );

    assert_close(
        &arms(&report)[1]["value"]["versus_control"]["fixed"]["p_value"],
        4.5e-14,
        0.02,
    );
    assert_eq!(report["recommendation"]["action"], "ship");
}

#[test]
fn one_huge_order_raises_a_warning_with_the_lift_without_it() {
    let server = Server::start(Backend::Embedded);
    of_rates(&server, "x", 501, &[]);
    let orders =
        (0..100).flat_map(|place| [(format!("a{place}"), 50.0), (format!("b{place}"), 60.12)]);
    track(
        &server,
        orders.map(|(client, value)| conversion("x", &client, "revenue", Some(value))),
    );
    assert_eq!(server.report("x", "")["warnings"], json!([]));
    server.convert("x", "a500", "&kpi=revenue&value=50000");

    let warning = &server.report("x", "")["warnings"][0];
    assert_eq!(
        json!([warning["code"], warning["kpi"], warning["alternative"]]),
        json!(["outlier", "revenue", "a"])
    );
    // 12 a participant, against 10 or 109.78.
    assert_says(
        &server.dashboard.get("/experiments/x/"),
        200,
        "the lift of “b” is +20.0% instead of -89.1%",
    );
    assert_eq!(analyzed(&server, "x", "")["warnings"][0]["code"], "outlier");

    edit(
        &server,
        "x",
        json!({"kpis": {"revenue": {"max_value": 1000}}}),
    );
    let report = server.report("x", "");
    assert_eq!(
        json!([
            report["warnings"],
            report["kpis"][0]["left_out"]["over_max_value"]
        ]),
        json!([[], 1])
    );
}

#[test]
fn an_upload_of_a_finished_test_agrees_with_analyze() {
    let server = Server::start(Backend::Embedded);
    let text = std::fs::read_to_string(fixture("lift_interval.csv")).unwrap();
    for stopping in ["fixed", "sequential"] {
        let fields = [
            ("experiment", stopping),
            ("chunk", "all"),
            ("alternative", "arm"),
            ("kpi", "bought"),
            ("stopping", stopping),
            ("file", &text),
        ];
        let part = |(name, value)| {
            format!("--edge\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n")
        };
        let body = fields.map(part).concat() + "--edge--\r\n";
        server.dashboard.send(
            "POST",
            "/new/upload",
            &[("content-type", "multipart/form-data; boundary=edge")],
            body.as_bytes(),
        );

        let expected = analysis(
            &fixture("lift_interval.csv"),
            &format!("--alternative=arm --kpi=bought --stopping={stopping}"),
        );
        let report = server.report(stopping, "");
        assert_eq!(
            [&report["kpis"], &report["recommendation"]],
            [&expected["kpis"], &expected["recommendation"]]
        );
    }
    assert_eq!(
        [advice(&server, "fixed").0, advice(&server, "sequential").0],
        ["ship", "keep_running"]
    );
}
