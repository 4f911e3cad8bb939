//! Audiences, layers and holdouts.

use serde_json::{Value, json};

use super::calls::{
    Served, assert_refused, assert_share, count, counted, create, crowd, crowd_with, edit, get,
    reset, shown, try_create, visit,
};
use crate::backup::Saved;
use crate::support::{Backend, Server};

on_every_store!(
    an_audience_turns_others_away_and_counts_them,
    a_layers_shares_are_held_until_an_experiment_lets_go,
    those_who_are_held_out_get_control_also_after_a_winner,
    a_login_is_no_second_draw_on_the_fraction,
);

const IN_B: &str = "&force=b&record_force=true";

fn an_audience_turns_others_away_and_counts_them(backend: Backend) {
    let mut server = Server::start(backend);
    let audience = json!({"age": {"gte": 18}, "country": ["SE", "NO"]});
    create(&server, "x", json!({"audience": audience}));
    let adult = "&attr.age=30&attr.country=SE";
    assert_eq!(
        visit(&server, "x", "ada", &format!("{adult}{IN_B}")),
        counted("b")
    );
    for attributes in [
        "",
        "&attr.age=17&attr.country=SE",
        "&attr.age=30&attr.country=se",
    ] {
        assert_eq!(visit(&server, "x", "bo", attributes), shown("a"));
    }
    visit(&server, "x", "bo", "&prefetch=true");
    assert_eq!(get(&server, "/client?id=bo")["experiments"], json!([]));
    // A participant stays one.
    assert_eq!(visit(&server, "x", "ada", ""), counted("b"));
    assert!(visit(&server, "x", "bo", adult).1);

    let expected = json!({
        "audience": 3, "by_attribute": {"age": 2, "country": 1}, "layer": 0, "holdout": 0, "no_unit": 0,
    });
    assert_eq!(get(&server, "/experiments/x/turned_away"), expected);
    assert!(server.signal("TERM").success());
    server.restart();
    assert_eq!(get(&server, "/experiments/x/turned_away"), expected);

    edit(&server, "x", json!({"winner": "b"})).ok();
    let after = [("cy", adult), ("cy", ""), ("ada", "")]
        .map(|(client, more)| visit(&server, "x", client, more));
    assert_eq!(after, ["b", "a", "b"].map(shown));
    reset(&server, "x", "").ok();
    assert_eq!(get(&server, "/experiments/x/turned_away")["audience"], 0);
}

#[test]
fn open_feature_reads_the_audience_from_the_context() {
    let server = Server::start(Backend::Embedded);
    let alternatives = json!([{"name": "a", "weight": 0}, {"name": "b", "weight": 1}]);
    create(
        &server,
        "x",
        json!({"alternatives": alternatives, "audience": {"country": ["SE"]}}),
    );
    for (country, expected) in [("NO", "a"), ("SE", "b")] {
        let body = json!({"context": {"targetingKey": country, "country": country}}).to_string();
        let post = |path| {
            server
                .tracking
                .send("POST", path, &[], body.as_bytes())
                .ok()
        };
        assert_eq!(
            post("/ofrep/v1/evaluate/flags")["flags"][0]["value"],
            expected
        );
        assert_eq!(post("/ofrep/v1/evaluate/flags/x")["value"], expected);
    }
    assert_eq!(server.report("x", "")["participants"], 1);
}

#[test]
fn a_setting_that_cannot_hold_is_refused_with_its_reason() {
    let server = Server::start(Backend::Embedded);
    create(
        &server,
        "three",
        json!({"alternatives": [{"name": "a"}, {"name": "b"}, {"name": "c"}]}),
    );
    create(
        &server,
        "accounts",
        json!({"layer": "cart", "layer_share": 0.1, "unit": "account"}),
    );
    for (settings, status, words) in [
        (
            json!({"audience": {"country": []}}),
            400,
            "at least one value",
        ),
        (
            json!({"audience": {"age": {"gte": 65, "lte": 18}}}),
            400,
            "lower limit",
        ),
        (json!({"layer_share": 0.5}), 400, "needs a `layer`"),
        (
            json!({"layer": "cart", "layer_share": 0}),
            400,
            "from 0.0001 to 1",
        ),
        (
            json!({"layer": "cart", "layer_share": 1.5}),
            400,
            "from 0.0001 to 1",
        ),
        (
            json!({"layer": "cart", "layer_share": 0.5}),
            409,
            "divided by account",
        ),
        (json!({"holdout": "x"}), 400, "another experiment"),
        (json!({"holdout": "missing"}), 400, "create it first"),
        (json!({"holdout": "three"}), 400, "two alternatives"),
    ] {
        assert_refused(try_create(&server, "x", settings), status, words);
    }
    assert_eq!(
        server.api("GET", "/experiments/x", &Value::Null).status,
        404
    );
}

fn a_layers_shares_are_held_until_an_experiment_lets_go(backend: Backend) {
    let server = Server::start(backend);
    let join = |server: &Server, name, share: f64| {
        try_create(server, name, json!({"layer": "cart", "layer_share": share}))
    };
    let free = |server: &Server| get(server, "/layers")["layers"][0]["free"].take();
    join(&server, "x", 0.57).ok();
    join(&server, "y", 0.3).ok();
    assert_refused(join(&server, "z", 0.2), 409, "room for 13% and not 20%");
    let first = crowd(&server, "x", 1000);
    assert_share(1000 - count(&first, &shown("a")), 1000, 0.57);

    edit(&server, "x", json!({"layer_share": 0.1})).ok();
    assert_eq!(crowd(&server, "x", 1000), first);
    let newcomers = crowd_with(
        &server,
        "x",
        1000,
        |number| json!({"client_id": format!("new{number}")}),
    );
    assert_share(1000 - count(&newcomers, &shown("a")), 1000, 0.1);
    let x = json!({"name": "x", "status": "running", "share": 0.1, "held": 0.57, "ranges": [[0.0, 0.57]]});
    assert_eq!(get(&server, "/layers")["layers"][0]["experiments"][0], x);
    assert_refused(edit(&server, "x", json!({"layer": "other"})), 409, "reset");

    let restored = Saved::of(&server).moved_from(backend);
    assert_refused(join(&restored, "z", 0.2), 409, "room for 13% and not 20%");

    reset(&server, "x", "").ok();
    assert_eq!(free(&server), 0.6);
    edit(&server, "y", json!({"status": "archived"})).ok();
    assert_eq!(free(&server), 0.9);
    join(&server, "z", 0.9).ok();
    assert_refused(reset(&server, "y", ""), 409, "room for 0% and not 30%");
    assert_eq!(
        server.api("DELETE", "/experiments/z", &Value::Null).status,
        204
    );
    reset(&server, "y", "").ok();
    assert_eq!(free(&server), 0.6);
}

fn those_who_are_held_out_get_control_also_after_a_winner(backend: Backend) {
    let server = Server::start(backend);
    let groups = json!([{"name": "held", "weight": 1}, {"name": "rest", "weight": 4}]);
    create(&server, "q1", json!({"alternatives": groups}));
    create(&server, "x", json!({"holdout": "q1"}));
    let foreseen = crowd_with(&server, "x", 500, |_| json!({"prefetch": true}));
    assert_eq!(server.report("q1", "")["participants"], 0);
    let answers = crowd(&server, "x", 500);
    assert!(
        foreseen
            .iter()
            .zip(&answers)
            .all(|(before, now)| before.0 == now.0)
    );
    assert_eq!(server.report("q1", "")["participants"], 500);
    let is_held: Vec<_> = crowd(&server, "q1", 500)
        .iter()
        .map(|group| group.0 == "held")
        .collect();
    let held = count(&answers, &shown("a"));
    assert_share(held, 500, 0.2);
    assert!(
        answers
            .iter()
            .zip(&is_held)
            .all(|(answer, held)| answer.1 != *held)
    );
    assert_eq!(get(&server, "/experiments/x/turned_away")["holdout"], held);

    edit(&server, "x", json!({"winner": "b"})).ok();
    let expected: Vec<_> = is_held
        .iter()
        .map(|&held| shown(if held { "a" } else { "b" }))
        .collect();
    assert_eq!(crowd(&server, "x", 500), expected);
    // A login changes nobody's side.
    let logged_in = |number: usize| json!({"client_id": format!("user{number}"), "anonymous_id": number.to_string()});
    assert_eq!(crowd_with(&server, "x", 500, logged_in), expected);
    edit(&server, "q1", json!({"status": "paused"})).ok();
    assert_eq!(crowd(&server, "x", 500), expected);

    assert_refused(reset(&server, "q1", ""), 409, "holdout of x");
    assert_refused(
        server.api("DELETE", "/experiments/q1", &Value::Null),
        409,
        "holdout of x",
    );
    edit(&server, "q1", json!({"status": "archived"})).ok();
    assert_eq!(count(&crowd(&server, "x", 500), &shown("b")), 500);
    edit(&server, "x", json!({"holdout": null})).ok();
    reset(&server, "q1", "").ok();
}

#[test]
fn a_holdout_keeps_its_weights_and_has_no_holdout_of_its_own() {
    let server = Server::start(Backend::Embedded);
    create(&server, "q1", json!({}));
    create(&server, "q2", json!({}));
    create(&server, "x", json!({"holdout": "q1"}));
    let weights = json!({"alternatives": [{"name": "a", "weight": 1}, {"name": "b", "weight": 9}]});
    assert_refused(edit(&server, "q1", weights), 409, "holdout of x");
    assert_refused(
        edit(&server, "q1", json!({"holdout": "q2"})),
        409,
        "holdout of x",
    );
    assert_refused(
        edit(&server, "q2", json!({"holdout": "x"})),
        400,
        "of its own",
    );
}

#[test]
fn a_holdout_does_not_count_those_who_were_in_a_test_before_it_could_take_them() {
    let server = Server::start(Backend::Embedded);
    create(&server, "q1", json!({}));
    create(&server, "x", json!({}));
    let in_holdout = || server.report("q1", "")["participants"].take();
    let first = crowd(&server, "x", 100);
    edit(&server, "q1", json!({"status": "paused"})).ok();
    edit(&server, "x", json!({"holdout": "q1"})).ok();
    let second = crowd(&server, "x", 200);
    edit(&server, "q1", json!({"status": "running"})).ok();

    let third = crowd(&server, "x", 300);
    assert_eq!((&third[..100], &third[..200]), (&first[..], &second[..]));
    assert_eq!(in_holdout(), 100);

    // After a winner, anyone can be held out.
    edit(&server, "x", json!({"winner": "b"})).ok();
    let after = crowd(&server, "x", 300);
    assert_share(count(&after[..200], &shown("a")), 200, 0.5);
    assert_eq!(in_holdout(), 300);
}

#[test]
fn nor_does_another_of_its_experiments_enter_them() {
    let server = Server::start(Backend::Embedded);
    let everyone = json!([{"name": "held", "weight": 1}, {"name": "rest", "weight": 0}]);
    let treatment = json!([{"name": "a", "weight": 0}, {"name": "b", "weight": 1}]);
    create(&server, "q1", json!({"alternatives": everyone}));
    create(&server, "early", json!({}));
    crowd(&server, "early", 100);
    edit(&server, "early", json!({"holdout": "q1"})).ok();
    let late = json!({"alternatives": treatment, "holdout": "q1", "client_side": true});
    create(&server, "late", late);

    for (client, expected) in [("99", "b"), ("100", "a")] {
        let body = json!({"context": {"targetingKey": client}}).to_string();
        let public = [("x-forwarded-for", "203.0.113.9")];
        let path = "/ofrep/v1/evaluate/flags";
        let flags = server.tracking.send("POST", path, &public, body.as_bytes());
        assert_eq!(flags.ok()["flags"][0]["value"], expected);
    }
    let answers = crowd(&server, "late", 150);
    assert_eq!(count(&answers[..100], &counted("b")), 100);
    assert_eq!(count(&answers[100..], &shown("a")), 50);
    assert_eq!(server.report("q1", "")["participants"], 50);
}

#[test]
fn a_test_under_way_cannot_take_a_holdout_that_would_count_its_participants() {
    let server = Server::start(Backend::Embedded);
    create(&server, "q1", json!({}));
    create(&server, "x", json!({}));
    crowd(&server, "q1", 10);
    crowd(&server, "x", 10);
    let named = edit(&server, "x", json!({"holdout": "q1"}));
    assert_refused(named, 409, "once it has a winner");
    edit(&server, "x", json!({"holdout": "q1", "winner": "b"})).ok();

    create(&server, "q2", json!({"unit": "account"}));
    create(&server, "y", json!({"unit": "account"}));
    visit(&server, "y", "ada", "&attr.account=acme");
    let named = edit(&server, "y", json!({"holdout": "q2"}));
    assert_refused(named, 409, "once it has a winner");
    reset(&server, "y", "").ok();
    edit(&server, "y", json!({"holdout": "q2"})).ok();
}

fn a_login_is_no_second_draw_on_the_fraction(backend: Backend) {
    let server = Server::start(backend);
    create(&server, "x", json!({"traffic_fraction": 0.3}));
    let log_in = |prefetch: bool| {
        crowd_with(&server, "x", 500, |number| {
            let (user, device) = (format!("user{number}"), number.to_string());
            json!({"client_id": user, "anonymous_id": device, "prefetch": prefetch})
        })
    };
    let before = crowd(&server, "x", 500);
    assert_share(500 - count(&before, &shown("a")), 500, 0.3);
    assert_eq!(log_in(true), before);
    assert_eq!(log_in(false), before);

    // Neither does it hold anyone back when the fraction is raised, whether or not their device came first.
    let newcomers = || {
        crowd_with(
            &server,
            "x",
            500,
            |number| json!({"client_id": format!("new{number}"), "anonymous_id": format!("phone{number}")}),
        )
    };
    assert_share(500 - count(&newcomers(), &shown("a")), 500, 0.3);
    edit(&server, "x", json!({"traffic_fraction": 0.6})).ok();
    let devices = crowd_with(&server, "x", 500, |_| json!({"prefetch": true}));
    let people = log_in(false);
    assert_share(500 - count(&people, &shown("a")), 500, 0.6);
    let is_left_out = |(device, person): &(&Served, &Served)| device.0 == "b" && !person.1;
    assert_eq!(devices.iter().zip(&people).find(is_left_out), None);
    assert_share(500 - count(&newcomers(), &shown("a")), 500, 0.6);
}

#[test]
fn a_holdout_takes_accounts_whole_also_through_open_feature() {
    let server = Server::start(Backend::Embedded);
    create(&server, "clients", json!({}));
    let everyone = json!([{"name": "held", "weight": 1}, {"name": "rest", "weight": 0}]);
    create(
        &server,
        "accounts",
        json!({"unit": "account", "alternatives": everyone}),
    );
    let splitting = json!({"unit": "account", "holdout": "clients"});
    assert_refused(
        try_create(&server, "x", splitting),
        400,
        "only some clients",
    );
    create(&server, "x", json!({"holdout": "clients"}));
    assert_refused(
        edit(&server, "x", json!({"unit": "account"})),
        400,
        "only some clients",
    );
    edit(
        &server,
        "x",
        json!({"unit": "account", "holdout": "accounts"}),
    )
    .ok();

    create(&server, "y", json!({"holdout": "accounts"}));
    edit(&server, "y", json!({"winner": "b"})).ok();
    let body = json!({"context": {"targetingKey": "ada", "account": "acme"}}).to_string();
    let path = "/ofrep/v1/evaluate/flags/y";
    let flag = server.tracking.send("POST", path, &[], body.as_bytes());
    assert_eq!(flag.ok()["value"], "a");
    assert_eq!(server.report("accounts", "")["participants"], 1);
}
