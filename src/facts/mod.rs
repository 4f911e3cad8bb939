//! Facts as bytes: rows, blocks, the journal and the manifest. No I/O.

pub mod block;
pub mod by_day;
pub mod client_facts;
pub mod codec;
pub mod compaction;
pub mod journal;
pub mod log;
pub mod manifest;
pub mod run;
#[cfg(test)]
pub mod samples;
pub mod selection;
pub mod summary;
#[cfg(test)]
mod tests;
