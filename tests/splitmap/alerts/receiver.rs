//! A receiver of webhooks on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use crate::support::eventually;

#[derive(Debug, Clone)]
pub struct Attempt {
    pub id: String,
    pub body: Value,
    pub status: u16,
}

type Rule = Box<dyn Fn(&Value) -> u16 + Send>;

#[derive(Clone)]
pub struct Receiver {
    pub url: String,
    rule: Arc<Mutex<Rule>>,
    attempts: Arc<Mutex<Vec<Attempt>>>,
}

impl Receiver {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let receiver = Self {
            url: format!("http://{}/hooks/s3cret", listener.local_addr().unwrap()),
            rule: Arc::new(Mutex::new(Box::new(|_| 200))),
            attempts: Arc::default(),
        };
        let own = receiver.clone();
        std::thread::spawn(move || {
            for connection in listener.incoming() {
                own.serve(connection.unwrap());
            }
        });
        receiver
    }

    /// `None` if the sender went away.
    fn serve(&self, connection: TcpStream) -> Option<()> {
        let mut reader = BufReader::new(connection);
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
        let mut body = vec![0; header("content-length: ")?.parse().unwrap()];
        reader.read_exact(&mut body).ok()?;
        let body = serde_json::from_slice(&body).unwrap();
        let status = (self.rule.lock())(&body);
        let id = header("webhook-id: ").unwrap().into();
        self.attempts.lock().push(Attempt { id, body, status });
        let answer =
            format!("HTTP/1.1 {status} \r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
        reader.get_mut().write_all(answer.as_bytes()).ok()
    }

    /// Sets the status for each body from now on.
    pub fn answer(&self, rule: impl Fn(&Value) -> u16 + Send + 'static) {
        *self.rule.lock() = Box::new(rule);
    }

    pub fn attempts(&self) -> Vec<Attempt> {
        self.attempts.lock().clone()
    }

    /// The bodies of this type that it has taken, each id once.
    pub fn taken(&self, kind: &str) -> Vec<Value> {
        let mut ids = std::collections::HashSet::new();
        let mut attempts = self.attempts();
        attempts.retain(|attempt| {
            attempt.status == 200 && attempt.body["type"] == kind && ids.insert(attempt.id.clone())
        });
        attempts.into_iter().map(|attempt| attempt.body).collect()
    }

    #[track_caller]
    pub fn wait_for(&self, count: usize, kind: &str) -> Vec<Value> {
        eventually(&format!("{count} of {kind} have come"), || {
            self.taken(kind).len() >= count
        });
        self.taken(kind)
    }
}
