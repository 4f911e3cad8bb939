//! Erasing a client.

use serde_json::{Value, json};

use super::clients::PEOPLE;
use super::{activate, ask, assert_verified, client, correct, deliver, each};
use crate::support::keys::{Dump, embedded_dump, redis_dump};
use crate::support::{Backend, Server, eventually};

on_every_store!(
    erasure_leaves_no_trace_in_any_key_and_keeps_the_totals,
    erasure_reaches_versions_that_are_not_active,
    an_erasure_cut_short_is_finished_by_asking_again,
    an_erased_client_who_returns_is_a_stranger
);

/// The keys that hold any of the texts, in their names, fields or values.
pub(super) fn traces<'a>(dump: &'a Dump, texts: &[&str]) -> Vec<&'a str> {
    let holds = |bytes: &[u8]| {
        texts
            .iter()
            .any(|text| String::from_utf8_lossy(bytes).contains(text))
    };
    let keys = dump.iter().filter(|(key, parts)| {
        holds(key.as_bytes())
            || parts
                .iter()
                .any(|(field, value)| holds(field) || holds(value))
    });
    keys.map(|(key, _)| key.as_str()).collect()
}

/// Unlike `Server::dump`, it lets no fold clean the journal first.
fn dump_at_once(server: &mut Server) -> Dump {
    server.kill();
    let dump = if server.store.backend == Backend::Embedded {
        embedded_dump
    } else {
        redis_dump
    }(&server.store);
    server.restart();
    dump
}

fn erasure_leaves_no_trace_in_any_key_and_keeps_the_totals(backend: Backend) {
    let mut server = Server::with(backend, &["--fold-ms", "3600000"], &[]);
    server.enrol(
        "x",
        "bo",
        "a",
        "&attr.email=bo@example.com&attr.country=SE&pre.buy=1",
    );
    server.enrol(
        "x",
        "private-id",
        "b",
        "&attr.email=private-typo&attr.country=SE&pre.buy=3",
    );
    server.enrol("x", "cy", "b", "&attr.email=cy@example.com&pre.buy=2");
    correct(&server, "private-id", json!({"email": "private-address"})).ok();
    server.convert("x", "private-id", "&kpi=buy&value=20&event_id=1");
    server.enrol("unfolded", "private-id", "a", "&attr.email=private-address");
    server.participate(
        "excluded",
        "private-id",
        "&traffic_fraction=0.000000001&attr.email=private-address",
    );
    server.participate("plain", "private-id", "");
    let reports = |server: &Server| {
        ["x", "unfolded", "excluded", "plain"].map(|name| server.report(name, ""))
    };
    // Four lists of clients, and the values in a journal, the facts, the corrections and the index.
    assert!(traces(&dump_at_once(&mut server), &["private"]).len() >= 8);
    let before = reports(&server);

    let erased = client(&server, "DELETE", "private-id");
    assert_eq!(
        erased,
        json!({"experiments": ["excluded", "plain", "unfolded", "x"]})
    );

    assert_eq!(reports(&server), before);
    assert_eq!(traces(&dump_at_once(&mut server), &["private"]), [""; 0]);
    assert_eq!(reports(&server), before);
    assert_eq!(
        client(&server, "GET", "private-id")["experiments"],
        json!([])
    );
    assert_eq!(
        client(&server, "DELETE", "private-id")["experiments"],
        json!([])
    );
    assert_eq!(
        each(
            &ask(&server, "participants").ok()["participants"],
            "/client_id"
        ),
        json!(["bo", null, "cy"])
    );
    assert_eq!(server.report("x", "segment=country:SE")["participants"], 1);
    assert_eq!(
        client(&server, "GET", "cy")["experiments"][0]["attributes"],
        json!({"email": "cy@example.com"})
    );
    assert_verified(&server);
}

fn erasure_reaches_versions_that_are_not_active(backend: Backend) {
    let mut server = Server::start(backend);
    // Long values, so that the client's row lies in the second of three blocks.
    let others = |numbers: std::ops::Range<u32>| -> String {
        numbers
            .map(|number| format!("{number},b,{number:0250}\n"))
            .collect()
    };
    let large = format!(
        "id,arm,country\n{}private-id,a,private-1\n{}",
        others(0..5000),
        others(5000..9000)
    );
    let replaced = deliver(&server, "all", PEOPLE, &large);
    deliver(&server, "all", PEOPLE, "id,arm,country\nbo,a,SE\ncy,b,SE\n");
    let staged = "id,arm,country\nprivate-id,a,private-2\nprivate-id,b,private-3\n";
    deliver(&server, "more", &format!("{PEOPLE}&stage=true"), staged);

    client(&server, "DELETE", "private-id");

    assert_eq!(traces(&server.dump(), &["private"]), [""; 0]);
    activate(&server, "all", &replaced);
    let segments = &ask(&server, "breakdown?by=country").ok()["segments"];
    assert_eq!(
        json!([
            segments[50]["report"]["participants"],
            segments[51]["report"]["participants"]
        ]),
        json!([8950, 1])
    );
    assert_verified(&server);
}

fn an_erasure_cut_short_is_finished_by_asking_again(backend: Backend) {
    let mut server = Server::start(backend);
    for version in 0..20 {
        deliver(
            &server,
            "all",
            PEOPLE,
            &format!("id,arm,country\nprivate-id,a,private-{version}\nbo,b,SE\n"),
        );
    }
    let (before, port) = (server.report("x", ""), server.dashboard.clone());

    let erasing = std::thread::spawn(move || {
        port.try_send("DELETE", "/api/v1/client?id=private-id", &[], &[])
            .is_ok()
    });
    eventually("the erasure has begun", || {
        ask(&server, "participants?segment=country:private-19").ok()["total"] == 0
    });
    server.restart();
    erasing.join().unwrap();

    client(&server, "DELETE", "private-id");
    assert_eq!(traces(&server.dump(), &["private"]), [""; 0]);
    assert_eq!(server.report("x", ""), before);
    assert_verified(&server);
}

fn an_erased_client_who_returns_is_a_stranger(backend: Backend) {
    let server = Server::start(backend);
    server.enrol("x", "ada", "a", "&attr.country=SE");
    client(&server, "DELETE", "ada");

    assert_eq!(server.try_convert("x", "ada", "").status, 400);
    server.enrol("x", "ada", "b", "&attr.country=NO");
    assert_eq!(
        client(&server, "GET", "ada")["experiments"][0]["attributes"],
        json!({"country": "NO"})
    );
    assert_eq!(
        each(&server.report("x", "")["alternatives"], "/participants"),
        json!([1, 1])
    );
}

#[test]
fn an_erasure_that_fails_keeps_the_id_by_which_to_finish_it() {
    let mut server = Server::start(Backend::Redis);
    let old = deliver(
        &server,
        "all",
        PEOPLE,
        "id,arm,country\nprivate-id,a,private-1\nbo,b,SE\n",
    );
    deliver(
        &server,
        "all",
        PEOPLE,
        "id,arm,country\nprivate-id,a,private-2\nbo,b,SE\n",
    );
    server.participate("y", "private-id", "");
    let (_, key, mut redis) = (server.store.redis_keys().into_iter())
        .find(|(key, ..)| key.starts_with(&format!("f:x:{}:p", old.as_str().unwrap())))
        .unwrap();
    let mut rename = |from: &str, to: &str| {
        ::redis::cmd("RENAME")
            .arg(from)
            .arg(to)
            .exec(&mut redis)
            .unwrap()
    };

    rename(&key, "aside");
    assert_eq!(
        server
            .api("DELETE", "/client?id=private-id", &Value::Null)
            .status,
        500
    );
    assert_eq!(
        each(
            &client(&server, "GET", "private-id")["experiments"],
            "/experiment"
        ),
        json!(["x"])
    );
    rename("aside", &key);

    assert_verified(&server);
    client(&server, "DELETE", "private-id");
    assert_eq!(traces(&server.dump(), &["private"]), [""; 0]);
}
