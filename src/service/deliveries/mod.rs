//! Imported files: each becomes a version of a chunk, and one version of each chunk counts.
//!
//! Every change here is made under the experiment's lease: written aside, then published by one
//! commit. Whatever stops it earlier leaves nothing that a reader sees.

mod accounting;
mod clients;
mod comparison;
mod draft;
mod event_ids;
mod exposures;
mod fit;
mod held;
mod import;
pub mod listing;
mod metrics;
mod namesakes;
mod spellings;
pub mod upload;
mod versions;

use std::sync::Arc;

use self::held::Held;
pub use self::import::{Import, Imported};
use super::Parts;
use super::audit::Audit;
use super::catalog::Catalog;
use super::leases::Leases;
use super::ledgers::Ledgers;
use super::log::Log;
use super::reader::Reader;
use crate::store::Store;

/// The service for imported files and their versions.
#[derive(Clone)]
pub struct Deliveries {
    store: Arc<dyn Store>,
    catalog: Catalog,
    reader: Reader,
    ledgers: Ledgers,
    log: Log,
    leases: Leases,
    audit: Audit,
    held: Held,
}

impl Deliveries {
    pub(super) fn new(parts: &Parts) -> Self {
        Self {
            store: parts.store.clone(),
            catalog: parts.catalog.clone(),
            reader: parts.reader.clone(),
            ledgers: parts.ledgers.clone(),
            log: parts.log.clone(),
            leases: parts.leases.clone(),
            audit: parts.audit.clone(),
            held: Held::default(),
        }
    }
}
