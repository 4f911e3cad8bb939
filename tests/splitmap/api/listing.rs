//! The list of experiments: filters, search and paging.

use serde_json::{Value, json};

use super::{create, problem};
use crate::support::{Backend, Server};

on_every_store!(paging_neither_skips_nor_repeats_while_experiments_come_and_go,);

/// The names on a page, a space apart, and its `next`.
fn page(server: &Server, query: &str) -> (String, Option<String>) {
    let list = server
        .dashboard
        .get(&format!("/api/v1/experiments?{query}"))
        .ok();
    let names = list["experiments"]
        .as_array()
        .unwrap()
        .iter()
        .map(|listed| listed["name"].as_str().unwrap());
    (
        names.collect::<Vec<_>>().join(" "),
        list["next"].as_str().map(Into::into),
    )
}

#[test]
fn filters_combine_and_a_search_covers_every_field() {
    let server = Server::start(Backend::Embedded);
    create(
        &server,
        "cart",
        json!({ "project": "shop", "owner": "Åsa", "tags": ["mobile", "q1"] }),
    );
    create(
        &server,
        "pay",
        json!({ "project": "shop", "status": "paused", "kpis": { "refund": {} } }),
    );
    create(
        &server,
        "mail",
        json!({ "description": "A *shorter* subject", "tags": ["q1"] }),
    );
    server
        .tracking
        .get("/participate?experiment=hero&alternatives=red&alternatives=teal&client_id=ada")
        .ok();

    for (query, names) in [
        ("project=&status=&owner=&tag=&q=", "cart hero mail pay"),
        ("project=shop", "cart pay"),
        ("project=sho", ""),
        ("project=shop&status=running", "cart"),
        ("owner=%C3%85sa", "cart"),
        ("tag=q1", "cart mail"),
        ("q=AR", "cart"),
        ("q=%C3%A5sa", "cart"),
        ("q=subject+shorter", "mail"),
        ("q=shop+mobile", "cart"),
        ("q=refund", "pay"),
        ("q=teal", "hero"),
        ("q=description", ""),
    ] {
        assert_eq!(page(&server, query), (names.into(), None), "{query}");
    }
}

fn paging_neither_skips_nor_repeats_while_experiments_come_and_go(backend: Backend) {
    let server = Server::start(backend);
    for name in ["b", "c&d", "e", "f", "g", "ö"] {
        create(
            &server,
            name,
            json!({ "tags": if name == "f" { vec![] } else { vec!["on"] } }),
        );
    }
    let (first, next) = page(&server, "tag=on&limit=2");
    assert_eq!(
        server
            .api("DELETE", "/experiments/c%26d", &Value::Null)
            .status,
        204
    );
    create(&server, "a", json!({ "tags": ["on"] }));
    let (second, next) = page(&server, &format!("tag=on&limit=2&cursor={}", next.unwrap()));
    let (third, next) = page(&server, &format!("tag=on&limit=1&cursor={}", next.unwrap()));
    assert_eq!(
        ([&*first, &second, &third], next),
        (["b c&d", "e g", "ö"], None)
    );

    for query in ["limit=0", "limit=1001", "cursor=page-2"] {
        problem(
            &server
                .dashboard
                .get(&format!("/api/v1/experiments?{query}")),
            400,
        );
    }
}

#[test]
fn an_experiment_both_paused_and_archived_is_on_the_archived_list() {
    let server = Server::start(Backend::Embedded);
    create(&server, "x", json!({ "status": "paused" }));
    server
        .api("PATCH", "/experiments/x", &json!({ "status": "archived" }))
        .ok();
    server.act("x", "pause", "");
    problem(
        &server.api("PATCH", "/experiments/x", &json!({ "status": "paused" })),
        409,
    );

    let listed = ["running", "paused", "archived"]
        .map(|status| page(&server, &format!("status={status}")).0);
    assert_eq!(listed, ["", "", "x"]);
}

#[test]
fn a_damaged_experiment_is_named_and_hides_no_other() {
    let server = Server::start(Backend::Redis);
    for name in ["a", "b", "c"] {
        create(&server, name, json!({}));
    }
    let (_, key, client) = server
        .store
        .redis_keys()
        .into_iter()
        .find(|(key, ..)| key == "e:b")
        .unwrap();
    ::redis::cmd("HSET")
        .arg(key)
        .arg("document")
        .arg("{")
        .exec(&mut client.get_connection().unwrap())
        .unwrap();

    assert_eq!(page(&server, "").0, "a c");
    let damaged = &server.dashboard.get("/api/v1/experiments").ok()["damaged"][0];
    assert_eq!(damaged["name"], "b");
    assert!(
        damaged["detail"].as_str().unwrap().contains("damaged"),
        "{damaged}"
    );
}
