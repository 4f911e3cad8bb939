//! An uploaded file becomes a version of a chunk.

use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use utoipa::ToSchema;

use super::draft::Draft;
use super::listing::VersionListing;
use super::upload::Upload;
use super::versions::check_open;
use super::{Deliveries, fit};
use crate::facts::manifest::Manifest;
use crate::ingest::{self, Columns, Destination, Sheet, limits};
use crate::model::Invalid;
use crate::model::definition::{Definition, Stopping, require};
use crate::model::experiment::{Experiment, Origin};
use crate::model::fact::Arm;
use crate::model::id::DeliveryVersion;
use crate::model::name::{ChunkKey, ExperimentName};
use crate::model::time::{Timestamp, Zone};
use crate::service::audit::AuditAction;
use crate::service::error::{Error, Result};
use crate::service::leases::Lease;
use crate::service::{Actor, blocking, library};
use crate::store::Snapshot;

/// Each import holds its file in memory, so the others wait their turn.
pub(super) static IMPORTS: Semaphore = Semaphore::const_new(2);

#[derive(Debug, Clone)]
pub struct Import {
    pub experiment: ExperimentName,
    pub chunk: ChunkKey,
    /// Keeps the version without activating it.
    pub stage: bool,
    pub columns: Columns,
    /// For an experiment that this import creates. One that exists must have it.
    pub timezone: Option<Zone>,
    /// Likewise. `fixed` says that the test is finished.
    pub stopping: Option<Stopping>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Imported {
    pub chunk: ChunkKey,
    /// The version that this one took the place of.
    #[schema(value_type = Option<String>)]
    pub replaced: Option<DeliveryVersion>,
    #[serde(flatten)]
    pub version: VersionListing,
}

impl Import {
    fn check_against(&self, experiment: &Experiment) -> Result<()> {
        check_open(experiment)?;
        let Definition { name, timezone, .. } = &experiment.definition;
        if experiment.origin == Origin::Live && self.columns.alternative.is_some() {
            return Err(Error::Refused(format!(
                "{name} assigns its own participants, so it takes only conversions; leave out --alternative"
            )));
        }
        if self.timezone.as_ref().is_some_and(|zone| zone != timezone) {
            return Err(Invalid::new(
                "timezone",
                format!("{name} counts its days in {timezone}, for good"),
            )
            .into());
        }
        if self
            .stopping
            .is_some_and(|stopping| stopping != experiment.definition.stopping)
        {
            return Err(Invalid::new(
                "stopping",
                format!("{name} has another stopping rule; edit its settings to change it"),
            )
            .into());
        }
        let control = experiment.definition.alternative(Arm::CONTROL);
        if self
            .columns
            .control
            .as_ref()
            .is_some_and(|given| !ingest::look_alike(given, control))
        {
            return Err(
                Invalid::new("control", format!("the control of {name} is \"{control}\"")).into(),
            );
        }
        Ok(())
    }
}

impl Deliveries {
    /// Makes every refusal that needs no file, and gives the experiment unless it is to be created.
    pub async fn check(&self, request: &Import) -> Result<Option<Experiment>> {
        request.columns.validate()?;
        require(
            request.stopping != Some(Stopping::Planned),
            "stopping",
            "must be fixed or sequential for a file",
        )?;
        match self.catalog.experiment(&request.experiment).await {
            Ok(experiment) => request
                .check_against(&experiment)
                .map(|()| Some(experiment)),
            Err(Error::UnknownExperiment(_)) if request.columns.alternative.is_some() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// A new experiment counts its days in `default_zone`, unless the request names another.
    pub async fn import(
        &self,
        actor: &Actor,
        request: Import,
        upload: Upload,
        default_zone: &Zone,
    ) -> Result<Imported> {
        let _turn = IMPORTS.acquire().await;
        let existing = self.check(&request).await?;
        let zone = existing
            .as_ref()
            .map(|experiment| &experiment.definition.timezone);
        let zone = zone
            .or(request.timezone.as_ref())
            .unwrap_or(default_zone)
            .clone();
        let columns = request.columns.clone();
        let destination = Destination {
            zone: zone.clone(),
            kpis: existing
                .as_ref()
                .map(|experiment| experiment.definition.kpis.clone())
                .unwrap_or_default(),
        };
        let names = upload.names();
        let read = move || ingest::read(upload.files(), &columns, &destination, |_| {});
        let sheet = blocking(read).await?;

        let (mut lease, snapshot) = self
            .lease_for(&request, &sheet, &zone, existing.is_none())
            .await?;
        request.check_against(&snapshot.experiment)?;
        if snapshot.experiment.definition.timezone != zone {
            return Err(Error::Busy);
        }
        check_room(&snapshot.manifest, &request.chunk)?;
        fit::check_chunk(&snapshot.manifest, &request.chunk)?;
        if existing.is_some() {
            let is_log = request.columns.event.is_some();
            fit::check_names(&snapshot.experiment, &sheet, is_log)?;
        }
        let draft =
            Draft::write(&*self.store, &mut lease, snapshot, sheet, &request, names).await?;
        let log = self.log.state().await?;
        let imported = draft.publish(actor, &mut lease, log, request).await?;
        let version = &imported.version;
        let state = if version.active { "active" } else { "staged" };
        let detail = format!(
            "chunk {}, version {} ({state}), {} rows",
            imported.chunk, version.id, version.summary.rows
        );
        self.audit
            .record(actor, AuditAction::Imported, Some(lease.name()), detail)
            .await;
        // The version is in place. If recovery fails here, any node does it when the lease has expired.
        lease.release().await.ok();
        Ok(imported)
    }

    /// The lease of the experiment, which is created out of sight if it does not exist.
    async fn lease_for(
        &self,
        request: &Import,
        sheet: &Sheet,
        zone: &Zone,
        is_new: bool,
    ) -> Result<(Lease, Snapshot)> {
        if is_new {
            let alternatives = sheet.control_first(request.columns.control.as_deref())?;
            let mut definition =
                Definition::new(request.experiment.clone(), alternatives, zone.clone());
            definition.stopping = request.stopping.unwrap_or_default();
            let kpis = sheet.file_kpis();
            request.columns.set_kpis(&kpis, &mut definition.kpis)?;
            request.columns.choose_primary(&kpis, &mut definition.kpis);
            library::load(&self.store)
                .await?
                .add_defaults(&mut definition, &kpis.names);
            let experiment = Experiment::new(definition, Origin::Import, Timestamp::now());
            loop {
                if let Some(mut lease) = self.leases.build(experiment.clone()).await? {
                    let snapshot = lease.fold().await?;
                    return Ok((lease, snapshot));
                }
                // Another import is creating it, or died while doing so.
                match self.leases.take(&request.experiment).await {
                    Err(Error::UnknownExperiment(_)) => {}
                    leased => return leased,
                }
            }
        }
        self.leases.take(&request.experiment).await
    }
}

fn check_room(manifest: &Manifest, chunk: &ChunkKey) -> Result<()> {
    let refusal = match manifest.chunks.get(chunk) {
        Some(chunk) if chunk.versions.len() >= limits::VERSIONS_A_CHUNK => {
            format!(
                "a chunk holds at most {} versions; delete some",
                limits::VERSIONS_A_CHUNK
            )
        }
        None if manifest.chunks.len() >= limits::CHUNKS => {
            format!(
                "an experiment holds at most {} chunks; join some into longer periods",
                limits::CHUNKS
            )
        }
        _ => return Ok(()),
    };
    Err(Error::Refused(refusal))
}
