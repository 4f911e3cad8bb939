//! An experiment's history: one entry for each change that the team made.

use serde_json::Value;

use super::Catalog;
use crate::model::edit::{Change, HistoryAction, HistoryEntry};
use crate::model::experiment::Experiment;
use crate::model::time::Timestamp;
use crate::service::Actor;
use crate::service::error::Result;
use crate::store::{Key, Read, Write, from_json, to_json};

/// The write that adds an entry to the history. It goes in one commit with the document.
pub fn record<'a>(
    experiment: &mut Experiment,
    actor: impl Into<Option<&'a Actor>>,
    action: HistoryAction,
    changes: Vec<Change>,
) -> Write {
    record_with_report(experiment, actor, action, changes, None)
}

/// Like [`record`], and keeps the report as it stood.
pub fn record_with_report<'a>(
    experiment: &mut Experiment,
    actor: impl Into<Option<&'a Actor>>,
    action: HistoryAction,
    changes: Vec<Change>,
    report: Option<Value>,
) -> Write {
    experiment.history += 1;
    let entry = HistoryEntry {
        at: Timestamp::now(),
        actor: actor.into().map(Actor::to_string),
        action,
        changes,
        report,
    };
    Write::Push {
        key: Key::history(),
        at: experiment.history - 1,
        items: vec![to_json(&entry)],
    }
}

impl Catalog {
    /// The entries that this state of the experiment has, oldest first.
    pub async fn history(&self, experiment: &Experiment) -> Result<Vec<HistoryEntry>> {
        let name = experiment.name();
        let entries = Read::Items(Key::history(), 0..experiment.history);
        let entries = self.store.read(name, vec![entries]).await?.values.concat();
        entries
            .iter()
            .map(|entry| Ok(from_json(name, &Key::history(), entry)?))
            .collect()
    }
}
