//! Backups: every experiment's facts and client ids, and the event log, in one file that restores to
//! either kind of store.
//!
//! A backup holds nothing that the facts give: no rollups, sticky bytes or event marks.

mod aliases;
mod documents;
pub mod file;
mod log;
mod restore;
mod save;
pub mod saved;
#[cfg(test)]
mod tests;
pub mod verify;

use std::sync::Arc;

pub use self::restore::Backup;
use super::Parts;
use super::audit::Audit;
use super::catalog::Catalog;
use super::leases::Leases;
use super::log::Log;
use super::reader::Reader;
use crate::store::Store;

/// The service that saves, restores and checks a whole store.
#[derive(Clone)]
pub struct Backups {
    store: Arc<dyn Store>,
    catalog: Catalog,
    reader: Reader,
    leases: Leases,
    log: Log,
    audit: Audit,
}

impl Backups {
    pub(super) fn new(parts: &Parts) -> Self {
        Self {
            store: parts.store.clone(),
            catalog: parts.catalog.clone(),
            reader: parts.reader.clone(),
            leases: parts.leases.clone(),
            log: parts.log.clone(),
            audit: parts.audit.clone(),
        }
    }
}
