//! Facts as bytes, and everything that is derived from them. No I/O.

pub mod block;
pub mod by_day;
pub mod client_facts;
pub mod codec;
pub mod derive;
pub mod fold;
pub mod journal;
pub mod ledger;
pub mod manifest;
pub mod parallel;
pub mod portion;
pub mod summary;
#[cfg(test)]
pub mod tests;
