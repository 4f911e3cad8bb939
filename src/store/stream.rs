//! The streams of the event log. A stream has keys, a journal and a version as an experiment has,
//! under a name that no experiment can take, so reads and commits serve both.

use crate::model::id::{RollupVersion, WriterId};
use crate::model::name::ExperimentName;

/// Their Cluster slots are 13727, 9662, 5597 and 1532: one in each quarter.
const NAMES: [&str; 4] = ["_log0", "_log1", "_log2", "_log3"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Stream(usize);

impl Stream {
    pub const COUNT: usize = NAMES.len();

    pub fn all() -> [Self; Self::COUNT] {
        std::array::from_fn(Self)
    }

    pub fn random() -> Self {
        Self(rand::random_range(0..Self::COUNT))
    }

    pub fn named(name: &str) -> Option<Self> {
        NAMES.iter().position(|&own| own == name).map(Self)
    }

    /// The name that its keys are under.
    pub fn name(self) -> ExperimentName {
        ExperimentName::reserved(NAMES[self.0])
    }

    pub fn index(self) -> usize {
        self.0
    }

    /// The one after it, and the first after the last.
    pub fn next(self) -> Self {
        Self((self.0 + 1) % Self::COUNT)
    }
}

/// Rows that a store appends to a stream's journal as one entry.
#[derive(Debug, Clone)]
pub struct StreamBatch {
    /// Who sends it. A writer has one batch in flight.
    pub writer: WriterId,
    /// The writer's number for it, which is higher for each new batch.
    pub sequence: u64,
    pub entry: Vec<u8>,
}

/// Some of a stream's journal at one moment. A position counts the entries that folds have trimmed,
/// so an entry keeps its own.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JournalPiece {
    pub version: RollupVersion,
    /// The position of the oldest entry that is not folded.
    pub start: u64,
    /// The position that the next entry gets.
    pub end: u64,
    /// From the position that was asked for, or from `start` if that is later.
    pub entries: Vec<Vec<u8>>,
}

impl JournalPiece {
    /// A piece ends with the entry that reaches this many bytes.
    pub const BYTES: u64 = 1 << 20;
}
