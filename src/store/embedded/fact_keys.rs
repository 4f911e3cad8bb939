//! Which partitions of facts an experiment has.
//!
//! Every lease asks, and looking in the tree unpacks a block of each. So that is done once in a process.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use crate::store::{Area, Key, Result};

#[derive(Debug, Clone, Default)]
pub struct FactKeys {
    /// What the tree held at some time since the start.
    found: Arc<OnceLock<Vec<Key>>>,
    /// Whether each key that a commit has written or deleted since the start exists now.
    changed: Arc<BTreeMap<Key, bool>>,
}

impl FactKeys {
    /// Keys of other areas are passed over.
    pub fn note(&mut self, key: &Key, exists: bool) {
        if key.area() == Area::Facts && self.changed.get(key) != Some(&exists) {
            Arc::make_mut(&mut self.changed).insert(key.clone(), exists);
        }
    }

    /// In order. `look` lists those in the tree.
    pub fn list(&self, look: impl FnOnce() -> Result<Vec<Key>>) -> Result<Vec<Key>> {
        let found = match self.found.get() {
            Some(found) => found,
            None => {
                let found = look()?;
                self.found.get_or_init(|| found)
            }
        };
        let unchanged = found.iter().filter(|key| !self.changed.contains_key(key));
        let written = self.changed.iter().filter(|(_, exists)| **exists);
        let mut keys: Vec<Key> = unchanged
            .chain(written.map(|(key, _)| key))
            .cloned()
            .collect();
        keys.sort();
        Ok(keys)
    }
}
