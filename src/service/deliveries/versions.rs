//! Choosing which version of a chunk counts, and deleting those that do not.

use serde_json::json;

use super::namesakes::Others;
use super::spellings::{Arrival, refuse_stranded_conversions};
use super::{Deliveries, exposures, metrics};
use crate::facts::manifest::{Chunk, Manifest, Source};
use crate::model::definition::Status;
use crate::model::edit::{Change, HistoryAction};
use crate::model::experiment::Experiment;
use crate::model::id::{DeliveryVersion, RollupVersion};
use crate::model::name::{ChunkKey, ExperimentName};
use crate::service::Actor;
use crate::service::audit::AuditAction;
use crate::service::catalog::record;
use crate::service::error::{Error, Result};
use crate::store::Write;

impl Deliveries {
    /// Makes `version` the one that counts, which is also how to roll back. With `None`, none does.
    pub async fn activate(
        &self,
        actor: &Actor,
        name: &ExperimentName,
        key: &ChunkKey,
        version: Option<DeliveryVersion>,
    ) -> Result<()> {
        let (mut lease, mut snapshot) = self.leases.take(name).await?;
        check_open(&snapshot.experiment)?;
        let active = find(&mut snapshot.manifest, key, version)?.active;
        if active != version {
            let manifest = with_active(snapshot.manifest.clone(), key, version)?;
            metrics::check_agreement(&snapshot.experiment.definition, &manifest)?;
            if let Some(arriving) = manifest.chunks[key].active_version() {
                let (store, experiment) = (&*self.store, &snapshot.experiment);
                for kpi in &arriving.summary.kpis {
                    metrics::check_zeros(&experiment.definition, &snapshot.manifest, key, kpi)?;
                }
                let arrival = Arrival::Activated(arriving.id);
                refuse_stranded_conversions(store, &self.reader, experiment, &manifest, arrival)
                    .await?;
                let others = Others::new(store, &self.reader, experiment, &manifest, key);
                others.refuse_namesakes(arriving).await?;
                exposures::check(&lease, experiment, &manifest, arriving.id).await?;
            }
            let writes = lease.switch(&snapshot.experiment, manifest.clone()).await?;
            let publish = |experiment: &mut Experiment| {
                metrics::settle(&mut experiment.observed, &manifest)?;
                Ok([
                    writes.clone(),
                    vec![history(experiment, actor, key, "active", active, version)],
                ]
                .concat())
            };
            lease.revise(publish).await?;
            let version = version.map_or("none".into(), |version| version.to_string());
            let detail = format!("chunk {key}, version {version}");
            self.audit
                .record(actor, AuditAction::VersionActivated, Some(name), detail)
                .await;
        }
        lease.release().await
    }

    /// A chunk goes with its last version.
    pub async fn delete(
        &self,
        actor: &Actor,
        name: &ExperimentName,
        key: &ChunkKey,
        version: DeliveryVersion,
    ) -> Result<()> {
        let (mut lease, snapshot) = self.leases.take(name).await?;
        let mut manifest = snapshot.manifest;
        let chunk = find(&mut manifest, key, Some(version))?;
        if chunk.active == Some(version) {
            return Err(Error::Refused(format!(
                "version {version} is active; first activate another, or none"
            )));
        }
        chunk.versions.retain(|other| other.id != version);
        manifest
            .chunks
            .retain(|_, chunk| !chunk.versions.is_empty());
        let unlist = |experiment: &mut _| {
            let entry = history(experiment, actor, key, "version", Some(version), None);
            Ok(vec![
                Write::Manifest(RollupVersion::random(), manifest.clone()),
                entry,
            ])
        };
        lease.revise(unlist).await?;
        let detail = format!("chunk {key}, version {version}");
        self.audit
            .record(actor, AuditAction::VersionDeleted, Some(name), detail)
            .await;
        // Releasing removes the facts that the manifest no longer lists.
        lease.release().await
    }
}

pub(super) fn check_open(experiment: &Experiment) -> Result<()> {
    if experiment.definition.status == Status::Draft {
        return Err(Error::Refused(format!(
            "{} is a draft, and so records nothing; launch it first",
            experiment.name()
        )));
    }
    if experiment.definition.status == Status::Archived {
        return Err(Error::Refused(format!(
            "{} is archived, so its results no longer change",
            experiment.name()
        )));
    }
    Ok(())
}

/// The chunk, which must have the version if one is given.
fn find<'a>(
    manifest: &'a mut Manifest,
    key: &ChunkKey,
    version: Option<DeliveryVersion>,
) -> Result<&'a mut Chunk> {
    let chunk = manifest
        .chunks
        .get_mut(key)
        .ok_or_else(|| Error::NotFound(format!("there is no chunk {key}")))?;
    match version {
        Some(id) if chunk.versions.iter().all(|other| other.id != id) => Err(Error::NotFound(
            format!("the chunk {key} has no version {id}"),
        )),
        _ => Ok(chunk),
    }
}

/// The chunk whose active version the source is.
pub(super) fn chunk_of(manifest: &Manifest, source: Source) -> Option<&ChunkKey> {
    let mut chunks = manifest.chunks.iter();
    let found = chunks.find(|(_, chunk)| chunk.active.map(Source::Delivery) == Some(source));
    found.map(|(key, _)| key)
}

pub(super) fn with_active(
    mut manifest: Manifest,
    key: &ChunkKey,
    version: Option<DeliveryVersion>,
) -> Result<Manifest> {
    find(&mut manifest, key, version)?.active = version;
    Ok(manifest)
}

pub(super) fn history(
    experiment: &mut Experiment,
    actor: &Actor,
    key: &ChunkKey,
    what: &str,
    old: Option<DeliveryVersion>,
    new: Option<DeliveryVersion>,
) -> Write {
    let change = Change {
        field: format!("deliveries.{key}.{what}"),
        old: json!(old),
        new: json!(new),
    };
    record(experiment, actor, HistoryAction::Delivered, vec![change])
}
