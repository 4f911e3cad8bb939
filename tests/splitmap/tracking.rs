//! Who is counted, where, and how often.

mod assignment;
mod batches;
mod late;
mod logins;

use std::net::UdpSocket;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::http::escape;
use crate::support::server::{Totals, totals};
use crate::support::{Backend, Server, eventually, in_parallel};

on_every_store!(
    a_client_who_converts_many_times_is_one_converter,
    an_event_id_counts_once_across_a_restart,
    a_client_participates_on_the_first_day_only,
    a_conversion_without_a_time_is_never_before_its_exposure,
    any_text_is_a_client_id_and_any_script_a_name,
);

fn clients(count: usize) -> Vec<String> {
    (0..count)
        .map(|number| format!("client-{number}"))
        .collect()
}

/// The whole answer, for an experiment of `a` and `b`.
fn arrive(server: &Server, client: &str, more: &str) -> Value {
    server
        .tracking
        .get(&format!(
            "/participate?experiment=x&alternatives=a&alternatives=b&client_id={client}{more}"
        ))
        .ok()
}

fn sizes(report: &Value) -> Vec<u64> {
    report["alternatives"]
        .as_array()
        .unwrap()
        .iter()
        .map(|alternative| alternative["participants"].as_u64().unwrap())
        .collect()
}

fn a_client_who_converts_many_times_is_one_converter(backend: Backend) {
    let server = Server::start(backend);
    server.enrol("x", "ada", "a", "");
    (0..3).for_each(|_| drop(server.convert("x", "ada", "")));
    in_parallel(50, &[(); 50], |()| server.convert("x", "ada", ""));

    let control = &server.report("x", "")["kpis"][0]["alternatives"][0];
    assert_eq!(
        (&control["converters"], &control["rate"]["estimate"]),
        (&json!(1), &json!(1.0))
    );
}

#[test]
fn a_named_kpi_is_reported_without_a_default_one() {
    let server = Server::start(Backend::Embedded);
    server.participate("x", "ada", "");
    server.convert("x", "ada", "&kpi=signup");

    let report = server.report("x", "");
    assert_eq!(report["kpis"].as_array().unwrap().len(), 1);
    assert_eq!(totals(&report, "signup").converters, 1);
    assert_eq!(
        server.tracking.get("/experiments/x").ok()["total_conversions"],
        0
    );
}

fn an_event_id_counts_once_across_a_restart(backend: Backend) {
    let mut server = Server::start(backend);
    server.participate("x", "ada", "");
    assert_eq!(
        server.convert("x", "ada", "&value=20&event_id=x")["conversion"],
        json!({"kpi": null, "value": 20.0})
    );
    server.restart();
    server.convert("x", "ada", "&value=20&event_id=x");
    in_parallel(8, &[(); 8], |()| {
        server.convert("x", "ada", "&value=20&event_id=y")
    });
    assert_eq!(
        totals(&server.report("x", ""), "_default"),
        Totals {
            participants: 1,
            converters: 1,
            magnitudes: 2,
            sum: 40.0
        }
    );

    // The same id under another KPI, or from another client, is another event.
    server.participate("x", "bo", "");
    server.convert("x", "bo", "&value=1&event_id=x");
    server.convert("x", "ada", "&value=-5&event_id=x&kpi=refund");
    let report = server.report("x", "");
    assert_eq!(
        (
            totals(&report, "_default").sum,
            totals(&report, "refund").sum
        ),
        (41.0, -5.0)
    );
}

fn a_client_participates_on_the_first_day_only(backend: Backend) {
    let server = Server::start(backend);
    for day in ["2024-03-01", "2024-03-02", "2024-03-03"] {
        server.enrol("x", "ada", "a", &format!("&datetime={day}"));
    }
    let data = &server.dashboard.get("/experiments/x.json").ok()["alternatives"][0]["data"];
    assert_eq!(
        *data,
        json!([{"date": "2024-03-01", "participants": 1, "conversions": 0}])
    );
}

#[test]
fn extreme_counts_give_a_valid_report() {
    let server = Server::start(Backend::Embedded);
    for (experiment, size, converters) in [
        ("some", 100, [0, 30]),
        ("none", 100, [0, 0]),
        ("all", 100, [100, 100]),
        ("empty", 0, [0, 0]),
    ] {
        server.participate(experiment, "nobody", "&prefetch=true");
        for (alternative, converters) in ["a", "b"].into_iter().zip(converters) {
            in_parallel(4, &(0..size).collect::<Vec<_>>(), |&number| {
                let client = format!("{alternative}{number}");
                server.enrol(experiment, &client, alternative, "");
                (number < converters).then(|| server.convert(experiment, &client, ""))
            });
        }
        assert_eq!(server.report(experiment, "")["participants"], 2 * size);
        assert_eq!(
            server
                .dashboard
                .get(&format!("/experiments/{experiment}.json"))
                .ok()["total_conversions"],
            converters[0] + converters[1]
        );
        let page = server.dashboard.get(&format!("/experiments/{experiment}/"));
        assert!(
            page.status == 200 && !page.text().contains("NaN"),
            "{experiment}"
        );
    }
    let versus = &server.report("some", "")["kpis"][0]["alternatives"][1]["rate"]["versus_control"];
    assert!(
        versus["fixed"]["p_value"].as_f64().unwrap() < 1e-8 && versus["lift"].is_null(),
        "{versus}"
    );
}

#[test]
fn days_are_those_of_the_zone_at_creation() {
    let mut first = Server::with(
        Backend::Embedded,
        &["--timezone", "Asia/Tokyo"],
        &[("TZ", "America/Los_Angeles")],
    );
    first.enrol("x", "ada", "a", "&datetime=2024-12-31T15:30:00Z");
    first.kill();
    let server = Server::on(first.store.clone(), &[], &[]);
    server.enrol("x", "bo", "a", "&datetime=2024-12-31T14:30:00Z");
    server.enrol("x", "cy", "a", "&datetime=2024-12-31T23:30:00");

    let report = server.report("x", "period=year");
    assert_eq!(report["timezone"], "Asia/Tokyo");
    assert_eq!(
        report["alternatives"][0]["series"],
        json!([{"period": "2024", "participants": 2}, {"period": "2025", "participants": 1}])
    );
}

#[test]
fn only_participants_convert_during_a_pause() {
    let server = Server::start(Backend::Embedded);
    server.enrol("x", "ada", "b", "");
    server.act("x", "pause", "");
    assert_eq!(server.participate("x", "bo", ""), "a");

    assert_eq!(
        server.convert("x", "ada", "&value=1")["alternative"]["name"],
        "b"
    );
    server.convert("_all", "ada", "&value=20");
    let batch = json!([{"type": "convert", "experiment": "x", "client_id": "ada", "value": 300}]);
    server
        .tracking
        .send("POST", "/events", &[], batch.to_string().as_bytes())
        .ok();
    assert_eq!(server.try_convert("x", "bo", "&value=4000").status, 400);

    let expected = Totals {
        participants: 1,
        converters: 1,
        magnitudes: 3,
        sum: 321.0,
    };
    assert_eq!(totals(&server.report("x", ""), "_default"), expected);
}

#[test]
fn a_kpi_is_judged_on_value_once_any_conversion_has_one() {
    let server = Server::start(Backend::Embedded);
    server.participate("x", "ada", "");
    let metric_after = |more| {
        server.convert("x", "ada", more);
        server.report("x", "")["kpis"][0]["metric"].clone()
    };

    assert_eq!(
        ["", "&value=20", ""].map(metric_after),
        ["rate", "value", "value"]
    );
}

fn any_text_is_a_client_id_and_any_script_a_name(backend: Backend) {
    let server = Server::start(backend);
    let (experiment, longest) = ("按钮 50% <b>&.json", "é".repeat(128));
    for client in ["a:b/{c}", "\0", " ", "a\r\nb", "%41", "A", &longest] {
        server.participate(experiment, client, "");
        assert_eq!(
            server.convert(experiment, client, "&kpi=k%C3%B6p")["client_id"],
            client
        );
    }
    server.wait_for_fold();
    assert_eq!(
        totals(&server.report(experiment, ""), "köp"),
        Totals {
            participants: 7,
            converters: 7,
            ..Totals::default()
        }
    );
    assert_eq!(
        server
            .tracking
            .get(&format!("/experiments/{}", escape(experiment)))
            .ok()["name"],
        experiment
    );
}

fn a_conversion_without_a_time_is_never_before_its_exposure(backend: Backend) {
    let server = Server::with(backend, &["--fold-ms", "1000"], &[]);
    server.enrol("x", "folded", "a", "&datetime=2099-01-01T12:00:00");
    server.wait_for_fold();
    server.enrol("x", "unfolded", "a", "&datetime=2099-01-01T12:00:00");
    server.convert("x", "folded", "&value=5");
    server.convert("x", "unfolded", "&value=7");
    for _ in ["in the journal", "folded"] {
        let data = &server.dashboard.get("/experiments/x.json").ok()["alternatives"][0]["data"];
        assert_eq!(
            *data,
            json!([{"date": "2099-01-01", "participants": 2, "conversions": 2}])
        );
        assert_eq!(
            totals(&server.report("x", "from=2099-01-01"), "_default").sum,
            12.0
        );
        server.wait_for_fold();
    }
}

#[test]
fn all_counts_even_in_an_experiment_whose_table_of_kpis_is_full() {
    let server = Server::start(Backend::Embedded);
    let covariates: String = (0..100).map(|number| format!("&pre.k{number}=1")).collect();
    server.participate("full", "ada", &covariates);
    server.participate("roomy", "ada", "");

    server.convert("_all", "ada", "&kpi=new&value=5");

    assert_eq!(totals(&server.report("full", ""), "new").sum, 5.0);
    assert_eq!(totals(&server.report("roomy", ""), "new").sum, 5.0);
}

#[test]
fn a_damaged_experiment_fails_neither_all_nor_the_other_flags() {
    let server = Server::start(Backend::Redis);
    server.participate("damaged", "ada", "");
    server.participate("sound", "ada", "");
    let (key, mut redis) = server.store.reach("e:damaged");
    ::redis::cmd("HSET")
        .arg(key)
        .arg("document")
        .arg("{")
        .exec(&mut redis)
        .unwrap();
    eventually("the damage is noticed", || {
        server
            .tracking
            .get("/participate?experiment=damaged&client_id=ada")
            .status
            == 503
    });

    server.convert("_all", "ada", "");
    assert_eq!(
        totals(&server.report("sound", ""), "_default").converters,
        1
    );

    let context = br#"{"context": {"targetingKey": "ada"}}"#;
    let flags = |headers| {
        server
            .tracking
            .send("POST", "/ofrep/v1/evaluate/flags", headers, context)
            .ok()
    };
    let found = &flags(&[])["flags"];
    assert_eq!(
        [&found[0]["errorCode"], &found[1]["reason"]],
        ["GENERAL", "SPLIT"]
    );
    assert_eq!(
        flags(&[("origin", "https://shop.example")]),
        json!({"flags": []})
    );
}

#[test]
fn the_root_answers_and_repeated_slashes_are_ignored() {
    let server = Server::start(Backend::Embedded);

    for path in [
        "/",
        "//",
        "//_status",
        "//participate?experiment=x&client_id=ada&alternatives=a&alternatives=b",
        "///convert?experiment=x&client_id=ada",
    ] {
        assert_eq!(server.tracking.get(path).ok()["status"], "ok", "{path}");
    }

    assert_eq!(
        server.tracking.get("//experiments/x").ok()["total_conversions"],
        1
    );
    assert_eq!(
        server.tracking.send("POST", "//events", &[], b"[]").ok()["results"],
        json!([])
    );
    assert_eq!(server.tracking.get("//splitmap.js").status, 200);
}

#[test]
fn statsd_timings_keep_fractions_of_a_millisecond() {
    let collector = UdpSocket::bind("127.0.0.1:0").unwrap();
    collector
        .set_read_timeout(Some(Duration::from_secs(90)))
        .unwrap();
    let url = format!("udp://{}", collector.local_addr().unwrap());
    let server = Server::with(
        Backend::Embedded,
        &[],
        &[("SIXPACK_METRICS", "true"), ("STATSD_URL", &url)],
    );
    for _ in 0..3 {
        server.tracking.get("/");
    }

    let mut timings: Vec<f64> = Vec::new();
    while timings.len() < 3 {
        let mut packet = [0; 2048];
        let length = collector.recv(&mut packet).unwrap();
        for line in str::from_utf8(&packet[..length]).unwrap().lines() {
            if let Some(timing) = line.strip_prefix("sixpack.home.response_time:") {
                timings.push(timing.strip_suffix("|ms").unwrap().parse().unwrap());
            }
        }
    }

    assert!(timings.iter().all(|&timing| timing > 0.0), "{timings:?}");
    assert!(
        timings.iter().any(|timing| timing.fract() > 0.0),
        "{timings:?}"
    );
}
