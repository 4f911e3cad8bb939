//! The stable `code` of each error, as docs/api.md lists them.

use serde_json::{Value, json};

use super::problem;
use crate::support::{Backend, Server};

#[test]
fn each_kind_of_error_has_its_code() {
    let server = Server::with(Backend::Embedded, &[], &[]);
    server.participate("x", "ada", "");
    let call = |method, path| server.api(method, path, &Value::Null);
    let reset = |headers| {
        server
            .dashboard
            .send("POST", "/api/v1/experiments/x/reset", headers, &[])
    };
    let others = json!([{"name": "c"}, {"name": "d"}]);
    let cases = [
        (call("GET", "/experiments?limit=0"), 400, "invalid"),
        (
            reset(&[("origin", "https://elsewhere.example")]),
            403,
            "forbidden",
        ),
        (call("GET", "/experiments/y"), 404, "unknown_experiment"),
        (call("DELETE", "/experiments/x/kpis/none"), 404, "not_found"),
        (call("GET", "/nothing"), 404, "unknown_route"),
        (call("PUT", "/experiments"), 405, "wrong_method"),
        (
            server.api(
                "POST",
                "/experiments",
                &json!({"name": "x", "alternatives": others}),
            ),
            409,
            "name_taken",
        ),
        (
            server.api("PATCH", "/experiments/x", &json!({"alternatives": others})),
            409,
            "refused",
        ),
        (reset(&[("if-match", "\"0\"")]), 412, "stale_etag"),
        (reset(&[]), 428, "etag_required"),
    ];
    for (answer, status, code) in cases {
        problem(&answer, status);
        assert_eq!(answer.json()["code"], code);
    }
}
