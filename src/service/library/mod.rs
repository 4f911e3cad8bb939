//! The KPI library. An experiment gets copies from it, so nothing here changes a result.

mod baseline;

use std::sync::Arc;

use super::audit::{Audit, AuditAction};
use super::documents::{Documents, Stored};
use super::error::{Error, Result};
use super::ledgers::Ledgers;
use super::log::Log;
use super::{Actor, Parts};
use crate::model::id::DocumentVersion;
use crate::model::library::{KpiLibrary, LibraryKpi};
use crate::model::limits;
use crate::model::name::{DocumentName, KpiName};
use crate::store::{DocumentKind, Store};

/// One of the library's KPIs, with the version that a change must name.
#[derive(Debug, Clone)]
pub struct LibraryEntry {
    pub name: KpiName,
    pub version: DocumentVersion,
    pub kpi: LibraryKpi,
}

/// The service for the library.
#[derive(Clone)]
pub struct Library {
    audit: Audit,
    documents: Documents<LibraryKpi>,
    log: Log,
    ledgers: Ledgers,
}

/// The whole library, to copy from.
pub(super) async fn load(store: &Arc<dyn Store>) -> Result<KpiLibrary> {
    let documents = Documents::new(store.clone(), DocumentKind::Kpis);
    Ok(by_name(entries(&documents).await?))
}

async fn entries(documents: &Documents<LibraryKpi>) -> Result<Vec<LibraryEntry>> {
    // Writers who race, or a restore, can take the library a little past its limit.
    let stored = documents.list(None, 2 * limits::LIBRARY_KPIS).await?;
    Ok(stored.into_iter().filter_map(entry).collect())
}

fn by_name(entries: Vec<LibraryEntry>) -> KpiLibrary {
    KpiLibrary(
        entries
            .into_iter()
            .map(|entry| (entry.name, entry.kpi))
            .collect(),
    )
}

fn entry(stored: Stored<LibraryKpi>) -> Option<LibraryEntry> {
    Some(LibraryEntry {
        name: stored.name.parse().ok()?,
        version: stored.version,
        kpi: stored.value,
    })
}

fn document_name(name: &KpiName) -> DocumentName {
    name.parse()
        .expect("a document's name may be any text as long as a KPI's")
}

impl Library {
    pub(super) fn new(parts: &Parts) -> Self {
        Self {
            audit: parts.audit.clone(),
            documents: Documents::new(parts.store.clone(), DocumentKind::Kpis),
            log: parts.log.clone(),
            ledgers: parts.ledgers.clone(),
        }
    }

    /// In order of name.
    pub async fn list(&self) -> Result<Vec<LibraryEntry>> {
        entries(&self.documents).await
    }

    pub async fn find(&self, name: &KpiName) -> Result<Option<LibraryEntry>> {
        Ok(self
            .documents
            .get(&document_name(name))
            .await?
            .and_then(entry))
    }

    pub async fn get(&self, name: &KpiName) -> Result<LibraryEntry> {
        let missing = || Error::NotFound(format!("the library has no KPI called {name}"));
        self.find(name).await?.ok_or_else(missing)
    }

    /// Stores the KPI in place of the version that the caller saw, or under a name that is free.
    pub async fn put(
        &self,
        actor: &Actor,
        name: &KpiName,
        kpi: LibraryKpi,
        replaces: Option<DocumentVersion>,
    ) -> Result<LibraryEntry> {
        kpi.validate(name)?;
        if let Some(refusal) = by_name(self.list().await?).lack_of_room(name, &kpi) {
            return Err(Error::Refused(refusal));
        }
        let stored = self
            .documents
            .put(&document_name(name), &kpi, replaces)
            .await?;
        let version = stored.ok_or(Error::StaleEtag)?;
        self.audit
            .record(actor, AuditAction::KpiSaved, None, name)
            .await;
        Ok(LibraryEntry {
            name: name.clone(),
            version,
            kpi,
        })
    }

    /// Experiments keep their copies.
    pub async fn delete(
        &self,
        actor: &Actor,
        name: &KpiName,
        version: DocumentVersion,
    ) -> Result<()> {
        if !self.documents.delete(&document_name(name), version).await? {
            return Err(Error::StaleEtag);
        }
        self.audit
            .record(actor, AuditAction::KpiDeleted, None, name)
            .await;
        Ok(())
    }
}
