//! The event log in `backup`, `restore` and `verify`.

use std::sync::Arc;

use ::redis::Commands;
use serde_json::{Value, json};
use splitmap::event_log::{Cursor, EventTime, Login, PersonKey};
use splitmap::storage::Timestamp;
use tokio::runtime::Handle;

use super::model::{node, with_store};
use super::{assert_verifies, bought, catalogue, counts, experiment, track};
use crate::backup::Saved;
use crate::backup::run::{run, run_on};
use crate::support::redis::{Failure, RedisServer, Saboteur};
use crate::support::{Backend, Server, Store};

on_every_store!(a_restored_log_joins_as_before_and_goes_on_with_the_same_people);

/// Ada has bought for 7, partly on a linked phone. The last purchase is not folded.
fn shop(backend: Backend) -> Server {
    let first = Server::start(backend);
    experiment(&first, "x", &json!({"buy": {}}), &["ada"], "2026-01-01");
    track(
        &first,
        "client_id=ada&event=buy&value=1&event_id=1&datetime=2026-01-02&prop.card=visa",
    );
    track(
        &first,
        "client_id=phone&event=buy&value=2&datetime=2026-01-03",
    );
    first
        .tracking
        .get("/identify?client_id=ada&anonymous_id=phone")
        .ok();
    first.wait_for_fold();
    let store = first.store.clone();
    drop(first);
    let server = Server::on(store, &["--fold-ms", "3600000"], &[]);
    track(
        &server,
        "client_id=ada&event=buy&value=4&datetime=2026-01-03",
    );
    server
}

fn a_restored_log_joins_as_before_and_goes_on_with_the_same_people(backend: Backend) {
    let server = shop(backend);
    let saved = Saved::of(&server);
    let store = Store::new(backend);
    for _ in 0..2 {
        let told = run_on(&store, &["restore", &saved.path]).ok();
        assert!(
            told.contains("Restored 1 experiment and the event log."),
            "{told}"
        );
    }
    assert!(
        run_on(&store, &["verify"])
            .ok()
            .contains("The event log: ok")
    );

    let restored = Server::on(Arc::new(store), &[], &[]);
    assert_eq!(catalogue(&restored), catalogue(&server));
    assert_eq!(bought(&restored, "x").sum, 7.0);
    track(&restored, "client_id=ada&event=buy&value=1&event_id=1");
    track(&restored, "client_id=phone&event=buy&value=8");
    assert_eq!(bought(&restored, "x").sum, 15.0);
    restored.wait_for_fold();
    assert_verifies(&restored);
}

#[test]
fn a_restore_replaces_a_secret_that_nothing_uses_but_never_joins_another_log() {
    let saved = Saved::of(&shop(Backend::Embedded));
    let used = |more: &dyn Fn(&Server)| {
        let server = Server::start(Backend::Embedded);
        track(&server, "client_id=bo&event=trial");
        more(&server);
        server.store.clone()
    };
    for store in [used(&|_| {}), used(&Server::wait_for_fold)] {
        run_on(&store, &["restore", &saved.path]).fails_with("it holds tracked events or links");
        assert_eq!(counts(&Server::on(store, &[], &[])), [("trial".into(), 1)]);
    }

    let store = used(&|server| {
        assert_eq!(
            server.api("DELETE", "/events/trial", &Value::Null).status,
            204
        );
    });
    run_on(&store, &["restore", &saved.path]).ok();
    let server = Server::on(store, &[], &[]);
    track(&server, "client_id=ada&event=buy&value=8");
    assert_eq!(bought(&server, "x").sum, 15.0);
}

#[test]
fn verify_names_a_damaged_day_and_a_backup_saves_the_others() {
    let server = shop(Backend::Redis);
    let keys = server.store.redis_keys();
    let is_day =
        |(key, ..): &&(String, _, _)| key.starts_with("f:_log") && key.ends_with(":buy:2026-01-02");
    let (key, full, client) = keys.iter().find(is_day).unwrap();
    let mut redis = client.get_connection().unwrap();
    let () = redis.lset(full, 0, "junk").unwrap();

    let url = &server.dashboard.url;
    let told = run(&["verify", "--url", url]).fails_with("The event log: FAILED");
    assert!(told.contains(&format!("{key} is damaged")), "{told}");

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("x.backup").display().to_string();
    run(&["backup", &file, "--url", url]).fails_with("lacks events called buy of 2026-01-02");
    let store = Store::new(Backend::Embedded);
    run_on(&store, &["restore", &format!("{file}.partial")]).ok();
    assert_eq!(bought(&Server::on(Arc::new(store), &[], &[]), "x").sum, 6.0);
}

#[test]
fn a_store_that_comes_back_empty_gets_the_running_nodes_secret() {
    let first = Server::start(Backend::Redis);
    track(&first, "client_id=ada&event=buy&value=1");
    let mut redis = ::redis::Client::open(&*first.store.location).unwrap();
    ::redis::cmd("FLUSHALL").exec(&mut redis).unwrap();
    first.wait_for_fold();

    let second = Server::on(first.store.clone(), &[], &[]);
    experiment(&second, "x", &json!({"buy": {}}), &["ada"], "2026-01-01");
    track(&first, "client_id=ada&event=buy&value=2");
    assert_eq!(bought(&second, "x").sum, 2.0);
}

#[test]
fn a_restore_that_fails_at_any_commit_is_completed_by_the_same_command() {
    let server = Server::start(Backend::Embedded);
    // Over a megabyte, which takes a writer to a second stream.
    let long = "x".repeat(256);
    let properties = Value::from_iter((0..32).map(|number| (format!("p{number}"), &*long)));
    let event = json!({"type": "track", "client_id": "ada", "event": "buy", "prop": properties});
    let body = Value::from(vec![event; 200]).to_string();
    server
        .tracking
        .send("POST", "/events", &[], body.as_bytes())
        .ok();
    track(&server, "client_id=ada&anonymous_id=phone&event=view");
    assert_eq!(counts(&server), [("buy".into(), 200), ("view".into(), 1)]);
    let saved = Saved::of(&server);

    let redis = RedisServer::start(&[]);
    let saboteur = Saboteur::before(&redis);
    let store = Arc::new(Store::at(saboteur.url.clone(), [&redis]));
    let restore = || run_on(&store, &["restore", &saved.path]);
    let attempt = |failure| {
        let () = redis.run("FLUSHALL");
        saboteur.during(failure, restore).1
    };
    // The first run also loads the scripts, and so sends some commits twice.
    attempt(None);
    let commits = attempt(None);
    assert!(commits >= 6, "{commits} commits");
    for at in 1..=commits {
        for failure in [Failure::NotApplied, Failure::AnswerLost] {
            attempt(Some((at, failure)));
            restore().ok();
            let restored = Server::on(store.clone(), &[], &[]);
            assert_eq!(
                catalogue(&restored),
                catalogue(&server),
                "{failure:?} at {at}"
            );
            assert_verifies(&restored);
        }
    }
}

#[test]
fn an_erasure_that_fails_at_any_commit_leaves_a_sound_log_and_is_completed_by_another() {
    let redis = RedisServer::start(&[]);
    let saboteur = Saboteur::before(&redis);
    with_store(&Store::at(saboteur.url.clone(), [&redis]), async |store| {
        let mut struck = 0;
        for (at, failure) in
            (1..=6).flat_map(|at| [(at, Failure::NotApplied), (at, Failure::AnswerLost)])
        {
            let () = redis.run("FLUSHALL");
            let log = node(&store);
            for day in 0..3 {
                let login = Login {
                    anonymous: format!("device{day}").parse().unwrap(),
                    user: "ada".parse().unwrap(),
                };
                log.link(
                    login,
                    EventTime::Given(Timestamp::from_epoch(1_767_225_600 + day * 86_400)),
                )
                .await
                .unwrap();
            }
            let ada = log.secret().await.unwrap().key(&"ada".parse().unwrap());
            let keys = [(ada, PersonKey(1))].into_iter().collect();
            let erase =
                || tokio::task::block_in_place(|| Handle::current().block_on(log.erase(&keys)));
            struck += usize::from(saboteur.during(Some((at, failure)), erase).0.is_err());
            assert!(log.check().await.unwrap().unwrap().is_empty());

            log.erase(&keys).await.unwrap();
            let links = log
                .links(&log.state().await.unwrap(), &mut Cursor::default())
                .await
                .unwrap();
            assert_eq!(
                Vec::from_iter(links.iter().map(|link| link.user)),
                [PersonKey(1); 3]
            );
        }
        // The fold, a block for each day, and the list of names.
        assert_eq!(struck, 2 * 5);
    });
}
