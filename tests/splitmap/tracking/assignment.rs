//! Who takes part, and in which alternative.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{arrive, clients, sizes};
use crate::support::http::escape;
use crate::support::server::{Totals, totals};
use crate::support::{Backend, Server, in_parallel};

on_every_store!(
    only_clients_inside_the_traffic_fraction_count,
    simultaneous_first_requests_get_one_answer,
    changing_the_fraction_moves_nobody,
    weights_outlast_a_restart,
    a_recorded_force_sticks,
    prefetch_and_strangers_store_nothing,
    callers_who_disagree_about_the_fraction_each_get_their_own_and_still_share_batches,
);

fn only_clients_inside_the_traffic_fraction_count(backend: Backend) {
    let server = Server::start(backend);
    let inside = in_parallel(8, &clients(1000), |client| {
        let answer = arrive(&server, client, "&traffic_fraction=0.1");
        let inside = answer["participating"].as_bool().unwrap();
        assert!(inside || answer["alternative"]["name"] == "a");
        assert_eq!(
            server.try_convert("x", client, "").status,
            if inside { 200 } else { 400 }
        );
        inside
    });
    let inside = inside.into_iter().filter(|&inside| inside).count() as u64;
    assert!((70..130).contains(&inside), "{inside}");
    assert_eq!(
        totals(&server.report("x", ""), "_default"),
        Totals {
            participants: inside,
            converters: inside,
            ..Totals::default()
        }
    );
    assert_eq!(
        server.tracking.get("/experiments/x").ok()["excluded_clients"],
        1000 - inside
    );
}

fn simultaneous_first_requests_get_one_answer(backend: Backend) {
    let server = Server::start(backend);
    for client in clients(40) {
        let answers = in_parallel(4, &[(); 4], |()| {
            arrive(&server, &client, "&traffic_fraction=0.5").to_string()
        });
        assert_eq!(
            answers.iter().collect::<BTreeSet<_>>().len(),
            1,
            "{answers:?}"
        );
    }
    let details = server.tracking.get("/experiments/x").ok();
    assert_eq!(
        details["total_participants"].as_u64().unwrap()
            + details["excluded_clients"].as_u64().unwrap(),
        40
    );
}

fn changing_the_fraction_moves_nobody(backend: Backend) {
    let (server, clients) = (Server::start(backend), clients(2000));
    let round = |fraction| {
        in_parallel(8, &clients, |client| {
            arrive(&server, client, &format!("&traffic_fraction={fraction}"))
        })
    };
    let first = round(0.1);
    let inside = first
        .iter()
        .filter(|answer| answer["participating"] == true)
        .count();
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
    in_parallel(16, &clients(10_000), |client| {
        server.participate("x", client, "")
    });

    let report = server.report("x", "");
    assert!(
        (900..1100).contains(&sizes(&report)[1]),
        "{:?}",
        sizes(&report)
    );
    assert_eq!(report["sample_ratio"]["mismatch"], false);
    assert_eq!(report["alternatives"][1]["expected_share"], 0.1);
}

#[test]
fn alternatives_may_be_reordered_but_not_changed() {
    let server = Server::start(Backend::Embedded);
    let ask = |experiment, alternatives: &str| {
        let alternatives = alternatives.replace(',', "&alternatives=");
        server.tracking.get(&format!(
            "/participate?experiment={experiment}&client_id=ada&alternatives={alternatives}"
        ))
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
    assert_eq!(
        server
            .tracking
            .get("/participate?experiment=x&client_id=ada")
            .ok()["alternative"],
        own
    );
    let details = server.tracking.get("/experiments/x").ok();
    assert_eq!(
        (&details["alternatives"], &details["total_participants"]),
        (&json!(["a", "b"]), &json!(1))
    );

    assert_eq!(ask("y", "a,a").status, 400);
    assert_eq!(server.tracking.get("/experiments/y").status, 404);
}

#[test]
fn phones_count_and_crawlers_do_not() {
    let server = Server::with(
        Backend::Embedded,
        &["--ignore-ip", "10.1.0.0/16", "--ignore-ip", "2001:db8::/32"],
        &[],
    );
    let counted = |client: &str, parameter: &str, value: &str| {
        arrive(
            &server,
            &format!("client-{client}"),
            &format!("&{parameter}={}", escape(value)),
        )["participating"]
            == true
    };
    for (agent, expected) in [
        (
            "Mozilla/5.0 (Linux; Android 9; CUBOT X19) AppleWebKit/537.36 Chrome/96.0 Mobile Safari/537.36",
            true,
        ),
        (
            "Mozilla/5.0 (Linux; Android 8; CUBOT_POWER Build/O11019) Chrome/96.0 Mobile",
            true,
        ),
        (
            "Mozilla/5.0 (Linux; Android 12; Google Pixel 3) AppleWebKit/537.36 Chrome/96.0 Mobile Safari/537.36",
            true,
        ),
        ("okhttp/4.12.0", true),
        ("curl/8.5.0", true),
        ("nil", true),
        (
            "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
            false,
        ),
        ("Mozilla/5.0 (compatible; bingbot/2.0)", false),
        ("Mozilla/5.0 (compatible; Baiduspider/2.0)", false),
        ("facebookexternalhit/1.1", false),
        (
            "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 HeadlessChrome/140.0.0.0 Safari/537.36",
            false,
        ),
        (
            "Mozilla/5.0 (Unknown; Linux x86_64) AppleWebKit/538.1 PhantomJS/2.1.1 Safari/538.1",
            false,
        ),
        (
            "Mozilla/5.0 (X11; Linux x86_64) Chrome/120.0 Safari/537.36 DatadogSynthetics",
            false,
        ),
        (
            "Mozilla/5.0 (Windows NT 10.0) Chrome/120.0 Safari/537.36 RuxitSynthetic/1.0",
            false,
        ),
        (
            "Mozilla/5.0 (X11; Linux x86_64) Chrome/120.0 Safari/537.36 PTST/240301.1",
            false,
        ),
        ("Checkly/1.0 (https://www.checklyhq.com)", false),
    ] {
        assert_eq!(
            counted(&escape(agent), "user_agent", agent),
            expected,
            "{agent}"
        );
    }
    for (address, expected) in [
        ("10.1.2.3", false),
        ("::ffff:10.1.2.3", false),
        ("2001:db8::7", false),
        ("10.2.0.1", true),
        ("unknown", true),
    ] {
        assert_eq!(
            counted(&escape(address), "ip_address", address),
            expected,
            "{address}"
        );
    }
    assert_eq!(server.report("x", "")["participants"], 8);
}

fn a_recorded_force_sticks(backend: Backend) {
    let server = Server::start(backend);
    assert_eq!(
        arrive(&server, "ada", "&force=b&record_force=true")["participating"],
        true
    );
    let second = arrive(&server, "ada", "&force=a&record_force=true");
    assert_eq!(
        (&second["alternative"]["name"], &second["participating"]),
        (&json!("a"), &json!(false))
    );
    assert_eq!(server.participate("x", "ada", ""), "b");
    assert_eq!(sizes(&server.report("x", "")), [0, 1]);
}

fn prefetch_and_strangers_store_nothing(backend: Backend) {
    let mut server = Server::start(backend);
    server.enrol("x", "ada", "b", "");
    let before = server.dump();
    for client in clients(100) {
        assert_eq!(
            arrive(
                &server,
                &client,
                "&prefetch=true&attr.country=SE&traffic_fraction=0.01"
            )["participating"],
            false
        );
        assert_eq!(
            server
                .try_convert("x", &client, "&kpi=new&value=1&event_id=e")
                .status,
            400
        );
        assert_eq!(server.try_convert("nowhere", &client, "").status, 400);
    }
    assert_eq!(server.participate("x", "ada", "&prefetch=true"), "b");
    assert_eq!(server.dump(), before);
}

fn callers_who_disagree_about_the_fraction_each_get_their_own_and_still_share_batches(
    backend: Backend,
) {
    let server = Server::start(backend);
    server.participate("x", "first", "");
    let fractions = [1e-12, 1.0];
    let events = Value::from_iter((0..1000).map(|client| {
        json!({"type": "participate", "experiment": "x", "client_id": client, "traffic_fraction": fractions[client % 2]})
    }));

    let answer = server
        .tracking
        .send("POST", "/events", &[], events.to_string().as_bytes())
        .ok();

    for (client, result) in answer["results"].as_array().unwrap().iter().enumerate() {
        assert_eq!(result["participating"], client % 2 == 1, "{client}");
    }
    // Each stored change of the fraction ends a batch.
    assert!(
        server.metric("batch_size_count") <= 25.0,
        "{}",
        server.metric("batch_size_count")
    );
}
