//! How a store fails.

use super::Key;
use crate::model::name::ExperimentName;

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    /// The store cannot be used now, and may be later. A write that failed this way may have
    /// happened.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// A key holds something that Splitmap did not write.
    #[error("the key {key} is damaged: {cause}")]
    Damaged { key: String, cause: String },
    /// The store cannot be used as it is, and the message says what to do.
    #[error("{0}")]
    Unusable(String),
}

impl StoreError {
    pub fn damaged(name: &ExperimentName, key: &Key, cause: impl ToString) -> Self {
        Self::Damaged {
            key: key.spell(name, false),
            cause: cause.to_string(),
        }
    }
}
