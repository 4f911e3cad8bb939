//! What can be asked of Splitmap. This is the only part that sees a store, and it holds no state that
//! another node would miss.
//!
//! Each field of [`Services`] answers one kind of request. They are built from shared parts: the
//! `catalog` of documents, the `reader`, the cache of `ledgers`, `leases`, `journals`, the event `log`,
//! and the `projector` of the join.

mod actor;
mod aliases;
pub mod audit;
pub mod backups;
mod blocking;
mod catalog;
pub mod deliveries;
pub mod demo;
pub mod documents;
mod encoding;
mod erasures;
pub mod error;
pub mod events;
pub mod experiments;
mod fold;
mod identity;
mod jobs;
pub(crate) mod journals;
pub mod keys;
pub mod layers;
mod leases;
mod ledgers;
pub mod library;
pub(crate) mod log;
mod node;
mod paging;
pub mod people;
mod projector;
mod reader;
pub mod reports;
pub mod submissions;
pub mod tracking;
pub mod turned_away;
pub mod watch;

use std::sync::Arc;

pub use self::actor::Actor;
use self::audit::Audit;
use self::backups::Backups;
pub use self::blocking::blocking;
use self::catalog::Catalog;
use self::deliveries::Deliveries;
use self::erasures::Erasures;
use self::events::Events;
use self::experiments::Experiments;
use self::journals::Journals;
use self::keys::Keys;
use self::layers::Layers;
use self::leases::Leases;
use self::ledgers::Ledgers;
use self::library::Library;
use self::log::Log;
pub use self::node::Node;
pub use self::paging::PageSize;
use self::people::People;
use self::projector::Projector;
use self::reader::Reader;
use self::reports::Reports;
use self::submissions::Submissions;
use self::tracking::Tracking;
use self::tracking::aliasing::Aliasing;
use self::turned_away::TurnedAwayCounts;
use self::watch::Watcher;
use crate::store::Store;

/// Every service of one store. Copies share their caches.
#[derive(Clone)]
pub struct Services {
    pub tracking: Tracking,
    pub experiments: Experiments,
    pub events: Events,
    pub library: Library,
    pub reports: Reports,
    pub deliveries: Deliveries,
    pub people: People,
    pub backups: Backups,
    pub keys: Keys,
    pub audit: Audit,
    pub submissions: Submissions,
    pub watcher: Watcher,
    pub node: Node,
}

/// What the services are built from.
#[derive(Clone)]
struct Parts {
    store: Arc<dyn Store>,
    catalog: Catalog,
    reader: Reader,
    ledgers: Ledgers,
    leases: Leases,
    journals: Journals,
    log: Log,
    audit: Audit,
    projector: Projector,
    aliasing: Aliasing,
    layers: Layers,
    turned_away: TurnedAwayCounts,
}

impl Services {
    /// Work that must outlive a request runs on the caller's runtime.
    pub fn new(store: Arc<dyn Store>) -> Self {
        let catalog = Catalog::new(store.clone());
        let reader = Reader::new(store.clone());
        let journals = Journals::new(store.clone());
        let log = Log::new(store.clone(), journals.clone());
        let ledgers = Ledgers::new(reader.clone(), log.clone(), Erasures::new(store.clone()));
        let leases = Leases::new(store.clone(), catalog.clone(), reader.clone());
        let aliasing = Aliasing::new(store.clone(), catalog.clone());
        let listener = aliasing.clone();
        log.on_new_link(move |login| listener.enqueue(login));
        let parts = Parts {
            projector: Projector::new(reader.clone(), ledgers.clone(), leases.clone(), log.clone()),
            ledgers,
            leases,
            journals,
            log,
            audit: Audit::new(store.clone()),
            aliasing,
            layers: Layers::new(store.clone(), catalog.clone()),
            turned_away: TurnedAwayCounts::new(store.clone(), catalog.clone()),
            store,
            catalog,
            reader,
        };
        let keys = Keys::new(&parts);
        let reports = Reports::new(&parts);
        let watcher = Watcher::new(&parts, reports.clone());
        Self {
            tracking: Tracking::new(&parts),
            experiments: Experiments::new(&parts),
            events: Events::new(&parts),
            library: Library::new(&parts),
            reports,
            deliveries: Deliveries::new(&parts),
            people: People::new(&parts),
            backups: Backups::new(&parts),
            submissions: Submissions::new(&parts),
            node: Node::new(&parts, keys.clone(), watcher.clone()),
            watcher,
            keys,
            audit: parts.audit,
        }
    }
}
