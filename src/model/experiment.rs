//! An experiment: its definition, what traffic has taught it, and where it stands.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::definition::{Definition, Status};
use super::id::{ETag, Revision, Salt};
use super::layer::Ranges;
use super::name::ExperimentName;
pub use super::observed::Observed;
use super::stop::Stop;
use super::time::Timestamp;
use super::unknown::UnknownSettings;

/// An experiment. `store/stored.rs` gives it its stored form.
#[derive(Debug, Clone, PartialEq)]
pub struct Experiment {
    pub definition: Definition,
    pub observed: Observed,
    /// The plan at a live experiment's first client, once the planned size has been edited since.
    pub launch: Option<Launch>,
    pub decision: Decision,
    /// Oldest first.
    pub stops: Vec<Stop>,
    /// When settings that the recommendation depends on were last edited, if that was after the first client.
    pub rules_edited_at: Option<Timestamp>,
    /// It is unset until a reset draws new assignments.
    pub salt: Option<Salt>,
    /// What it holds of its layer, which is more than its share once that has been lowered.
    pub layer_ranges: Ranges,
    /// When it was last launched from a draft, or reset.
    pub started_at: Option<Timestamp>,
    /// Its clients may have had the same alternatives in an earlier run, which then shaped what they did before this one.
    pub repeats_draw: bool,
    /// The experiments that have named it as their holdout, and perhaps still do.
    pub named_by: BTreeSet<ExperimentName>,
    pub origin: Origin,
    pub created_by_public: bool,
    pub phase: Phase,
    pub created_at: Timestamp,
    pub etag: ETag,
    pub revision: Revision,
    /// How many entries the experiment's history has.
    pub history: u64,
    /// Whether it is stored in format 2 or later. A document of format 1 waits for the upgrade.
    pub upgraded: bool,
    pub unknown: UnknownSettings,
}

/// What choosing a winner has done to the analysis. From then on everyone sees the winner, so what
/// they do says nothing of their own alternative.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decision {
    /// The last second of the analysis, while there is a winner.
    pub at: Option<Timestamp>,
    /// A winner was cleared, so the analysis includes a time when everyone saw the same
    /// alternative.
    pub reopened: bool,
}

impl Decision {
    /// Follows an edit after which there is a winner, or none. Changing the winner moves nothing.
    pub fn follow(&mut self, has_winner: bool, now: Timestamp) {
        if has_winner {
            self.at.get_or_insert(now);
        } else if self.at.take().is_some() {
            self.reopened = true;
        }
    }

    /// The time to give an event that arrives `now`. It is after the decision even within the same
    /// second, or on a node whose clock is behind.
    pub fn stamp(self, now: Timestamp) -> Timestamp {
        self.at
            .map_or(now, |at| now.max(Timestamp::from_epoch(at.epoch() + 1)))
    }
}

/// What the definition said when the first client came.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launch {
    pub planned_size: Option<u64>,
}

/// Where an experiment's participants come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Live,
    Import,
}

/// Whether an experiment is in use. Any phase but `Ready` is work under a lease, which any node
/// finishes or undoes once it expires.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Ready,
    /// Being filled by an import, a migration or a restore, and not yet visible.
    Building,
    Resetting,
    Deleting,
}

impl Experiment {
    pub fn new(definition: Definition, origin: Origin, created_at: Timestamp) -> Self {
        Self {
            decision: Decision {
                at: definition.winner.as_ref().map(|_| created_at),
                reopened: false,
            },
            definition,
            observed: Observed::default(),
            launch: None,
            stops: Vec::new(),
            rules_edited_at: None,
            salt: None,
            layer_ranges: Ranges::default(),
            started_at: None,
            repeats_draw: false,
            named_by: BTreeSet::new(),
            origin,
            created_by_public: false,
            phase: Phase::Ready,
            created_at,
            etag: ETag::random(),
            revision: Revision::random(),
            history: 0,
            upgraded: true,
            unknown: UnknownSettings::default(),
        }
    }

    pub fn name(&self) -> &ExperimentName {
        &self.definition.name
    }

    /// The size that the always-valid test is tuned to. Choosing it after seeing data would void
    /// the test's guarantee.
    pub fn tuned_size(&self) -> Option<u64> {
        self.launch
            .map_or(self.definition.planned_size, |launch| launch.planned_size)
    }

    pub fn is_visible(&self) -> bool {
        matches!(self.phase, Phase::Ready | Phase::Resetting)
    }

    /// Whether it still knows its clients by id, and so reads the event log.
    pub fn holds_client_ids(&self) -> bool {
        self.definition.status != Status::Archived || self.observed.archiving
    }

    /// Whether a public caller created it, and its history holds no edit, reset or delivery.
    pub fn is_unclaimed(&self) -> bool {
        self.created_by_public && self.history <= 1
    }

    /// The fraction in force: the definition's, else the last request's, else everyone.
    pub fn traffic_fraction(&self) -> f64 {
        self.definition
            .traffic_fraction
            .or(self.observed.traffic_fraction)
            .unwrap_or(1.0)
    }
}
