//! The number of the storage format, and refusing one that this release cannot read.

use super::{Result, StoreError};

/// The storage format that this release writes. keyspace.md describes it.
pub const FORMAT: u32 = 2;

/// Fails unless this release can open a store that records the format `found`.
pub fn check_format(found: &str) -> Result<()> {
    if is_known(found) {
        return Ok(());
    }
    Err(StoreError::Unusable(format!(
        "the store {}",
        too_new(found)
    )))
}

pub fn is_known(found: &str) -> bool {
    found
        .parse()
        .is_ok_and(|format: u32| (1..=FORMAT).contains(&format))
}

/// The error of a running node whose store a later release has upgraded. The store is unavailable
/// and not unusable, since an upgraded node can answer the same request.
pub fn upgraded_meanwhile(found: &str) -> StoreError {
    StoreError::Unavailable(format!("it now {}", too_new(found)))
}

fn too_new(found: &str) -> String {
    format!(
        "has format {found}, and this release of Splitmap reads format {FORMAT}; upgrade Splitmap"
    )
}
