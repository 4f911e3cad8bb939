//! Everything that shows or takes a client id: lookups, lists and exports, and correcting, excluding and
//! erasing one client.

pub mod client;
pub mod correction;
pub mod erasure;
pub mod events;
pub mod exclusion;
pub mod export;
pub mod participants;
mod person;

use std::sync::Arc;

use super::Parts;
use super::audit::Audit;
use super::catalog::Catalog;
use super::erasures::Erasures;
use super::leases::Leases;
use super::ledgers::Ledgers;
use super::log::Log;
use super::reader::Reader;
use crate::store::Store;

/// The service for single clients.
#[derive(Clone)]
pub struct People {
    store: Arc<dyn Store>,
    catalog: Catalog,
    reader: Reader,
    ledgers: Ledgers,
    leases: Leases,
    audit: Audit,
    log: Log,
    erasures: Erasures,
}

impl People {
    pub(super) fn new(parts: &Parts) -> Self {
        Self {
            store: parts.store.clone(),
            catalog: parts.catalog.clone(),
            reader: parts.reader.clone(),
            ledgers: parts.ledgers.clone(),
            leases: parts.leases.clone(),
            audit: parts.audit.clone(),
            log: parts.log.clone(),
            erasures: Erasures::new(parts.store.clone()),
        }
    }
}
