//! Which names events may have. One document lists them all, and that is where their limits hold.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use crate::facts::log::manifest::Seen;
use crate::model::id::DocumentVersion;
use crate::model::name::{DocumentName, KpiName};
use crate::model::unknown::UnknownFields;
use crate::model::{Invalid, limits};
use crate::service::documents::Documents;
use crate::service::error::Result;
use crate::store::{DocumentKind, Store};

#[derive(Clone, Default, Serialize, Deserialize)]
struct Registry {
    names: BTreeMap<KpiName, Seen>,
    #[serde(flatten)]
    unknown: UnknownFields,
}

/// The names, as this node last saw them.
#[derive(Default)]
pub struct Admitted {
    /// `None` while the store has no list.
    pub version: Option<DocumentVersion>,
    registry: Registry,
}

pub struct Names {
    documents: Documents<Registry>,
    known: RwLock<Arc<Admitted>>,
}

fn document_name() -> DocumentName {
    "names".parse().expect("it is a valid name")
}

impl Registry {
    /// Adds the name if there is room. A name that the team uses leaves the public's share.
    fn add(&mut self, name: &KpiName, seen: Seen) {
        if let Some(before) = self.names.get_mut(name) {
            *before = seen.max(*before);
        } else if self.has_room_for(seen) {
            self.names.insert(name.clone(), seen);
        }
    }

    fn has_room_for(&self, seen: Seen) -> bool {
        let public = self.names.values().filter(|&&seen| seen == Seen::Public);
        self.names.len() < limits::EVENT_NAMES
            && (seen == Seen::Trusted || public.count() < limits::PUBLIC_EVENT_NAMES)
    }
}

impl Admitted {
    /// Refuses a name that found no room. `parameter` carried it.
    pub fn check(&self, parameter: &str, name: &KpiName) -> std::result::Result<(), Invalid> {
        if name.named().is_none() || self.registry.names.contains_key(name) {
            return Ok(());
        }
        let detail = if self.registry.has_room_for(Seen::Trusted) {
            format!(
                "public callers may add at most {} event names; name this one in a KPI, or send it once from a trusted caller",
                limits::PUBLIC_EVENT_NAMES
            )
        } else {
            format!("there may be at most {} event names", limits::EVENT_NAMES)
        };
        Err(Invalid::new(parameter, detail))
    }

    pub fn has_room_for_the_public(&self) -> bool {
        self.registry.has_room_for(Seen::Public)
    }

    fn covers(&self, name: &KpiName, seen: Seen) -> bool {
        name.named().is_none() || self.registry.names.get(name) >= Some(&seen)
    }
}

impl Names {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self {
            documents: Documents::new(store, DocumentKind::Log),
            known: RwLock::default(),
        }
    }

    pub fn known(&self) -> Arc<Admitted> {
        self.known.read().clone()
    }

    /// Adds each of these names that has room, in one write.
    pub async fn admit(&self, wanted: &[(&KpiName, Seen)]) -> Result<Arc<Admitted>> {
        let known = self.known();
        let new: BTreeSet<_> = (wanted.iter().copied())
            .filter(|&(name, seen)| !known.covers(name, seen))
            .collect();
        if new.is_empty() {
            return Ok(known);
        }
        self.change(|registry| {
            let before = registry.names.clone();
            for &(name, seen) in &new {
                registry.add(name, seen);
            }
            registry.names != before
        })
        .await
    }

    /// Takes these names off the list, and says whether any was on it.
    pub async fn free(&self, names: &BTreeSet<KpiName>) -> Result<bool> {
        let is_listed =
            |registry: &Registry| names.iter().any(|name| registry.names.contains_key(name));
        if !is_listed(&self.change(|_| false).await?.registry) {
            return Ok(false);
        }
        self.change(|registry| {
            registry.names.retain(|name, _| !names.contains(name));
            true
        })
        .await?;
        Ok(true)
    }

    /// Gives the list a new version, which makes every node forget the links that it has stored.
    pub async fn touch(&self) -> Result<()> {
        self.change(|_| true).await.map(drop)
    }

    pub async fn refresh(&self) -> Result<()> {
        self.change(|_| false).await.map(drop)
    }

    /// Reads the list, and stores it again if `edit` says that it must be.
    async fn change(&self, edit: impl Fn(&mut Registry) -> bool) -> Result<Arc<Admitted>> {
        let name = document_name();
        loop {
            let stored = self.documents.get(&name).await?;
            let mut version = stored.as_ref().map(|stored| stored.version);
            let mut registry = stored.map(|stored| stored.value).unwrap_or_default();
            if edit(&mut registry) {
                version = self.documents.put(&name, &registry, version).await?;
                if version.is_none() {
                    continue;
                }
            }
            let admitted = Arc::new(Admitted { version, registry });
            *self.known.write() = admitted.clone();
            return Ok(admitted);
        }
    }
}
