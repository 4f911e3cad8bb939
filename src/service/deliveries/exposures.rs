//! Participants whom several chunks expose.
//!
//! Within one import, a table of assignments gives the exposures, and other tables may give their attributes and
//! covariates. Between chunks the earliest exposure holds, with the traits of its own row. A version is refused
//! where that would make a difference.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use roaring::RoaringBitmap;

use crate::facts::block::Attributes;
use crate::facts::manifest::{Collection, Manifest, Source, Version};
use crate::facts::run::{MalformedRun, Run};
use crate::model::experiment::Experiment;
use crate::model::fact::{Arm, Exposure, Fact};
use crate::model::id::DeliveryVersion;
use crate::model::name::ChunkKey;
use crate::model::time::Moment;
use crate::service::blocking;
use crate::service::error::{Error, Result};
use crate::service::leases::Lease;
use crate::service::reader::{Span, malformed};

/// What a version's exposures are.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Rows of a table of assignments, or the event that was named as the exposure.
    Plain,
    /// Rows of conversions that name an alternative too.
    Labels,
    /// Rows of participants with their results, or any rows beside KPIs in storage format 1.
    Mixed,
}

/// An active version that has participations.
struct Exposer {
    chunk: ChunkKey,
    kind: Kind,
    rows: u64,
    /// Its attributes and covariates, in words. `None` until they are read from its facts.
    traits: Option<BTreeSet<String>>,
}

/// The exposure that holds for a client.
struct Seat {
    source: Source,
    arm: Arm,
    moment: Moment,
    is_conflict: bool,
    first_plain: Option<(Source, Moment)>,
}

/// One version's rows about the clients whose seats another version holds.
#[derive(Default)]
struct Displaced {
    clients: RoaringBitmap,
    rows: u64,
    /// A row is not of a later visit, so it may well describe the same exposure.
    has_same_visit: bool,
}

struct Overlap {
    experiment: Experiment,
    exposers: BTreeMap<Source, Exposer>,
    arriving: Source,
    /// The traits of all versions of the arriving one's chunk.
    former_traits: BTreeSet<String>,
    /// By rank.
    runs: Vec<Run>,
}

fn attribute(name: &str) -> String {
    format!("the attribute \"{name}\"")
}

fn covariate(kpi: &str) -> String {
    format!("the earlier values of \"{kpi}\" (--pre)")
}

fn assigns(span: &Span) -> bool {
    span.partition.collection == Collection::Participations
}

impl Exposer {
    fn new(chunk: &ChunkKey, version: &Version) -> Option<Self> {
        let mut rows = 0;
        for (partition, extent) in &version.partitions.0 {
            if partition.collection == Collection::Participations {
                rows += extent.rows;
            }
        }
        let summary = &version.summary;
        let kind = match &summary.participants {
            Some(recorded) if recorded.labels_only => Kind::Labels,
            Some(recorded) if !recorded.plain_exposures => Kind::Mixed,
            None if summary.collections.iter().any(|own| own.kpi.is_some()) => Kind::Mixed,
            _ => Kind::Plain,
        };
        let traits = summary.participants.as_ref().map(|recorded| {
            let attributes = recorded.attributes.iter().map(|name| attribute(name));
            let covariates = recorded.covariates.iter().map(|kpi| covariate(kpi));
            attributes.chain(covariates).collect()
        });
        (rows > 0).then(|| Self {
            chunk: chunk.clone(),
            kind,
            rows,
            traits,
        })
    }
}

/// Refuses a version beside which an exposure would move or its traits be lost, and answers the notes on it.
/// `manifest` has the version active.
pub async fn check(
    lease: &Lease,
    experiment: &Experiment,
    manifest: &Manifest,
    version: DeliveryVersion,
) -> Result<Vec<String>> {
    let mut exposers = BTreeMap::new();
    for (key, chunk) in &manifest.chunks {
        if let Some(active) = chunk.active_version()
            && let Some(exposer) = Exposer::new(key, active)
        {
            exposers.insert(Source::Delivery(active.id), exposer);
        }
    }
    let arriving = Source::Delivery(version);
    let Some(own) = exposers.get(&arriving) else {
        return Ok(Vec::new());
    };
    let is_alike = |other: &Exposer| other.kind == own.kind && other.traits == own.traits;
    if exposers.len() == 1 || own.traits.is_some() && exposers.values().all(is_alike) {
        return Ok(Vec::new());
    }

    let versions = manifest.chunks[&own.chunk].versions.iter();
    let former_traits = versions
        .filter_map(|version| Exposer::new(&own.chunk, version)?.traits)
        .flatten()
        .collect();
    let spans = Span::active(manifest).filter(assigns).collect();
    let mut runs = lease.facts_beside(experiment, spans, arriving).await?;
    runs.retain(|run| !run.blocks.is_empty() && exposers.contains_key(&run.source));
    let sources: BTreeSet<Source> = runs.iter().map(|run| run.source).collect();
    let is_unread =
        |span: &Span| sources.contains(&span.source) && exposers[&span.source].traits.is_none();
    let unread = Span::active(manifest).filter(|span| assigns(span) && is_unread(span));
    let unread = lease.reader().facts(experiment, unread.collect()).await?;
    let mut overlap = Overlap {
        experiment: experiment.clone(),
        exposers,
        arriving,
        former_traits,
        runs,
    };
    blocking(move || {
        overlap.read_traits(&unread)?;
        let seats = overlap.seats()?;
        overlap.refuse_moved_exposures(&seats)?;
        overlap.refuse_lost_traits(&seats)
    })
    .await
}

impl Overlap {
    fn damaged(&self, run: MalformedRun) -> Error {
        malformed(&self.experiment, run)
    }

    /// For the versions of storage format 1, whose summaries do not list them.
    fn read_traits(&mut self, runs: &[Run]) -> Result<()> {
        let observed = &self.experiment.observed;
        for run in runs {
            let mut attributes = BTreeSet::new();
            let mut covariates = BTreeSet::new();
            run.visit(&self.experiment, Attributes::Read, |fact| {
                if let Fact::Exposure(Exposure { traits, .. }) = fact {
                    attributes.extend(traits.attributes.iter().map(|(id, _)| *id));
                    covariates.extend(traits.covariates.iter().map(|(id, _)| *id));
                }
            })
            .map_err(|run| self.damaged(run))?;
            if let Some(exposer) = self.exposers.get_mut(&run.source) {
                let traits = exposer.traits.get_or_insert_default();
                traits.extend((attributes.iter()).map(|&id| attribute(observed.attribute(id))));
                traits.extend((covariates.iter()).map(|&id| covariate(&observed.kpi(id).name)));
            }
        }
        Ok(())
    }

    fn each_exposure(&self, mut visit: impl FnMut(Source, &Exposure)) -> Result<()> {
        for run in &self.runs {
            run.visit(&self.experiment, Attributes::Skip, |fact| {
                if let Fact::Exposure(exposure) = fact {
                    visit(run.source, exposure);
                }
            })
            .map_err(|run| self.damaged(run))?;
        }
        Ok(())
    }

    /// Of the participants whom both the arriving version and another expose.
    fn seats(&self) -> Result<HashMap<u32, Seat>> {
        let mut own = RoaringBitmap::new();
        let mut others = RoaringBitmap::new();
        self.each_exposure(|source, exposure| {
            if source == self.arriving {
                own.insert(exposure.id);
            } else {
                others.insert(exposure.id);
            }
        })?;
        let shared = own & others;
        let mut seats = HashMap::<u32, Seat>::default();
        self.each_exposure(
            |source,
             &Exposure {
                 id, arm, moment, ..
             }| {
                if !shared.contains(id) {
                    return;
                }
                let seat = seats.entry(id).or_insert(Seat {
                    source,
                    arm,
                    moment,
                    is_conflict: false,
                    first_plain: None,
                });
                seat.is_conflict |= arm != seat.arm;
                if moment < seat.moment {
                    seat.source = source;
                    seat.moment = moment;
                }
                let is_plain = self.exposers[&source].kind == Kind::Plain;
                if is_plain && seat.first_plain.is_none_or(|(_, first)| moment < first) {
                    seat.first_plain = Some((source, moment));
                }
            },
        )?;
        seats.retain(|_, seat| !seat.is_conflict);
        Ok(seats)
    }

    fn concerns_arrival(&self, one: Source, other: Source) -> bool {
        one != other && [one, other].contains(&self.arriving)
    }

    /// A conversion that was labelled after the fact must not move an exposure back, nor take its date away.
    fn refuse_moved_exposures(&self, seats: &HashMap<u32, Seat>) -> Result<()> {
        let mut moved = BTreeMap::<(Source, Source), u64>::new();
        for seat in seats.values() {
            if let Some((plain, assigned)) = seat.first_plain
                && self.exposers[&seat.source].kind == Kind::Labels
                && self.concerns_arrival(seat.source, plain)
                && assigned != seat.moment
                && assigned.since(seat.moment) != Some(0)
            {
                *moved.entry((seat.source, plain)).or_default() += 1;
            }
        }
        let Some((&(labels, plain), count)) = moved.iter().max_by_key(|&(_, count)| *count) else {
            return Ok(());
        };
        let [labels, plain] = [labels, plain].map(|source| &self.exposers[&source].chunk);
        Err(Error::Refused(format!(
            "the conversions in the chunk \"{labels}\" name alternatives, so they would become the exposures of \
             participants whom the chunk \"{plain}\" assigns, at an earlier time or at none ({count} in all); \
             import the file of \"{labels}\" without --alternative, or, if its rows are exposures too, together with \
             a file that has only their clients, alternatives and times"
        )))
    }

    /// Those who come back after a column was added keep what was known when they first came, with a note. So do
    /// those whose rows may be of one visit, if they are at most a fifth of the chunk that has the column.
    fn refuse_lost_traits(&self, seats: &HashMap<u32, Seat>) -> Result<Vec<String>> {
        let mut displaced = BTreeMap::<(Source, Source), Displaced>::new();
        self.each_exposure(|source, exposure| {
            if let Some(seat) = seats.get(&exposure.id)
                && self.concerns_arrival(seat.source, source)
            {
                let own = displaced.entry((seat.source, source)).or_default();
                own.clients.insert(exposure.id);
                own.rows += 1;
                own.has_same_visit |= exposure
                    .moment
                    .since(seat.moment)
                    .is_none_or(|gap| gap == 0);
            }
        })?;
        let mut without = BTreeMap::<&String, RoaringBitmap>::new();
        for ((holder, describer), displaced) in displaced {
            let holder_arrives = holder == self.arriving;
            let [holder, describer] = [holder, describer].map(|source| &self.exposers[&source]);
            let Some((held, given)) = holder.traits.as_ref().zip(describer.traits.as_ref()) else {
                continue;
            };
            let may_describe_them = displaced.has_same_visit
                || (holder.kind == Kind::Plain && describer.kind != Kind::Plain);
            let describes_them = may_describe_them && 5 * displaced.rows > describer.rows;
            for lost in given.difference(held) {
                // Chunks get a column's new name one at a time.
                let is_renamed =
                    holder_arrives && self.former_traits.contains(lost) && !held.is_subset(given);
                if describes_them && !is_renamed {
                    return Err(lost_trait(lost, holder, describer, &displaced));
                }
                *without.entry(lost).or_default() |= &displaced.clients;
            }
        }
        let note = |(lost, clients): (&String, RoaringBitmap)| {
            format!(
                "Participants who stay without {lost}, since only a chunk without their exposure has that \
                 column: {}.",
                clients.len()
            )
        };
        Ok(without.into_iter().map(note).collect())
    }
}

fn lost_trait(lost: &str, holder: &Exposer, describer: &Exposer, displaced: &Displaced) -> Error {
    let (holder, describer) = (&holder.chunk, &describer.chunk);
    Error::Refused(format!(
        "{lost} in the chunk \"{describer}\" would be lost for participants whose exposure is in the chunk \
         \"{holder}\", which has no such column ({} in all); import the file of \"{holder}\" with the column \
         first, or the files of both in one call, as one chunk in place of the two",
        displaced.clients.len()
    ))
}
