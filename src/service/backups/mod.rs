//! Backups: every experiment's facts and client ids in one file, which restores to either kind of store.
//!
//! A backup holds nothing that the facts give: no rollups, sticky bytes or event marks.

pub mod file;
mod restore;
mod save;
pub mod saved;
#[cfg(test)]
mod tests;

pub use self::restore::Backup;
