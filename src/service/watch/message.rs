//! The webhooks' bodies. docs/alerts.md describes them.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::judgement::{Alarm, Findings, Verdict};
use super::{Millis, now, word};
use crate::model::edit::HistoryEntry;
use crate::model::name::ExperimentName;
use crate::model::time::Timestamp;
use crate::view::wording::alerts;

/// Gives the address of an experiment's page, if the dashboard's is known.
pub type Links = dyn Fn(&ExperimentName) -> Option<String> + Send + Sync;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// The same for every attempt, node and receiver. Ids sort by time.
    pub id: String,
    pub(super) experiment: ExperimentName,
    pub(super) made_at: Millis,
    /// JSON, as it is signed and sent.
    pub body: String,
}

/// Writes the messages about one experiment.
pub(super) struct Composer<'a> {
    pub experiment: &'a ExperimentName,
    pub url: Option<String>,
}

impl Composer<'_> {
    pub fn verdict(&self, findings: &Findings, previous: &Verdict) -> Message {
        let data = json!({
            "action": findings.verdict.action,
            "alternative": findings.verdict.alternative,
            "message": findings.message,
            "participants": findings.participants,
            "previous": previous,
        });
        self.compose(
            "recommendation.changed",
            Timestamp::now(),
            &findings.message,
            data,
        )
    }

    pub fn warning(&self, alarm: &Alarm) -> Message {
        let sentence = alerts::warning(&alarm.message);
        self.compose("warning.raised", Timestamp::now(), &sentence, json!(alarm))
    }

    pub fn change(&self, entry: &HistoryEntry) -> Message {
        let fields: Vec<_> = entry.changes.iter().map(|change| &change.field).collect();
        let data = json!({ "action": word(entry.action), "actor": entry.actor, "fields": fields });
        self.compose("experiment.changed", entry.at, &alerts::change(entry), data)
    }

    pub fn deletion(&self, actor: Option<&str>) -> Message {
        let data = json!({ "action": "deleted", "actor": actor, "fields": [] });
        let without_link = Composer { url: None, ..*self };
        without_link.compose(
            "experiment.changed",
            Timestamp::now(),
            &alerts::deletion(actor),
            data,
        )
    }

    fn compose(&self, kind: &str, at: Timestamp, sentence: &str, details: Value) -> Message {
        let mut data = json!({ "experiment": self.experiment, "url": self.url });
        for (name, value) in details.as_object().into_iter().flatten() {
            data[name] = value.clone();
        }
        let text = alerts::for_slack(self.experiment, sentence, self.url.as_deref());
        let nanoseconds = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_nanos();
        Message {
            id: format!("msg_{nanoseconds:016x}{:016x}", rand::random::<u64>()),
            made_at: now(),
            experiment: self.experiment.clone(),
            body: json!({ "type": kind, "timestamp": at, "text": text, "data": data }).to_string(),
        }
    }
}
