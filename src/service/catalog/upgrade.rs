//! Bringing experiments' documents from storage format 1 to format 2.
//!
//! Each document is upgraded in one commit and says that it has been, so any node can resume the work.

use super::Catalog;
use crate::model::edit::{HistoryAction, HistoryEntry};
use crate::model::experiment::Decision;
use crate::model::name::ExperimentName;
use crate::model::time::Timestamp;
use crate::service::error::{Error, Result};
use crate::store::StoreError;

impl Catalog {
    /// A damaged experiment is left as it is, and does not hold up the others.
    pub async fn upgrade(&self) -> Result<()> {
        for name in self.store.names().await? {
            match self.upgrade_one(&name).await {
                Err(Error::Store(damage @ StoreError::Damaged { .. })) => {
                    tracing::warn!(experiment = %name, "{damage}");
                }
                Err(Error::UnknownExperiment(_)) => {}
                upgraded => upgraded?,
            }
        }
        Ok(())
    }

    async fn upgrade_one(&self, name: &ExperimentName) -> Result<()> {
        let stored = self.store.experiment(name).await?;
        let Some(stored) = stored.filter(|experiment| !experiment.upgraded) else {
            return Ok(());
        };
        let decision = decision(
            &self.history(&stored).await?,
            stored.definition.winner.is_some(),
        );
        let upgraded = self.revise(name, |experiment, _| {
            if !experiment.upgraded {
                experiment.upgraded = true;
                experiment.decision = decision;
                // Format 1 listed every experiment to OpenFeature's web clients, which rely on that.
                experiment.definition.client_side = true;
            }
            Ok(Vec::new())
        });
        upgraded.await?.ok_or(Error::Busy)?;
        tracing::info!(experiment = %name, "upgraded to storage format 2");
        Ok(())
    }
}

/// Format 1 kept the time of a decision only in the history.
fn decision(history: &[HistoryEntry], has_winner: bool) -> Decision {
    let mut decision = Decision::default();
    for entry in history {
        if entry.action == HistoryAction::Reset {
            decision = Decision::default();
        } else if let Some(change) = entry.changes.iter().find(|change| change.field == "winner") {
            decision.follow(!change.new.is_null(), entry.at);
        }
    }
    // A winner that no edit chose came from Sixpack, with the experiment.
    decision.follow(
        has_winner,
        history
            .first()
            .map_or_else(Timestamp::now, |entry| entry.at),
    );
    decision
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::edit::Change;

    fn entry(second: i64, action: HistoryAction, winner: Option<Value>) -> HistoryEntry {
        let change = winner.map(|new| Change {
            field: "winner".into(),
            old: Value::Null,
            new,
        });
        HistoryEntry {
            report: None,
            actor: None,
            at: Timestamp::from_epoch(second),
            action,
            changes: change.into_iter().collect(),
        }
    }

    #[test]
    fn the_history_says_when_the_winner_was_chosen_and_whether_one_was_cleared() {
        let at = |second| Some(Timestamp::from_epoch(second));
        let history = [
            entry(10, HistoryAction::Created, None),
            entry(20, HistoryAction::Edited, Some(json!("b"))),
            entry(30, HistoryAction::Edited, Some(json!("a"))),
            entry(40, HistoryAction::Edited, Some(Value::Null)),
            entry(50, HistoryAction::Edited, Some(json!("b"))),
            entry(60, HistoryAction::Reset, Some(Value::Null)),
        ];
        assert_eq!(
            decision(&history[..1], true),
            Decision {
                at: at(10),
                reopened: false
            }
        );
        assert_eq!(
            decision(&history[..3], true),
            Decision {
                at: at(20),
                reopened: false
            }
        );
        assert_eq!(
            decision(&history[..4], false),
            Decision {
                at: None,
                reopened: true
            }
        );
        assert_eq!(
            decision(&history[..5], true),
            Decision {
                at: at(50),
                reopened: true
            }
        );
        assert_eq!(decision(&history, false), Decision::default());
    }
}
