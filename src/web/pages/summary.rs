//! What the list says of each experiment, from the watching job's judgements.

use super::failure::Failure;
use crate::model::experiment::Experiment;
use crate::service::error::Error;
use crate::service::watch::{Gist, Latest, Watcher};
use crate::view::traffic::Sparkline;

pub struct Summary {
    pub advice: Gist,
    pub participants: Option<u64>,
    pub sparkline: Option<Sparkline>,
}

/// Each experiment's summary, and whether anything has happened since it was made.
pub async fn summaries(watcher: &Watcher, experiments: &[&Experiment]) -> Vec<(Summary, bool)> {
    let summarize = |latest| match latest {
        Ok(latest) => (Summary::new(&latest), !latest.is_current),
        Err(error) => (Summary::unreadable(error), false),
    };
    let latest = watcher.latest(experiments).await;
    latest.into_iter().map(summarize).collect()
}

impl Summary {
    fn new(latest: &Latest) -> Self {
        let pending = Self::saying(
            "open",
            "Still counting",
            "Open it, or reload in a moment.".into(),
        );
        let Some(judgement) = &latest.judgement else {
            return pending;
        };
        Self {
            advice: judgement.advice.clone().unwrap_or(pending.advice),
            participants: Some(judgement.participants),
            sparkline: judgement.sparkline.clone(),
        }
    }

    pub fn unreadable(error: Error) -> Self {
        Self::saying("warn", "Cannot be read", Failure::from(error).message)
    }

    fn saying(tone: &str, headline: &str, grounds: String) -> Self {
        Self {
            advice: Gist {
                tone: tone.into(),
                headline: headline.into(),
                grounds,
            },
            participants: None,
            sparkline: None,
        }
    }
}
