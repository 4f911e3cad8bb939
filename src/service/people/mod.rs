//! What can be asked about one client: looking them up, correcting, excluding and erasing them.

pub mod client;
pub mod correction;
pub mod erasure;
pub mod exclusion;
