//! What can go wrong in a request to a service. Each interface translates it once.

use crate::model::Invalid;
use crate::model::name::{ExperimentName, KeyName};
use crate::store::StoreError;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("there is no experiment called {0}")]
    UnknownExperiment(ExperimentName),
    #[error("there is already an experiment called “{0}”")]
    NameTaken(ExperimentName),
    #[error("there is already a key called “{0}”")]
    KeyNameTaken(KeyName),
    /// Something other than an experiment does not exist. The message says what.
    #[error("{0}")]
    NotFound(String),
    /// The request is well formed, but the experiment's state forbids it. The message says why.
    #[error("{0}")]
    Refused(String),
    #[error("someone else changed it after you loaded it")]
    StaleEtag,
    /// Other work on the experiment got in the way. Trying again is safe.
    #[error("the experiment is busy with an import, a rebuild or a reset; try again shortly")]
    Busy,
    /// The rollups moved on during a read. `reader::consistently` tries again.
    #[error("the experiment kept changing while it was read; try again")]
    Moved,
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Error {
    /// A word for programs to match on. docs/api.md lists them, and none ever changes its meaning.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Invalid(_) => "invalid",
            Self::UnknownExperiment(_) => "unknown_experiment",
            Self::NameTaken(_) | Self::KeyNameTaken(_) => "name_taken",
            Self::NotFound(_) => "not_found",
            Self::Refused(_) => "refused",
            Self::StaleEtag => "stale_etag",
            Self::Busy | Self::Moved => "busy",
            Self::Store(StoreError::Unavailable(_)) => "store_unavailable",
            Self::Store(StoreError::Damaged { .. }) => "store_damaged",
            Self::Store(StoreError::Unusable(_)) => "store_unusable",
        }
    }
}
