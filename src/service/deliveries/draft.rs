//! A new version between reading its file and publishing it.

use foldhash::HashSet;

use super::accounting::Accounting;
use super::clients::InternalIds;
use super::listing::VersionListing;
use super::spellings::{self, Arrival};
use super::versions::{history, with_active};
use super::{Import, Imported, event_ids, exposures, fit, metrics};
use crate::facts::block::Packer;
use crate::facts::manifest::{Collection, Manifest, Partitions, Source, Version};
use crate::facts::summary::{DeliveredParticipants, Summary};
use crate::ingest::{Settings, Sheet};
use crate::model::edit::HistoryAction;
use crate::model::experiment::{Experiment, Origin, Phase};
use crate::model::fact::{EventMark, KpiId};
use crate::model::id::{DeliveryVersion, RollupVersion};
use crate::model::name::ChunkKey;
use crate::model::room::NoRoom;
use crate::model::time::Timestamp;
use crate::model::unknown::UnknownFields;
use crate::service::Actor;
use crate::service::blocking;
use crate::service::catalog::record;
use crate::service::encoding::block_write;
use crate::service::error::{Error, Result};
use crate::service::leases::Lease;
use crate::service::log::LogState;
use crate::service::reader::{Span, malformed};
use crate::store::{Snapshot, Store, Write};

/// A version whose facts are stored, but which the manifest does not list yet.
pub struct Draft {
    /// With the file's KPIs and attributes.
    experiment: Experiment,
    manifest: Manifest,
    version: Version,
    /// How many conversions the file has of each.
    kpis: Vec<(KpiId, u64)>,
    next_id: u32,
    /// Those that the import's options change.
    settings: Settings,
}

impl Draft {
    pub async fn write(
        store: &dyn Store,
        lease: &mut Lease,
        snapshot: Snapshot,
        mut sheet: Sheet,
        request: &Import,
        file_names: Option<String>,
    ) -> Result<Self> {
        if !sheet.has_alternatives() {
            sheet.settle_codes(snapshot.next_id.into())?;
        }
        let settings = fit::new_settings(&snapshot.experiment, &sheet, request)?;
        let mut experiment = snapshot.experiment.clone();
        if experiment.origin == Origin::Live {
            // Traffic must not take these KPIs' ids in the meantime. A bare name shows nowhere.
            let reserve = |experiment: &mut Experiment| {
                for kpi in sheet.kpis() {
                    experiment
                        .admit_kpi(&kpi.name, true)
                        .map_err(NoRoom::for_kpi)?;
                }
                Ok(Vec::new())
            };
            experiment = lease.revise(reserve).await?;
        }
        experiment.definition.kpis.extend(settings.clone());
        let mut others = snapshot.manifest.clone();
        others.chunks.remove(&request.chunk);
        for kpi in sheet.kpis() {
            experiment.observed.add_kpi(&kpi.name)?;
            if let Some(own) = kpi.metric {
                let metric =
                    metrics::in_force(&experiment.observed, &others, &kpi.name).unwrap_or(own);
                metrics::set(&mut experiment.observed, &kpi.name, metric)?;
            }
        }
        let numbering = sheet.number(&experiment.definition, &mut experiment.observed)?;
        let delivered = sheet.delivered_kpis(&numbering);
        let chunk = &request.chunk;
        for kpi in &delivered {
            if !request.stage && !fit::names_metric(request, &kpi.name) {
                metrics::check_zeros(&experiment.definition, &snapshot.manifest, chunk, kpi)?;
            }
        }
        let mut ids = InternalIds::find(store, lease, &snapshot, &sheet, &numbering, chunk).await?;
        sheet.notes.append(&mut ids.notes);
        sheet.forget_clients();
        // Everyone who was found is now a participant in the facts, and not just in the journal.
        let manifest = lease.fold().await?.manifest;
        let written = written_events(&sheet, &ids);
        event_ids::refuse_doubles(lease.reader(), &experiment, &manifest, chunk, written).await?;

        let kpis = numbering
            .kpis()
            .zip(sheet.kpis())
            .map(|(id, kpi)| (id, kpi.conversions() as u64))
            .collect();
        let summary = Summary {
            file: file_names,
            rows: sheet.rows() as u64,
            collections: Vec::new(),
            kpis: delivered,
            participants: participants(&sheet, &ids),
            notes: std::mem::take(&mut sheet.notes),
        };
        let next_id = ids.next;
        let blocks = blocking(move || {
            let mut packer = Packer::default();
            sheet.facts(
                &numbering,
                |client| ids.of(client),
                |fact| packer.push(fact),
            );
            packer.finish()
        });
        let id = DeliveryVersion::random();
        let mut partitions = Partitions::default();
        let write = |block| block_write(&experiment, Source::Delivery(id), &mut partitions, block);
        lease
            .write_aside(blocks.await.into_iter().map(write))
            .await?;
        let version = Version {
            id,
            created_at: Timestamp::now(),
            summary,
            partitions,
            unknown: UnknownFields::new(),
        };
        let mut draft = Self {
            experiment,
            manifest,
            version,
            kpis,
            next_id,
            settings,
        };
        if !request.stage {
            let manifest = with_active(draft.listed_under(chunk), chunk, Some(id))?;
            let (experiment, arrival) = (&draft.experiment, Arrival::Imported(id));
            spellings::refuse_stranded_conversions(
                store,
                lease.reader(),
                experiment,
                &manifest,
                arrival,
            )
            .await?;
            let notes = exposures::check(lease, experiment, &manifest, id).await?;
            draft.version.summary.notes.extend(notes);
        }
        Ok(draft)
    }

    fn listed_under(&self, chunk: &ChunkKey) -> Manifest {
        let mut manifest = self.manifest.clone();
        manifest
            .chunks
            .entry(chunk.clone())
            .or_default()
            .versions
            .push(self.version.clone());
        manifest
    }

    /// As if the version were active, even when it is to be staged.
    async fn account(&self, lease: &Lease, log: LogState, chunk: &ChunkKey) -> Result<Summary> {
        let manifest = with_active(self.listed_under(chunk), chunk, Some(self.version.id))?;
        let concerned = |span: &Span| match span.partition.collection {
            Collection::Conversions(kpi) => self.kpis.iter().any(|&(own, _)| own == kpi),
            other => other == Collection::Participations,
        };
        let spans = Span::active(&manifest).filter(concerned).collect();
        let version = Source::Delivery(self.version.id);
        let runs = lease.facts_beside(&self.experiment, spans, version).await?;
        let experiment = self.experiment.clone();
        let kpis = self.kpis.clone();
        let mut summary = self.version.summary.clone();
        blocking(move || {
            let accounting = Accounting {
                experiment: &experiment,
                runs: &runs,
                version,
                log: &log,
            };
            accounting
                .add_to(&mut summary, &kpis)
                .map_err(|run| malformed(&experiment, run))?;
            Ok(summary)
        })
        .await
    }

    pub async fn publish(
        mut self,
        actor: &Actor,
        lease: &mut Lease,
        log: LogState,
        Import { chunk, stage, .. }: Import,
    ) -> Result<Imported> {
        self.version.summary = self.account(lease, log, &chunk).await?;
        let manifest = self.listed_under(&chunk);
        let id = self.version.id;
        let replaced = manifest.chunks[&chunk].active.filter(|_| !stage);
        let manifest = if stage {
            manifest
        } else {
            with_active(manifest, &chunk, Some(id))?
        };
        let mut writes = if stage {
            vec![Write::Manifest(RollupVersion::random(), manifest.clone())]
        } else {
            metrics::check_agreement(&self.experiment.definition, &manifest)?;
            lease.switch(&self.experiment, manifest.clone()).await?
        };
        writes.extend(
            (self.experiment.origin == Origin::Import).then_some(Write::NextId(self.next_id)),
        );
        let publish = |current: &mut Experiment| {
            let mut writes = writes.clone();
            adopt(current, &self.experiment)?;
            writes.extend(fit::apply(current, actor, &self.settings)?);
            metrics::settle(&mut current.observed, &manifest)?;
            if current.phase == Phase::Building {
                current.phase = Phase::Ready;
                writes.push(record(current, actor, HistoryAction::Created, Vec::new()));
            }
            writes.push(history(
                current,
                actor,
                &chunk,
                if stage { "staged" } else { "active" },
                replaced,
                Some(id),
            ));
            Ok(writes)
        };
        lease.revise(publish).await?;
        Ok(Imported {
            chunk,
            replaced,
            version: VersionListing::new(&self.version, !stage),
        })
    }
}

fn participants(sheet: &Sheet, ids: &InternalIds) -> Option<DeliveredParticipants> {
    sheet.has_alternatives().then(|| DeliveredParticipants {
        plain_exposures: sheet.has_plain_exposures,
        labels_only: sheet.has_labels_only,
        attributes: sheet.attribute_names().cloned().collect(),
        covariates: sheet.adjusted_kpis().cloned().collect(),
        unusual_ids: ids.has_unusual_ids,
    })
}

fn written_events(sheet: &Sheet, ids: &InternalIds) -> HashSet<EventMark> {
    let written = sheet.written_event_ids().into_iter();
    written
        .filter_map(|(client, event)| Some(event.mark(ids.of(client)?)))
        .collect()
}

/// Brings the file's KPIs and attributes into the document, which edits and traffic may have changed
/// since the facts were numbered by it.
fn adopt(current: &mut Experiment, drafted: &Experiment) -> Result<()> {
    let observed = &mut current.observed;
    let wanted = &drafted.observed;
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
