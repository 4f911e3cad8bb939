//! What an operator meets: starting, stopping, metrics, logs and a full disk.

mod commands;
mod logs;

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::backup::run::{run, run_on};
use crate::support::server::totals;
use crate::support::{Backend, Server, Store, eventually, splitmap};

on_every_store!(
    a_signal_stops_the_server_with_every_answer_counted,
    metrics_count_requests_batches_and_drops,
    logs_are_json_without_client_ids_or_secrets,
);

/// What `serve` says when it cannot start.
fn refusal(flags: &[&str]) -> String {
    let ports = [
        ("SPLITMAP_LISTEN", "127.0.0.1:0"),
        ("SPLITMAP_DASHBOARD", "127.0.0.1:0"),
    ];
    let output = splitmap()
        .arg("serve")
        .args(flags)
        .envs(ports)
        .output()
        .unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

fn a_signal_stops_the_server_with_every_answer_counted(backend: Backend) {
    let mut server = Server::start(backend);
    let answered = Mutex::new(BTreeSet::new());
    for (round, signal) in [(1, "TERM"), (2, "INT")] {
        let port = server.tracking.clone();
        std::thread::scope(|scope| {
            for thread in 0..4 {
                let (port, answered) = (&port, &answered);
                scope.spawn(move || {
                    for client in (0..).map(|number| format!("{signal}-{thread}-{number}")) {
                        let path = format!(
                            "/participate?experiment=x&alternatives=a&alternatives=b&client_id={client}"
                        );
                        let Ok(answer) = port.try_send("GET", &path, &[], &[]) else { return };
                        assert_eq!(answer.status, 200);
                        answered.lock().unwrap().insert(client);
                    }
                });
            }
            eventually("the load has run a while", || {
                answered.lock().unwrap().len() >= round * 200
            });
            assert!(server.signal(signal).success());
        });
        server.restart();
        assert_eq!(
            server.report("x", "")["participants"],
            answered.lock().unwrap().len()
        );
    }
}

fn metrics_count_requests_batches_and_drops(backend: Backend) {
    let server = Server::start(backend);
    server.participate("x", "ada", "");
    server.participate("x", "bo", "&user_agent=Googlebot");
    server.try_convert("x", "stranger", "");
    server.try_convert("x", "ada", "&value=lots");
    (0..3).for_each(|_| drop(server.convert("x", "ada", "&event_id=e")));
    for (metric, expected) in [
        (r#"requests_total{route="participate",status="200"}"#, 2.0),
        (r#"requests_total{route="convert",status="400"}"#, 2.0),
        (r#"request_duration_seconds_count{route="convert"}"#, 5.0),
        (r#"dropped_events_total{reason="bot"}"#, 1.0),
        (r#"dropped_events_total{reason="not_participating"}"#, 1.0),
        (r#"dropped_events_total{reason="invalid"}"#, 1.0),
        (r#"dropped_events_total{reason="repeated_event_id"}"#, 2.0),
        ("batch_size_count", 4.0),
    ] {
        assert_eq!(server.metric(metric), expected, "{metric}");
    }
}

fn logs_are_json_without_client_ids_or_secrets(backend: Backend) {
    let variables = [
        ("SPLITMAP_LOG", "splitmap=trace"),
        ("SPLITMAP_TRACKING_TOKEN", "secret-token"),
    ];
    let mut server = Server::with(backend, &["--log-format", "json"], &variables);
    let path = "/participate?experiment=x&alternatives=a&alternatives=b&client_id=secret-client";
    assert_eq!(server.tracking.get(path).status, 403);
    server
        .tracking
        .send(
            "GET",
            path,
            &[("authorization", "Bearer secret-token")],
            &[],
        )
        .ok();
    server.signal("TERM");

    let log = server.log();
    let lines: Vec<Value> = log
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(
        lines.iter().any(|line| line["level"] == "INFO"
            && line["message"].as_str().unwrap().starts_with("stopping"))
    );
    assert!(!log.contains("secret"), "{log}");
}

#[test]
fn a_port_in_use_and_an_unusable_store_are_explained() {
    let server = Server::start(Backend::Embedded);
    let (other, address) = (
        Store::new(Backend::Embedded),
        server.tracking.url.trim_start_matches("http://"),
    );
    let in_use = refusal(&["--store", &other.location, "--listen", address]);
    assert!(
        in_use.contains(&format!("{address} is already in use")) && in_use.contains("--listen"),
        "{in_use}"
    );

    let locked = refusal(&["--store", &server.store.location]);
    assert!(
        locked.contains(&server.store.location) && locked.contains("another process"),
        "{locked}"
    );

    let file = tempfile::NamedTempFile::new().unwrap();
    let below_a_file = file.path().join("data").display().to_string();
    assert!(
        refusal(&["--store", &below_a_file])
            .contains(&format!("cannot open the store in {below_a_file}"))
    );
    assert!(
        refusal(&["--store", &other.location, "--timezone", "Mars/Olympus"])
            .contains("time zone database")
    );
}

/// A limit on the size of files fails writes halfway, as a full disk does.
#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_gives_503_and_loses_nothing_acknowledged() {
    let mut server = Server::on(Arc::new(Store::new(Backend::Embedded)), &[], &[]);
    server.participate("x", "ada", "");
    assert!(
        Command::new("prlimit")
            .args(["--fsize=100000", "--pid", &server.pid().to_string()])
            .status()
            .unwrap()
            .success()
    );

    let mut answers = (0..10_000)
        .map(|_| server.try_convert("x", "ada", "&value=1"))
        .enumerate();
    let (acknowledged, refusal) = answers.find(|(_, answer)| answer.status != 200).unwrap();
    assert_eq!((refusal.status, refusal.header("retry-after")), (503, "1"));
    assert_eq!(server.tracking.get("/_status").status, 503);
    assert!(server.log().contains("disk"), "{}", server.log());

    server.restart();
    assert!(acknowledged > 0);
    assert_eq!(
        totals(&server.report("x", ""), "_default").sum,
        acknowledged as f64
    );
    server.convert("x", "ada", "&value=1");
}

#[test]
fn completions_name_the_commands() {
    let script = splitmap()
        .args(["completions", "bash"])
        .output()
        .unwrap()
        .stdout;
    assert!(String::from_utf8(script).unwrap().contains("analyze"));
}

#[test]
fn a_restore_does_not_take_a_damaged_copy_for_its_own_work() {
    let (server, store) = (Server::start(Backend::Embedded), Store::new(Backend::Redis));
    server.participate("x", "ada", "&datetime=2024-01-01");
    let folder = tempfile::TempDir::new().unwrap();
    let file = folder.path().join("backup").display().to_string();
    run(&["backup", &file, "--url", &server.dashboard.url]).ok();
    run_on(&store, &["restore", &file]).ok();

    let (key, mut redis) = store.reach("f:x:live:p:2024-01-01");
    ::redis::cmd("LSET")
        .arg(key)
        .arg(0)
        .arg("junk")
        .exec(&mut redis)
        .unwrap();
    run_on(&store, &["restore", &file]).fails_with("damaged copy of x");
}
