//! Facts: the immutable rows from which everything else is derived.
//!
//! A fact names its client by internal id: a number counted from 0 in each experiment.

use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::limits;
use super::name::{AttributeValue, EventId, KpiName};
use super::person::PersonKey;
use super::time::Moment;

macro_rules! position {
    ($(#[$doc:meta])* $type:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub struct $type(pub u8);
    };
}

position!(
    /// An alternative, by its place in the definition.
    Arm
);
position!(
    /// A KPI, by its place among the observed ones.
    KpiId
);
position!(
    /// An attribute, by its place among the observed ones.
    AttributeId
);

impl Arm {
    pub const CONTROL: Self = Self(0);

    pub fn index(self) -> usize {
        self.0.into()
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Fact {
    Exposure(Exposure),
    Revisit(Revisit),
    /// The traffic fraction left this client out. A later exposure readmits them.
    Exclusion(u32),
    Conversion(Conversion),
    Correction(Correction),
    /// The key by which the event log knows an internal id's client.
    Person(u32, PersonKey),
    Joined(Joined),
}

/// What an archived experiment has kept of the event log.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Joined {
    /// A participant is the same person as the earlier `first`.
    Merged { id: u32, first: u32 },
    /// A participant has a link that was not known at their exposure.
    LinkedLater(u32),
    /// A tracked event. `feed` is a place among the manifest's, and stands in for the conversion's KPI.
    Event {
        feed: u16,
        part: JoinedPart,
        conversion: Conversion,
    },
}

/// What a tracked event is to its participant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JoinedPart {
    Direct,
    /// It is theirs by a link that was not known at their exposure.
    ThroughLaterLink,
    /// It came before their exposure.
    History,
}

impl Joined {
    pub fn id(&self) -> u32 {
        match *self {
            Self::Merged { id, .. } | Self::LinkedLater(id) => id,
            Self::Event { conversion, .. } => conversion.id,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Exposure {
    pub id: u32,
    pub arm: Arm,
    pub moment: Moment,
    pub traits: Traits,
}

/// A caller's word that a participant also saw the experiment at this time. The earliest
/// time is their exposure; their alternative and traits stay as they first arrived.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Revisit {
    pub id: u32,
    pub moment: Moment,
}

/// What was known of a client before the experiment could affect them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Traits {
    pub attributes: Vec<(AttributeId, AttributeValue)>,
    pub covariates: Vec<(KpiId, f64)>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Conversion {
    pub id: u32,
    pub kpi: KpiId,
    pub moment: Moment,
    /// The time is a server's own, so it counts as no earlier than the exposure, whatever two
    /// nodes' clocks say.
    pub clocked: bool,
    /// Whether it came from a caller who was not trusted.
    pub public: bool,
    /// A trusted caller sent it with an event id that was taken. The rollups keep the first to
    /// arrive, and a report counts this one in its place if that was public.
    ///
    /// In a delivery it marks a 0: a row that supersedes others of its event id, and counts as nothing.
    pub repeat: bool,
    pub value: Option<f64>,
    pub event: Option<EventHash>,
}

impl Conversion {
    /// The hash in the mark that keeps a tracked conversion from being stored twice. A repeat has
    /// its own.
    pub fn stored_hash(&self) -> Option<EventHash> {
        let EventHash(hash) = self.event?;
        let inverse = NonZeroU64::new(!hash.get()).unwrap_or(NonZeroU64::MIN);
        Some(EventHash(if self.repeat { inverse } else { hash }))
    }
}

/// A participant's attribute was wrong. `None` makes it unknown. The latest correction wins.
#[derive(Debug, Clone, PartialEq)]
pub struct Correction {
    pub id: u32,
    pub attribute: AttributeId,
    pub value: Option<AttributeValue>,
}

/// A KPI and an event id in 64 bits, which need only differ among one client's conversions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct EventHash(pub NonZeroU64);

/// An internal id and an [`EventHash`]: what makes a conversion a repeat.
pub type EventMark = [u8; 12];

impl EventHash {
    pub fn new(kpi: &KpiName, event: &EventId) -> Self {
        let digest = Sha256::new()
            .chain_update(kpi.as_bytes())
            .chain_update(b":")
            .chain_update(event.as_bytes())
            .finalize();
        let first = u64::from_le_bytes(std::array::from_fn(|index| digest[index]));
        Self(NonZeroU64::new(first).unwrap_or(NonZeroU64::MIN))
    }

    pub fn to_bytes(self) -> [u8; 8] {
        self.0.get().to_le_bytes()
    }

    pub fn mark(self, id: u32) -> EventMark {
        let mut mark = [0; 12];
        mark[..4].copy_from_slice(&id.to_le_bytes());
        mark[4..].copy_from_slice(&self.to_bytes());
        mark
    }
}

#[derive(Debug, thiserror::Error)]
#[error("must be a number between -1e15 and 1e15")]
pub struct InvalidMagnitude;

/// Admits a conversion's value or a covariate.
pub fn magnitude(value: f64) -> Result<f64, InvalidMagnitude> {
    // Adding 0 turns -0 into 0.
    (value.abs() <= limits::MAGNITUDE)
        .then_some(value + 0.0)
        .ok_or(InvalidMagnitude)
}
