//! Who is counted, where, and how often.

use std::collections::BTreeSet;
use std::net::UdpSocket;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::http::escape;
use crate::support::server::{Totals, totals};
use crate::support::{Backend, Server, eventually, in_parallel};

on_every_store!(
    a_client_who_converts_many_times_is_one_converter,
    only_clients_inside_the_traffic_fraction_count,
    simultaneous_first_requests_get_one_answer,
    an_event_id_counts_once_across_a_restart,
    a_client_participates_on_the_first_day_only,
    changing_the_fraction_moves_nobody,
    weights_outlast_a_restart,
    a_recorded_force_sticks,
    prefetch_and_strangers_store_nothing,
    a_conversion_without_a_time_is_never_before_its_exposure,
    callers_who_disagree_about_the_fraction_each_get_their_own_and_still_share_batches,
    any_text_is_a_client_id_and_any_script_a_name,
);

fn clients(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("client-{number}")).collect()
}

/// The whole answer, for an experiment of `a` and `b`.
fn arrive(server: &Server, client: &str, more: &str) -> Value {
    server
        .tracking
        .get(&format!("/participate?experiment=x&alternatives=a&alternatives=b&client_id={client}{more}"))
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
    assert_eq!((&control["converters"], &control["rate"]["estimate"]), (&json!(1), &json!(1.0)));
}

fn only_clients_inside_the_traffic_fraction_count(backend: Backend) {
    let server = Server::start(backend);
    let inside = in_parallel(8, &clients(1000), |client| {
        let answer = arrive(&server, client, "&traffic_fraction=0.1");
        let inside = answer["participating"].as_bool().unwrap();
        assert!(inside || answer["alternative"]["name"] == "a");
        assert_eq!(server.try_convert("x", client, "").status, if inside { 200 } else { 400 });
        inside
    });
    let inside = inside.into_iter().filter(|&inside| inside).count() as u64;
    assert!((70..130).contains(&inside), "{inside}");
    assert_eq!(
        totals(&server.report("x", ""), "_default"),
        Totals { participants: inside, converters: inside, ..Totals::default() }
    );
    assert_eq!(server.tracking.get("/experiments/x").ok()["excluded_clients"], 1000 - inside);
}

fn simultaneous_first_requests_get_one_answer(backend: Backend) {
    let server = Server::start(backend);
    for client in clients(40) {
        let answers =
            in_parallel(4, &[(); 4], |()| arrive(&server, &client, "&traffic_fraction=0.5").to_string());
        assert_eq!(answers.iter().collect::<BTreeSet<_>>().len(), 1, "{answers:?}");
    }
    let details = server.tracking.get("/experiments/x").ok();
    assert_eq!(
        details["total_participants"].as_u64().unwrap() + details["excluded_clients"].as_u64().unwrap(),
        40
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
    assert_eq!(server.tracking.get("/experiments/x").ok()["total_conversions"], 0);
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
    in_parallel(8, &[(); 8], |()| server.convert("x", "ada", "&value=20&event_id=y"));
    assert_eq!(
        totals(&server.report("x", ""), "_default"),
        Totals { participants: 1, converters: 1, magnitudes: 2, sum: 40.0 }
    );

    // The same id under another KPI, or from another client, is another event.
    server.participate("x", "bo", "");
    server.convert("x", "bo", "&value=1&event_id=x");
    server.convert("x", "ada", "&value=-5&event_id=x&kpi=refund");
    let report = server.report("x", "");
    assert_eq!((totals(&report, "_default").sum, totals(&report, "refund").sum), (41.0, -5.0));
}

fn a_client_participates_on_the_first_day_only(backend: Backend) {
    let server = Server::start(backend);
    for day in ["2024-03-01", "2024-03-02", "2024-03-03"] {
        server.enrol("x", "ada", "a", &format!("&datetime={day}"));
    }
    let data = &server.dashboard.get("/experiments/x.json").ok()["alternatives"][0]["data"];
    assert_eq!(*data, json!([{"date": "2024-03-01", "participants": 1, "conversions": 0}]));
}

fn changing_the_fraction_moves_nobody(backend: Backend) {
    let (server, clients) = (Server::start(backend), clients(2000));
    let round = |fraction| {
        in_parallel(8, &clients, |client| arrive(&server, client, &format!("&traffic_fraction={fraction}")))
    };
    let first = round(0.1);
    let inside = first.iter().filter(|answer| answer["participating"] == true).count();
    assert!((150..250).contains(&inside), "{inside}");
    for fraction in [0.5, 1.0, 0.2] {
        assert_eq!(round(fraction), first, "at {fraction}");
    }
    assert_eq!(server.report("x", "")["participants"], inside);

    server.participate("x", "ada", "");
    assert_eq!(
        server.tracking.get("/experiments/x").ok()["traffic_fraction"],
        0.2,
        "leaving it out changes nothing"
    );
}

fn weights_outlast_a_restart(backend: Backend) {
    let mut server = Server::start(backend);
    server.participate("x", "ada", "&weights=90&weights=10");
    server.restart();
    in_parallel(16, &clients(10_000), |client| server.participate("x", client, ""));

    let report = server.report("x", "");
    assert!((900..1100).contains(&sizes(&report)[1]), "{:?}", sizes(&report));
    assert_eq!(report["sample_ratio"]["mismatch"], false);
    assert_eq!(report["alternatives"][1]["expected_share"], 0.1);
}

#[test]
fn alternatives_may_be_reordered_but_not_changed() {
    let server = Server::start(Backend::Embedded);
    let ask = |experiment, alternatives: &str| {
        let alternatives = alternatives.replace(',', "&alternatives=");
        server
            .tracking
            .get(&format!("/participate?experiment={experiment}&client_id=ada&alternatives={alternatives}"))
    };
    let own = ask("x", "a,b").ok()["alternative"].clone();
    for other in ["a,b,c", "a,a", "a,c"] {
        let refusal = ask("x", other);
        assert_eq!(
            (refusal.status, &refusal.json()["detail"]),
            (400, &json!("the experiment has the alternatives a, b"))
        );
    }
    assert_eq!(ask("x", "b,a").ok()["alternative"], own);
    assert_eq!(server.tracking.get("/participate?experiment=x&client_id=ada").ok()["alternative"], own);
    let details = server.tracking.get("/experiments/x").ok();
    assert_eq!((&details["alternatives"], &details["total_participants"]), (&json!(["a", "b"]), &json!(1)));

    assert_eq!(ask("y", "a,a").status, 400);
    assert_eq!(server.tracking.get("/experiments/y").status, 404);
}

#[test]
fn phones_count_and_crawlers_do_not() {
    let server =
        Server::with(Backend::Embedded, &["--ignore-ip", "10.1.0.0/16", "--ignore-ip", "2001:db8::/32"], &[]);
    let counted = |client: &str, parameter: &str, value: &str| {
        arrive(&server, client, &format!("&{parameter}={}", escape(value)))["participating"] == true
    };
    for (agent, expected) in [
        (
            "Mozilla/5.0 (Linux; Android 9; CUBOT X19) AppleWebKit/537.36 Chrome/96.0 Mobile Safari/537.36",
            true,
        ),
        ("Mozilla/5.0 (Linux; Android 8; CUBOT_POWER Build/O11019) Chrome/96.0 Mobile", true),
        (
            "Mozilla/5.0 (Linux; Android 12; Google Pixel 3) AppleWebKit/537.36 Chrome/96.0 Mobile Safari/537.36",
            true,
        ),
        ("okhttp/4.12.0", true),
        ("curl/8.5.0", true),
        ("nil", true),
        ("Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)", false),
        ("Mozilla/5.0 (compatible; bingbot/2.0)", false),
        ("Mozilla/5.0 (compatible; Baiduspider/2.0)", false),
        ("facebookexternalhit/1.1", false),
        ("Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 HeadlessChrome/140.0.0.0 Safari/537.36", false),
        ("Mozilla/5.0 (Unknown; Linux x86_64) AppleWebKit/538.1 PhantomJS/2.1.1 Safari/538.1", false),
        ("Mozilla/5.0 (X11; Linux x86_64) Chrome/120.0 Safari/537.36 DatadogSynthetics", false),
        ("Mozilla/5.0 (Windows NT 10.0) Chrome/120.0 Safari/537.36 RuxitSynthetic/1.0", false),
        ("Mozilla/5.0 (X11; Linux x86_64) Chrome/120.0 Safari/537.36 PTST/240301.1", false),
        ("Checkly/1.0 (https://www.checklyhq.com)", false),
    ] {
        assert_eq!(counted(&escape(agent), "user_agent", agent), expected, "{agent}");
    }
    for (address, expected) in [
        ("10.1.2.3", false),
        ("::ffff:10.1.2.3", false),
        ("2001:db8::7", false),
        ("10.2.0.1", true),
        ("unknown", true),
    ] {
        assert_eq!(counted(&escape(address), "ip_address", address), expected, "{address}");
    }
    assert_eq!(server.report("x", "")["participants"], 8);
}

#[test]
fn extreme_counts_give_a_valid_report() {
    let server = Server::start(Backend::Embedded);
    for (experiment, size, converters) in
        [("some", 100, [0, 30]), ("none", 100, [0, 0]), ("all", 100, [100, 100]), ("empty", 0, [0, 0])]
    {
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
            server.dashboard.get(&format!("/experiments/{experiment}.json")).ok()["total_conversions"],
            converters[0] + converters[1]
        );
        let page = server.dashboard.get(&format!("/experiments/{experiment}/"));
        assert!(page.status == 200 && !page.text().contains("NaN"), "{experiment}");
    }
    let versus = &server.report("some", "")["kpis"][0]["alternatives"][1]["rate"]["versus_control"];
    assert!(versus["fixed"]["p_value"].as_f64().unwrap() < 1e-8 && versus["lift"].is_null(), "{versus}");
}

fn a_recorded_force_sticks(backend: Backend) {
    let server = Server::start(backend);
    assert_eq!(arrive(&server, "ada", "&force=b&record_force=true")["participating"], true);
    let second = arrive(&server, "ada", "&force=a&record_force=true");
    assert_eq!((&second["alternative"]["name"], &second["participating"]), (&json!("a"), &json!(false)));
    assert_eq!(server.participate("x", "ada", ""), "b");
    assert_eq!(sizes(&server.report("x", "")), [0, 1]);
}

fn prefetch_and_strangers_store_nothing(backend: Backend) {
    let mut server = Server::start(backend);
    server.enrol("x", "ada", "b", "");
    let before = server.dump();
    for client in clients(100) {
        assert_eq!(
            arrive(&server, &client, "&prefetch=true&attr.country=SE&traffic_fraction=0.01")["participating"],
            false
        );
        assert_eq!(server.try_convert("x", &client, "&kpi=new&value=1&event_id=e").status, 400);
        assert_eq!(server.try_convert("nowhere", &client, "").status, 400);
    }
    assert_eq!(server.participate("x", "ada", "&prefetch=true"), "b");
    assert_eq!(server.dump(), before);
}

#[test]
fn days_are_those_of_the_zone_at_creation() {
    let mut first =
        Server::with(Backend::Embedded, &["--timezone", "Asia/Tokyo"], &[("TZ", "America/Los_Angeles")]);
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

    assert_eq!(server.convert("x", "ada", "&value=1")["alternative"]["name"], "b");
    server.convert("_all", "ada", "&value=20");
    let batch = json!([{"type": "convert", "experiment": "x", "client_id": "ada", "value": 300}]);
    server.tracking.send("POST", "/events", &[], batch.to_string().as_bytes()).ok();
    assert_eq!(server.try_convert("x", "bo", "&value=4000").status, 400);

    let expected = Totals { participants: 1, converters: 1, magnitudes: 3, sum: 321.0 };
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

    assert_eq!(["", "&value=20", ""].map(metric_after), ["rate", "value", "value"]);
}

fn any_text_is_a_client_id_and_any_script_a_name(backend: Backend) {
    let server = Server::start(backend);
    let (experiment, longest) = ("按钮 50% <b>&.json", "é".repeat(128));
    for client in ["a:b/{c}", "\0", " ", "a\r\nb", "%41", "A", &longest] {
        server.participate(experiment, client, "");
        assert_eq!(server.convert(experiment, client, "&kpi=k%C3%B6p")["client_id"], client);
    }
    server.wait_for_fold();
    assert_eq!(
        totals(&server.report(experiment, ""), "köp"),
        Totals { participants: 7, converters: 7, ..Totals::default() }
    );
    assert_eq!(server.tracking.get(&format!("/experiments/{}", escape(experiment))).ok()["name"], experiment);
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
        assert_eq!(*data, json!([{"date": "2099-01-01", "participants": 2, "conversions": 2}]));
        assert_eq!(totals(&server.report("x", "from=2099-01-01"), "_default").sum, 12.0);
        server.wait_for_fold();
    }
}

#[test]
fn all_succeeds_once_it_has_recorded_and_names_the_experiments_that_refused() {
    let server = Server::start(Backend::Embedded);
    let covariates: String = (0..100).map(|number| format!("&pre.k{number}=1")).collect();
    server.participate("full", "ada", &covariates);
    assert_eq!(server.try_convert("_all", "ada", "&kpi=new").status, 400);
    assert_eq!(server.convert("_all", "stranger", "&kpi=new"), json!({"status": "ok", "experiments": []}));

    server.participate("roomy", "ada", "");
    let answer = server.convert("_all", "ada", "&kpi=new&value=5");

    let refused = json!([{"experiment": "full", "detail": "kpi: an experiment may have at most 100 KPIs"}]);
    assert_eq!(answer, json!({"status": "ok", "experiments": ["roomy"], "refused": refused}));
    assert_eq!(totals(&server.report("roomy", ""), "new").sum, 5.0);
}

#[test]
fn a_damaged_experiment_fails_neither_all_nor_the_other_flags() {
    let server = Server::start(Backend::Redis);
    server.participate("damaged", "ada", "");
    server.participate("sound", "ada", "");
    let (key, mut redis) = server.store.reach("e:damaged");
    ::redis::cmd("HSET").arg(key).arg("document").arg("{").exec(&mut redis).unwrap();
    eventually("the damage is noticed", || {
        server.tracking.get("/participate?experiment=damaged&client_id=ada").status == 503
    });

    let answer = server.convert("_all", "ada", "");
    assert_eq!(
        json!([answer["experiments"], answer["refused"][0]["experiment"]]),
        json!([["sound"], "damaged"])
    );

    let context = br#"{"context": {"targetingKey": "ada"}}"#;
    let flags = |headers| server.tracking.send("POST", "/ofrep/v1/evaluate/flags", headers, context).ok();
    let found = &flags(&[])["flags"];
    assert_eq!([&found[0]["errorCode"], &found[1]["reason"]], ["GENERAL", "SPLIT"]);
    assert_eq!(flags(&[("origin", "https://shop.example")]), json!({"flags": []}));
}

fn callers_who_disagree_about_the_fraction_each_get_their_own_and_still_share_batches(backend: Backend) {
    let server = Server::start(backend);
    server.participate("x", "first", "");
    let fractions = [1e-12, 1.0];
    let events = Value::from_iter((0..1000).map(|client| {
        json!({"type": "participate", "experiment": "x", "client_id": client, "traffic_fraction": fractions[client % 2]})
    }));

    let answer = server.tracking.send("POST", "/events", &[], events.to_string().as_bytes()).ok();

    for (client, result) in answer["results"].as_array().unwrap().iter().enumerate() {
        assert_eq!(result["participating"], client % 2 == 1, "{client}");
    }
    // Each stored change of the fraction ends a batch.
    assert!(server.metric("batch_size_count") <= 25.0, "{}", server.metric("batch_size_count"));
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

    assert_eq!(server.tracking.get("//experiments/x").ok()["total_conversions"], 1);
    assert_eq!(server.tracking.send("POST", "//events", &[], b"[]").ok()["results"], json!([]));
    assert_eq!(server.tracking.get("//splitmap.js").status, 200);
}

#[test]
fn statsd_timings_keep_fractions_of_a_millisecond() {
    let collector = UdpSocket::bind("127.0.0.1:0").unwrap();
    collector.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
    let url = format!("udp://{}", collector.local_addr().unwrap());
    let server = Server::with(Backend::Embedded, &[], &[("SIXPACK_METRICS", "true"), ("STATSD_URL", &url)]);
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
    assert!(timings.iter().any(|timing| timing.fract() > 0.0), "{timings:?}");
}
