//! The event log: tracked events and links, which name no experiment.
//!
//! It takes no lease. Every change of a stream is one commit under the stream's version, which leaves
//! the stream whole, so work that is cut short leaves nothing to recover.

mod blocks;
mod change;
mod check;
mod copy;
mod erase;
mod fold;
mod folded;
mod following;
mod names;
mod recent;
mod rows;
mod secret;
mod state;
mod upkeep;
mod writer;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use self::copy::{Run, StreamCopy};
use self::folded::Folded;
pub use self::following::Cursor;
use self::names::Names;
use self::rows::RowCache;
pub use self::rows::Rows;
use self::secret::Secret;
pub use self::state::LogState;
use self::state::StreamState;
use self::writer::{Shared, Writer};
use super::error::Result;
use super::journals::Journals;
use crate::facts::log::manifest::Seen;
use crate::model::event::{EventTime, TrackedEvent};
use crate::model::name::KpiName;
use crate::model::person::{Login, PersonSecret};
use crate::store::{Store, Stream};

#[derive(Clone)]
pub struct Log {
    store: Arc<dyn Store>,
    secret: Arc<Secret>,
    names: Arc<Names>,
    writer: Arc<Writer>,
    known: Arc<[KnownStream; Stream::COUNT]>,
    rows: Arc<RowCache>,
}

/// What this node last read of a stream, so that it reads only what has changed.
#[derive(Default)]
struct KnownStream {
    folded: parking_lot::Mutex<Arc<Folded>>,
    /// Readers take turns, so that a long journal is read once.
    state: tokio::sync::Mutex<StreamState>,
}

impl Log {
    pub fn new(store: Arc<dyn Store>, journals: Journals) -> Self {
        let secret = Arc::new(Secret::new(store.clone()));
        let names = Arc::new(Names::new(store.clone()));
        let shared = Shared::new(store.clone(), journals, secret.clone(), names.clone());
        Self {
            store,
            secret,
            names,
            writer: Writer::new(Arc::new(shared)),
            known: Arc::default(),
            rows: Arc::default(),
        }
    }

    /// The same log with a queue of its own, so that a thread's batches cross no other thread.
    pub fn for_one_thread(&self) -> Self {
        Self {
            writer: Writer::new(self.writer.shared.clone()),
            ..self.clone()
        }
    }

    /// What turns client ids into person keys. The first node to ask makes it.
    pub async fn secret(&self) -> Result<PersonSecret> {
        self.secret.get().await
    }

    /// Queues the event at once, with its link if it has one. Both are stored, or neither.
    pub fn track(&self, event: TrackedEvent) -> impl Future<Output = Result<()>> + use<> {
        self.writer.enqueue(event.login(), Some(event))
    }

    /// Queues the link at once, unless this node has lately stored it with a time no later.
    pub fn link(&self, login: Login, at: EventTime) -> impl Future<Output = Result<()>> + use<> {
        self.writer.enqueue(Some((login, at)), None)
    }

    /// Sets who is told of each link that this node stores and had not lately stored. It must not block.
    pub fn on_new_link(&self, listener: impl Fn(&Login) + Send + Sync + 'static) {
        self.writer.shared.set_listener(Box::new(listener));
    }

    /// Whether a public caller could add an event name, as far as this node knows.
    pub fn has_names_for_the_public(&self) -> bool {
        self.names.known().has_room_for_the_public()
    }

    /// Adds these event names outside the public's share, as far as there is room.
    pub async fn admit_for_the_team(&self, names: &BTreeSet<KpiName>) -> Result<()> {
        let wanted: Vec<_> = names.iter().map(|name| (name, Seen::Trusted)).collect();
        self.names.admit(&wanted).await.map(drop)
    }

    /// Notices what other nodes, a restore or the loss of the store did to what this node remembers.
    pub async fn refresh(&self) -> Result<()> {
        self.secret.refresh().await?;
        self.names.refresh().await
    }
}
