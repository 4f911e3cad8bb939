//! Random ids, with a type for each kind. Each is written as 16 hex digits.
//!
//! They are random because a counter repeats after a delete, a restore or a failover.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

macro_rules! random_id {
    ($(#[$doc:meta])* $type:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(Serialize, Deserialize)]
        #[serde(into = "String", try_from = "String")]
        pub struct $type(u64);

        impl $type {
            pub fn random() -> Self {
                Self(rand::random())
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:016x}", self.0)
            }
        }

        impl FromStr for $type {
            type Err = ParseIntError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                u64::from_str_radix(text, 16).map(Self)
            }
        }

        impl From<$type> for String {
            fn from(id: $type) -> Self {
                id.to_string()
            }
        }

        impl TryFrom<String> for $type {
            type Error = ParseIntError;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }
    };
}

random_id!(
    /// One state of an experiment's definition. Traffic never changes it.
    ETag
);
random_id!(
    /// One state of an experiment's whole document. A batch decided under another is refused.
    Revision
);
random_id!(
    /// One state of an experiment's manifest and rollups.
    RollupVersion
);
random_id!(
    /// One imported file, among the versions of its chunk.
    DeliveryVersion
);
random_id!(
    /// One holding of an experiment's lease. It is never used for a second.
    LeaseId
);
random_id!(
    /// One sender of batches, for as long as its process runs.
    WriterId
);
random_id!(
    /// One commit, so that a store knows it when it is sent again.
    CommitId
);
random_id!(
    /// One state of a document that belongs to no experiment.
    DocumentVersion
);
random_id!(
    /// One store. A store that is restored from a backup gets its own.
    StoreId
);
random_id!(
    /// One set of rows that the join has projected into an experiment's keys.
    ProjectionId
);
random_id!(
    /// One drawing of an experiment's assignments.
    Salt
);
random_id!(
    /// One claim on a part of a layer.
    ReservationId
);
