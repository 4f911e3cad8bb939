//! Every route of the dashboard port against every scope. docs/access.md says who may do what.
//!
//! A new route is one line in the list of those who may use it.

use std::collections::BTreeSet;

use super::keys::{bearer, make_key};
use super::{EDITOR, READER, get, guarded};
use crate::support::Backend;

const FOR_ANYONE: &str = "
    GET /_status
    GET /login
    POST /login
    POST /logout
    GET /static/dashboard.css
    GET /static/icon.svg";

const FOR_READERS: &str = "
    GET /api/v1/openapi.json
    GET /api/v1/plan
    GET /api/v1/events
    GET /api/v1/kpis
    GET /api/v1/kpis/{kpi}
    GET /api/v1/experiments
    GET /api/v1/experiments/{name}
    GET /api/v1/experiments/{name}/history
    GET /api/v1/experiments/{name}/checks
    GET /api/v1/experiments/{name}/turned_away
    GET /api/v1/layers
    GET /api/v1/experiments/{name}/report
    GET /api/v1/experiments/{name}/report.csv
    GET /api/v1/experiments/{name}/report.html
    GET /api/v1/experiments/{name}/breakdown.csv
    GET /api/v1/experiments/{name}/cohorts.csv
    GET /api/v1/experiments/{name}/funnel.csv
    GET /api/v1/experiments/{name}/delays.csv
    GET /api/v1/experiments/{name}/breakdown
    GET /api/v1/experiments/{name}/cohorts
    GET /api/v1/experiments/{name}/funnel
    GET /api/v1/experiments/{name}/delays
    GET /api/v1/experiments/{name}/deliveries
    GET /api/v1/experiments/{name}/deliveries/{chunk}/versions/{version}/comparison
    GET /metrics
    GET /experiments.json
    GET /experiments/{name}.json
    POST /experiments/{name}/export
    GET /paused
    GET /archived
    GET /
    GET /experiments/{name}
    GET /experiments/{name}/
    GET /experiments/{name}/breakdown
    GET /experiments/{name}/funnel
    GET /experiments/{name}/timing
    GET /experiments/{name}/history
    GET /events
    GET /kpis
    GET /layers
    GET /experiments/{name}/history/1
    GET /experiments/{name}/deliveries
    GET /experiments/{name}/deliveries/{version}";

const FOR_EXPORTERS: &str = "
    GET /api/v1/backup
    GET /api/v1/client
    GET /api/v1/experiments/{name}/participants
    GET /api/v1/experiments/{name}/events.csv
    GET /client";

const FOR_ADMINS: &str = "
    GET /api/v1/keys
    POST /api/v1/keys
    DELETE /api/v1/keys/{key_name}
    GET /api/v1/audit
    GET /keys
    POST /keys
    GET /keys/{key_name}/revoke
    POST /keys/{key_name}/revoke
    GET /audit";

const FOR_EDITORS: &str = "
    POST /api/v1/verify
    PUT /api/v1/kpis/{kpi}
    DELETE /api/v1/kpis/{kpi}
    DELETE /api/v1/events/{event}
    PATCH /api/v1/client
    DELETE /api/v1/client
    POST /api/v1/experiments
    PATCH /api/v1/experiments/{name}
    DELETE /api/v1/experiments/{name}
    POST /api/v1/experiments/{name}/reset
    POST /api/v1/experiments/{name}/copy
    DELETE /api/v1/experiments/{name}/kpis/{kpi}
    DELETE /api/v1/experiments/{name}/attributes/{attribute}
    POST /api/v1/experiments/{name}/deliveries
    PUT /api/v1/experiments/{name}/deliveries/{chunk}/active
    DELETE /api/v1/experiments/{name}/deliveries/{chunk}/versions/{version}
    POST /experiments/{name}/winner
    POST /experiments/{name}/winner/reset
    POST /experiments/{name}/pause
    POST /experiments/{name}/archive
    POST /experiments/{name}/description
    POST /experiments/{name}/reset
    POST /experiments/{name}/delete
    GET /new
    POST /new
    GET /events/{event}/delete
    POST /events/{event}/delete
    GET /new/kpi
    POST /new/kpi
    GET /kpis/{kpi}/edit
    POST /kpis/{kpi}/edit
    GET /kpis/{kpi}/delete
    POST /kpis/{kpi}/delete
    GET /new/upload
    POST /new/upload
    POST /client
    POST /client/exclude
    GET /client/erase
    POST /client/erase
    GET /experiments/{name}/edit
    POST /experiments/{name}/edit
    GET /experiments/{name}/upload
    POST /experiments/{name}/upload
    GET /experiments/{name}/actions/pause
    POST /experiments/{name}/actions/pause
    POST /experiments/{name}/deliveries/{version}
    GET /experiments/{name}/deliveries/{version}/delete
    POST /experiments/{name}/deliveries/{version}/delete";

/// Each route as the scope that it needs, if any, its method and its path.
fn routes() -> Vec<(Option<&'static str>, &'static str, &'static str)> {
    let mut routes = Vec::new();
    for (needed, list) in [
        (None, FOR_ANYONE),
        (Some("read"), FOR_READERS),
        (Some("export"), FOR_EXPORTERS),
        (Some("write"), FOR_EDITORS),
        (Some("admin"), FOR_ADMINS),
    ] {
        for line in list.trim().lines() {
            let (method, path) = line.trim().split_once(' ').unwrap();
            routes.push((needed, method, path));
        }
    }
    routes
}

#[test]
fn each_scope_gets_through_to_its_own_routes_and_no_others() {
    let proxy = ["--trusted-proxy", "127.0.0.1", "--user-header", "x-user"];
    let server = guarded(Backend::Embedded, &proxy);
    let key = |scope: &str| bearer(&make_key(&server, scope, &[scope]));
    let everything = "read export write admin";
    let callers = [
        ("nobody", "x-nothing", String::new(), ""),
        ("track", "authorization", key("track"), ""),
        ("read", "authorization", key("read"), "read"),
        ("export", "authorization", key("export"), "read export"),
        ("write", "authorization", key("write"), "read write"),
        ("admin", "authorization", key("admin"), everything),
        ("the password", EDITOR.0, EDITOR.1.into(), everything),
        ("the read-only password", READER.0, READER.1.into(), "read"),
        (
            "a proxy's person",
            "x-user",
            "ada".into(),
            "read export write",
        ),
    ];
    for (needed, method, path) in routes() {
        // Nothing is called `name` or `key_name`, so the calls change nothing.
        let path = path.replace(['{', '}'], "");
        let body: &[u8] = if path == "/login" {
            b"password=just+looking"
        } else {
            &[]
        };
        for (caller, header, value, held) in &callers {
            let answer = server
                .dashboard
                .send(method, &path, &[(header, value)], body);
            let what = format!(
                "{method} {path} as {caller}: {} {}",
                answer.status,
                answer.text()
            );
            if needed.is_some_and(|scope| !held.contains(scope)) {
                let refusal = if *caller == "nobody" { 401 } else { 403 };
                assert_eq!(answer.status, refusal, "{what}");
                continue;
            }
            assert!(
                ![401, 403, 405].contains(&answer.status) && answer.status < 500,
                "{what}"
            );
            assert!(
                !what.contains("no such route") && !what.contains("no page at"),
                "{what}"
            );
            if matches!(needed, Some("export" | "admin")) {
                assert_eq!(answer.header("cache-control"), "no-store", "{what}");
            }
        }
    }
}

#[test]
fn the_lists_above_have_every_operation_of_the_api() {
    let server = guarded(Backend::Embedded, &[]);
    let document = get(&server.dashboard, "/api/v1/openapi.json", &[EDITOR]).ok();
    let mut described = BTreeSet::from(["GET /api/v1/openapi.json".to_owned()]);
    for (path, item) in document["paths"].as_object().unwrap() {
        for method in item.as_object().unwrap().keys() {
            described.insert(format!("{} /api/v1{path}", method.to_uppercase()));
        }
    }
    let listed = routes()
        .into_iter()
        .filter(|(_, _, path)| path.starts_with("/api/"));
    let listed: BTreeSet<_> = listed
        .map(|(_, method, path)| format!("{method} {path}"))
        .collect();
    assert_eq!(listed, described);
}
