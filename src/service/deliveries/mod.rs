//! Files to facts, the versions that deliver them, and facts back to a file.
//!
//! Every change here is made under the experiment's lease: written aside, then published by one
//! commit. Whatever stops it earlier leaves nothing that a reader sees, and the engine tidies up.

mod accounting;
pub mod analysis;
mod clients;
pub mod comparison;
pub mod export;
mod import;
pub mod listing;
mod metrics;
pub mod upload;
mod versions;

pub use import::{Import, Imported, import};
pub use versions::{activate, delete};
