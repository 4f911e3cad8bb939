//! Named keys, and the secret that signs logins.
//!
//! All keys are one document, of which each node keeps a copy, so no request waits for the store to be
//! let in.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::audit::{Audit, AuditAction};
use super::documents::{Documents, Stored};
use super::error::{Error, Result};
use super::{Actor, Parts};
use crate::metrics::METRICS;
use crate::model::name::{DocumentName, KeyName};
use crate::model::scope::{Scope, Scopes};
use crate::model::secret::Secret;
use crate::model::time::Timestamp;
use crate::model::{limits, require};
use crate::store::DocumentKind;

/// What a key starts with, so that a scanner of secrets can find one.
const PREFIX: &str = "splitmap_";
/// A key is 256 random bits, so its hash needs no salt and guessing needs no throttle.
const RANDOM_BYTES: usize = 32;
/// For how long a request to create a key may be repeated.
const REPEAT_SECONDS: i64 = 10;
/// How often a node reads the keys. A change must reach every node within a second.
const REFRESH: Duration = Duration::from_millis(400);

#[derive(Clone, Serialize, Deserialize)]
pub struct NamedKey {
    pub name: KeyName,
    /// As they were given.
    pub scopes: Vec<Scope>,
    pub hash: Secret,
    pub created_at: Timestamp,
    pub created_by: String,
}

#[derive(Default, Serialize, Deserialize)]
struct KeyList {
    /// In order of name.
    keys: Vec<NamedKey>,
}

#[derive(Serialize, Deserialize)]
struct Logins {
    secret: Secret,
}

/// This node's copy of what the store holds.
struct Known {
    keys: Arc<[NamedKey]>,
    /// Keeps a read that crossed this node's own write from undoing it.
    writes: u64,
    /// The node's own until it has read the store's.
    login_secret: Secret,
}

/// The service for keys.
#[derive(Clone)]
pub struct Keys {
    list: Documents<KeyList>,
    logins: Documents<Logins>,
    audit: Audit,
    known: Arc<RwLock<Known>>,
}

impl NamedKey {
    /// Whether the text has the form of a key, valid or not.
    pub fn is_spelled_like(text: &str) -> bool {
        text.strip_prefix(PREFIX).is_some_and(|digits| {
            digits.len() == 2 * RANDOM_BYTES && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
        })
    }

    pub fn grants(&self) -> Scopes {
        Scopes::of(&self.scopes)
    }
}

/// With the time in it, so that a form which is sent again cannot bring back a revoked key.
fn spell(seed: &Secret, name: &KeyName, created_at: Timestamp) -> String {
    let random = seed.sign_with(&Secret::new(name), &created_at.to_string());
    format!("{PREFIX}{}", String::from(random))
}

fn document(name: &str) -> DocumentName {
    name.parse().expect("it is a valid name")
}

impl Keys {
    pub(super) fn new(parts: &Parts) -> Self {
        let known = Known {
            keys: Arc::default(),
            writes: 0,
            login_secret: Secret::random(),
        };
        Self {
            list: Documents::new(parts.store.clone(), DocumentKind::Keys),
            logins: Documents::new(parts.store.clone(), DocumentKind::Store),
            audit: parts.audit.clone(),
            known: Arc::new(RwLock::new(known)),
        }
    }

    /// Gives the key itself too, which nothing keeps. It is made from the random `seed`, so that the second
    /// click on a form, whose answer is the one that a browser shows, gets the same key.
    pub async fn create(
        &self,
        actor: &Actor,
        name: KeyName,
        mut scopes: Vec<Scope>,
        seed: &Secret,
    ) -> Result<(NamedKey, String)> {
        require(!scopes.is_empty(), "scopes", "must name at least one")?;
        require(name.trim() == &*name, "name", "must not end in a space")?;
        scopes.sort();
        scopes.dedup();
        let created_at = Timestamp::now();
        let text = spell(seed, &name, created_at);
        let key = NamedKey {
            name,
            scopes,
            hash: Secret::new(&text),
            created_at,
            created_by: actor.to_string(),
        };
        let added = self.change(|keys| {
            let Err(place) = keys.binary_search_by(|other| other.name.cmp(&key.name)) else {
                return Err(Error::KeyNameTaken(key.name.clone()));
            };
            if keys.len() >= limits::KEYS {
                return Err(Error::Refused(format!(
                    "a store holds at most {} keys; revoke some",
                    limits::KEYS
                )));
            }
            keys.insert(place, key.clone());
            Ok(())
        });
        match added.await {
            Err(taken @ Error::KeyNameTaken(_)) => {
                return self.just_made(&key, seed).await?.ok_or(taken);
            }
            outcome => outcome?,
        }
        let words: Vec<_> = key.scopes.iter().map(|scope| scope.word()).collect();
        let detail = format!("{} ({})", key.name, words.join(", "));
        self.audit
            .record(actor, AuditAction::KeyCreated, None, detail)
            .await;
        Ok((key, text))
    }

    /// The key that a copy of this request made a moment ago.
    async fn just_made(
        &self,
        wanted: &NamedKey,
        seed: &Secret,
    ) -> Result<Option<(NamedKey, String)>> {
        let keys = self.all().await?;
        let Some(key) = keys.iter().find(|key| key.name == wanted.name) else {
            return Ok(None);
        };
        let text = spell(seed, &key.name, key.created_at);
        let is_fresh = wanted.created_at.epoch() - key.created_at.epoch() <= REPEAT_SECONDS;
        let is_same = key.hash.is(&text) && key.scopes == wanted.scopes;
        Ok((is_fresh && is_same).then(|| (key.clone(), text)))
    }

    /// Any key may go, the last with `admin` too: the server's own settings always let an administrator in.
    pub async fn revoke(&self, actor: &Actor, name: &KeyName) -> Result<()> {
        self.change(|keys| {
            let place = keys.iter().position(|key| key.name == *name);
            let place =
                place.ok_or_else(|| Error::NotFound(format!("there is no key called {name}")))?;
            keys.remove(place);
            Ok(())
        })
        .await?;
        self.audit
            .record(actor, AuditAction::KeyRevoked, None, name)
            .await;
        Ok(())
    }

    async fn change(&self, change: impl Fn(&mut Vec<NamedKey>) -> Result<()>) -> Result<()> {
        let name = document("all");
        loop {
            let (version, mut list) = match self.list.get(&name).await? {
                Some(Stored { version, value, .. }) => (Some(version), value),
                None => (None, KeyList::default()),
            };
            change(&mut list.keys)?;
            if self.list.put(&name, &list, version).await?.is_some() {
                let mut known = self.known.write();
                known.keys = list.keys.into();
                known.writes += 1;
                return Ok(());
            }
        }
    }

    /// The keys as they are now, in order of name.
    pub async fn all(&self) -> Result<Arc<[NamedKey]>> {
        let writes = self.known.read().writes;
        let stored = self.list.get(&document("all")).await?;
        let keys: Arc<[NamedKey]> = stored.map_or_else(Arc::default, |list| list.value.keys.into());
        let mut known = self.known.write();
        if known.writes == writes {
            known.keys = keys.clone();
        }
        Ok(keys)
    }

    /// The keys as this node last read them.
    pub fn recent(&self) -> Arc<[NamedKey]> {
        self.known.read().keys.clone()
    }

    /// Looks among [`Self::recent`].
    pub fn find<T>(&self, text: &str, take: impl FnOnce(&NamedKey) -> T) -> Option<T> {
        if !NamedKey::is_spelled_like(text) {
            return None;
        }
        let hash = Secret::new(text);
        let known = self.known.read();
        known
            .keys
            .iter()
            .find(|key| key.hash.equals(&hash))
            .map(take)
    }

    /// Reads the keys. While the store fails, the last ones hold.
    pub async fn refresh(&self) {
        if let Err(error) = self.all().await {
            METRICS.store_failed("read the keys", &error);
        }
    }

    /// The job that keeps [`Self::recent`] recent.
    pub(super) async fn follow(self) {
        loop {
            tokio::time::sleep(REFRESH).await;
            self.refresh().await;
        }
    }

    /// The secret that signs logins, as this node last read it.
    pub fn login_secret(&self) -> Secret {
        self.known.read().login_secret.clone()
    }

    /// Reads that secret, which the first node to ask makes. A store that fails keeps nobody from
    /// logging in, but such a login may hold only on this node, and until the store is back.
    pub async fn refresh_login_secret(&self) -> Result<()> {
        let make = || Logins {
            secret: self.login_secret(),
        };
        let logins = self.logins.get_or_create(&document("logins"), make).await?;
        self.known.write().login_secret = logins.secret;
        Ok(())
    }
}
