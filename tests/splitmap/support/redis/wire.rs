//! A TCP relay between a node and its Redis, which can break at a chosen command.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use super::RedisServer;
use crate::support::eventually;

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// Redis gets the command up to the text, and no more.
    HalfSent,
    /// Redis runs the command, and the node goes on waiting for the reply.
    ReplyHeld,
    /// Redis runs the command, and the connection closes in place of the reply.
    ReplyLost,
    /// A small commit is acknowledged and never runs, like one that a failover loses.
    WriteLost,
}

type Trap = Mutex<Option<(&'static str, Fault)>>;

pub struct Wire {
    pub url: String,
    trap: Arc<Trap>,
    unanswered: Arc<Mutex<Vec<u8>>>,
}

impl Wire {
    pub fn to(redis: &RedisServer) -> Self {
        let (listener, address) = (TcpListener::bind("127.0.0.1:0").unwrap(), redis.address());
        let wire = Self {
            url: format!("redis://{}", listener.local_addr().unwrap()),
            trap: Arc::default(),
            unanswered: Arc::default(),
        };
        let trap = wire.trap.clone();
        let unanswered = wire.unanswered.clone();
        thread::spawn(move || {
            for node in listener.incoming().map_while(Result::ok) {
                let Ok(redis) = TcpStream::connect(&address) else {
                    return;
                };
                let trap = trap.clone();
                let unanswered = unanswered.clone();
                thread::spawn(move || relay(&node, &redis, &trap, &unanswered));
            }
        });
        wire
    }

    /// The fault strikes once, at the next command that holds this text.
    pub fn set(&self, text: &'static str, fault: Fault) {
        *self.trap.lock().unwrap() = Some((text, fault));
    }

    /// What the node has sent on a connection since it last got a reply there, once a fault has struck.
    pub fn unanswered(&self) -> String {
        String::from_utf8_lossy(&self.unanswered.lock().unwrap()).into()
    }

    pub fn wait_for_fault(&self) {
        eventually("the fault has struck", || {
            self.trap.lock().unwrap().is_none()
        });
    }
}

fn each_chunk(mut stream: &TcpStream, mut visit: impl FnMut(&[u8]) -> io::Result<()>) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = stream.read(&mut buffer)
        && visit(&buffer[..length]).is_ok()
    {}
}

fn relay(mut node: &TcpStream, mut redis: &TcpStream, trap: &Trap, unanswered: &Mutex<Vec<u8>>) {
    let (mute, hang_up) = (&AtomicBool::new(false), &AtomicBool::new(false));
    [node, redis]
        .iter()
        .for_each(|stream| stream.set_nodelay(true).unwrap());
    thread::scope(|scope| {
        scope.spawn(move || {
            each_chunk(redis, |reply| {
                if hang_up.load(SeqCst) {
                    // This may answer an earlier command, so give the chosen one time to arrive whole.
                    thread::sleep(Duration::from_millis(20));
                    return node.shutdown(Shutdown::Both);
                }
                if mute.load(SeqCst) {
                    Ok(())
                } else {
                    node.write_all(reply)
                }
            });
        });
        let mut cut = false;
        each_chunk(node, |request| {
            if cut {
                return Ok(());
            }
            let find = |text: &str| {
                request
                    .windows(text.len())
                    .position(|window| window == text.as_bytes())
            };
            let mut end = request.len();
            if let Some((text, fault)) = trap
                .lock()
                .unwrap()
                .take_if(|(text, _)| find(text).is_some())
            {
                if fault == Fault::WriteLost {
                    return { node }.write_all(b":1\r\n");
                }
                mute.store(true, SeqCst);
                hang_up.store(fault == Fault::ReplyLost, SeqCst);
                cut = fault == Fault::HalfSent;
                end = find(text).filter(|_| cut).unwrap_or(end);
            }
            if mute.load(SeqCst) {
                unanswered.lock().unwrap().extend(request);
            }
            redis.write_all(&request[..end])
        });
        drop(redis.shutdown(Shutdown::Write));
    });
}
