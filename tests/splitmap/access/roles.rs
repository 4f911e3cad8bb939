//! Every route of the dashboard port against every role. docs/access.md says who may do what.

use std::collections::BTreeSet;

use super::{EDITOR, READER, get, guarded};
use crate::support::Backend;

/// The least role that may use a route.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Anyone,
    Reader,
    Editor,
}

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
    GET /api/v1/experiments/{name}/report
    GET /api/v1/experiments/{name}/report.csv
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
    GET /experiments/{name}/deliveries
    GET /experiments/{name}/deliveries/{version}";

const FOR_EDITORS: &str = "
    GET /api/v1/backup
    POST /api/v1/verify
    PUT /api/v1/kpis/{kpi}
    DELETE /api/v1/kpis/{kpi}
    GET /api/v1/client
    PATCH /api/v1/client
    DELETE /api/v1/client
    POST /api/v1/experiments
    PATCH /api/v1/experiments/{name}
    DELETE /api/v1/experiments/{name}
    POST /api/v1/experiments/{name}/reset
    DELETE /api/v1/experiments/{name}/kpis/{kpi}
    DELETE /api/v1/experiments/{name}/attributes/{attribute}
    GET /api/v1/experiments/{name}/participants
    GET /api/v1/experiments/{name}/events.csv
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
    GET /new/upload
    POST /new/upload
    GET /client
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

fn routes() -> Vec<(Role, &'static str, &'static str)> {
    let mut routes = Vec::new();
    for (least, list) in [
        (Role::Anyone, FOR_ANYONE),
        (Role::Reader, FOR_READERS),
        (Role::Editor, FOR_EDITORS),
    ] {
        for line in list.trim().lines() {
            let (method, path) = line.trim().split_once(' ').unwrap();
            routes.push((least, method, path));
        }
    }
    routes
}

#[test]
fn each_role_gets_through_to_its_own_routes_and_no_others() {
    let server = guarded(Backend::Embedded, &[]);
    let roles = [
        (Role::Anyone, None, 401),
        (Role::Reader, Some(READER), 403),
        (Role::Editor, Some(EDITOR), 0),
    ];
    for (least, method, path) in routes() {
        // No experiment is called `name`, so an editor's calls change nothing.
        let path = path.replace(['{', '}'], "");
        for (role, credentials, refusal) in roles {
            let body: &[u8] = if path == "/login" {
                b"password=just+looking"
            } else {
                &[]
            };
            let answer = server
                .dashboard
                .send(method, &path, credentials.as_slice(), body);
            let what = format!(
                "{method} {path} as {role:?}: {} {}",
                answer.status,
                answer.text()
            );
            if role < least {
                assert_eq!(answer.status, refusal, "{what}");
            } else {
                assert!(
                    ![401, 403, 405].contains(&answer.status) && answer.status < 500,
                    "{what}"
                );
                assert!(
                    !what.contains("no such route") && !what.contains("no page at"),
                    "{what}"
                );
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
