//! Caps a port's connections, by closing those that have kept it waiting longest.
//!
//! A cap alone would let whoever holds idle connections lock everyone else out until they time out.

use std::any::Any;
use std::net::Shutdown;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use actix_web::HttpRequest;
use actix_web::dev::Extensions;
use actix_web::rt::net::TcpStream;
use foldhash::HashMap;
use parking_lot::Mutex;
use socket2::{SockRef, Socket};
use tokio::sync::Notify;

/// A connection that has waited less than this is probably about to send its request, or to get its answer.
const GRACE: Duration = Duration::from_millis(250);
const PAUSE_BETWEEN_SWEEPS: Duration = Duration::from_millis(10);

pub struct Connections {
    most: usize,
    open: Mutex<HashMap<u64, Arc<Connection>>>,
    next_id: AtomicU64,
    crowded: AtomicBool,
    became_crowded: Notify,
}

pub struct Connection {
    /// A second descriptor for the socket, since the HTTP server owns the first.
    socket: Socket,
    state: Mutex<State>,
}

#[derive(Clone, Copy)]
enum State {
    /// For a request, for more of its body, or for the peer to take an answer.
    WaitingSince(Instant),
    Working,
    Closed,
}

/// The HTTP server keeps this with a connection, and drops it when that ends.
struct Registration {
    connections: Arc<Connections>,
    id: u64,
    connection: Arc<Connection>,
}

impl Connections {
    pub fn start(most: usize) -> Arc<Self> {
        let connections = Arc::new(Self {
            most,
            open: Mutex::default(),
            next_id: AtomicU64::new(0),
            crowded: AtomicBool::new(false),
            became_crowded: Notify::new(),
        });
        tokio::spawn(connections.clone().keep_making_room());
        connections
    }

    /// Where a thread stops accepting. Together the threads take an eighth more than the cap, so that a
    /// newcomer gets in before anyone is closed for them.
    pub fn most_for_a_thread(&self, threads: usize) -> usize {
        (self.most + self.most / 8) / threads + 1
    }

    pub fn is_crowded(&self) -> bool {
        self.crowded.load(Ordering::Relaxed)
    }

    pub fn register(self: &Arc<Self>, stream: &dyn Any, data: &mut Extensions) {
        let stream = stream
            .downcast_ref::<TcpStream>()
            .expect("both ports speak plain TCP");
        // Without a registration, the connection's requests are refused.
        let Ok(socket) = SockRef::from(stream).try_clone() else {
            return;
        };
        let connection = Arc::new(Connection {
            socket,
            state: State::WaitingSince(Instant::now()).into(),
        });
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let mut open = self.open.lock();
        open.insert(id, connection.clone());
        if open.len() > self.most {
            self.crowded.store(true, Ordering::Relaxed);
            self.became_crowded.notify_one();
        }
        data.insert(Registration {
            connections: self.clone(),
            id,
            connection,
        });
    }

    async fn keep_making_room(self: Arc<Self>) {
        loop {
            self.became_crowded.notified().await;
            while self.is_crowded() {
                self.close_longest_waiting();
                tokio::time::sleep(PAUSE_BETWEEN_SWEEPS).await;
            }
        }
    }

    fn close_longest_waiting(&self) {
        let mut open = self.open.lock();
        let mut waiting = Vec::new();
        for (&id, connection) in open.iter() {
            if let State::WaitingSince(since) = *connection.state.lock() {
                waiting.push((since, id));
            }
        }
        waiting.sort_unstable();
        for (_, id) in waiting {
            if open.len() <= self.most {
                break;
            }
            if open[&id].close_if_idle() {
                open.remove(&id);
            }
        }
        self.crowded
            .store(open.len() > self.most, Ordering::Relaxed);
    }
}

impl Connection {
    pub fn of(request: &HttpRequest) -> Option<Arc<Self>> {
        request
            .conn_data::<Registration>()
            .map(|registration| registration.connection.clone())
    }

    /// Keeps it from being closed. Gives false if it is closed already, so that no answer could be sent.
    pub fn start_working(&self) -> bool {
        let mut state = self.state.lock();
        if matches!(*state, State::Closed) {
            return false;
        }
        *state = State::Working;
        true
    }

    pub fn start_waiting(&self) {
        let mut state = self.state.lock();
        if matches!(*state, State::Working) {
            *state = State::WaitingSince(Instant::now());
        }
    }

    fn close_if_idle(&self) -> bool {
        let mut state = self.state.lock();
        let is_idle = matches!(*state, State::WaitingSince(since) if since.elapsed() >= GRACE);
        if is_idle {
            *state = State::Closed;
            // It fails only if the peer is gone already.
            drop(self.socket.shutdown(Shutdown::Both));
        }
        is_idle
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.connections.open.lock().remove(&self.id);
    }
}
