//! The links that this node has lately stored. A page sends both ids with every event, and one row for
//! the pair is enough.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;

use crate::model::event::EventTime;
use crate::model::id::DocumentVersion;
use crate::model::person::Login;

const MOST_LINKS: NonZeroUsize = NonZeroUsize::new(100_000).unwrap();
/// Short, since a failover can lose a link that was stored.
const LIFE: Duration = Duration::from_secs(600);

/// The version of the list of names. An erasure changes it, and takes links away.
type Era = Option<DocumentVersion>;

struct Stored {
    at: EventTime,
    era: Era,
    since: Instant,
}

pub struct RecentLinks {
    hasher: RandomState,
    /// By a hash of the two ids, so that no id stays in memory.
    links: Mutex<LruCache<u64, Stored>>,
}

impl Default for RecentLinks {
    fn default() -> Self {
        Self {
            hasher: RandomState::new(),
            links: Mutex::new(LruCache::sparse(MOST_LINKS)),
        }
    }
}

impl RecentLinks {
    /// The time that the link was stored with.
    pub fn time_of(&self, login: &Login, era: Era) -> Option<EventTime> {
        let hash = self.hasher.hash_one(login);
        let mut links = self.links.lock();
        let stored = links.get(&hash)?;
        (stored.era == era && stored.since.elapsed() < LIFE).then_some(stored.at)
    }

    pub fn note(&self, login: &Login, at: EventTime, era: Era) {
        let hash = self.hasher.hash_one(login);
        let since = Instant::now();
        self.links.lock().put(hash, Stored { at, era, since });
    }
}
