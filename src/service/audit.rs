//! The audit log: who did what. An entry is a document of its own, so it outlives its experiment.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::broadcast;

use super::documents::Documents;
use super::error::Result;
use super::{Actor, PageSize};
use crate::metrics::METRICS;
use crate::model::edit::Change;
use crate::model::name::{DocumentName, ExperimentName};
use crate::model::time::Timestamp;
use crate::store::{DocumentKind, Store};

/// The most entries that one page looks through, so that a filter which matches none is quick too.
const MOST_SCANNED: usize = 20_000;
const SCANNED_AT_ONCE: usize = 500;
const DETAIL_CHARACTERS: usize = 500;
/// The most entries that wait in memory for a store that takes no writes.
const MOST_WAITING: usize = 10_000;
const RETRY: Duration = Duration::from_secs(1);

/// What was done. docs/access.md lists them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AuditAction {
    Created,
    Edited,
    Reset,
    Deleted,
    NamesRemoved,
    Imported,
    VersionActivated,
    VersionDeleted,
    ClientLookedUp,
    ClientCorrected,
    ClientExcluded,
    ClientIncluded,
    ClientErased,
    Exported,
    BackedUp,
    Restored,
    Repaired,
    KpiSaved,
    KpiDeleted,
    KeyCreated,
    KeyRevoked,
    EventsDeleted,
}

impl AuditAction {
    fn word(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Edited => "edited",
            Self::Reset => "reset",
            Self::Deleted => "deleted",
            Self::NamesRemoved => "removed",
            Self::Imported => "imported",
            Self::VersionActivated => "version_activated",
            Self::VersionDeleted => "version_deleted",
            Self::ClientLookedUp => "client_looked_up",
            Self::ClientCorrected => "client_corrected",
            Self::ClientExcluded => "client_excluded",
            Self::ClientIncluded => "client_included",
            Self::ClientErased => "client_erased",
            Self::Exported => "exported",
            Self::BackedUp => "backup_made",
            Self::Restored => "backup_restored",
            Self::Repaired => "repaired",
            Self::KpiSaved => "kpi_saved",
            Self::KpiDeleted => "kpi_deleted",
            Self::KeyCreated => "key_created",
            Self::KeyRevoked => "key_revoked",
            Self::EventsDeleted => "events_deleted",
        }
    }
}

/// One thing that someone did. It never holds a client's id or attributes.
#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct AuditEntry {
    pub at: Timestamp,
    /// A key's name, a signed-in person, `dashboard@ADDRESS` or `command-line`.
    pub actor: String,
    /// Such as `edited` or `key_revoked`. A later release may add others.
    pub action: String,
    pub experiment: Option<ExperimentName>,
    /// What it concerned, for people to read: the fields of an edit, or a key's name.
    pub detail: Option<String>,
}

/// An entry must match every part that is set.
#[derive(Debug, Clone, Default)]
pub struct AuditFilter {
    pub experiment: Option<ExperimentName>,
    pub actor: Option<String>,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct AuditPage {
    /// The latest first.
    pub entries: Vec<AuditEntry>,
    /// The `cursor` of the next page, or null on the last. With a filter, a page may be short and not the last.
    #[schema(value_type = Option<String>)]
    pub next: Option<DocumentName>,
}

/// The service for the audit log.
#[derive(Clone)]
pub struct Audit {
    entries: Documents<AuditEntry>,
    /// What the store has yet to take.
    waiting: Arc<Mutex<Vec<(DocumentName, AuditEntry)>>>,
    acted_on: broadcast::Sender<ExperimentName>,
}

impl AuditFilter {
    fn matches(&self, entry: &AuditEntry) -> bool {
        (self.experiment.is_none() || self.experiment == entry.experiment)
            && self
                .actor
                .as_ref()
                .is_none_or(|actor| *actor == entry.actor)
    }
}

/// Names count down with time, since a store lists them upward and the latest entries are wanted first.
fn name_for_now() -> DocumentName {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let countdown = u64::MAX - since_epoch.as_micros() as u64;
    let name = format!("{countdown:016x}{:08x}", rand::random::<u32>());
    name.parse().expect("it is a valid name")
}

/// Whether the text could be a page's `next`.
pub fn is_cursor(text: &str) -> bool {
    text.len() == 24 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Audit {
    pub(super) fn new(store: Arc<dyn Store>) -> Self {
        Self {
            entries: Documents::new(store, DocumentKind::Audit),
            waiting: Arc::default(),
            acted_on: broadcast::Sender::new(256),
        }
    }

    /// Notes what was done, here and in the process's log. It cannot fail, since the deed is done: an entry
    /// that the store does not take is tried again.
    pub async fn record(
        &self,
        actor: &Actor,
        action: AuditAction,
        experiment: Option<&ExperimentName>,
        detail: impl ToString,
    ) {
        let detail: String = detail.to_string().chars().take(DETAIL_CHARACTERS).collect();
        let entry = AuditEntry {
            at: Timestamp::now(),
            actor: actor.to_string(),
            action: action.word().into(),
            experiment: experiment.cloned(),
            detail: (!detail.is_empty()).then_some(detail),
        };
        tracing::info!(
            %actor,
            experiment = experiment.map(tracing::field::display),
            detail = entry.detail.as_deref(),
            "{}",
            entry.action
        );
        // A task of its own, so that a caller who hangs up does not cancel it.
        let audit = self.clone();
        let written = tokio::spawn(async move { audit.write(name_for_now(), entry).await });
        written.await.ok();
        if let Some(experiment) = experiment {
            self.acted_on.send(experiment.clone()).ok();
        }
    }

    /// The experiment of each entry that this node records from now on. A slow listener misses some.
    pub(super) fn experiments_acted_on(&self) -> broadcast::Receiver<ExperimentName> {
        self.acted_on.subscribe()
    }

    /// Who last did this to the experiment, if that was lately and no earlier than `since`.
    pub(super) async fn last_actor(
        &self,
        action: AuditAction,
        experiment: &ExperimentName,
        since: Timestamp,
    ) -> Result<Option<String>> {
        let latest = self.entries.list(None, SCANNED_AT_ONCE).await?;
        let found = latest.into_iter().map(|stored| stored.value).find(|entry| {
            entry.action == action.word()
                && entry.experiment.as_ref() == Some(experiment)
                && entry.at >= since
        });
        Ok(found.map(|entry| entry.actor))
    }

    /// Names the fields that changed. It leaves out text, where someone may have written a client's id.
    pub(super) async fn record_edit(
        &self,
        actor: &Actor,
        name: &ExperimentName,
        changes: &[Change],
    ) {
        let told = |change: &Change| match (change.field.as_str(), &change.new) {
            (field @ ("status" | "winner"), Value::String(new)) => format!("{field}: {new}"),
            (field, _) => field.into(),
        };
        if !changes.is_empty() {
            let fields = changes.iter().map(told).collect::<Vec<_>>().join(", ");
            self.record(actor, AuditAction::Edited, Some(name), fields)
                .await;
        }
    }

    /// Says whether the store has the entry now.
    async fn write(&self, name: DocumentName, entry: AuditEntry) -> bool {
        let Err(error) = self.entries.put(&name, &entry, None).await else {
            return true;
        };
        METRICS.store_failed("write to the audit log", &error);
        let mut waiting = self.waiting.lock();
        if waiting.len() < MOST_WAITING {
            waiting.push((name, entry));
        }
        false
    }

    /// Writes what waits, until the store refuses an entry.
    pub(super) async fn flush(&self) {
        loop {
            let Some((name, entry)) = self.waiting.lock().pop() else {
                return;
            };
            if !self.write(name, entry).await {
                return;
            }
        }
    }

    /// The job that tries again.
    pub(super) async fn keep_flushing(self) {
        loop {
            tokio::time::sleep(RETRY).await;
            self.flush().await;
        }
    }

    /// The latest entries, or those that follow an earlier page's `next`.
    pub async fn page(
        &self,
        filter: &AuditFilter,
        mut cursor: Option<DocumentName>,
        limit: PageSize,
    ) -> Result<AuditPage> {
        let mut entries = Vec::new();
        for _ in 0..MOST_SCANNED / SCANNED_AT_ONCE {
            let scanned = self.entries.list(cursor.as_ref(), SCANNED_AT_ONCE).await?;
            let is_last = scanned.len() < SCANNED_AT_ONCE;
            for stored in scanned {
                if filter.matches(&stored.value) {
                    if entries.len() == limit.get() {
                        let next = cursor;
                        return Ok(AuditPage { entries, next });
                    }
                    entries.push(stored.value);
                }
                cursor = Some(stored.name);
            }
            if is_last {
                cursor = None;
                break;
            }
        }
        let next = cursor;
        Ok(AuditPage { entries, next })
    }
}
