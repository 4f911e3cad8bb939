//! People, as the event log knows them: by a key, and never by an id.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::event::EventTime;
use super::name::ClientId;

/// 64 bits that stand for a client id: its hash, keyed by a secret of the store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PersonKey(pub u64);

impl PersonKey {
    /// Stands where an experiment has no id for a client.
    pub const NONE: Self = Self(0);
}

/// The random keys that take the place of erased people's.
#[derive(Debug, Clone, Default)]
pub struct NewKeys(Arc<HashMap<PersonKey, PersonKey>>);

impl NewKeys {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, old: PersonKey) -> Option<PersonKey> {
        self.0.get(&old).copied()
    }

    /// What the key is once the erasures are complete.
    pub fn apply(&self, key: PersonKey) -> PersonKey {
        self.get(key).unwrap_or(key)
    }

    pub fn apply_to_link(&self, link: Link) -> Link {
        Link {
            anonymous: self.apply(link.anonymous),
            user: self.apply(link.user),
            ..link
        }
    }

    /// Whether any of the keys is an old or a new one.
    pub fn concern(&self, keys: &[PersonKey]) -> bool {
        let own: HashSet<_> = self.0.iter().flat_map(|(old, new)| [old, new]).collect();
        !own.is_empty() && keys.iter().any(|key| own.contains(key))
    }
}

impl FromIterator<(PersonKey, PersonKey)> for NewKeys {
    fn from_iter<Pairs: IntoIterator<Item = (PersonKey, PersonKey)>>(pairs: Pairs) -> Self {
        Self(Arc::new(pairs.into_iter().collect()))
    }
}

/// A caller's word that an anonymous id belongs to a user.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Link {
    pub anonymous: PersonKey,
    pub user: PersonKey,
    pub at: EventTime,
}

/// The two ids of a link, as the caller gave them.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Login {
    pub anonymous: ClientId,
    pub user: ClientId,
}

impl Login {
    pub fn link(&self, secret: &PersonSecret, at: EventTime) -> Link {
        Link {
            anonymous: secret.key(&self.anonymous),
            user: secret.key(&self.user),
            at,
        }
    }
}

/// What a store's person keys are keyed by, so that no caller can make an id that collides with
/// another's. It is written as 32 hex digits.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct PersonSecret([u8; 16]);

impl PersonSecret {
    pub fn random() -> Self {
        Self(rand::random())
    }

    /// The first 8 bytes of the SHA-256 of the secret and the id.
    pub fn key(&self, client: &ClientId) -> PersonKey {
        let digest = Sha256::new_with_prefix(self.0)
            .chain_update(client.as_bytes())
            .finalize();
        PersonKey(u64::from_le_bytes(std::array::from_fn(|at| digest[at])))
    }
}

impl std::fmt::Debug for PersonSecret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("PersonSecret(..)")
    }
}

impl From<PersonSecret> for String {
    fn from(secret: PersonSecret) -> Self {
        hex::encode(secret.0)
    }
}

impl TryFrom<String> for PersonSecret {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        hex::FromHex::from_hex(text).map(Self)
    }
}
