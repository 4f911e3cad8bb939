//! The inside of the `splitmap` binary, shared with its fuzz targets and tests. It is no promise to other programs.
//! ARCHITECTURE.md is the map.
#![doc(hidden)]

mod analysis;
pub mod cli;
mod facts;
pub mod fuzzing;
mod ingest;
mod metrics;
mod model;
mod rollup;
mod service;
mod sixpack;
mod stats;
mod store;
mod view;
mod web;

/// The stores, with the types in their trait, for the conformance suite in `tests/splitmap/stores/`.
pub mod storage {
    pub use crate::facts::journal::Sticky;
    pub use crate::facts::manifest::Manifest;
    pub use crate::model::definition::Definition;
    pub use crate::model::experiment::{Experiment, Origin};
    pub use crate::model::fact::{Arm, EventHash, EventMark};
    pub use crate::model::id::{DocumentVersion, LeaseId, Revision, RollupVersion, WriterId};
    pub use crate::model::name::{ClientId, DocumentName, ExperimentName};
    pub use crate::model::time::{Timestamp, Zone};
    pub use crate::store::*;
}

/// The event log, with the types in its methods, for the tests in `tests/splitmap/log/`.
pub mod event_log {
    pub use crate::model::event::{EventRow, EventTime, LoggedEvent, TrackedEvent};
    pub use crate::model::feed::Feed;
    pub use crate::model::person::{Link, Login, PersonKey};
    pub use crate::service::journals::Journals;
    pub use crate::service::log::{Cursor, Log, LogState, Rows};
}
