//! An experiment's deliveries, by chunk and by collection.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Deliveries;
use crate::facts::manifest::{Chunk, Manifest, Version};
use crate::facts::summary::Summary;
use crate::model::id::DeliveryVersion;
use crate::model::name::{ChunkKey, ExperimentName, KpiName};
use crate::model::time::{Day, Timestamp};
use crate::service::error::Result;

#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = Deliveries)]
pub struct DeliveryListing {
    /// In order of key.
    pub chunks: Vec<ChunkListing>,
    /// The participations, then each KPI by name.
    pub collections: Vec<CollectionListing>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct ChunkListing {
    pub key: ChunkKey,
    /// The id of the version that counts.
    #[schema(value_type = Option<String>)]
    pub active: Option<DeliveryVersion>,
    /// Oldest first.
    pub versions: Vec<VersionListing>,
}

/// One imported file.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct VersionListing {
    #[schema(value_type = String)]
    pub id: DeliveryVersion,
    pub active: bool,
    pub created_at: Timestamp,
    /// Null if no row has a time.
    pub first_day: Option<Day>,
    pub last_day: Option<Day>,
    #[serde(flatten)]
    pub summary: Summary,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct CollectionListing {
    /// Null for the participations.
    pub kpi: Option<KpiName>,
    /// The versions that hold some of it.
    pub versions: Vec<Holding>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Holding {
    pub chunk: ChunkKey,
    #[schema(value_type = String)]
    pub id: DeliveryVersion,
    pub active: bool,
    /// The rows that counted at import.
    pub used: u64,
}

impl VersionListing {
    pub(super) fn new(version: &Version, active: bool) -> Self {
        let days = version
            .partitions
            .0
            .keys()
            .filter_map(|partition| partition.day);
        let Version { id, created_at, .. } = *version;
        Self {
            id,
            active,
            created_at,
            first_day: days.clone().min(),
            last_day: days.max(),
            summary: version.summary.clone(),
        }
    }
}

impl DeliveryListing {
    fn new(manifest: Manifest) -> Self {
        let chunk = |(
            key,
            Chunk {
                active, versions, ..
            },
        )| {
            let versions = versions
                .iter()
                .map(|version| VersionListing::new(version, Some(version.id) == active));
            ChunkListing {
                key,
                active,
                versions: versions.collect(),
            }
        };
        let chunks: Vec<_> = manifest.chunks.into_iter().map(chunk).collect();
        let mut holdings = BTreeMap::<_, Vec<_>>::new();
        for ChunkListing { key, versions, .. } in &chunks {
            for &VersionListing {
                id,
                active,
                ref summary,
                ..
            } in versions
            {
                for collection in &summary.collections {
                    let holding = Holding {
                        chunk: key.clone(),
                        id,
                        active,
                        used: collection.used,
                    };
                    holdings
                        .entry(collection.kpi.clone())
                        .or_default()
                        .push(holding);
                }
            }
        }
        let collections = holdings
            .into_iter()
            .map(|(kpi, versions)| CollectionListing { kpi, versions });
        Self {
            chunks,
            collections: collections.collect(),
        }
    }
}

impl Deliveries {
    pub async fn list(&self, name: &ExperimentName) -> Result<DeliveryListing> {
        Ok(DeliveryListing::new(
            self.reader.snapshot(name, 0).await?.manifest,
        ))
    }
}
