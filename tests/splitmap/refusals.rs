//! Bad input gets a clear error, and stores nothing.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::backup::run::{run, run_on};
use crate::support::http::escape;
use crate::support::server::totals;
use crate::support::{Backend, Server, Store};

on_every_store!(
    an_experiment_has_at_most_100_kpis_and_32_attributes,
    a_stored_client_called_null_can_be_restored_looked_up_and_erased,
);

fn repeated(count: usize, parameter: impl Fn(usize) -> String) -> String {
    (0..count).map(parameter).collect()
}

#[test]
fn a_bad_parameter_is_named_and_stores_nothing() {
    let mut server = Server::start(Backend::Embedded);
    server.participate("x", "ada", "");
    let before = server.dump();
    let (new, convert) = (
        "/participate?experiment=new&alternatives=a&alternatives=b&client_id=bo",
        "/convert?experiment=x&client_id=ada",
    );
    let long = "x".repeat(257);
    for (path, parameter) in [
        (
            "/participate?alternatives=a&alternatives=b&client_id=bo".into(),
            "experiment",
        ),
        (new.replace("new", "a:b"), "experiment"),
        (new.replace("new", "_all"), "experiment"),
        (new.replace("new", &long[..129]), "experiment"),
        (new.replace("=bo", "="), "client_id"),
        (new.replace("=bo", "=%FF"), "client_id"),
        (new.replace("=bo", &format!("={long}")), "client_id"),
        (format!("{new}&alternatives="), "alternatives"),
        (format!("{new}&alternatives=_all"), "alternatives"),
        (
            format!(
                "{new}{}",
                repeated(99, |number| format!("&alternatives=c{number}"))
            ),
            "alternatives",
        ),
        (format!("{new}&weights=1"), "weights"),
        (format!("{new}&weights=0&weights=0"), "weights"),
        (format!("{new}&weights=-1&weights=2"), "weights"),
        (format!("{new}&weights=1&weights=NaN"), "weights"),
        (format!("{new}&traffic_fraction=NaN"), "traffic_fraction"),
        (format!("{new}&datetime=2024-02-30"), "datetime"),
        (format!("{new}&datetime=2101-01-01T00:00:00Z"), "datetime"),
        (format!("{new}&attr.a/b=1"), "attr.a/b"),
        (format!("{new}&attr.country={long}"), "attr.country"),
        (
            format!(
                "{new}{}",
                repeated(129, |number| format!("&attr.a{number}=1"))
            ),
            "attr",
        ),
        (format!("{new}&pre.spend=lots"), "pre.spend"),
        (format!("{convert}&value=inf"), "value"),
        (format!("{convert}&value=19,90"), "value"),
        (format!("{convert}&value=1.1e15"), "value"),
        (format!("{convert}&kpi=a/b"), "kpi"),
        (format!("{convert}&event_id={long}"), "event_id"),
        (
            format!("{convert}&kpi=new&datetime=1960-01-01T00:00:00Z"),
            "datetime",
        ),
    ] {
        let answer = server.tracking.get(&path);
        let body = answer.json();
        assert_eq!(
            (answer.status, &body["status"], &body["parameter"]),
            (400, &json!("failed"), &json!(parameter)),
            "{path}"
        );
        assert!(body["detail"].as_str().unwrap().len() > 10, "{body}");
    }
    assert_eq!(server.tracking.send("HEAD", new, &[], &[]).status, 404);
    assert_eq!(server.dump(), before);
}

fn an_experiment_has_at_most_100_kpis_and_32_attributes(backend: Backend) {
    let server = Server::start(backend);
    server.participate(
        "x",
        "ada",
        &repeated(32, |number| format!("&attr.a{number}=1")),
    );
    (0..100).for_each(|number| drop(server.convert("x", "ada", &format!("&kpi=k{number}"))));

    let kpi = server.try_convert("x", "ada", "&kpi=one-more");
    assert_eq!(
        (kpi.status, &kpi.json()["detail"]),
        (400, &json!("an experiment may have at most 100 KPIs"))
    );
    server.participate("x", "bo", "&attr.one-more=1&attr.a0=2");
    assert_eq!(
        server.metric(r#"dropped_attributes_total{reason="no_room"}"#),
        1.0
    );

    server.convert("x", "ada", "&kpi=k0");
    server.participate("x", "ada", "&attr.one-more=1");
    let report = server.report("x", "segment=a0:2");
    assert_eq!(
        (
            report["kpis"].as_array().unwrap().len(),
            &report["participants"]
        ),
        (100, &json!(1))
    );
}

#[test]
fn traits_that_are_not_recorded_use_up_no_names() {
    let server = Server::start(Backend::Embedded);
    server.participate("x", "ada", "");
    let traits = repeated(32, |number| format!("&attr.a{number}=1"))
        + &repeated(100, |number| format!("&pre.k{number}=1"));
    server.participate("x", "ada", &traits);
    server.participate(
        "x",
        "left-out",
        &format!("&traffic_fraction=0.000000001{traits}"),
    );

    server.participate("x", "bo", "&traffic_fraction=1&attr.device=phone");
    server.convert("x", "bo", "&kpi=buy");
    assert_eq!(
        server.report("x", "segment=device:phone&kpi=buy")["participants"],
        1
    );
}

#[test]
fn a_placeholder_is_no_client_id_and_no_event_id() {
    let server = Server::start(Backend::Embedded);
    server.participate("x", "Nan", "");
    let placeholders = [
        "undefined",
        "null",
        "NULL",
        "None",
        "<nil>",
        "NaN",
        "(null)",
        "[object Object]",
    ];

    let others = [
        "Undefined",
        "none",
        "nil",
        "00000000-0000-0000-0000-000000000000",
    ];

    for id in placeholders.into_iter().chain(others) {
        for route in [
            "participate?experiment=x",
            "convert?experiment=x",
            "convert?experiment=_all",
        ] {
            let answer = server
                .tracking
                .get(&format!("/{route}&client_id={}", escape(id)));
            assert_eq!(
                (answer.status, &answer.json()["parameter"]),
                (400, &json!("client_id")),
                "{id}"
            );
        }
        let post = |path, body: Value| {
            server
                .tracking
                .send("POST", path, &[], body.to_string().as_bytes())
        };
        let batch = post(
            "/events",
            json!([{"type": "participate", "experiment": "x", "client_id": id}]),
        );
        assert_eq!(batch.ok()["results"][0]["code"], 400);
        let flag = post(
            "/ofrep/v1/evaluate/flags/x",
            json!({"context": {"targetingKey": id}}),
        );
        assert_eq!(
            (flag.status, &flag.json()["errorCode"]),
            (400, &json!("INVALID_CONTEXT"))
        );
    }

    for _ in 0..2 {
        server.convert("x", "Nan", "&value=10&event_id=undefined");
    }
    let found = totals(&server.report("x", ""), "_default");
    assert_eq!((found.participants, found.sum), (1, 20.0));
}

fn a_stored_client_called_null_can_be_restored_looked_up_and_erased(backend: Backend) {
    let first = Server::start(backend);
    // The apostrophe is how an export writes such an id.
    let path = "/api/v1/experiments/x/deliveries?chunk=all&client=user&alternative=arm&control=a";
    first
        .dashboard
        .send("POST", path, &[], b"user,arm\n'null,a\nada,b\n")
        .ok();
    let folder = tempfile::TempDir::new().unwrap();
    let file = folder.path().join("backup").display().to_string();
    run(&["backup", &file, "--url", &first.dashboard.url]).ok();
    let store = Store::new(backend);
    run_on(&store, &["restore", &file]).ok();
    let server = Server::on(store.into(), &[], &[]);

    assert_eq!(
        server.api("GET", "/client?id=null", &Value::Null).ok()["experiments"][0]["experiment"],
        "x"
    );
    server.api("DELETE", "/client?id=null", &Value::Null).ok();

    assert_eq!(
        server.api("GET", "/client?id=null", &Value::Null).ok()["experiments"],
        json!([])
    );
    assert_eq!(server.report("x", "")["participants"], 2);
}

#[test]
fn a_misspelled_filter_is_refused() {
    let server = Server::start(Backend::Embedded);
    server.participate("x", "ada", "&attr.device=phone");
    server.convert("x", "ada", "&kpi=buy");
    for (query, detail) in [
        ("kpi=bye", "this experiment has buy"),
        ("segments=device:phone", "is spelled `segment`"),
    ] {
        let answer = server
            .dashboard
            .get(&format!("/api/v1/experiments/x/report?{query}"));
        assert!(
            answer.status == 400 && answer.text().contains(detail),
            "{}",
            answer.text()
        );
    }
    for route in ["funnel?step=buy&", "delays?"] {
        let exploratory = |query| {
            server
                .dashboard
                .get(&format!("/api/v1/experiments/x/{route}{query}"))
                .ok()["exploratory"]
                .clone()
        };
        assert_eq!(
            ["", "segment=device:phone"].map(exploratory),
            [json!(false), json!(true)]
        );
    }
}

/// Starts from a good request, and splices in pieces that parsers get wrong.
#[test]
fn no_request_however_mangled_gets_a_5xx_or_anything_but_json() {
    const NAMES: [&str; 16] = [
        "experiment",
        "client_id",
        "alternatives",
        "weights",
        "force",
        "record_force",
        "prefetch",
        "traffic_fraction",
        "datetime",
        "attr.a",
        "pre.k",
        "kpi",
        "value",
        "event_id",
        "user_agent",
        "ip_address",
    ];
    const PIECES: [&str; 24] = [
        "",
        "a",
        "true",
        "0",
        "-",
        "+",
        ".",
        "1",
        "e308",
        "NaN",
        "9999999999",
        "2024-02-29",
        "01/02/",
        "T25:61",
        " 1:00 PM",
        "Z",
        "_all",
        "%",
        "%FF",
        "\0",
        "é",
        "\u{202e}",
        "{:}",
        "\"\\",
    ];
    let (server, mut random) = (Server::start(Backend::Embedded), StdRng::seed_from_u64(1));
    server.participate("x", "ada", "");
    for _ in 0..600 {
        let route = *["participate", "convert"].choose(&mut random).unwrap();
        let mut event = json!({"type": route, "experiment": "x", "client_id": "ada"});
        for _ in 0..random.random_range(1..4) {
            let value: String = (0..random.random_range(1..4))
                .map(|_| *PIECES.choose(&mut random).unwrap())
                .collect();
            event[NAMES.choose(&mut random).unwrap()] = value.into();
        }
        let pairs = event
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, value)| format!("{name}={}&", escape(value.as_str().unwrap())));
        let single = server
            .tracking
            .get(&format!("/{route}?{}", pairs.collect::<String>()));
        assert_eq!(
            (single.status, single.json()["status"].clone()),
            if single.status == 200 {
                (200, json!("ok"))
            } else {
                (400, json!("failed"))
            },
            "{event}"
        );

        let mut body = json!([event]).to_string().into_bytes();
        if random.random_bool(0.3) {
            let at = random.random_range(0..body.len());
            body[at] = random.random();
        }
        let batched = server.tracking.send("POST", "/events", &[], &body);
        assert!(
            [200, 400].contains(&batched.status) && batched.json().is_object(),
            "{event}"
        );
    }
    assert!(server.report("x", "")["participants"].as_u64().unwrap() >= 1);
}
