//! Whatever callers send or hold open, the server stays within its memory and its descriptors.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::http::Port;
use crate::support::server::totals;
use crate::support::{Backend, MEMORY_CAP, Server, eventually, in_parallel};

on_every_store!(held_connections_take_neither_the_stores_files_nor_everyone_elses_turn);

/// Only keeps a failing test from hanging.
const TIMEOUT: Duration = Duration::from_secs(90);

fn capped() -> Server {
    Server::with(Backend::Embedded, &[], &MEMORY_CAP)
}

fn connect(port: &Port) -> TcpStream {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let address = port.url.trim_start_matches("http://").parse().unwrap();
    let stream = TcpStream::connect_timeout(&address, TIMEOUT).unwrap();
    stream.set_read_timeout(Some(TIMEOUT)).unwrap();
    stream.set_write_timeout(Some(TIMEOUT)).unwrap();
    stream
}

fn begin_post(port: &Port, path: &str, framing: &str) -> TcpStream {
    let mut stream = connect(port);
    write!(
        stream,
        "POST {path} HTTP/1.1\r\nHost: localhost\r\n{framing}\r\n\r\n"
    )
    .unwrap();
    stream
}

/// Asks for `/_status`, and reads the answer to the end of its JSON.
fn ask_status(stream: &mut TcpStream) -> String {
    stream
        .write_all(b"GET /_status HTTP/1.1\r\nHost: localhost\r\n\r\n")
        .unwrap();
    let mut answer = Vec::new();
    while !answer.ends_with(b"}") {
        let mut byte = [0];
        stream.read_exact(&mut byte).unwrap();
        answer.push(byte[0]);
    }
    String::from_utf8(answer).unwrap()
}

/// The largest batch of new clients, which is too large to pass for a small body.
fn track_a_thousand(server: &Server, stem: &str) {
    let join = |number| {
        let client = format!("{stem}{number}");
        json!({"type": "participate", "experiment": "x", "client_id": client, "alternatives": ["a", "b"]})
    };
    let events = Value::from_iter((0..1000).map(join));
    server
        .tracking
        .send("POST", "/events", &[], events.to_string().as_bytes())
        .ok();
}

/// Sends all but the last byte of each body.
fn hold_unfinished_bodies(port: &Port, path: &str, count: usize, bytes: usize) -> Vec<TcpStream> {
    let almost = vec![b' '; bytes - 1];
    in_parallel(8, &vec![(); count], |()| {
        let mut stream = begin_post(port, path, &format!("Content-Length: {bytes}"));
        // The server may refuse it halfway.
        drop(stream.write_all(&almost));
        stream
    })
}

/// How many of them have been answered with 503.
fn count_refused(streams: &[TcpStream]) -> usize {
    let is_refused = |stream: &&TcpStream| {
        let mut start = [0; 12];
        stream.set_nonblocking(true).unwrap();
        stream.peek(&mut start).is_ok() && start == *b"HTTP/1.1 503"
    };
    streams.iter().filter(is_refused).count()
}

#[test]
fn unfinished_bodies_hold_64_mib_in_all_and_do_not_keep_out_a_batch() {
    let server = capped();

    let held = hold_unfinished_bodies(&server.tracking, "/events", 300, 4 << 20);

    eventually("all but 16 are refused", || {
        count_refused(&held) >= 300 - 16
    });
    track_a_thousand(&server, "c");
    assert_eq!(server.report("x", "")["participants"], 1000);
}

#[test]
fn so_do_those_on_the_dashboard_port_where_an_upload_may_be_larger() {
    let server = capped();

    let held = hold_unfinished_bodies(&server.dashboard, "/api/v1/experiments", 200, 1 << 20);

    eventually("all but 64 are refused", || {
        count_refused(&held) >= 200 - 64
    });
    drop(held);
    let note = "x".repeat(512 << 10);
    let rows: String = (0..130)
        .map(|user| format!("u{user},{},{note}\n", ["a", "b"][user % 2]))
        .collect();
    let path = "/api/v1/experiments/x/deliveries?chunk=all&client=user&alternative=arm&control=a";
    server
        .dashboard
        .send(
            "POST",
            path,
            &[],
            format!("user,arm,note\n{rows}").as_bytes(),
        )
        .ok();
    assert_eq!(server.report("x", "")["participants"], 130);
}

#[test]
fn a_form_is_refused_for_endless_rows_or_filler_but_not_for_a_large_file() {
    let server = capped();
    let rows = server
        .dashboard
        .post_form("/new", &"kpi=a&".repeat(100_000));
    assert!(
        rows.status == 400 && rows.text().contains("at most 4000 parameters"),
        "{}",
        rows.status
    );

    let multipart = "multipart/form-data; boundary=edge";
    let framing = format!("Content-Type: {multipart}\r\nContent-Length: 5000000000");
    let mut endless = begin_post(&server.dashboard, "/new/upload", &framing);
    drop(endless.write_all(&vec![b'x'; 2 << 20]));
    let mut start = [0; 12];
    endless.read_exact(&mut start).unwrap();
    assert_eq!(&start, b"HTTP/1.1 400");

    let note = "x".repeat(100_000);
    let file = format!(
        "user,arm,note\n{}",
        format!("ada,control,{note}\nbo,b,{note}\n").repeat(40)
    );
    let fields = [
        ("experiment", "x"),
        ("chunk", "all"),
        ("client", "user"),
        ("alternative", "arm"),
        ("file", &file),
    ];
    let part = |(name, value)| {
        format!("--edge\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n")
    };
    let body = fields.map(part).concat() + "--edge--\r\n";
    server.dashboard.send(
        "POST",
        "/new/upload",
        &[("content-type", multipart)],
        body.as_bytes(),
    );
    assert_eq!(server.report("x", "")["participants"], 2);
}

#[test]
fn a_chunked_post_without_a_body_is_answered_and_closed() {
    let server = capped();
    let cases = [
        (&server.tracking, "/events", 408),
        (&server.tracking, "/participate", 400),
        (&server.tracking, "/unknown", 404),
        (&server.dashboard, "/api/v1/experiments", 408),
        (&server.dashboard, "/api/v1/unknown", 404),
    ];

    let streams = cases.map(|(port, path, _)| begin_post(port, path, "Transfer-Encoding: chunked"));

    for (mut stream, (_, path, status)) in streams.into_iter().zip(cases) {
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        assert!(
            answer.starts_with(&format!("HTTP/1.1 {status}")),
            "{path}: {answer}"
        );
    }
}

#[test]
fn a_long_list_or_map_is_refused_before_it_is_read() {
    let server = capped();
    let list = format!("[{}1]", "1,".repeat(2_000_000));
    let entries: String = (0..300_000)
        .map(|number| format!(r#""{number}":1,"#))
        .collect();
    let map = format!(r#"{{{entries}"a":1}}"#);
    let event = |field: &str, value: &str| {
        format!(
            r#"{{"type": "participate", "experiment": "x", "client_id": "ada", "{field}": {value}}}"#
        )
    };
    let post = |path, body: String| server.tracking.send("POST", path, &[], body.as_bytes());

    for (parameter, event) in [
        ("weights", event("weights", &list)),
        ("alternatives", event("alternatives", &list)),
        ("attr", event("attr", &map)),
        ("pre", event("pre", &map)),
        ("event", map.clone()),
    ] {
        let result = &post("/events", format!("[{event}]")).ok()["results"][0];
        assert_eq!(
            [&result["parameter"], &result["detail"]],
            [parameter, "must have at most 128 entries"]
        );
    }
    assert_eq!(post("/events", list).status, 413);
    let flags = post(
        "/ofrep/v1/evaluate/flags",
        format!(r#"{{"context": {map}}}"#),
    );
    assert_eq!(
        flags.json()["errorDetails"],
        "the context must have at most 1000 fields"
    );
    for (port, path) in [
        (&server.tracking, "/participate"),
        (&server.dashboard, "/api/v1/experiments"),
    ] {
        let answer = port.get(&format!("{path}?{}", "a&".repeat(20_000)));
        assert!(
            answer.status == 400 && answer.text().contains("at most 4000 parameters"),
            "{path}"
        );
    }
}

fn held_connections_take_neither_the_stores_files_nor_everyone_elses_turn(backend: Backend) {
    let server = Server::with(backend, &[], &[("ULIMIT", "-n 1024")]);
    let descriptors = || {
        std::fs::read_dir(format!("/proc/{}/fd", server.pid()))
            .unwrap()
            .count()
    };
    let at_rest = descriptors();
    // Some never speak, some stop inside a body, and the rest are idle after an answer.
    let hold = |port, path, number: usize| match number % 3 {
        0 => connect(port),
        1 => begin_post(port, path, "Content-Length: 9"),
        _ => {
            let mut stream = connect(port);
            stream
                .write_all(b"GET /_status HTTP/1.1\r\nHost: localhost\r\n\r\n")
                .unwrap();
            stream
        }
    };
    let mut held: Vec<_> = (0..1100)
        .map(|number| hold(&server.tracking, "/events", number))
        .collect();
    held.extend((0..150).map(|number| hold(&server.dashboard, "/api/v1/experiments", number)));

    // These wait behind all the others to be accepted.
    for port in [&server.tracking, &server.dashboard] {
        assert!(ask_status(&mut connect(port)).starts_with("HTTP/1.1 200"));
    }
    // The first never spoke, and was closed to make room: had it timed out, it would have got a 408.
    assert_eq!(held[0].read(&mut [0]).unwrap(), 0);
    assert!(descriptors() <= 1024 - 256, "{}", descriptors());
    track_a_thousand(&server, "during");
    server.wait_for_fold();

    drop(held);
    eventually("their descriptors are free", || {
        descriptors() < at_rest + 50
    });
    track_a_thousand(&server, "after");
    assert_eq!(
        totals(&server.report("x", ""), "_default").participants,
        2000
    );
}

#[test]
fn the_limit_on_open_files_is_raised_as_far_as_it_may_be() {
    let server = Server::with(Backend::Embedded, &[], &[("ULIMIT", "-Sn 256")]);

    let limits = std::fs::read_to_string(format!("/proc/{}/limits", server.pid())).unwrap();

    let line = limits
        .lines()
        .find_map(|line| line.strip_prefix("Max open files"))
        .unwrap();
    let soft_and_hard: Vec<_> = line.split_whitespace().collect();
    assert_eq!(soft_and_hard[0], soft_and_hard[1]);
}

#[test]
fn an_idle_connection_outlasts_five_seconds_whether_or_not_it_has_been_used() {
    let server = Server::start(Backend::Embedded);
    let ports = [&server.tracking, &server.dashboard];
    let (mut used, unused) = (ports.map(connect), ports.map(connect));
    for stream in &mut used {
        ask_status(stream);
    }

    std::thread::sleep(Duration::from_secs(7));

    for mut stream in used.into_iter().chain(unused) {
        assert!(ask_status(&mut stream).starts_with("HTTP/1.1 200"));
    }
}

#[test]
fn a_burst_of_connections_waits_to_be_accepted() {
    let server = Server::start(Backend::Embedded);
    let signal = |name: &str| {
        let script = format!("kill -{name} {}", server.pid());
        assert!(
            Command::new("sh")
                .args(["-c", &script])
                .status()
                .unwrap()
                .success()
        );
    };

    signal("STOP");
    let mut waiting: Vec<_> = (0..500).map(|_| connect(&server.tracking)).collect();
    signal("CONT");

    assert!(ask_status(waiting.last_mut().unwrap()).starts_with("HTTP/1.1 200"));
}
