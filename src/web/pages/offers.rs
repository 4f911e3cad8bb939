//! What a KPI can be chosen from: the library, and the events that arrive.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::model::name::KpiName;
use crate::service::error::Result;
use crate::service::events::EventSummary;
use crate::service::library::LibraryEntry;
use crate::view::words::counted;
use crate::web::access::Allowed;

#[derive(Default)]
pub struct Offers {
    pub library: Vec<LibraryEntry>,
    pub events: Vec<EventSummary>,
}

/// A name that makes a KPI, and where it comes from.
pub struct Offer<'a> {
    pub name: &'a KpiName,
    pub note: String,
}

impl Offers {
    pub async fn load<P>(allowed: &Allowed<P>) -> Result<Self> {
        let (library, events) =
            tokio::try_join!(allowed.library().list(), allowed.events().list())?;
        Ok(Self { library, events })
    }

    /// For a form, which must still show what was typed while the store is down.
    pub async fn if_available<P>(allowed: &Allowed<P>) -> Self {
        Self::load(allowed).await.unwrap_or_default()
    }

    pub fn in_library(&self, name: &str) -> Option<&LibraryEntry> {
        self.library.iter().find(|entry| *entry.name == *name)
    }

    /// The library's KPIs, and then the other events, the most frequent first.
    pub fn all(&self) -> Vec<Offer<'_>> {
        let mut events: Vec<_> = self.events.iter().collect();
        events.retain(|event| self.in_library(&event.name).is_none());
        events.sort_by_key(|event| Reverse(event.count));
        let library = self.library.iter().map(|entry| Offer {
            name: &entry.name,
            note: "in the library".into(),
        });
        let events = events.into_iter().map(|event| Offer {
            name: &event.name,
            note: counted(event.count, "event"),
        });
        library.chain(events).collect()
    }

    pub fn properties(&self) -> BTreeSet<&str> {
        let properties = self.events.iter().flat_map(|event| &event.properties);
        properties.map(|name| &**name).collect()
    }

    /// The KPIs that every new experiment gets.
    pub fn defaults(&self) -> Vec<&KpiName> {
        let defaults = self.library.iter().filter(|entry| entry.kpi.default);
        defaults.map(|entry| &entry.name).collect()
    }
}
