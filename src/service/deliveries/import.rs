//! An uploaded file becomes a version of a chunk.

use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use utoipa::ToSchema;

use super::accounting::Accounting;
use super::clients::InternalIds;
use super::listing::VersionListing;
use super::metrics;
use super::upload::Upload;
use super::versions::{check_open, history, with_active};
use crate::facts::block::Packer;
use crate::facts::manifest::{Collection, Manifest, Partitions, Source, Version};
use crate::facts::summary::Summary;
use crate::ingest::{self, Columns, Sheet, limits};
use crate::model::Invalid;
use crate::model::definition::{Definition, Stopping, require};
use crate::model::edit::Action;
use crate::model::experiment::{Experiment, Origin, Phase};
use crate::model::fact::{Arm, KpiId};
use crate::model::name::{ChunkKey, ExperimentName, Label};
use crate::model::room::NoRoom;
use crate::model::time::{Timestamp, Zone};
use crate::model::token::Token;
use crate::service::error::{Error, Result};
use crate::service::{Engine, Lease, Span, block_write, blocking, malformed, record};
use crate::store::{Snapshot, Write};

/// Each import holds its file in memory, so the others wait their turn.
static IMPORTS: Semaphore = Semaphore::const_new(2);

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
    pub file_name: Option<Label>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Imported {
    pub chunk: ChunkKey,
    /// The version that this one took the place of.
    #[schema(value_type = Option<String>)]
    pub replaced: Option<Token>,
    #[serde(flatten)]
    pub version: VersionListing,
}

impl Import {
    /// Makes every refusal that needs no file, and gives the experiment unless it is to be created.
    pub async fn check(&self, engine: &Engine) -> Result<Option<Experiment>> {
        self.columns.validate()?;
        require(
            self.stopping != Some(Stopping::Planned),
            "stopping",
            "must be fixed or sequential for a file",
        )?;
        match engine.experiment(&self.experiment).await {
            Ok(experiment) => self.check_against(&experiment).map(|()| Some(experiment)),
            Err(Error::UnknownExperiment(_)) if self.columns.alternative.is_some() => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn check_against(&self, experiment: &Experiment) -> Result<()> {
        check_open(experiment)?;
        let Definition { name, timezone, .. } = &experiment.definition;
        if experiment.origin == Origin::Live && self.columns.alternative.is_some() {
            return Err(Error::Refused(format!(
                "{name} assigns its own participants, so it takes only conversions; leave out --alternative"
            )));
        }
        if self.timezone.as_ref().is_some_and(|zone| zone != timezone) {
            return Err(
                Invalid::new("timezone", format!("{name} counts its days in {timezone}, for good")).into()
            );
        }
        if self.stopping.is_some_and(|stopping| stopping != experiment.definition.stopping) {
            return Err(Invalid::new(
                "stopping",
                format!("{name} has another stopping rule; edit its settings to change it"),
            )
            .into());
        }
        let control = experiment.definition.alternative(Arm::CONTROL);
        if self.columns.control.as_ref().is_some_and(|given| !ingest::look_alike(given, control)) {
            return Err(Invalid::new("control", format!("the control of {name} is \"{control}\"")).into());
        }
        Ok(())
    }

    /// The lease of the experiment, which is created out of sight if it does not exist.
    async fn lease(
        &self,
        engine: &Engine,
        sheet: &Sheet,
        zone: &Zone,
        is_new: bool,
    ) -> Result<(Lease, Snapshot)> {
        if is_new {
            let alternatives = sheet.control_first(self.columns.control.as_deref())?;
            let mut definition = Definition::new(self.experiment.clone(), alternatives, zone.clone());
            definition.stopping = self.stopping.unwrap_or_default();
            self.columns.choose_primary(sheet, &mut definition);
            let experiment = Experiment::new(definition, Origin::Import, Timestamp::now());
            loop {
                if let Some(mut lease) = engine.build(experiment.clone()).await? {
                    let snapshot = lease.fold().await?;
                    return Ok((lease, snapshot));
                }
                // Another import is creating it, or died while doing so.
                match engine.lease(&self.experiment).await {
                    Err(Error::UnknownExperiment(_)) => {}
                    leased => return leased,
                }
            }
        }
        engine.lease(&self.experiment).await
    }
}

/// A new experiment counts its days in `default_zone`, unless the request names another.
pub async fn import(
    engine: &Engine,
    request: Import,
    upload: Upload,
    default_zone: &Zone,
) -> Result<Imported> {
    let _turn = IMPORTS.acquire().await;
    let existing = request.check(engine).await?;
    let zone = existing.as_ref().map(|experiment| &experiment.definition.timezone);
    let zone = zone.or(request.timezone.as_ref()).unwrap_or(default_zone).clone();
    let (columns, read_in) = (request.columns.clone(), zone.clone());
    let sheet = blocking(move || ingest::read(upload.0, &columns, &read_in, |_| {})).await?;

    let (mut lease, snapshot) = request.lease(engine, &sheet, &zone, existing.is_none()).await?;
    request.check_against(&snapshot.experiment)?;
    if snapshot.experiment.definition.timezone != zone {
        return Err(Error::Busy);
    }
    check_room(&snapshot.manifest, &request.chunk)?;
    let draft = Draft::write(&mut lease, snapshot, sheet, &request).await?;
    let imported = draft.publish(&mut lease, request).await?;
    // The version is in place. If tidying fails here, any node does it when the lease has expired.
    lease.release().await.ok();
    Ok(imported)
}

fn check_room(manifest: &Manifest, chunk: &ChunkKey) -> Result<()> {
    let refusal = match manifest.chunks.get(chunk) {
        Some(chunk) if chunk.versions.len() >= limits::VERSIONS_A_CHUNK => {
            format!("a chunk holds at most {} versions; delete some", limits::VERSIONS_A_CHUNK)
        }
        None if manifest.chunks.len() >= limits::CHUNKS => {
            format!("an experiment holds at most {} chunks; join some into longer periods", limits::CHUNKS)
        }
        _ => return Ok(()),
    };
    Err(Error::Refused(refusal))
}

/// A version whose facts are stored, but which the manifest does not list yet.
struct Draft {
    /// With the file's KPIs and attributes.
    experiment: Experiment,
    manifest: Manifest,
    version: Version,
    /// How many conversions the file has of each.
    kpis: Vec<(KpiId, u64)>,
    next_id: u32,
}

impl Draft {
    async fn write(
        lease: &mut Lease,
        snapshot: Snapshot,
        mut sheet: Sheet,
        request: &Import,
    ) -> Result<Self> {
        let mut experiment = snapshot.experiment.clone();
        if experiment.origin == Origin::Live {
            // Traffic must not take these KPIs' ids in the meantime. A bare name shows nowhere.
            let reserve = |experiment: &mut Experiment| {
                for kpi in sheet.kpis() {
                    experiment.admit_kpi(&kpi.name, true).map_err(NoRoom::for_kpi)?;
                }
                Ok(Vec::new())
            };
            experiment = lease.revise(reserve).await?;
        }
        let mut others = snapshot.manifest.clone();
        others.chunks.remove(&request.chunk);
        for kpi in sheet.kpis() {
            experiment.observed.add_kpi(&kpi.name)?;
            if let Some(own) = kpi.metric {
                let metric = metrics::in_force(&experiment.observed, &others, &kpi.name).unwrap_or(own);
                metrics::set(&mut experiment.observed, &kpi.name, metric)?;
            }
        }
        let numbering = sheet.number(&experiment.definition, &mut experiment.observed)?;
        let ids = InternalIds::find(lease, &snapshot, &sheet).await?;
        sheet.forget_clients();
        // Everyone who was found is now a participant in the facts, and not just in the journal.
        let manifest = lease.fold().await?.manifest;

        let kpis =
            numbering.kpis().zip(sheet.kpis()).map(|(id, kpi)| (id, kpi.conversions() as u64)).collect();
        let summary = Summary {
            file: request.file_name.as_ref().map(ToString::to_string),
            rows: sheet.rows() as u64,
            collections: Vec::new(),
            kpis: sheet.delivered_kpis(&numbering),
            notes: std::mem::take(&mut sheet.notes),
        };
        let next_id = ids.next;
        let blocks = blocking(move || {
            let mut packer = Packer::default();
            sheet.facts(&numbering, |client| ids.of(client), |fact| packer.push(fact));
            packer.finish()
        });
        let (id, mut partitions) = (Token::random(), Partitions::default());
        let store = |block| block_write(&experiment, Source::Delivery(id), &mut partitions, block);
        lease.write_aside(blocks.await.into_iter().map(store)).await?;
        let version = Version { id, created_at: Timestamp::now(), summary, partitions };
        Ok(Self { experiment, manifest, version, kpis, next_id })
    }

    fn listed_under(&self, chunk: &ChunkKey) -> Manifest {
        let mut manifest = self.manifest.clone();
        manifest.chunks.entry(chunk.clone()).or_default().versions.push(self.version.clone());
        manifest
    }

    /// As if the version were active, even when it is to be staged.
    async fn account(&self, engine: &Engine, chunk: &ChunkKey) -> Result<Summary> {
        let manifest = with_active(self.listed_under(chunk), chunk, Some(self.version.id))?;
        let concerned = |span: &Span| match span.partition.collection {
            Collection::Conversions(kpi) => self.kpis.iter().any(|&(own, _)| own == kpi),
            other => other == Collection::Participations,
        };
        let runs =
            engine.facts(&self.experiment, Span::active(&manifest).filter(concerned).collect()).await?;
        let (experiment, kpis) = (self.experiment.clone(), self.kpis.clone());
        let (version, mut summary) = (Source::Delivery(self.version.id), self.version.summary.clone());
        blocking(move || {
            let accounting = Accounting { experiment: &experiment, runs: &runs, version };
            accounting.add_to(&mut summary, &kpis).map_err(|run| malformed(&experiment, run))?;
            Ok(summary)
        })
        .await
    }

    async fn publish(mut self, lease: &mut Lease, Import { chunk, stage, .. }: Import) -> Result<Imported> {
        self.version.summary = self.account(lease.engine(), &chunk).await?;
        let (manifest, id) = (self.listed_under(&chunk), self.version.id);
        let replaced = manifest.chunks[&chunk].active.filter(|_| !stage);
        let manifest = if stage { manifest } else { with_active(manifest, &chunk, Some(id))? };
        let mut writes = if stage {
            vec![Write::Manifest(Token::random(), manifest.clone())]
        } else {
            metrics::check_agreement(&self.experiment.definition, &manifest)?;
            lease.rebuild(&self.experiment, manifest.clone()).await?
        };
        writes.extend((self.experiment.origin == Origin::Import).then_some(Write::NextId(self.next_id)));
        let publish = |current: &mut Experiment| {
            let mut writes = writes.clone();
            adopt(current, &self.experiment)?;
            metrics::settle(&mut current.observed, &manifest)?;
            if current.phase == Phase::Building {
                current.phase = Phase::Ready;
                writes.push(record(current, Action::Created, Vec::new()));
            }
            writes.push(history(
                current,
                &chunk,
                if stage { "staged" } else { "active" },
                replaced,
                Some(id),
            ));
            Ok(writes)
        };
        lease.revise(publish).await?;
        Ok(Imported { chunk, replaced, version: VersionListing::new(&self.version, !stage) })
    }
}

/// Brings the file's KPIs and attributes into the document, which edits and traffic may have changed
/// since the facts were numbered by it.
fn adopt(current: &mut Experiment, drafted: &Experiment) -> Result<()> {
    let (observed, wanted) = (&mut current.observed, &drafted.observed);
    let mut same = current.definition.arms().eq(drafted.definition.arms())
        && drafted
            .definition
            .arms()
            .all(|arm| current.definition.alternative(arm) == drafted.definition.alternative(arm));
    for id in wanted.kpi_ids() {
        same &= observed.add_kpi(&wanted.kpi(id).name)? == id;
    }
    for name in wanted.attributes.iter() {
        same &= Some(observed.add_attribute(name)?) == wanted.attribute_id(name);
    }
    if same { Ok(()) } else { Err(Error::Busy) }
}
