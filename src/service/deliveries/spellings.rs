//! Client ids that one import spells otherwise than another, or than tracking did.
//!
//! A file's conversions find their participants when it is imported. Those that came before their
//! participants are facts under an internal id of their own, so a change that would strand them is refused.

use foldhash::HashMap;
use futures_util::TryStreamExt;
use roaring::RoaringBitmap;

use super::versions::chunk_of;
use crate::analysis::ledger::Ledger;
use crate::facts::block::Attributes;
use crate::facts::manifest::{Collection, Manifest, Source};
use crate::facts::run::{MalformedRun, Run};
use crate::ingest::{Respellings, SpellingSearch};
use crate::model::experiment::{Experiment, Origin};
use crate::model::fact::Fact;
use crate::model::id::DeliveryVersion;
use crate::model::name::{ClientId, ExperimentName};
use crate::model::time::Moment;
use crate::service::error::{Error, Result};
use crate::service::reader::{Reader, Span, malformed};
use crate::service::{aliases, blocking};
use crate::store::Store;

const CLIENTS_A_READ: u32 = 5000;

/// The internal ids that have an exposure among the manifest's active facts.
pub async fn exposed(
    reader: &Reader,
    experiment: &Experiment,
    manifest: &Manifest,
) -> Result<RoaringBitmap> {
    let is_wanted = |span: &Span| span.partition.collection == Collection::Participations;
    let spans = Span::active(manifest).filter(is_wanted).collect();
    let runs = reader.facts(experiment, spans).await?;
    let experiment = experiment.clone();
    blocking(move || {
        exposed_in(&experiment, runs.iter()).map_err(|run| malformed(&experiment, run))
    })
    .await
}

fn exposed_in<'a>(
    experiment: &Experiment,
    runs: impl Iterator<Item = &'a Run>,
) -> std::result::Result<RoaringBitmap, MalformedRun> {
    let mut ids = RoaringBitmap::new();
    for run in runs {
        run.visit(experiment, Attributes::Skip, |fact| {
            if let Fact::Exposure(exposure) = fact {
                ids.insert(exposure.id);
            }
        })?;
    }
    Ok(ids)
}

/// Visits the client id of each of these internal ids that still has one.
pub async fn each_client(
    store: &dyn Store,
    name: &ExperimentName,
    ids: &RoaringBitmap,
    mut visit: impl FnMut(u32, ClientId),
) -> Result<()> {
    let mut next = ids.min();
    while let Some(start) = next {
        let range = start..start + CLIENTS_A_READ;
        next = ids.range(range.end..).next();
        for (id, client) in store.client_ids(name, &[range]).await? {
            if ids.contains(id) {
                visit(id, client);
            }
        }
    }
    Ok(())
}

/// Pairs the strangers' numbers with the internal ids of the participants who have their ids in another
/// spelling. No index leads from `123` to `00123`, so it reads every participant's.
pub async fn search(
    store: &dyn Store,
    name: &ExperimentName,
    participants: &RoaringBitmap,
    strangers: &[(u32, &str)],
) -> Result<Respellings> {
    let mut search = SpellingSearch::new(strangers.iter().copied());
    if !strangers.is_empty() {
        each_client(store, name, participants, |id, client| {
            search.offer(id, &client)
        })
        .await?;
        let mut pages = aliases::pages(store, name);
        while let Some(page) = pages.try_next().await? {
            for (client, alias) in page {
                if participants.contains(alias.id) {
                    search.offer(alias.id, &client);
                }
            }
        }
    }
    Ok(search.finish(strangers.iter().copied()))
}

/// A version that is about to become active.
#[derive(Clone, Copy)]
pub enum Arrival {
    /// Its conversions have just looked for their participants.
    Imported(DeliveryVersion),
    /// It was imported beside other versions than those now active.
    Activated(DeliveryVersion),
}

/// What the active versions say of who takes part, and of who converts without taking part.
struct Census {
    ledger: Ledger,
    participants: RoaringBitmap,
    /// Those whom the arriving version exposes.
    arriving: RoaringBitmap,
    /// The conversions of clients without an exposure.
    strays: Vec<(u32, Moment, Source)>,
}

impl Census {
    fn take(
        experiment: &Experiment,
        runs: &[Run],
        arriving: Source,
    ) -> std::result::Result<Self, MalformedRun> {
        let (exposures, conversions): (Vec<&Run>, Vec<&Run>) =
            (runs.iter()).partition(|run| run.partition.collection == Collection::Participations);
        let participants = exposed_in(experiment, exposures.iter().copied())?;
        let mut strays = Vec::new();
        for run in conversions {
            run.visit(experiment, Attributes::Skip, |fact| {
                if let Fact::Conversion(conversion) = fact
                    && !participants.contains(conversion.id)
                {
                    strays.push((conversion.id, conversion.moment, run.source));
                }
            })?;
        }
        let mut census = Self {
            ledger: Ledger::default(),
            participants,
            arriving: RoaringBitmap::new(),
            strays,
        };
        if !census.strays.is_empty() {
            for run in &exposures {
                run.add_to(&mut census.ledger, experiment)?;
            }
            census.ledger.settle(&[]);
            let own = exposures.into_iter().filter(|run| run.source == arriving);
            census.arriving = exposed_in(experiment, own)?;
        }
        Ok(census)
    }

    /// Whether a conversion at this moment would count for the participant.
    fn would_count(&self, moment: Moment, participant: u32) -> bool {
        let is_in_time = |exposure| moment.since(exposure).is_none_or(|seconds| seconds >= 0);
        (self.ledger.participant(participant)).is_some_and(|own| is_in_time(own.exposure))
    }
}

/// Refuses a version that would leave conversions beside a participant who is their client in another
/// spelling. `manifest` has the version active.
pub async fn refuse_stranded_conversions(
    store: &dyn Store,
    reader: &Reader,
    experiment: &Experiment,
    manifest: &Manifest,
    arrival: Arrival,
) -> Result<()> {
    let (Arrival::Imported(version) | Arrival::Activated(version)) = arrival;
    let own = Source::Delivery(version);
    let is_fresh = matches!(arrival, Arrival::Imported(_));
    let assigns = |span: &Span| span.partition.collection == Collection::Participations;
    let converts = |span: &Span| matches!(span.partition.collection, Collection::Conversions(_));
    let version_assigns = Span::active(manifest).any(|span| span.source == own && assigns(&span));
    let may_strand = |span: &Span| {
        converts(span)
            && if span.source == own {
                !is_fresh
            } else {
                version_assigns
            }
    };
    if experiment.origin == Origin::Live || !Span::active(manifest).any(|span| may_strand(&span)) {
        return Ok(());
    }
    let at_risk = Span::active(manifest).filter(may_strand).collect();
    if (reader.are_surely_exposed(experiment, manifest, at_risk)).await? {
        return Ok(());
    }
    let spans = Span::active(manifest).filter(|span| assigns(span) || may_strand(span));
    let runs = reader.facts(experiment, spans.collect()).await?;
    let drafted = experiment.clone();
    let take = move || Census::take(&drafted, &runs, own).map_err(|run| malformed(&drafted, run));
    let census = blocking(take).await?;

    let name = experiment.name();
    let ids: RoaringBitmap = census.strays.iter().map(|&(id, ..)| id).collect();
    let mut clients = Vec::new();
    each_client(store, name, &ids, |id, client| clients.push((id, client))).await?;
    let strangers: Vec<(u32, &str)> = clients
        .iter()
        .map(|(id, client)| (*id, &**client))
        .collect();
    let found = search(store, name, &census.participants, &strangers).await?;
    let participant_of: HashMap<u32, u32> = found.pairs.into_iter().collect();
    let is_stranded = |&&(id, moment, source): &&(u32, Moment, Source)| {
        participant_of.get(&id).is_some_and(|&participant| {
            let is_new = (source == own) != census.arriving.contains(participant);
            is_new && census.would_count(moment, participant)
        })
    };
    let Some(&(stranger, _, source)) = census.strays.iter().find(is_stranded) else {
        return Ok(());
    };

    let participant = participant_of[&stranger];
    let mut spelled = HashMap::default();
    let both = RoaringBitmap::from_iter([stranger, participant]);
    each_client(store, name, &both, |id, client| {
        drop(spelled.insert(id, client))
    })
    .await?;
    let [written, known] =
        [stranger, participant].map(|id| spelled.get(&id).map_or("", |id| &**id));
    let chunk = chunk_of(manifest, source).map_or("", |key| &**key);
    let remedy = match arrival {
        _ if source == own => "import its file again",
        Arrival::Imported(_) => {
            "leave that chunk out, import this file, and then import that chunk's file again"
        }
        Arrival::Activated(_) => {
            "leave that chunk out, activate this version, and then import that chunk's file again"
        }
    };
    Err(Error::Refused(format!(
        "the chunk \"{chunk}\" has conversions that would be lost, since it spells client ids otherwise than \
         participants who were not there when it was imported, as {written:?} for {known:?}; {remedy}"
    )))
}
