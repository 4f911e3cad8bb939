//! Recording the storage format, and keeping off a store that a later release has upgraded.
//!
//! Each atomic step first reads a key that holds the format. On one server that is the store's
//! `format`. A script on Cluster can read only its own slot, so there each experiment and each kind
//! of document has a key of its own, which a later release sets before it changes anything in that
//! slot. A node on Cluster also looks at the store's `format` twice a second, and so stops
//! everywhere soon after.

use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use redis::{RedisError, Script, cmd};

use super::{Link, Redis};
use crate::store::format::{is_known, upgraded_meanwhile};
use crate::store::{FORMAT, Result, StoreError, check_format};

const WATCH_INTERVAL: Duration = Duration::from_millis(500);

/// Sets the format, which never lowers one that a later release has just set.
static RECORD: LazyLock<Script> =
    LazyLock::new(|| guarded_script("", "redis.call('SET', KEYS[1], FORMAT)"));

/// A script that does nothing if its last key holds a newer format.
pub fn guarded_script(flags: &str, body: &str) -> Script {
    let guard = include_str!("format.lua");
    Script::new(&format!(
        "#!lua {flags}\nlocal FORMAT = {FORMAT}\n{guard}{body}"
    ))
}

/// The error for a script that met a newer format, if that is why it failed.
pub fn refusal(error: &RedisError) -> Option<StoreError> {
    let found = error
        .detail()
        .filter(|_| error.code() == Some("NEWERFORMAT"))?;
    Some(upgraded_meanwhile(found))
}

/// The store's format when it was last looked at, if this release does not know it.
#[derive(Default)]
pub struct NewerFormat(Mutex<Option<String>>);

impl NewerFormat {
    async fn look(&self, link: &Link, key: &str) -> Result<()> {
        let found: Option<String> = link.query(cmd("GET").arg(key)).await?;
        *self.0.lock() = found.filter(|format| !is_known(format));
        self.check()
    }

    fn check(&self) -> Result<()> {
        match &*self.0.lock() {
            Some(found) => Err(upgraded_meanwhile(found)),
            None => Ok(()),
        }
    }
}

/// Looks at the format for as long as the store is open.
async fn watch(newer: Weak<NewerFormat>, link: Link, key: String) {
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        let Some(newer) = newer.upgrade() else { return };
        // The requests that fail for the same cause report it.
        drop(newer.look(&link, &key).await);
    }
}

impl Redis {
    /// Records the format in an empty keyspace, and checks it in any other.
    pub(super) async fn claim(&self, must_exist: bool) -> Result<()> {
        let prefix = self.prefix.as_str();
        // In this order, since another node that starts now writes the format before any
        // experiment.
        let has_experiments: bool = self
            .quick
            .query(cmd("EXISTS").arg(self.shared_key("e")))
            .await?;
        let found: Option<String> = self
            .quick
            .query(cmd("GET").arg(self.shared_key("format")))
            .await?;
        match found {
            Some(found) => {
                check_format(&found)?;
                // A command that only reads leaves the format as it is.
                if must_exist || found == FORMAT.to_string() {
                    return Ok(());
                }
                self.record_format().await
            }
            None if has_experiments => Err(StoreError::Unusable(format!(
                "the keys under `{prefix}:` were written by Sixpack; copy them to a new store with `splitmap migrate`"
            ))),
            None if must_exist => Err(StoreError::Unusable(format!(
                "there is no store under `{prefix}:` in this database"
            ))),
            None => self.record_format().await,
        }
    }

    /// Records this release's format. From then on an older release refuses the store.
    pub(super) async fn record_format(&self) -> Result<()> {
        Ok(self
            .quick
            .script(&RECORD.key(self.shared_key("format")))
            .await?)
    }

    pub(super) fn watch_format(&self) {
        if self.quick.is_cluster() {
            let newer = Arc::downgrade(&self.newer_format);
            tokio::spawn(watch(newer, self.bulk.clone(), self.shared_key("format")));
        }
    }

    /// Fails if the store's format is now a newer one.
    pub(super) async fn check_current_format(&self) -> Result<()> {
        self.newer_format
            .look(&self.quick, &self.shared_key("format"))
            .await
    }

    /// The last key of a guarded script, given the one in the script's own Cluster slot. Fails if
    /// the Cluster is already known to have a newer format.
    pub(super) fn format_key(&self, in_slot: String) -> Result<String> {
        if !self.quick.is_cluster() {
            return Ok(self.shared_key("format"));
        }
        self.newer_format.check()?;
        Ok(in_slot)
    }
}
