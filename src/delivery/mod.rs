//! Files to facts, and the versions that deliver them.

pub mod file;
