//! Feeds: the events that a KPI reads, from `/track`, `/convert` and deliveries alike.

use super::condition::Condition;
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

/// A feed's place in a ledger. The whole feed of an observed KPI has that KPI's place.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FeedId(pub u16);

impl From<KpiId> for FeedId {
    fn from(kpi: KpiId) -> Self {
        Self(kpi.0.into())
    }
}
