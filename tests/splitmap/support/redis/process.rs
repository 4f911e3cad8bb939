//! One `redis-server` on loopback.

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use redis::{Client, FromRedisValue, InfoDict};
use tempfile::TempDir;

use crate::support::eventually;

/// Becomes the server, and kills it when standard input closes. That happens however the tests end.
const TETHER: &str =
    r#"exec 3<&0; (read -r _ <&3; kill -9 $$) & exec redis-server redis.conf "$@""#;

pub struct RedisServer {
    /// For the test itself, and never TLS.
    port: u16,
    /// For Splitmap. It speaks TLS if the settings name a certificate.
    pub public_port: u16,
    pub(super) bus_port: u16,
    arguments: &'static [&'static str],
    process: Child,
    pub folder: TempDir,
}

/// Below the range that the system gives to outgoing connections, so that a restart finds it free.
pub fn free_port() -> u16 {
    std::iter::repeat_with(|| rand::random_range(10_000..32_000))
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}

/// `None` if the server gave up, as it does when another has taken its port.
fn launch(folder: &TempDir, arguments: &[&str]) -> Option<Child> {
    let log = folder.path().join("log");
    let mut command = Command::new("sh");
    command
        .args(["-c", TETHER, "sh"])
        .args(arguments)
        .current_dir(folder)
        .stdin(Stdio::piped());
    let output = File::create(&log).unwrap();
    let mut process = command
        .stderr(output.try_clone().unwrap())
        .stdout(output)
        .spawn()
        .unwrap();
    let mut ended = false;
    eventually("Redis is up", || {
        ended = process.try_wait().unwrap().is_some();
        let log = fs::read_to_string(&log).unwrap();
        assert!(
            !ended || log.contains("in use"),
            "the tests need redis-server, which did not start: {log}"
        );
        ended || log.contains("Ready to accept") || log.contains("+monitor")
    });
    (!ended).then_some(process)
}

impl RedisServer {
    /// `settings` are lines of redis.conf.
    pub fn start(settings: &[&str]) -> Self {
        Self::start_in(|_| (), settings)
    }

    /// `prepare` may put files, such as `dump.rdb`, in the server's folder.
    pub fn start_in(prepare: impl Fn(&TempDir), settings: &[&str]) -> Self {
        let settings = settings.join("\n");
        let sentinel = settings.contains("sentinel monitor");
        let arguments: &[&str] = if sentinel { &["--sentinel"] } else { &[] };
        loop {
            let (port, bus_port, folder) = (
                free_port(),
                free_port(),
                TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap(),
            );
            let tls_port = settings.contains("tls-cert-file").then(free_port);
            let mut conf =
                format!("bind 127.0.0.1\nport {port}\ncluster-port {bus_port}\nsave \"\"\n");
            conf.extend(tls_port.map(|port| format!("tls-port {port}\n")));
            fs::write(folder.path().join("redis.conf"), conf + &settings).unwrap();
            prepare(&folder);
            if let Some(process) = launch(&folder, arguments) {
                return Self {
                    port,
                    public_port: tls_port.unwrap_or(port),
                    bus_port,
                    arguments,
                    process,
                    folder,
                };
            }
        }
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.public_port)
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn client(&self) -> Client {
        Client::open(self.url()).unwrap()
    }

    /// Runs a command whose words are separated by spaces.
    #[track_caller]
    pub fn run<T: FromRedisValue>(&self, line: &str) -> T {
        let words: Vec<_> = line.split(' ').collect();
        redis::cmd(words[0])
            .arg(&words[1..])
            .query(&mut self.client().get_connection().unwrap())
            .unwrap()
    }

    pub fn info(&self, field: &str) -> String {
        self.run::<InfoDict>("INFO everything")
            .get(field)
            .unwrap_or_default()
    }

    /// Sends a signal such as `STOP`.
    pub fn signal(&self, signal: &str) {
        let kill = format!("kill -{signal} {}", self.process.id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
    }

    /// `kill -9`, by way of the tether: waiting closes standard input.
    pub fn kill(&mut self) {
        self.process.wait().unwrap();
    }

    /// On the same port, with the files that it left.
    pub fn restart(&mut self) {
        self.kill();
        self.process = launch(&self.folder, self.arguments).expect("the port is still free");
    }
}

impl Drop for RedisServer {
    fn drop(&mut self) {
        self.kill();
    }
}
