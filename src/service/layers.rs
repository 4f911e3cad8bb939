//! Layers: reserving their ranges, and telling what is taken and free.
//!
//! An experiment's own document has the ranges that it holds, so archiving, a reset and deletion free
//! them in their one commit. The layer's document makes claims take turns: a claim is written there
//! first, and stays until the experiment's commit has been made or has failed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::catalog::Catalog;
use super::documents::Documents;
use super::error::{Error, Result};
use crate::model::definition::{Definition, Status};
use crate::model::experiment::Experiment;
use crate::model::id::ReservationId;
use crate::model::layer::{Ranges, share_of};
use crate::model::name::{AttributeName, DocumentName, ExperimentName, LayerName};
use crate::model::time::Timestamp;
use crate::store::{DocumentKind, Store};

/// After this long, a claim is taken for that of a node that died. Any store call has timed out by then.
const CLAIM_SECONDS: i64 = 60;
/// How long tracking goes by the members that it last read.
const FRESH: Duration = Duration::from_millis(500);

/// What is taken and free in one layer.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Layer {
    pub name: LayerName,
    /// The attribute that its experiments randomise, if not the client.
    pub unit: Option<AttributeName>,
    /// The share that no experiment holds.
    pub free: f64,
    /// In order of name. An archived experiment holds nothing, and is not among them.
    pub experiments: Vec<LayerMember>,
}

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct LayerMember {
    pub name: ExperimentName,
    pub status: Status,
    /// The share that it admits new clients from.
    pub share: f64,
    /// The share that no other can have. It is more than `share` once that has been lowered.
    pub held: f64,
    /// Where that lies, as stretches from 0 to 1.
    pub ranges: Vec<[f64; 2]>,
}

#[derive(Default, Serialize, Deserialize)]
struct StoredLayer {
    /// Every experiment of the layer, and perhaps some that have left it.
    members: BTreeSet<ExperimentName>,
    claims: Vec<Claim>,
}

#[derive(Serialize, Deserialize)]
struct Claim {
    id: ReservationId,
    experiment: ExperimentName,
    ranges: Ranges,
    at: Timestamp,
}

/// Ranges for an experiment's next commit. [`Layers::release`] ends it.
pub(super) struct Reservation {
    pub ranges: Ranges,
    claim: Option<(LayerName, ReservationId)>,
}

type Members = Arc<BTreeSet<ExperimentName>>;

#[derive(Clone)]
pub(super) struct Layers {
    documents: Documents<StoredLayer>,
    catalog: Catalog,
    members: Arc<Mutex<HashMap<LayerName, (Instant, Members)>>>,
}

fn document_name(layer: &LayerName) -> DocumentName {
    layer.parse().expect("a name is short text")
}

/// The layer in which the definition holds ranges.
fn layer_of(definition: &Definition) -> Option<&LayerName> {
    let layer = definition.layer.as_ref();
    layer.filter(|_| definition.status != Status::Archived)
}

impl Layers {
    pub fn new(store: Arc<dyn Store>, catalog: Catalog) -> Self {
        Self {
            documents: Documents::new(store, DocumentKind::Layers),
            catalog,
            members: Arc::default(),
        }
    }

    /// Every layer that has an experiment, in order of name.
    pub async fn list(&self) -> Result<Vec<Layer>> {
        let mut by_layer = BTreeMap::<LayerName, Vec<Experiment>>::new();
        for experiment in self.catalog.readable().await? {
            if let Some(layer) = layer_of(&experiment.definition) {
                by_layer.entry(layer.clone()).or_default().push(experiment);
            }
        }
        let layers = by_layer.into_iter().map(|(name, experiments)| {
            let free = Ranges::left_by(experiments.iter().map(|member| &member.layer_ranges));
            Layer {
                name,
                unit: experiments[0].definition.unit.clone(),
                free: share_of(free.count()),
                experiments: experiments.iter().map(LayerMember::new).collect(),
            }
        });
        Ok(layers.collect())
    }

    /// The layer's experiments and perhaps some others, as they were half a second ago at most.
    pub async fn members(&self, layer: &LayerName) -> Result<Members> {
        let cached = self.members.lock().get(layer).cloned();
        if let Some((_, members)) = cached.filter(|(read, _)| read.elapsed() < FRESH) {
            return Ok(members);
        }
        let read = Instant::now();
        let stored = self.documents.get(&document_name(layer)).await?;
        let members = Arc::new(
            stored
                .map(|stored| stored.value.members)
                .unwrap_or_default(),
        );
        let entry = (read, members.clone());
        self.members.lock().insert(layer.clone(), entry);
        Ok(members)
    }

    /// The ranges for `next`, which takes the place of `current` if there is one. With `has_clients` it keeps all
    /// that it held, however small its share now is.
    pub async fn reserve(
        &self,
        current: Option<&Experiment>,
        next: &Definition,
        has_clients: bool,
    ) -> Result<Reservation> {
        let unclaimed = |ranges| Reservation {
            ranges,
            claim: None,
        };
        let Some(layer) = layer_of(next) else {
            return Ok(unclaimed(Ranges::default()));
        };
        let needed = next.layer_buckets();
        let current = current.filter(|current| layer_of(&current.definition) == Some(layer));
        let held = current.map(|current| current.layer_ranges.clone());
        let mut kept = held.unwrap_or_default();
        if !has_clients {
            kept = kept.first(needed);
        }
        let keeps_unit = current.is_some_and(|current| current.definition.unit == next.unit);
        if keeps_unit && kept.count() >= needed {
            return Ok(unclaimed(kept));
        }
        loop {
            if let Some(reservation) = self.try_claim(layer, next, &kept).await? {
                return Ok(reservation);
            }
        }
    }

    /// Gives `None` if another claim came between.
    async fn try_claim(
        &self,
        layer: &LayerName,
        next: &Definition,
        kept: &Ranges,
    ) -> Result<Option<Reservation>> {
        // The document comes first: a claim that has left it is in its experiment by then.
        let name = document_name(layer);
        let stored = self.documents.get(&name).await?;
        let version = stored.as_ref().map(|stored| stored.version);
        let mut claims = stored.map(|stored| stored.value.claims).unwrap_or_default();
        let now = Timestamp::now();
        claims.retain(|claim| now.epoch() - claim.at.epoch() < CLAIM_SECONDS);
        let mut others = self.catalog.readable().await?;
        others.retain(|other| {
            layer_of(&other.definition) == Some(layer) && *other.name() != next.name
        });
        check_unit(layer, next, &others)?;

        let held = others.iter().map(|other| &other.layer_ranges);
        let claimed = claims.iter().map(|claim| &claim.ranges);
        let free = Ranges::left_by(held.chain(claimed).chain([kept]));
        let Some(ranges) = kept.grown_to(next.layer_buckets(), &free) else {
            return Err(no_room(layer, next, kept.count() + free.count()));
        };
        let id = ReservationId::random();
        claims.push(Claim {
            id,
            experiment: next.name.clone(),
            ranges: ranges.clone(),
            at: now,
        });
        let claimants = claims.iter().map(|claim| &claim.experiment);
        let members = others.iter().map(Experiment::name).chain(claimants);
        let members = members.cloned().collect();
        let claimed = StoredLayer { members, claims };
        let written = self.documents.put(&name, &claimed, version).await?;
        self.members.lock().remove(layer);
        Ok(written.map(|_| Reservation {
            ranges,
            claim: Some((layer.clone(), id)),
        }))
    }

    /// Ends the claim, once its commit has had this outcome. If the store failed, the commit may still
    /// arrive, and the claim is left to expire.
    pub async fn release<T>(&self, reservation: Reservation, outcome: &Result<T>) {
        if let Some((layer, id)) = reservation.claim
            && !matches!(outcome, Err(Error::Store(_)))
            && let Err(error) = self.withdraw(&layer, id).await
        {
            tracing::warn!(%layer, %error, "cannot end a claim on a layer, which will expire");
        }
    }

    async fn withdraw(&self, layer: &LayerName, id: ReservationId) -> Result<()> {
        let name = document_name(layer);
        while let Some(mut stored) = self.documents.get(&name).await? {
            stored.value.claims.retain(|claim| claim.id != id);
            let version = Some(stored.version);
            let written = self.documents.put(&name, &stored.value, version).await?;
            if written.is_some() {
                break;
            }
        }
        Ok(())
    }
}

impl LayerMember {
    fn new(experiment: &Experiment) -> Self {
        let ranges = experiment.layer_ranges.0.iter();
        Self {
            name: experiment.name().clone(),
            status: experiment.definition.status,
            share: share_of(experiment.definition.layer_buckets()),
            held: share_of(experiment.layer_ranges.count()),
            ranges: ranges
                .map(|range| [range.start, range.end].map(share_of))
                .collect(),
        }
    }
}

/// A bucket of accounts and a bucket of clients would overlap.
fn check_unit(layer: &LayerName, next: &Definition, others: &[Experiment]) -> Result<()> {
    let Some(other) = others
        .iter()
        .find(|other| other.definition.unit != next.unit)
    else {
        return Ok(());
    };
    Err(Error::Refused(format!(
        "the layer {layer} is divided by {}, as {} is; give this experiment the same `unit`, or another layer",
        other.definition.unit.as_deref().unwrap_or("client"),
        other.name()
    )))
}

fn no_room(layer: &LayerName, next: &Definition, room: u32) -> Error {
    let percent = |buckets: u32| share_of(100 * buckets);
    Error::Refused(format!(
        "the layer {layer} has room for {}% and not {}%; give a smaller `layer_share`, or free \
         a share by archiving, resetting or deleting one of its experiments",
        percent(room),
        percent(next.layer_buckets())
    ))
}
