//! What one report came to, small enough to store and to compare with the last.

use serde::{Deserialize, Serialize};

use super::{Millis, word};
use crate::analysis::{Action, Report, Warning};
use crate::model::definition::Status;
use crate::model::experiment::Experiment;
use crate::model::id::ETag;
use crate::model::name::{AlternativeName, KpiName};
use crate::service::reports::Standing;
use crate::view::advice::Advice;
use crate::view::traffic::Sparkline;

const HOUR: Millis = 3_600_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Judgement {
    /// Of all that the report was made from. Another stamp is news.
    pub(super) stamp: String,
    /// When time alone may have changed the report.
    pub(super) expires_at: Option<Millis>,
    pub(super) made_at: Millis,
    pub(super) took: Millis,
    /// Under other settings, or after a reset, it would mislead.
    pub(super) etag: ETag,
    /// What the team should hear of. `None` unless the experiment [`is_watched`].
    pub(super) findings: Option<Findings>,
    pub advice: Option<Gist>,
    pub participants: u64,
    pub sparkline: Option<Sparkline>,
}

/// An [`Advice`] that can be stored.
#[derive(Clone, Serialize, Deserialize)]
pub struct Gist {
    pub tone: String,
    pub headline: String,
    pub grounds: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Findings {
    pub verdict: Verdict,
    pub message: String,
    pub participants: u64,
    pub warnings: Vec<Alarm>,
}

/// A recommendation without its figures.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Verdict {
    pub action: String,
    pub alternative: Option<AlternativeName>,
}

/// A warning, with the fields that it has in a report.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Alarm {
    pub code: String,
    pub message: String,
    pub kpi: Option<KpiName>,
    pub alternative: Option<AlternativeName>,
    pub blocking: bool,
}

impl Verdict {
    /// Whether it tells the team to end the experiment.
    pub fn decides(&self) -> bool {
        [Action::Ship, Action::KeepControl]
            .map(word)
            .contains(&self.action)
    }
}

/// Where every experiment starts.
impl Default for Verdict {
    fn default() -> Self {
        Self {
            action: word(Action::KeepRunning),
            alternative: None,
        }
    }
}

impl Judgement {
    pub(super) fn new(standing: &Standing, stamp: String, made_at: Millis, took: Millis) -> Self {
        let Standing {
            experiment, report, ..
        } = standing;
        let is_open = is_watched(experiment);
        Self {
            stamp,
            expires_at: expiry(standing, made_at).filter(|_| is_open),
            made_at,
            took,
            etag: experiment.etag,
            findings: findings(report).filter(|_| is_open),
            advice: Advice::of(report).map(|advice| Gist {
                tone: advice.tone.into(),
                headline: advice.headline,
                grounds: advice.grounds,
            }),
            participants: report.participants,
            sparkline: Sparkline::new(&report.alternatives),
        }
    }

    pub(super) fn is_current(&self, stamp: &str, now: Millis) -> bool {
        self.stamp == stamp && self.expires_at.is_none_or(|expiry| now < expiry)
    }
}

/// Once the team has chosen a winner or archived an experiment, its results call for nothing more.
pub(super) fn is_watched(experiment: &Experiment) -> bool {
    let definition = &experiment.definition;
    definition.winner.is_none() && definition.status != Status::Archived
}

fn findings(report: &Report) -> Option<Findings> {
    let recommendation = report.recommendation.as_ref()?;
    let alarm = |warning: &Warning| Alarm {
        code: word(warning.code),
        message: warning.message(),
        kpi: warning.kpi.clone(),
        alternative: warning.alternative.clone(),
        blocking: warning.blocking,
    };
    Some(Findings {
        verdict: Verdict {
            action: word(recommendation.action),
            alternative: recommendation.alternative.clone(),
        },
        message: recommendation.message(),
        participants: report.participants,
        warnings: report.warnings.iter().map(alarm).collect(),
    })
}

/// The next moment at which the report may change with no new event.
fn expiry(standing: &Standing, now: Millis) -> Option<Millis> {
    let report = &standing.report;
    if report.as_of.is_some() {
        return None;
    }
    let mut moments = Vec::new();
    if let Some(last_second) = standing.plan_end {
        moments.push((last_second.epoch().max(0) as Millis + 1) * 1000);
    }
    // Participants come to count one by one, as their windows close.
    for kpi in report.kpis.iter().filter(|kpi| kpi.open_windows > 0) {
        let window = kpi.window_hours.unwrap_or(0.0) * HOUR as f64;
        moments.push(now + HOUR.min((window / 10.0) as Millis));
    }
    // A forecast rests on the last week's traffic, and so changes from day to day.
    let recommendation = report.recommendation.as_ref();
    if recommendation.is_some_and(|recommendation| recommendation.more_days.is_some()) {
        moments.push(now + 6 * HOUR);
    }
    moments.into_iter().min()
}
