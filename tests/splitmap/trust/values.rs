//! A KPI's settings keep false conversions out of its results.

use serde_json::{Value, json};

use super::public;
use crate::segments::restored;
use crate::support::server::totals;
use crate::support::{Backend, Server};

on_every_store!(
    max_value_leaves_out_huge_values_of_either_sign,
    trusted_only_leaves_out_public_conversions,
    a_public_conversion_cannot_take_a_trusted_ones_event_id,
);

fn with_settings(backend: Backend, settings: Value) -> Server {
    let server = Server::start(backend);
    server.enrol("x", "ada", "a", "");
    server.enrol("x", "bo", "b", "");
    server
        .api(
            "PATCH",
            "/experiments/x",
            &json!({"kpis": {"buy": settings}}),
        )
        .ok();
    server
}

#[track_caller]
fn buy_from_a_page(server: &Server, client: &str, more: &str) {
    public(
        server,
        &format!("/convert?experiment=x&client_id={client}&kpi=buy{more}"),
    )
    .ok();
}

/// The metric, the converters, the sum, and how many conversions were left out for `reason`.
#[track_caller]
fn figures(server: &Server, reason: &str) -> Value {
    let report = server.report("x", "");
    let (kpi, totals) = (&report["kpis"][0], totals(&report, "buy"));
    json!([
        kpi["metric"],
        totals.converters,
        totals.sum,
        kpi["left_out"][reason]
    ])
}

fn max_value_leaves_out_huge_values_of_either_sign(backend: Backend) {
    let server = with_settings(backend, json!({"max_value": 1000}));
    for (client, value) in [
        ("ada", "1000"),
        ("ada", "-40"),
        ("ada", "1e15"),
        ("bo", "-1e15"),
    ] {
        buy_from_a_page(&server, client, &format!("&value={value}"));
    }

    assert_eq!(
        figures(&server, "over_max_value"),
        json!(["value", 1, 960.0, 2])
    );
    server.wait_for_fold();
    assert_eq!(
        figures(&server, "over_max_value"),
        json!(["value", 1, 960.0, 2])
    );
    server
        .api(
            "PATCH",
            "/experiments/x",
            &json!({"kpis": {"buy": {"max_value": null}}}),
        )
        .ok();
    assert_eq!(
        figures(&server, "over_max_value"),
        json!(["value", 2, 960.0, 0])
    );
}

fn trusted_only_leaves_out_public_conversions(backend: Backend) {
    let server = with_settings(backend, json!({"trusted_only": true}));
    server.convert("x", "ada", "&kpi=buy");
    buy_from_a_page(&server, "bo", "&value=500");

    let expected = json!(["rate", 1, 0.0, 1]);
    assert_eq!(figures(&server, "untrusted"), expected);
    server.wait_for_fold();
    assert_eq!(figures(&server, "untrusted"), expected);
    assert_eq!(figures(&restored(&server), "untrusted"), expected);
}

fn a_public_conversion_cannot_take_a_trusted_ones_event_id(backend: Backend) {
    let server = with_settings(backend, json!({"trusted_only": true}));
    let send_all = |server: &Server| {
        buy_from_a_page(server, "ada", "&event_id=1&value=1000");
        server.wait_for_fold();
        server.convert("x", "ada", "&kpi=buy&event_id=1&value=20");
        server.convert("x", "bo", "&kpi=buy&event_id=2&value=3");
        server.convert("x", "bo", "&kpi=buy&event_id=2&value=400");
        buy_from_a_page(server, "bo", "&event_id=2&value=5000");
    };
    let expected = json!(["value", 2, 23.0, 1]);

    send_all(&server);
    assert_eq!(figures(&server, "repeated_event_id"), expected);
    let restored = restored(&server);
    for server in [&server, &restored] {
        send_all(server);
        assert_eq!(figures(server, "repeated_event_id"), expected);
        // Of the two, only the trusted one counts without the setting too.
        server
            .api(
                "PATCH",
                "/experiments/x",
                &json!({"kpis": {"buy": {"trusted_only": false}}}),
            )
            .ok();
        assert_eq!(figures(server, "repeated_event_id"), expected);
        server.wait_for_fold();
        assert_eq!(
            server.api("POST", "/verify", &Value::Null).ok()["experiments"][0]["findings"],
            json!([])
        );
    }
}

#[test]
fn a_trusted_only_kpi_takes_its_covariate_from_trusted_callers_alone() {
    let server = with_settings(Backend::Embedded, json!({"trusted_only": true}));
    server.convert("x", "ada", "&kpi=buy&value=5");
    let is_adjusted = || server.report("x", "")["kpis"][0]["cuped"].clone();

    public(
        &server,
        "/participate?experiment=x&client_id=stranger&pre.buy=1e15",
    )
    .ok();
    assert_eq!(is_adjusted(), false);

    server.enrol("x", "cy", "a", "&pre.buy=3");
    assert_eq!(is_adjusted(), true);
}
