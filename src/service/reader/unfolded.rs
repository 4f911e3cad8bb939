//! Journals in memory. Each is bounded, and so is what all readers of a node hold together.

use std::ops::Deref;
use std::sync::Arc;
use std::{slice, vec};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::facts::journal::Event;
use crate::service::journals::MOST_JOURNAL_BYTES;

/// The reader of a journal this short never waits for the readers of long ones.
const SHORT_JOURNAL_BYTES: u64 = 256 << 10;

/// A permit for each byte of journal that readers may hold at once.
pub struct JournalBudget(Arc<Semaphore>);

impl Default for JournalBudget {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MOST_JOURNAL_BYTES as usize)))
    }
}

impl JournalBudget {
    /// Waits for room for a journal of this size, and gives that room with no events in it yet.
    pub async fn reserve(&self, journal_bytes: u64) -> Unfolded {
        let mut share = None;
        if journal_bytes > SHORT_JOURNAL_BYTES {
            let bytes = journal_bytes.min(MOST_JOURNAL_BYTES) as u32;
            share = self.0.clone().acquire_many_owned(bytes).await.ok();
        }
        Unfolded {
            events: Vec::new(),
            _share: share,
        }
    }
}

/// A journal's events, oldest first. Drop them before reading another state, which may wait for them.
#[derive(Default)]
pub struct Unfolded {
    pub(super) events: Vec<Event>,
    _share: Option<OwnedSemaphorePermit>,
}

impl Deref for Unfolded {
    type Target = [Event];

    fn deref(&self) -> &[Event] {
        &self.events
    }
}

impl IntoIterator for Unfolded {
    type Item = Event;
    type IntoIter = vec::IntoIter<Event>;

    fn into_iter(self) -> Self::IntoIter {
        self.events.into_iter()
    }
}

impl<'a> IntoIterator for &'a Unfolded {
    type Item = &'a Event;
    type IntoIter = slice::Iter<'a, Event>;

    fn into_iter(self) -> Self::IntoIter {
        self.events.iter()
    }
}
