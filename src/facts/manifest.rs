//! The manifest: which partitions of facts an experiment has, and which of them are active.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::summary::Summary;
use crate::model::condition::Condition;
use crate::model::fact::{Fact, Joined, KpiId};
use crate::model::feed::Feed;
use crate::model::id::{DeliveryVersion, ProjectionId};
use crate::model::name::{ChunkKey, KpiName};
use crate::model::time::{Day, Timestamp};
use crate::model::unknown::UnknownFields;

/// The list of all the facts that an experiment has. A block that it does not list counts for nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub live: Partitions,
    pub chunks: BTreeMap<ChunkKey, Chunk>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub projection: Option<ProjectedFacts>,
    /// The feeds of an archived experiment's [`Collection::Joined`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub archived_feeds: Vec<ArchivedFeed>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// The conversions that the join has added to the rollups. No report reads them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProjectedFacts {
    pub id: ProjectionId,
    pub partitions: Partitions,
}

impl ProjectedFacts {
    pub fn empty() -> Self {
        Self {
            id: ProjectionId::random(),
            partitions: Partitions::default(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ArchivedFeed {
    pub event: KpiName,
    #[serde(rename = "where")]
    pub filter: Option<Condition>,
    /// It is a KPI without being set up, because it came with conversions for `_all` experiments.
    pub for_all: bool,
}

impl ArchivedFeed {
    pub fn feed(&self) -> Feed {
        Feed {
            event: self.event.clone(),
            filter: self.filter.clone(),
        }
    }
}

/// A named part of the delivered data. At most one of its versions counts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Chunk {
    pub active: Option<DeliveryVersion>,
    /// Oldest first.
    pub versions: Vec<Version>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// One imported file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub id: DeliveryVersion,
    pub created_at: Timestamp,
    pub summary: Summary,
    pub partitions: Partitions,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

/// Where facts came from: tracking, one version of a chunk, or the join.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Source {
    Live,
    Delivery(DeliveryVersion),
    Projection(ProjectionId),
}

/// Where a source stands among the active ones: live facts first, then the chunks in key order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank(pub u16);

impl Rank {
    pub const LIVE: Self = Self(0);
}

/// A kind of fact. Each KPI's conversions are a collection of their own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Collection {
    Participations,
    Exclusions,
    Conversions(KpiId),
    Corrections,
    /// A person key for every internal id from 0 on.
    People,
    Joined,
}

/// One collection's facts of one day, within a source.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Partition {
    pub collection: Collection,
    pub day: Option<Day>,
}

impl Partition {
    pub const PEOPLE: Self = Self {
        collection: Collection::People,
        day: None,
    };

    pub fn of(fact: &Fact) -> Self {
        let (collection, day) = match fact {
            Fact::Exposure(exposure) => (Collection::Participations, exposure.moment.day()),
            Fact::Revisit(revisit) => (Collection::Participations, revisit.moment.day()),
            Fact::Exclusion(_) => (Collection::Exclusions, None),
            Fact::Conversion(conversion) => (
                Collection::Conversions(conversion.kpi),
                conversion.moment.day(),
            ),
            Fact::Correction(_) => (Collection::Corrections, None),
            Fact::Person(..) => (Collection::People, None),
            Fact::Joined(Joined::Event { conversion, .. }) => {
                (Collection::Joined, conversion.moment.day())
            }
            Fact::Joined(_) => (Collection::Joined, None),
        };
        Self { collection, day }
    }
}

/// How far a partition reaches. The checksum chains over its blocks, so a reader who holds the first
/// few can tell whether the rest continue them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Extent {
    pub blocks: u64,
    pub rows: u64,
    pub checksum: u64,
}

impl Extent {
    pub fn checksum_after(checksum: u64, block: &[u8]) -> u64 {
        xxh3_64_with_seed(block, checksum)
    }
}

/// One source's partitions, and how far each reaches.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "Vec<Listing>", from = "Vec<Listing>")]
pub struct Partitions(pub BTreeMap<Partition, Extent>);

/// A partition as it is stored: collection, day, blocks, rows and checksum.
type Listing = (Collection, Option<Day>, u64, u64, u64);

impl From<Partitions> for Vec<Listing> {
    fn from(partitions: Partitions) -> Self {
        let listing = |(at, extent): (Partition, Extent)| {
            (
                at.collection,
                at.day,
                extent.blocks,
                extent.rows,
                extent.checksum,
            )
        };
        partitions.0.into_iter().map(listing).collect()
    }
}

impl From<Vec<Listing>> for Partitions {
    fn from(listings: Vec<Listing>) -> Self {
        let entry = |(collection, day, blocks, rows, checksum)| {
            (
                Partition { collection, day },
                Extent {
                    blocks,
                    rows,
                    checksum,
                },
            )
        };
        Self(listings.into_iter().map(entry).collect())
    }
}

impl Chunk {
    pub fn active_version(&self) -> Option<&Version> {
        self.versions
            .iter()
            .find(|version| Some(version.id) == self.active)
    }
}

impl Manifest {
    /// The sources that count, by rank.
    pub fn active(&self) -> impl Iterator<Item = (Rank, Source, &Partitions)> {
        let delivered = self.chunks.values().filter_map(Chunk::active_version);
        let sources = self.with_live(delivered).zip(0..);
        sources.map(|((source, partitions), rank)| (Rank(rank), source, partitions))
    }

    /// Every source: staged and replaced versions too, and the projection.
    pub fn sources(&self) -> impl Iterator<Item = (Source, &Partitions)> {
        self.with_live(self.chunks.values().flat_map(|chunk| &chunk.versions))
            .chain(self.projected())
    }

    pub fn projected(&self) -> Option<(Source, &Partitions)> {
        let facts = self.projection.as_ref()?;
        Some((Source::Projection(facts.id), &facts.partitions))
    }

    /// How far the person keys reach.
    pub fn people(&self) -> Extent {
        let people = self.live.0.get(&Partition::PEOPLE);
        people.copied().unwrap_or_default()
    }

    /// The source must be one of [`Self::sources`].
    pub fn source_mut(&mut self, source: Source) -> &mut Partitions {
        if let (Source::Projection(_), Some(facts)) = (source, &mut self.projection) {
            return &mut facts.partitions;
        }
        let mut versions = self
            .chunks
            .values_mut()
            .flat_map(|chunk| &mut chunk.versions);
        let delivered = versions.find(|version| source == Source::Delivery(version.id));
        delivered.map_or(&mut self.live, |version| &mut version.partitions)
    }

    fn with_live<'a>(
        &'a self,
        versions: impl Iterator<Item = &'a Version>,
    ) -> impl Iterator<Item = (Source, &'a Partitions)> {
        let delivered = versions.map(|version| (Source::Delivery(version.id), &version.partitions));
        std::iter::once((Source::Live, &self.live)).chain(delivered)
    }

    pub fn has_active_deliveries(&self) -> bool {
        self.chunks.values().any(|chunk| chunk.active.is_some())
    }

    /// The partitions of the active sources and the projection. Rollups exist for no other days.
    pub fn partitions(&self) -> BTreeSet<Partition> {
        self.active()
            .map(|(_, source, partitions)| (source, partitions))
            .chain(self.projected())
            .flat_map(|(_, partitions)| partitions.0.keys().copied())
            .collect()
    }

    /// The KPIs that have active facts.
    pub fn kpis(&self) -> BTreeSet<KpiId> {
        let mut kpis = BTreeSet::new();
        for (_, _, partitions) in self.active() {
            for partition in partitions.0.keys() {
                if let Collection::Conversions(kpi) = partition.collection {
                    kpis.insert(kpi);
                }
            }
        }
        kpis
    }
}
