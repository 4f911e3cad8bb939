//! People, as the event log knows them: by a key, and never by an id.

use super::time::Timestamp;

/// 64 bits that stand for a client id: its hash, keyed by a secret of the store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PersonKey(pub u64);

/// A caller's word that an anonymous id belongs to a user.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Link {
    pub anonymous: PersonKey,
    pub user: PersonKey,
    pub at: Timestamp,
}
