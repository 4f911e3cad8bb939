//! Sixpack's YAML file and variables, as settings of `serve`.

use std::io::{BufRead, BufReader};
use std::net::UdpSocket;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::{NamedTempFile, TempDir};

use crate::support::http::Port;
use crate::support::redis::{RedisServer, free_port};
use crate::support::{Backend, Server, splitmap};

const PARTICIPATE: &str = "/participate?experiment=x&alternatives=a&alternatives=b&client_id=ada";

fn yaml(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

fn configured(file: &NamedTempFile, flags: &[&str]) -> Server {
    Server::with(
        Backend::Embedded,
        flags,
        &[("SIXPACK_CONFIG", file.path().to_str().unwrap())],
    )
}

/// `serve` without a flag, on ports that Sixpack's variables give.
struct Bare {
    command: Command,
    ports: [Port; 2],
    process: Option<Child>,
    _folder: TempDir,
}

impl Bare {
    fn new(variables: &[(&str, &str)]) -> Self {
        let (mut command, folder) = (splitmap(), TempDir::new().unwrap());
        command
            .arg("serve")
            .current_dir(&folder)
            .envs(variables.iter().copied());
        let ports = ["SIXPACK_PORT", "SIXPACK_WEB_PORT"].map(|variable| {
            let port = free_port();
            command.env(variable, port.to_string());
            Port::new(&format!("http://127.0.0.1:{port}"))
        });
        Self {
            command,
            ports,
            process: None,
            _folder: folder,
        }
    }

    fn track(mut self) {
        let process = self.process.insert(
            self.command
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        assert_eq!(
            BufReader::new(process.stdout.as_mut().unwrap())
                .lines()
                .take(2)
                .count(),
            2
        );
        self.ports[0].get(PARTICIPATE).ok();
        assert_eq!(
            self.ports[1].get("/experiments/x.json").ok()["total_participants"],
            1
        );
    }

    fn refusal(mut self) -> String {
        let output = self.command.output().unwrap();
        assert!(!output.status.success());
        String::from_utf8(output.stderr).unwrap()
    }
}

impl Drop for Bare {
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }
}

#[test]
fn sixpacks_redis_settings_choose_the_store() {
    let redis = RedisServer::start(&["requirepass p@ss/?%"]);
    let sentinel = RedisServer::start(&[&format!(
        "sentinel monitor main 127.0.0.1 {} 1",
        redis.public_port
    )]);
    let (port, sentinels) = (redis.public_port.to_string(), sentinel.address());
    let common = [
        ("SIXPACK_CONFIG_REDIS_PASSWORD", "p@ss/?%"),
        ("SIXPACK_CONFIG_REDIS_SENTINEL_SERVICE_NAME", "main"),
    ];
    let direct = yaml(&format!(
        "redis_host: 127.0.0.1\nredis_port: {port}\nredis_db: 1\nredis_prefix: ab\n"
    ));
    let watched = yaml(&format!(
        "redis_sentinels:\n  - [127.0.0.1, {}]\nredis_db: 2\n",
        sentinel.public_port
    ));
    let own = format!("redis://:p@ss/%3F%25@{}/4", redis.address());
    let [direct, watched] =
        [&direct, &watched].map(|file| ("SIXPACK_CONFIG", file.path().to_str().unwrap()));
    for (variables, database, key) in [
        (
            &[
                ("SIXPACK_CONFIG_REDIS_HOST", "127.0.0.1"),
                ("SIXPACK_CONFIG_REDIS_PORT", &port),
            ][..],
            15,
            "sxp:e",
        ),
        (&[direct, ("SIXPACK_CONFIG_REDIS_DB", "9")], 1, "ab:e"),
        (&[watched], 2, "sxp:e"),
        (
            &[
                ("SIXPACK_CONFIG_REDIS_SENTINELS", &sentinels),
                ("SIXPACK_CONFIG_REDIS_DB", "3"),
            ],
            3,
            "sxp:e",
        ),
        (
            &[direct, ("SPLITMAP_STORE", &own), ("SPLITMAP_PREFIX", "own")],
            4,
            "own:e",
        ),
    ] {
        Bare::new(&[&common, variables].concat()).track();
        let mut pipeline = redis::pipe();
        pipeline
            .cmd("AUTH")
            .arg("p@ss/?%")
            .cmd("SELECT")
            .arg(database)
            .cmd("SMEMBERS")
            .arg(key);
        let ((), (), names): ((), (), Vec<String>) = pipeline
            .query(&mut redis.client().get_connection().unwrap())
            .unwrap();
        assert_eq!(names, ["x"], "{variables:?}");
    }
}

#[test]
fn the_file_sets_robots_ignored_addresses_and_cors_unless_a_flag_does() {
    // As a Windows editor saves it, with settings that only Sixpack has.
    let file = yaml(
        "\u{feff}enabled: yes\r\nasset_path: gen\r\nredis_password:\r\nrobot_regex: $^|trivial|java\r\n\
         ignored_ip_addresses: [203.0.113.9, 198.51.100.1]\r\ncors_origin: https://a.example|https://*.b.example\r\n\
         cors_headers: X-Ours\r\ncors_credentials: false\r\ncors_methods: GET\r\ncors_expose_headers: X-Theirs\r\n",
    );
    let tracked = |server: &Server| {
        [
            "&user_agent=Java/17",
            "&ip_address=198.51.100.1",
            "&user_agent=Googlebot",
        ]
        .map(|more| {
            server.tracking.get(&format!("{PARTICIPATE}{more}")).ok()["participating"] == true
        })
    };
    let cors = |server: &Server, origin| {
        let answer = server
            .tracking
            .send("GET", "/_status", &[("origin", origin)], &[]);
        [
            "allow-origin",
            "allow-headers",
            "allow-credentials",
            "allow-methods",
            "expose-headers",
        ]
        .map(|name| answer.header(&format!("access-control-{name}")).to_owned())
    };

    let server = configured(&file, &[]);
    assert_eq!(tracked(&server), [false, false, true]);
    assert_eq!(
        cors(&server, "https://www.b.example"),
        [
            "https://www.b.example",
            "X-Ours",
            "false",
            "GET",
            "X-Theirs"
        ]
    );
    assert_eq!(cors(&server, "https://c.example")[0], "");

    let flags = [
        "--robot-regex",
        "googlebot",
        "--ignore-ip",
        "192.0.2.0/24",
        "--cors-origin",
        "https://c.example",
    ];
    let server = configured(&file, &flags);
    assert_eq!(tracked(&server), [true, true, false]);
    assert_eq!(cors(&server, "https://c.example")[0], "https://c.example");
}

#[test]
fn a_disabled_service_serves_control_and_records_nothing() {
    let from_variable = Server::with(
        Backend::Embedded,
        &[],
        &[("SIXPACK_CONFIG_ENABLED", "False")],
    );
    for server in [configured(&yaml("enabled: no"), &[]), from_variable] {
        for client in 0..10 {
            assert_eq!(server.participate("x", &client.to_string(), ""), "a");
        }
        let listed = server.dashboard.get("/experiments.json").ok();
        assert!(
            listed["experiments"]
                .as_array()
                .unwrap()
                .iter()
                .all(|x| x["total_participants"] == 0)
        );
    }
}

#[test]
fn statsd_gets_sixpacks_names() {
    let collector = UdpSocket::bind("127.0.0.1:0").unwrap();
    collector
        .set_read_timeout(Some(Duration::from_secs(90)))
        .unwrap();
    let url = format!(
        "udp://localhost:{}/ab/live",
        collector.local_addr().unwrap().port()
    );
    let server = Server::with(
        Backend::Embedded,
        &[],
        &[("SIXPACK_METRICS", "true"), ("STATSD_URL", &url)],
    );
    server.participate("x", "ada", "");
    server.try_convert("x", "stranger", "");
    server.tracking.get("/_status");

    let (mut metrics, mut packet) = (Vec::new(), [0; 2048]);
    while metrics.len() < 9 {
        let length = collector.recv(&mut packet).unwrap();
        metrics.extend(
            str::from_utf8(&packet[..length])
                .unwrap()
                .lines()
                .map(|line| {
                    let (name, value) = line.split_once(':').unwrap();
                    if value.ends_with("|ms") {
                        format!("{name} in ms")
                    } else {
                        line.into()
                    }
                }),
        );
    }
    let expected =
        [("participate", 200), ("convert", 400), ("status", 200)].map(|(route, status)| {
            [
                format!("ab.live.{route}.count:1|c"),
                format!("ab.live.{route}.response_time in ms"),
                format!("ab.live.response_code.{status}:1|c"),
            ]
        });
    assert_eq!(metrics, expected.concat());
}

#[test]
fn an_unusable_setting_is_named() {
    for (text, cause) in [
        ("redis_port: many", "redis_port (SIXPACK_CONFIG_REDIS_PORT)"),
        (
            "redis_sentinels: [[127.0.0.1, 1]]",
            "needs redis_sentinel_service_name",
        ),
        (
            "ignored_ip_addresses: [nowhere]",
            "nowhere is not an IP address",
        ),
        ("robot_regex: (", "robot_regex"),
        (
            "redis_password:s3cret",
            "write each setting as `name: value`",
        ),
        ("a: 1\n  b: 2", "line 2"),
    ] {
        let file = yaml(text);
        let message = Bare::new(&[("SIXPACK_CONFIG", file.path().to_str().unwrap())]).refusal();
        assert!(
            message.contains(cause) && !message.contains("s3cret"),
            "{message}"
        );
    }
    assert!(
        Bare::new(&[("SIXPACK_CONFIG", "missing.yml")])
            .refusal()
            .contains("cannot read missing.yml")
    );
}

#[test]
fn the_variables_that_kubernetes_sets_for_services_are_not_settings() {
    let mut variables = Vec::new();
    for service in [
        "SIXPACK",
        "SIXPACK_WEB",
        "SIXPACK_CONFIG_REDIS",
        "SPLITMAP",
        "SPLITMAP_DASHBOARD",
        "SPLITMAP_STORE",
    ] {
        for (suffix, value) in [
            ("PORT", "tcp://127.0.0.1:5000"),
            ("PORT_5000_TCP", "tcp://127.0.0.1:5000"),
            ("SERVICE_HOST", "127.0.0.1"),
            ("SERVICE_PORT", "5000"),
        ] {
            variables.push((format!("{service}_{suffix}"), value));
        }
    }
    let variables: Vec<_> = variables
        .iter()
        .map(|(name, value)| (name.as_str(), *value))
        .collect();
    Server::with(Backend::Embedded, &[], &variables)
        .tracking
        .get(PARTICIPATE)
        .ok();
}
