//! A relay between a node and its Redis, which fails a chosen commit.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use super::RedisServer;

/// Goes to Redis in place of a commit, so that the node gets an error and the replies stay in order.
const UNKNOWN_COMMAND: &[u8] = b"*1\r\n$15\r\nplanned-failure\r\n";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Failure {
    /// The commit does not run. Later ones do.
    NotApplied,
    /// The commit runs, but the node is told that it failed. Later ones run too.
    AnswerLost,
    /// Neither the commit nor any later one runs, as when the node dies.
    NodeDies,
}

struct Plan {
    /// The number of the commit, from 1, and what happens to it.
    failure: Option<(usize, Failure)>,
    commits_seen: usize,
    /// Runs the commits whose answer is lost.
    redis: redis::Connection,
}

pub struct Saboteur {
    pub url: String,
    plan: Arc<Mutex<Plan>>,
}

impl Saboteur {
    pub fn before(redis: &RedisServer) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("redis://{}", listener.local_addr().unwrap());
        let plan = Plan {
            failure: None,
            commits_seen: 0,
            redis: redis.client().get_connection().unwrap(),
        };
        let saboteur = Self {
            url,
            plan: Arc::new(Mutex::new(plan)),
        };
        let plan = saboteur.plan.clone();
        let address = redis.address();
        thread::spawn(move || {
            for node in listener.incoming().map_while(Result::ok) {
                let Ok(redis) = TcpStream::connect(&address) else {
                    return;
                };
                let plan = plan.clone();
                thread::spawn(move || relay(&node, &redis, &plan));
            }
        });
        saboteur
    }

    /// Does `work` under this failure, and gives its result and how many commits it sent.
    pub fn during<T>(
        &self,
        failure: Option<(usize, Failure)>,
        work: impl FnOnce() -> T,
    ) -> (T, usize) {
        let mut plan = self.plan.lock().unwrap();
        plan.failure = failure;
        plan.commits_seen = 0;
        drop(plan);
        let result = work();
        let mut plan = self.plan.lock().unwrap();
        plan.failure = None;
        (result, plan.commits_seen)
    }
}

impl Plan {
    /// What Redis gets for this command.
    fn replace<'a>(&mut self, command: &'a [u8]) -> &'a [u8] {
        // Of the scripts, only the one that commits is given the list of recent commits.
        let holds = |text: &[u8]| command.windows(text.len()).any(|window| window == text);
        if !holds(b"\r\nEVALSHA\r\n") || !holds(b":commits\r\n") {
            return command;
        }
        self.commits_seen += 1;
        match self.failure {
            Some((at, Failure::NotApplied)) if self.commits_seen == at => UNKNOWN_COMMAND,
            Some((at, Failure::NodeDies)) if self.commits_seen >= at => UNKNOWN_COMMAND,
            Some((at, Failure::AnswerLost)) if self.commits_seen == at => {
                self.redis.send_packed_command(command).unwrap();
                self.redis.recv_response().unwrap().extract_error().unwrap();
                UNKNOWN_COMMAND
            }
            _ => command,
        }
    }
}

fn relay(mut node: &TcpStream, mut redis: &TcpStream, plan: &Mutex<Plan>) {
    node.set_nodelay(true).unwrap();
    redis.set_nodelay(true).unwrap();
    thread::scope(|scope| {
        scope.spawn(move || io::copy(&mut redis, &mut node));
        let mut commands = BufReader::new(node);
        while let Some(command) = read_command(&mut commands) {
            let command = plan.lock().unwrap().replace(&command);
            if redis.write_all(command).is_err() {
                break;
            }
        }
        drop(redis.shutdown(Shutdown::Both));
    });
}

/// The bytes of one command: `*COUNT`, then `$LENGTH` and the bytes of each word, each on a line.
fn read_command(stream: &mut impl BufRead) -> Option<Vec<u8>> {
    let mut command = Vec::new();
    for _ in 0..read_number(stream, &mut command)? {
        let length = read_number(stream, &mut command)?;
        stream.take(length + 2).read_to_end(&mut command).ok()?;
    }
    Some(command)
}

fn read_number(stream: &mut impl BufRead, command: &mut Vec<u8>) -> Option<u64> {
    let mut line = String::new();
    stream.read_line(&mut line).ok()?;
    command.extend(line.as_bytes());
    line.get(1..)?.trim_end().parse().ok()
}
