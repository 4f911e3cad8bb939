//! What a stream lists of its blocks. A block that is not listed counts for nothing.
//!
//! Years of a few hundred names make a long list, so it has a page for each day, and a fold rewrites
//! only the pages that it touches.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::model::event::EventRow;
use crate::model::name::{AttributeName, InvalidName, KpiName};
use crate::model::time::{Day, Timestamp};
use crate::model::unknown::UnknownFields;

/// How many property names are listed for an event. Public callers can fill only half of the list.
const LISTED_PROPERTIES: usize = 100;

/// The links, or the events of one name.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Collection {
    Links,
    Events(KpiName),
}

impl Collection {
    /// No event has this name.
    const LINKS: &str = "_links";

    pub fn as_str(&self) -> &str {
        match self {
            Self::Links => Self::LINKS,
            Self::Events(name) => name,
        }
    }
}

impl std::str::FromStr for Collection {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        if text == Self::LINKS {
            Ok(Self::Links)
        } else {
            text.parse().map(Self::Events)
        }
    }
}

impl TryFrom<String> for Collection {
    type Error = InvalidName;

    fn try_from(text: String) -> Result<Self, InvalidName> {
        text.parse()
    }
}

impl From<Collection> for String {
    fn from(collection: Collection) -> Self {
        collection.as_str().into()
    }
}

/// One collection's rows of one day in UTC.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Partition {
    pub collection: Collection,
    pub day: Day,
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.collection.as_str(), self.day)
    }
}

/// What is known of some rows without reading them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outline {
    pub rows: u64,
    /// The latest row's time, in seconds since 1970.
    pub last: i64,
    /// Whether any row is a conversion for `_all` experiments.
    pub everywhere: bool,
}

impl Outline {
    pub fn of_link(at: Timestamp) -> Self {
        Self {
            rows: 1,
            last: at.epoch(),
            everywhere: false,
        }
    }

    pub fn of_event(row: &EventRow) -> Self {
        Self {
            rows: 1,
            last: row.time.timestamp().epoch(),
            everywhere: row.everywhere,
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.last = self.last.max(other.last);
        self.everywhere |= other.everywhere;
    }
}

/// How far a partition's blocks reach.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    pub blocks: u64,
    pub bytes: u64,
    /// The sum of the blocks' hashes, each seeded with its position. So a reader who holds the first
    /// blocks can tell whether the rest continue them, and one block can be replaced on its own.
    pub checksum: u64,
}

impl Extent {
    pub fn push(&mut self, block: &[u8]) {
        let hash = xxh3_64_with_seed(block, self.blocks);
        self.checksum = self.checksum.wrapping_add(hash);
        self.bytes += block.len() as u64;
        self.blocks += 1;
    }

    pub fn replace(&mut self, position: u64, old: &[u8], new: &[u8]) {
        self.checksum = (self.checksum)
            .wrapping_sub(xxh3_64_with_seed(old, position))
            .wrapping_add(xxh3_64_with_seed(new, position));
        self.bytes = (self.bytes + new.len() as u64).saturating_sub(old.len() as u64);
    }
}

/// What a page says of one partition.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    #[serde(flatten)]
    pub extent: Extent,
    #[serde(flatten)]
    pub outline: Outline,
}

/// The partitions of one day.
pub type Page = BTreeMap<Collection, Listing>;

/// The names of the properties that each event has been seen with.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PropertyNames(pub BTreeMap<KpiName, BTreeMap<AttributeName, Seen>>);

/// From whom a name has come. A trusted caller outweighs any others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Seen {
    Public,
    Trusted,
}

impl Seen {
    pub fn from_public(public: bool) -> Self {
        if public { Self::Public } else { Self::Trusted }
    }
}

impl PropertyNames {
    pub fn add(&mut self, event: &KpiName, property: AttributeName, seen: Seen) {
        let listed = self.0.entry(event.clone()).or_default();
        if let Some(before) = listed.get_mut(&property) {
            *before = seen.max(*before);
            return;
        }
        let room = match seen {
            Seen::Public => LISTED_PROPERTIES / 2,
            Seen::Trusted => LISTED_PROPERTIES,
        };
        if listed.len() < room {
            listed.insert(property, seen);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for (event, properties) in &other.0 {
            for (property, &seen) in properties {
                self.add(event, property.clone(), seen);
            }
        }
    }

    pub fn of(&self, event: &KpiName) -> BTreeSet<AttributeName> {
        let listed = self.0.get(event).into_iter().flatten();
        listed.map(|(name, _)| name.clone()).collect()
    }
}

/// The head of a stream's list.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The hash of each page as it is stored, which tells a reader whether theirs is current.
    pub pages: BTreeMap<Day, u64>,
    pub properties: PropertyNames,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}
