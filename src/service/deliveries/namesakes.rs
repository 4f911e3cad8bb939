//! Participants whose ids one chunk spells otherwise than another.
//!
//! An import gives them the internal ids that they have already. A version that was imported without the other
//! one active has given them ids of their own, so it may not become active beside it.

use foldhash::HashMap;
use roaring::RoaringBitmap;

use super::spellings::each_client;
use crate::analysis::ledger::Ledger;
use crate::facts::manifest::{Collection, Manifest, Rank, Source, Version};
use crate::ingest::{Respellings, SpellingSearch};
use crate::model::experiment::Experiment;
use crate::model::fact::Arm;
use crate::model::name::{ChunkKey, ClientId};
use crate::service::blocking;
use crate::service::error::{Error, Result};
use crate::service::reader::{Reader, Span, malformed};
use crate::store::Store;

/// A client to whom the arriving version gives an alternative.
pub struct Assigned<'a> {
    /// The caller's for them.
    pub number: u32,
    pub client: &'a str,
    /// The internal id of that very spelling, if there is one.
    pub id: Option<u32>,
    pub arm: Arm,
}

/// An experiment without the chunk whose version arrives.
pub struct Others<'a> {
    store: &'a dyn Store,
    reader: &'a Reader,
    experiment: &'a Experiment,
    manifest: Manifest,
}

fn assigns(version: &Version) -> bool {
    let mut partitions = version.partitions.0.keys();
    partitions.any(|partition| partition.collection == Collection::Participations)
}

/// A version of storage format 1 does not say.
fn may_have_unusual_ids(version: &Version) -> bool {
    let participants = version.summary.participants.as_ref();
    participants.is_none_or(|recorded| recorded.unusual_ids)
}

impl<'a> Others<'a> {
    pub fn new(
        store: &'a dyn Store,
        reader: &'a Reader,
        experiment: &'a Experiment,
        manifest: &Manifest,
        chunk: &ChunkKey,
    ) -> Self {
        let mut manifest = manifest.clone();
        manifest.chunks.remove(chunk);
        Self {
            store,
            reader,
            experiment,
            manifest,
        }
    }

    /// Whether a version's participants can be theirs in another spelling. Where all ids are plain, none is read.
    pub fn may_have_namesakes(&self, has_unusual_ids: bool) -> bool {
        let chunks = self.manifest.chunks.values();
        let mut versions = chunks.filter_map(|chunk| chunk.active_version());
        versions.any(|other| assigns(other) && (has_unusual_ids || may_have_unusual_ids(other)))
    }

    /// Of the participations among the spans.
    async fn ledger(&self, mut spans: Vec<Span>) -> Result<Ledger> {
        spans.retain(|span| span.partition.collection == Collection::Participations);
        let runs = self.reader.facts(self.experiment, spans).await?;
        let experiment = self.experiment.clone();
        blocking(move || {
            let mut ledger = Ledger::default();
            for run in runs {
                run.add_to(&mut ledger, &experiment)
                    .map_err(|run| malformed(&experiment, run))?;
            }
            ledger.settle(&[]);
            Ok(ledger)
        })
        .await
    }

    /// Pairs the numbers of those who are participants in another spelling with their internal ids.
    pub async fn find_namesakes(&self, assigned: &[Assigned<'_>]) -> Result<Respellings> {
        if assigned.len() < SpellingSearch::FEWEST_ASSIGNED {
            return Ok(Respellings::default());
        }
        let ledger = self.ledger(Span::active(&self.manifest).collect()).await?;
        let is_exposed = |id: u32| ledger.participant(id).is_some() || ledger.is_conflict(id);
        let mut newcomers = Vec::new();
        let mut arms = HashMap::default();
        for own in assigned
            .iter()
            .filter(|own| !own.id.is_some_and(is_exposed))
        {
            newcomers.push((own.number, own.client));
            arms.insert(own.number, own.arm);
        }
        if newcomers.len() < SpellingSearch::FEWEST_ASSIGNED {
            return Ok(Respellings::default());
        }

        let mut search = SpellingSearch::new(newcomers.iter().copied());
        let participants: RoaringBitmap = ledger.participants().map(|(id, _)| id).collect();
        let offer = |id, client: ClientId| search.offer(id, &client);
        each_client(self.store, self.experiment.name(), &participants, offer).await?;
        // A file that has both spellings tells them apart.
        let in_file: RoaringBitmap = assigned.iter().filter_map(|own| own.id).collect();
        let arms_of = |newcomer: u32, id: u32| {
            let participant = ledger.participant(id).filter(|_| !in_file.contains(id))?;
            Some((arms[&newcomer].0, participant.arm.0))
        };
        Ok(search.finish_assigned(newcomers.iter().copied(), arms_of))
    }

    /// Refuses to activate a version that would count participants twice.
    pub async fn refuse_namesakes(&self, version: &Version) -> Result<()> {
        if !assigns(version) || !self.may_have_namesakes(may_have_unusual_ids(version)) {
            return Ok(());
        }
        let source = Source::Delivery(version.id);
        let spans = Span::all(Rank(1), source, &version.partitions);
        let own = self.ledger(spans.collect()).await?;
        let ids: RoaringBitmap = own.participants().map(|(id, _)| id).collect();
        let mut clients = Vec::new();
        let keep = |id, client| clients.push((id, client));
        each_client(self.store, self.experiment.name(), &ids, keep).await?;
        let mut assigned = Vec::new();
        for (id, client) in &clients {
            assigned.extend(own.participant(*id).map(|participant| Assigned {
                number: *id,
                client,
                id: Some(*id),
                arm: participant.arm,
            }));
        }
        let pairs = self.find_namesakes(&assigned).await?.pairs;
        let is_paired = |own: &&Assigned| pairs.first().is_some_and(|pair| pair.0 == own.number);
        match assigned.iter().find(is_paired) {
            None => Ok(()),
            Some(example) => Err(Error::Refused(format!(
                "this version has participants who would count twice, since a chunk that was not there when it \
                 was imported spells their ids otherwise ({} in all, such as {:?}); import its file again",
                pairs.len(),
                example.client
            ))),
        }
    }
}
