//! A unit's id is guarded as a client's is.

use serde_json::json;

use super::keys::{PASSWORD, bearer, call, make_key};
use super::{PASSWORDS, READER, get};
use crate::support::{Backend, Server};

#[test]
fn only_export_sees_units_or_their_results() {
    let server = Server::with(Backend::Embedded, &[], &PASSWORDS);
    let new =
        json!({"name": "x", "alternatives": [{"name": "a"}, {"name": "b"}], "unit": "account"});
    let created = call(&server, PASSWORD, "POST", "/experiments", &new);
    assert_eq!(created.status, 201);
    server.participate("x", "ada", "&attr.account=acme-ltd&attr.country=SE");
    server.convert("x", "ada", "");
    let exporter = bearer(&make_key(&server, "analyst", &["export"]));

    for path in [
        "/api/v1/experiments/x/breakdown?by=account",
        "/api/v1/experiments/x/breakdown.csv?by=account",
        "/api/v1/experiments/x/report?segment=country:SE&segment=account:acme-ltd",
        "/api/v1/experiments/x/report.html?segment=account:acme-ltd",
        "/experiments/x/breakdown?by=account",
        "/experiments/x/?segment=account%3Aacme-ltd",
    ] {
        let refused = get(&server.dashboard, path, &[READER]);
        assert_eq!(refused.status, 403, "{path}");
        assert!(refused.text().contains("unit shows ids"), "{path}");
        let shown = get(&server.dashboard, path, &[("authorization", &exporter)]);
        assert_eq!(shown.status, 200, "{path}");
        assert!(shown.text().contains("acme-ltd"), "{path}");
        assert_eq!(shown.header("cache-control"), "no-store", "{path}");
    }
    for path in [
        "/experiments/x/breakdown",
        "/api/v1/experiments/x/breakdown?by=country",
    ] {
        let answer = get(&server.dashboard, path, &[READER]);
        assert_eq!(answer.status, 200, "{path}");
        assert!(answer.text().contains("SE"), "{path}");
        assert!(!answer.text().contains("acme-ltd"), "{path}");
    }
}
