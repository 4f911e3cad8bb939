//! The event log as bytes: rows, blocks, and what a stream lists of them. keyspace.md specifies it.

pub mod block;
pub mod journal;
pub mod manifest;
pub mod row;
pub mod survey;
