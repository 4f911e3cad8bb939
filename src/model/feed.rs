//! Feeds: the events that a KPI reads, from `/track`, `/convert` and deliveries alike.

use std::collections::BTreeSet;

use super::condition::Condition;
use super::definition::{Definition, KpiSettings};
use super::fact::KpiId;
use super::name::KpiName;

/// The events of one name that meet a condition on their properties. A conversion has none.
#[derive(Debug, Clone, PartialEq)]
pub struct Feed {
    pub event: KpiName,
    pub filter: Option<Condition>,
}

impl Feed {
    /// Every event of this name.
    pub fn whole(event: KpiName) -> Self {
        Self {
            event,
            filter: None,
        }
    }
}

/// All that one KPI reads.
#[derive(Debug, Clone, PartialEq)]
pub struct Feeds {
    /// Its conversions.
    pub main: Feed,
    /// What a ratio is divided by.
    pub per: Option<Feed>,
    /// What is taken off the total.
    pub minus: Option<Feed>,
}

impl Feeds {
    pub fn iter(&self) -> impl Iterator<Item = &Feed> {
        std::iter::once(&self.main)
            .chain(&self.per)
            .chain(&self.minus)
    }
}

impl KpiSettings {
    /// What the KPI of this name reads. Its condition applies to its own event alone.
    pub fn feeds(&self, name: &KpiName) -> Feeds {
        Feeds {
            main: Feed {
                event: self.event.as_ref().unwrap_or(name).clone(),
                filter: self.filter.clone().filter(|filter| !filter.0.is_empty()),
            },
            per: self.per.clone().map(Feed::whole),
            minus: self.minus.clone().map(Feed::whole),
        }
    }
}

impl Definition {
    /// What the KPI of this name reads, whether or not it has settings.
    pub fn feeds(&self, name: &KpiName) -> Feeds {
        match self.kpis.get(name) {
            Some(settings) => settings.feeds(name),
            None => KpiSettings::default().feeds(name),
        }
    }

    /// The names of its KPIs, and of the events that they read.
    pub fn declared_kpis(&self) -> BTreeSet<&KpiName> {
        let events = self
            .kpis
            .values()
            .flat_map(|settings| [&settings.event, &settings.per, &settings.minus])
            .flatten();
        self.kpis.keys().chain(events).collect()
    }
}

/// A feed's place in a ledger. The whole feed of an observed KPI has that KPI's place.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FeedId(pub u16);

impl From<KpiId> for FeedId {
    fn from(kpi: KpiId) -> Self {
        Self(kpi.0.into())
    }
}
