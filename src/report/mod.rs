//! From an experiment's ledger to the one [`Report`] that every output renders.

mod document;

pub use document::*;
