//! Imports that are refused.

use super::{COLUMNS, data, month};
use crate::analyze::{file, outcome};
use crate::support::{Backend, Server, eventually};

on_every_store!(a_refused_import_leaves_nothing_behind);

fn a_refused_import_leaves_nothing_behind(backend: Backend) {
    let mut server = Server::start(backend);
    let good = month(1, 1, 50);
    server.deliver("x", "1", &good);
    server.enrol("live", "ada", "a", "");
    server.enrol("old", "ada", "a", "");
    server.act("old", "archive", "");
    let before = data(server.dump());

    let bad_cell = format!("{good}zed,blue,2026-01-01,true,lots,SE,1\n");
    for (experiment, query, text, status, expected) in [
        ("x", COLUMNS, &bad_cell, 400, "line 52, column \"spend\""),
        ("new", COLUMNS, &bad_cell, 400, "line 52, column \"spend\""),
        (
            "x",
            COLUMNS,
            &good.replace("green", "red"),
            400,
            "no alternative \"red\"",
        ),
        (
            "x",
            "alternative=arm&control=blue",
            &good,
            400,
            "the control of x is \"control\"",
        ),
        (
            "x",
            "alternative=arm&timezone=Asia/Tokyo",
            &good,
            400,
            "counts its days in UTC",
        ),
        (
            "x",
            "alternative=arm&kpis=spend",
            &good,
            400,
            "unknown field `kpis`",
        ),
        ("live", COLUMNS, &good, 409, "takes only conversions"),
        ("old", "client=user&kpi=spend", &good, 409, "archived"),
        (
            "new",
            "client=user&kpi=spend",
            &good,
            404,
            "no experiment called new",
        ),
    ] {
        let answer = server.upload(experiment, &format!("chunk=1&{query}"), text);
        assert!(
            answer.json()["detail"].as_str().unwrap().contains(expected),
            "{}",
            answer.text()
        );
        assert_eq!(answer.status, status, "{expected}");
    }
    eventually("the store is as it was", || data(server.dump()) == before);
}

#[test]
fn import_sends_the_password_and_words_a_refusal_for_the_command_line() {
    let server = Server::with(
        Backend::Embedded,
        &[],
        &[("SPLITMAP_PASSWORD", "sesame-sesame")],
    );
    let path = file(month(1, 1, 50));
    let import = |columns| {
        server.import(
            path.path(),
            &format!("--experiment=x --chunk=1 --alternative=arm {columns}"),
        )
    };
    let with_password =
        |columns| outcome(import(columns).env("SPLITMAP_PASSWORD", "sesame-sesame"));

    assert!(
        outcome(&mut import("--kpi=spend"))
            .unwrap_err()
            .contains("set SPLITMAP_PASSWORD")
    );
    assert!(
        with_password("--client=user --event-id=order")
            .unwrap_err()
            .starts_with("error: --event-id: there is no column")
    );
    assert!(
        with_password("--client=user --kpi=spend")
            .unwrap()
            .0
            .starts_with("x: 50 rows in version ")
    );
}
