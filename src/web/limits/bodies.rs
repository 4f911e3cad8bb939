//! Caps the bytes that a port's request bodies hold together, by refusing the largest unfinished one.
//!
//! Refusing the newest instead would let a few large bodies that never end keep out all others.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

pub const TOTAL_BYTES: usize = 64 << 20;
/// A body up to this size is never refused. The cap on connections bounds what those hold.
const SMALL_BYTES: usize = 16 << 10;

pub struct Bodies {
    /// The most that a handler on this port holds. A longer body is refused, or goes to a file.
    largest: usize,
    next_id: AtomicU64,
    held: Mutex<HashMap<u64, Held>>,
}

struct Held {
    bytes: usize,
    finished: bool,
    refusal: Arc<Notify>,
}

/// One body's part of the total, until it is dropped.
pub struct Share {
    bodies: Arc<Bodies>,
    id: u64,
    received: Cell<usize>,
    refusal: Arc<Notify>,
}

impl Bodies {
    pub fn new(largest: usize) -> Arc<Self> {
        Arc::new(Self {
            largest,
            next_id: AtomicU64::new(0),
            held: Mutex::default(),
        })
    }

    pub fn share(self: &Arc<Self>) -> Share {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        Share {
            bodies: self.clone(),
            id,
            received: Cell::new(0),
            refusal: Arc::default(),
        }
    }
}

impl Share {
    pub fn add(&self, bytes: usize) {
        self.received.set(self.received.get().saturating_add(bytes));
        if self.is_small() {
            return;
        }
        let mut held = self.bodies.held.lock();
        if self.received.get() > self.bodies.largest {
            held.remove(&self.id);
            return;
        }
        held.insert(
            self.id,
            Held {
                bytes: self.received.get(),
                finished: false,
                refusal: self.refusal.clone(),
            },
        );
        while held.values().map(|body| body.bytes).sum::<usize>() > TOTAL_BYTES {
            let unfinished = held.iter().filter(|(_, body)| !body.finished);
            let Some((&id, largest)) = unfinished.max_by_key(|(_, body)| body.bytes) else {
                break;
            };
            largest.refusal.notify_one();
            held.remove(&id);
        }
    }

    /// The body has all arrived. It still counts, but is no longer refused.
    pub fn finish(&self) {
        if !self.is_small()
            && let Some(body) = self.bodies.held.lock().get_mut(&self.id)
        {
            body.finished = true;
        }
    }

    /// Ends once this body has to make room.
    pub async fn refused(&self) {
        self.refusal.notified().await;
    }

    fn is_small(&self) -> bool {
        self.received.get() <= SMALL_BYTES
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if !self.is_small() {
            self.bodies.held.lock().remove(&self.id);
        }
    }
}
