//! Checks a store's files and client tables, and that rollups = fold(active facts), which it can make so
//! again.

mod clients;
mod compare;

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Backups;
use crate::facts::block::Attributes;
use crate::facts::client_facts::ClientFacts;
use crate::facts::manifest::{Rank, Source};
use crate::model::definition::Status;
use crate::model::experiment::Experiment;
use crate::model::name::ExperimentName;
use crate::service::audit::AuditAction;
use crate::service::error::{Error, Result};
use crate::service::reader::{Span, malformed};
use crate::service::{Actor, blocking};
use crate::store::{Snapshot, StoreError};

/// Keys are read one by one, so that each damaged one is named, and this many at a time.
const READS_AT_ONCE: usize = 16;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Verification {
    /// Names a damaged file of the embedded store, and says how to recover.
    pub damaged_file: Option<String>,
    pub experiments: Vec<ExperimentCheck>,
    /// Null while nothing has been tracked to the event log.
    pub event_log: Option<LogCheck>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct LogCheck {
    pub findings: Vec<Finding>,
    /// Why the check did not run to its end, if it did not.
    pub error: Option<String>,
}

impl LogCheck {
    pub fn is_sound(&self) -> bool {
        self.error.is_none() && self.findings.is_empty()
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ExperimentCheck {
    pub name: ExperimentName,
    pub findings: Vec<Finding>,
    /// Why the check did not run to its end, if it did not.
    pub error: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    /// As keyspace.md spells it, without the prefix.
    pub key: String,
    pub fault: Fault,
    pub detail: String,
    pub repaired: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Fault {
    /// The rollup holds something other than the facts give.
    Differs,
    Missing,
    /// The facts give no such rollup.
    Surplus,
    /// The key cannot be read.
    Damaged,
}

impl ExperimentCheck {
    pub fn is_sound(&self) -> bool {
        self.error.is_none() && self.findings.iter().all(|finding| finding.repaired)
    }

    /// Makes a damaged key a finding, and says whether the result was sound. Other errors pass through.
    fn note<T>(&mut self, result: Result<T>) -> Result<bool> {
        let Err(error) = result else { return Ok(true) };
        self.findings.push(damage(error)?);
        Ok(false)
    }
}

fn damage(error: Error) -> Result<Finding> {
    match error {
        Error::Store(StoreError::Damaged { key, cause }) => Ok(Finding {
            key,
            fault: Fault::Damaged,
            detail: cause,
            repaired: false,
        }),
        other => Err(other),
    }
}

impl Backups {
    /// Checks each experiment in turn, whatever happens to the others.
    pub async fn verify(&self, actor: &Actor, repair: bool) -> Result<Verification> {
        let damaged_file = match self.store.check_files().await {
            Ok(()) => None,
            Err(StoreError::Unusable(damage)) => Some(damage),
            Err(error) => return Err(error.into()),
        };
        let mut experiments = Vec::new();
        for (name, _) in self.catalog.experiments().await? {
            let mut check = ExperimentCheck {
                name,
                findings: Vec::new(),
                error: None,
            };
            let checked = self.check(&mut check, repair).await;
            match check.note(checked) {
                Ok(_) => {}
                Err(Error::UnknownExperiment(_)) => continue,
                Err(error) => check.error = Some(error.to_string()),
            }
            if check.findings.iter().any(|finding| finding.repaired) {
                self.audit
                    .record(actor, AuditAction::Repaired, Some(&check.name), "")
                    .await;
            }
            experiments.push(check);
        }
        Ok(Verification {
            damaged_file,
            experiments,
            event_log: self.check_log().await,
        })
    }

    async fn check_log(&self) -> Option<LogCheck> {
        let checked = self.log.check().await.transpose()?;
        let findings =
            checked.and_then(|errors| errors.into_iter().map(damage).collect::<Result<Vec<_>>>());
        Some(LogCheck {
            error: findings.as_ref().err().map(Error::to_string),
            findings: findings.unwrap_or_default(),
        })
    }

    /// The lease keeps folds away, so the rollups stand still while tracking goes on.
    async fn check(&self, check: &mut ExperimentCheck, repair: bool) -> Result<()> {
        let (mut lease, snapshot) = self.leases.take(&check.name).await?;
        check.note(self.catalog.history(&snapshot.experiment).await)?;
        let client_facts = Arc::new(Mutex::new(ClientFacts::default()));
        let state = self.reader.state(&check.name).await;
        check.note(state.as_ref().map_err(Error::clone))?;
        if self.check_facts(check, &snapshot, &client_facts).await? {
            // Archiving removes the client tables.
            if let Ok(state) = state
                && snapshot.experiment.definition.status != Status::Archived
            {
                let mut facts: ClientFacts = std::mem::take(&mut client_facts.lock());
                for event in state.events {
                    facts.add(&event.into());
                }
                let compared =
                    clients::compare(self, &check.name, state.snapshot.next_id, &facts).await;
                // Whoever takes the lease from us may be removing those tables.
                lease.commit(Vec::new()).await?;
                check
                    .findings
                    .extend(compared.or_else(|error| damage(error).map(|finding| vec![finding]))?);
            }
            let first_rollup = check.findings.len();
            check
                .findings
                .extend(compare::rollups(self, &snapshot).await?);
            if repair && check.findings.len() > first_rollup {
                let writes = lease
                    .rebuild(&snapshot.experiment, snapshot.manifest)
                    .await?;
                lease.commit(writes).await?;
                for finding in check.findings[first_rollup..].iter_mut() {
                    finding.repaired = true;
                }
            }
        }
        lease.release().await
    }

    /// Reads every version, since a rollback needs the inactive ones. Says whether the active are sound.
    async fn check_facts(
        &self,
        check: &mut ExperimentCheck,
        snapshot: &Snapshot,
        client_facts: &Arc<Mutex<ClientFacts>>,
    ) -> Result<bool> {
        let Snapshot {
            experiment,
            manifest,
            ..
        } = snapshot;
        let mut active_are_sound = true;
        for (source, partitions) in manifest.sources() {
            let active = manifest.active().any(|(_, active, _)| active == source);
            let spans = stream::iter(Span::all(Rank::LIVE, source, partitions));
            let read = spans.map(async |span| {
                self.decode(experiment, span, client_facts.clone())
                    .await
                    .err()
                    .map(damage)
                    .transpose()
            });
            let damaged: Vec<_> = read.buffered(READS_AT_ONCE).try_collect().await?;
            active_are_sound &= !active || damaged.iter().all(Option::is_none);
            check.findings.extend(damaged.into_iter().flatten());
        }
        Ok(active_are_sound)
    }

    async fn decode(
        &self,
        experiment: &Experiment,
        span: Span,
        client_facts: Arc<Mutex<ClientFacts>>,
    ) -> Result<()> {
        let runs = self.reader.facts(experiment, vec![span]).await?;
        let experiment = experiment.clone();
        blocking(move || {
            let mut live = (span.source == Source::Live).then(|| client_facts.lock());
            for run in runs {
                let decoded = run.visit(&experiment, Attributes::Read, |fact| {
                    if let Some(live) = &mut live {
                        live.add(fact);
                    }
                });
                decoded.map_err(|run| malformed(&experiment, run))?;
            }
            Ok(())
        })
        .await
    }
}
