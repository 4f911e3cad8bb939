//! Turns an experiment's history and judgement into messages, once among all nodes.
//!
//! A message is first stored in the same write that notes it as told, with its id, and only then copied to
//! the outbox. So a node that dies in between loses nothing, and nothing gets a second id.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::judgement::Judgement;
use super::message::{Composer, Links, Message};
use super::outbox::Outbox;
use super::told::Told;
use super::{Millis, document, find, now};
use crate::model::edit::{HistoryAction, HistoryEntry};
use crate::model::experiment::Experiment;
use crate::model::id::DocumentVersion;
use crate::model::name::ExperimentName;
use crate::model::time::Timestamp;
use crate::service::audit::{Audit, AuditAction};
use crate::service::catalog::Catalog;
use crate::service::documents::{Documents, Stored};
use crate::service::error::Result;
use crate::service::{Actor, Parts};
use crate::store::DocumentKind;

/// How long a node has to copy its messages to the outbox, before another does.
const HANDOVER: Millis = 15_000;

/// How far the team has been told of one experiment.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Progress {
    /// Tells the experiment from an earlier one of its name. `None` once it is deleted.
    created_at: Option<Timestamp>,
    /// How many entries of its history are dealt with.
    history: u64,
    told: Told,
    /// When the judgement that last changed `told` was made.
    judged_at: Millis,
    /// Messages that may not be in the outbox yet.
    unsent: Vec<Message>,
    unsent_since: Millis,
}

pub(super) struct Alerts {
    catalog: Catalog,
    audit: Audit,
    progress: Documents<Progress>,
    outbox: Outbox,
    links: Arc<Links>,
    /// How long a verdict that comes back must stand.
    settling: Millis,
    /// Of an experiment that no node has watched, earlier changes are not told.
    started_at: Timestamp,
}

impl Progress {
    fn start(created_at: Option<Timestamp>, unsent: Vec<Message>) -> Self {
        Self {
            created_at,
            history: 0,
            told: Told::default(),
            judged_at: 0,
            unsent,
            unsent_since: 0,
        }
    }
}

/// Data that comes and goes shows in the results, and traffic creates experiments unasked.
fn is_worth_telling(entry: &HistoryEntry) -> bool {
    let excludes_a_client = entry
        .changes
        .iter()
        .any(|change| change.field == "excluded_clients");
    let is_traffic = entry.actor == Some(Actor::Traffic.to_string());
    entry.action != HistoryAction::Delivered && !excludes_a_client && !is_traffic
}

impl Alerts {
    pub fn new(parts: &Parts, outbox: Outbox, links: Arc<Links>, settling: Millis) -> Self {
        Self {
            catalog: parts.catalog.clone(),
            audit: parts.audit.clone(),
            progress: Documents::new(parts.store.clone(), DocumentKind::Told),
            outbox,
            links,
            settling,
            started_at: Timestamp::now(),
        }
    }

    /// Tells what is new about the experiment of this name, or that it is gone. Says whether something is
    /// left for later.
    pub async fn tell(&self, name: &ExperimentName, judgement: Option<&Judgement>) -> Result<bool> {
        loop {
            // In this order, the experiment is never older than what was told of it.
            let stored = self.progress.get(&document(name)).await?;
            let experiment = find(&self.catalog, name).await?;
            let last = stored.as_ref().map(|stored| &stored.value);
            if last.is_none() && experiment.is_none() {
                return Ok(false);
            }
            let mut next = self
                .advance(name, last, experiment.as_ref(), judgement)
                .await?;
            let holds_back = judgement.is_some() && next.told.holds_back();
            let version = match &stored {
                Some(Stored { value, version, .. }) if *value == next => {
                    if next.unsent.is_empty() && next.created_at.is_some() {
                        return Ok(holds_back);
                    }
                    if now().abs_diff(next.unsent_since) < HANDOVER {
                        return Ok(true);
                    }
                    *version
                }
                _ => {
                    next.unsent_since = now();
                    let replaces = stored.as_ref().map(|stored| stored.version);
                    match self.progress.put(&document(name), &next, replaces).await? {
                        Some(version) => version,
                        None => continue,
                    }
                }
            };
            self.hand_over(name, next, version).await?;
            return Ok(holds_back);
        }
    }

    async fn advance(
        &self,
        name: &ExperimentName,
        last: Option<&Progress>,
        experiment: Option<&Experiment>,
        judgement: Option<&Judgement>,
    ) -> Result<Progress> {
        let composer = Composer {
            experiment: name,
            url: (self.links)(name),
        };
        let created_at = experiment.map(|experiment| experiment.created_at);
        let entries = experiment.map_or(0, |experiment| experiment.history);
        let mut next = match last {
            Some(last) if last.created_at == created_at && last.history <= entries => last.clone(),
            Some(last) => {
                let mut unsent = last.unsent.clone();
                if let Some(since) = last.created_at {
                    let actor = self
                        .audit
                        .last_actor(AuditAction::Deleted, name, since)
                        .await?;
                    unsent.push(composer.deletion(actor.as_deref()));
                }
                Progress::start(created_at, unsent)
            }
            None => Progress::start(created_at, Vec::new()),
        };
        let Some(experiment) = experiment else {
            return Ok(next);
        };
        if next.history < entries {
            let history = self.catalog.history(experiment).await?;
            for entry in history.iter().skip(next.history as usize) {
                if entry.action == HistoryAction::Reset {
                    next.told = Told::default();
                }
                if is_worth_telling(entry) && (last.is_some() || entry.at >= self.started_at) {
                    next.unsent.push(composer.change(entry));
                }
            }
            next.history = entries;
        }
        let judgement = judgement.filter(|judgement| {
            judgement.etag == experiment.etag && judgement.made_at >= next.judged_at
        });
        if let Some(judgement) = judgement
            && let Some(findings) = &judgement.findings
        {
            let before = next.told.clone();
            let news = next.told.advance(findings, now(), self.settling);
            if next.told != before {
                next.judged_at = judgement.made_at;
            }
            let warnings = news.warnings.iter().map(|alarm| composer.warning(alarm));
            let verdict = news
                .replaces
                .map(|previous| composer.verdict(findings, &previous));
            next.unsent.extend(warnings.chain(verdict));
        }
        Ok(next)
    }

    async fn hand_over(
        &self,
        name: &ExperimentName,
        mut progress: Progress,
        mut version: DocumentVersion,
    ) -> Result<()> {
        let queued = std::mem::take(&mut progress.unsent);
        for message in &queued {
            self.outbox.add(message).await?;
        }
        let name = document(name);
        loop {
            let is_done = if progress.created_at.is_none() && progress.unsent.is_empty() {
                self.progress.delete(&name, version).await?
            } else {
                queued.is_empty()
                    || self
                        .progress
                        .put(&name, &progress, Some(version))
                        .await?
                        .is_some()
            };
            if is_done {
                return Ok(());
            }
            let Some(stored) = self.progress.get(&name).await? else {
                return Ok(());
            };
            progress = stored.value;
            version = stored.version;
            progress.unsent.retain(|message| !queued.contains(message));
        }
    }
}
