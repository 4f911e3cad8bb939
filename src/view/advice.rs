//! The recommendation, as the first thing on a page.

use super::wording::recommendation::{grounds, headline};
use crate::analysis::{Action, Recommendation, Report, Warning};

/// What to do, in a few words, and why.
#[derive(Clone)]
pub struct Advice {
    /// Picks the colour and the icon.
    pub tone: &'static str,
    pub headline: String,
    pub grounds: String,
}

impl Advice {
    pub fn new(recommendation: &Recommendation) -> Self {
        let tone = match recommendation.action {
            _ if recommendation.winner.is_some() => "done",
            Action::Ship => "good",
            Action::KeepControl => "stop",
            Action::KeepRunning => "wait",
            Action::FixSetup => "warn",
        };
        Self {
            tone,
            headline: headline(&recommendation.reasoning),
            grounds: capitalized(&grounds(&recommendation.reasoning)),
        }
    }

    /// The recommendation, or what stands in its place over a slice of the participants.
    pub fn of(report: &Report) -> Option<Self> {
        let exploratory = || {
            Self {
            tone: "look",
            headline: "Exploratory view".into(),
            grounds:
                "Among many slices, one will look significant by chance. Treat what you find here as a lead \
                      for the next experiment."
                    .into(),
        }
        };
        report
            .recommendation
            .as_ref()
            .map(Self::new)
            .or_else(|| report.exploratory.then(exploratory))
    }
}

/// With its first letter in upper case, and the rest as they are.
pub fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect()
}

/// The report's warnings, less one that the advice already gives.
pub fn warnings(report: &Report, advice: Option<&Advice>) -> Vec<String> {
    let messages = report.warnings.iter().map(Warning::message);
    messages
        .filter(|message| advice.is_none_or(|advice| !advice.grounds.contains(message)))
        .collect()
}
