//! What holds of assignment whatever the team changes, on one node or two.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::calls::{
    assert_share, count, counted, create, crowd, crowd_with, edit, get, reset, shown, try_create,
};
use super::stops::stopping;
use crate::support::{Backend, Server, in_parallel};

on_every_store!(
    no_client_is_in_two_experiments_of_a_layer,
    nobody_changes_alternative_unless_theirs_is_stopped,
);

/// Two, on a store that several can share.
fn nodes(backend: Backend) -> Vec<Server> {
    let mut nodes = vec![Server::start(backend)];
    if backend != Backend::Embedded {
        nodes.push(Server::on(nodes[0].store.clone(), &[], &[]));
    }
    nodes
}

/// Each experiment's owner changes it and sends it traffic, and all do so at once.
fn no_client_is_in_two_experiments_of_a_layer(backend: Backend) {
    let nodes = nodes(backend);
    let names = ["w", "x", "y", "z"];
    let mut random = StdRng::seed_from_u64(backend as u64);
    let mut most_counted = 0;
    for _ in 0..12 {
        let turns = names.map(|name| {
            let share = f64::from(random.random_range(1..=10)) / 20.0;
            let nodes = [(); 2].map(|()| nodes.choose(&mut random).unwrap());
            (name, nodes, random.random_range(0..10), share)
        });
        in_parallel(4, &turns, |&(name, [editor, _], action, share)| {
            let settings = json!({"layer": "cart", "layer_share": share});
            let path = format!("/experiments/{name}");
            let answer = match action {
                _ if editor.api("GET", &path, &Value::Null).status == 404 => {
                    try_create(editor, name, settings)
                }
                0 => editor.api("DELETE", &path, &Value::Null),
                1 => reset(editor, name, ""),
                2 => edit(editor, name, json!({"status": "archived"})),
                _ => edit(editor, name, settings),
            };
            assert!(
                answer.status < 300 || answer.status == 409,
                "{}",
                answer.text()
            );
        });

        let layers = get(&nodes[0], "/layers");
        let members = layers["layers"][0]["experiments"].as_array().unwrap();
        let held: f64 = members
            .iter()
            .map(|member| member["held"].as_f64().unwrap())
            .sum();
        let free = layers["layers"][0]["free"].as_f64().unwrap();
        assert!((held + free - 1.0).abs() < 1e-9, "{layers}");

        let answers = in_parallel(4, &turns, |&(name, [_, tracker], ..)| {
            let is_member = members.iter().any(|member| member["name"] == name);
            is_member.then(|| crowd(tracker, name, 250))
        });
        for client in 0..250 {
            let joined = answers.iter().flatten().filter(|answers| answers[client].1);
            assert!(joined.count() <= 1, "client {client} in {layers}");
        }
        most_counted = most_counted.max(
            answers
                .iter()
                .flatten()
                .flatten()
                .filter(|answer| answer.1)
                .count(),
        );
    }
    assert!(most_counted > 150, "{most_counted}");
}

#[test]
fn a_login_does_not_lead_into_a_second_experiment_of_a_layer() {
    let server = Server::start(Backend::Embedded);
    let names = ["x", "y"];
    for name in names {
        create(&server, name, json!({"layer": "cart", "layer_share": 0.5}));
    }
    let before = names.map(|name| crowd(&server, name, 200));
    assert!(before[0].iter().zip(&before[1]).all(|(x, y)| x.1 != y.1));
    let both = |number: usize| json!({"client_id": format!("user{number}"), "anonymous_id": number.to_string()});
    assert_eq!(
        names.map(|name| crowd_with(&server, name, 200, both)),
        before
    );
    let user = |number| json!({"client_id": format!("user{number}")});
    assert_eq!(
        names.map(|name| crowd_with(&server, name, 200, user)),
        before
    );
}

fn nobody_changes_alternative_unless_theirs_is_stopped(backend: Backend) {
    let nodes = nodes(backend);
    let mut random = StdRng::seed_from_u64(backend as u64);
    create(&nodes[0], "q1", json!({}));
    let mut settings = stopping(&[]);
    settings["layer"] = "cart".into();
    create(&nodes[0], "x", settings);
    let mut first = BTreeMap::new();
    for turn in 0..16 {
        let share = f64::from(random.random_range(1..=10)) / 10.0;
        let patch = match random.random_range(0..4) {
            _ if turn == 8 => stopping(&["b"]),
            0 => json!({"layer_share": share}),
            1 => json!({"traffic_fraction": share}),
            2 => json!({"audience": {"age": {"lte": share * 100.0}}}),
            _ => json!({"holdout": random.random_bool(0.5).then_some("q1")}),
        };
        edit(nodes.choose(&mut random).unwrap(), "x", patch).ok();

        let ages: Vec<u32> = (0..50 + 25 * turn)
            .map(|_| random.random_range(0..100))
            .collect();
        let fields = |number: usize| json!({"attr": {"age": ages[number]}});
        let answers = crowd_with(nodes.choose(&mut random).unwrap(), "x", ages.len(), fields);
        for (client, answer) in answers.into_iter().enumerate() {
            match first.get(&client) {
                Some(own) if *own == counted("b") && turn >= 8 => assert_eq!(answer, shown("a")),
                Some(own) => assert_eq!(answer, *own),
                None if answer.1 => drop(first.insert(client, answer)),
                None => assert_eq!(answer, shown("a")),
            }
        }
    }
    assert!(first.values().any(|own| *own == counted("b")));
    assert_eq!(nodes[0].report("x", "")["participants"], first.len());
}

/// If any two went together, one of them would take more or less than half of those who reach it.
#[test]
fn audience_layer_holdout_fraction_and_alternative_each_take_half_of_those_left() {
    let server = Server::start(Backend::Embedded);
    create(&server, "q1", json!({}));
    let settings = json!({
        "audience": {"parity": [0]}, "layer": "x", "layer_share": 0.5, "holdout": "q1", "traffic_fraction": 0.5,
    });
    create(&server, "x", settings);
    let mut left = 8000;
    let answers = crowd_with(
        &server,
        "x",
        left,
        |number| json!({"attr": {"parity": number % 2}}),
    );
    let turned_away = get(&server, "/experiments/x/turned_away");
    let details = server.tracking.get("/experiments/x").ok();
    let in_a = json!(count(&answers, &counted("a")));
    let [audience, layer, holdout] =
        ["audience", "layer", "holdout"].map(|barrier| &turned_away[barrier]);
    for taken in [
        audience,
        layer,
        holdout,
        &details["excluded_clients"],
        &in_a,
    ] {
        let taken = taken.as_u64().unwrap() as usize;
        assert_share(taken, left, 0.5);
        left -= taken;
    }
    assert_eq!(count(&answers, &counted("b")), left);
}
