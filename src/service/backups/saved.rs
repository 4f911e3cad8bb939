//! One experiment as a backup holds it, and the checks that make it safe to store.

use std::io::{BufRead, Seek};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::documents::SavedDocument;
use super::file::{Frames, Kind, Result, invalid};
use super::log::PartitionHead;
use crate::facts::block::{Attributes, Block, unpack};
use crate::facts::client_facts::ClientFacts;
use crate::facts::manifest::{Collection, Manifest, Partitions, Source};
use crate::model::edit::HistoryEntry;
use crate::model::experiment::{Experiment, Phase};
use crate::model::fact::{Fact, KpiId};
use crate::model::limits;
use crate::model::name::ClientId;
use crate::service::log::Run;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub experiment: Experiment,
    /// The blocks follow in the order in which it lists them.
    pub manifest: Manifest,
    pub next_id: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LeftOut {
    /// An experiment, or a part of the event log.
    pub name: String,
    pub cause: String,
}

pub enum Entry {
    Saved(Box<Saved>),
    LeftOut(LeftOut),
    Document(SavedDocument),
    /// A partition of the event log.
    Partition(Vec<Run>),
}

pub struct Saved {
    pub head: Head,
    pub history: Vec<Vec<u8>>,
    pub blocks: Vec<(Source, Block)>,
    /// Packed, since that takes a fraction of the room.
    pub clients: Vec<Vec<u8>>,
    /// Packed too.
    pub aliases: Vec<Vec<u8>>,
    pub client_facts: ClientFacts,
}

pub fn pack_clients(clients: &[(u32, ClientId)]) -> Vec<u8> {
    let mut page = Vec::new();
    for (id, client) in clients {
        page.extend(id.to_le_bytes());
        page.extend((client.len() as u16).to_le_bytes());
        page.extend(client.as_bytes());
    }
    page
}

pub fn unpack_clients(mut page: &[u8]) -> Result<Vec<(u32, ClientId)>> {
    let mut clients = Vec::new();
    while !page.is_empty() {
        clients.push(take_client(&mut page).ok_or_else(|| invalid("a client id is malformed"))?);
    }
    Ok(clients)
}

fn take_client(page: &mut &[u8]) -> Option<(u32, ClientId)> {
    let id = u32::from_le_bytes(page.split_off(..4)?.try_into().ok()?);
    let length = u16::from_le_bytes(page.split_off(..2)?.try_into().ok()?);
    Some((
        id,
        str::from_utf8(page.split_off(..length.into())?)
            .ok()?
            .parse()
            .ok()?,
    ))
}

fn json<T: DeserializeOwned>(payload: &[u8]) -> Result<T> {
    serde_json::from_slice(payload).map_err(invalid)
}

fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(invalid(otherwise))
    }
}

/// Reads the next experiment, partition or document whole.
pub fn next_entry(frames: &mut Frames<impl BufRead + Seek>) -> Result<Option<Entry>> {
    let mut head = None;
    let mut partition: Option<PartitionHead> = None;
    let mut history = Vec::new();
    let mut blocks = Vec::new();
    let mut clients = Vec::new();
    let mut aliases = Vec::new();
    while let Some((kind, payload)) = frames.read()? {
        match kind {
            Kind::Partition => {
                partition = Some(json(&payload)?);
                blocks.clear();
            }
            Kind::Head => {
                aliases.clear();
                partition = None;
                (head, history, blocks, clients) =
                    (Some(json(&payload)?), Vec::new(), Vec::new(), Vec::new())
            }
            Kind::History => history.push(payload),
            Kind::Block => blocks.push(payload),
            Kind::Clients => clients.push(payload),
            Kind::Aliases => aliases.push(payload),
            Kind::LeftOut => return Ok(Some(Entry::LeftOut(json(&payload)?))),
            Kind::Document => return Ok(Some(Entry::Document(SavedDocument::read(&payload)?))),
            Kind::Done => {
                if let Some(partition) = partition {
                    return Ok(Some(Entry::Partition(partition.with_blocks(blocks)?)));
                }
                let head = head.ok_or_else(|| invalid("an experiment has no head"))?;
                let mut saved = Saved {
                    head,
                    history,
                    blocks: Vec::new(),
                    clients,
                    aliases,
                    client_facts: ClientFacts::default(),
                };
                saved.check_head()?;
                saved.check_clients()?;
                saved.take_blocks(blocks)?;
                return Ok(Some(Entry::Saved(saved.into())));
            }
        }
    }
    Ok(None)
}

impl Saved {
    fn check_head(&self) -> Result<()> {
        let Head {
            experiment,
            manifest,
            next_id,
        } = &self.head;
        experiment.definition.validate().map_err(invalid)?;
        let observed = &experiment.observed;
        let within_limits = observed.kpis.len() <= limits::KPIS
            && observed.attributes.len() <= limits::ATTRIBUTES
            && *next_id <= limits::CLIENTS;
        require(
            within_limits && experiment.phase == Phase::Ready,
            "an experiment is beyond the limits",
        )?;
        let known = |kpi: &KpiId| observed.kpis.get(kpi.0).is_some();
        let mut partitions = manifest
            .sources()
            .flat_map(|(_, partitions)| partitions.0.keys());
        let unknown = partitions
            .any(|at| matches!(&at.collection, Collection::Conversions(kpi) if !known(kpi)));
        require(
            !unknown && observed.converted.iter().all(known),
            "a KPI has no name",
        )?;
        require(
            self.history.len() as u64 == experiment.history,
            "a history is incomplete",
        )?;
        self.history
            .iter()
            .try_for_each(|entry| json::<HistoryEntry>(entry).map(drop))
    }

    fn check_clients(&self) -> Result<()> {
        let mut free = 0..self.head.next_id;
        for page in &self.clients {
            for (id, _) in unpack_clients(page)? {
                require(free.contains(&id), "the clients are out of order")?;
                free.start = id + 1;
            }
        }
        self.aliases
            .iter()
            .try_for_each(|frame| super::aliases::check(frame, self.head.next_id))
    }

    /// Gives each block its place, and learns from the live facts what a store remembers of each client.
    fn take_blocks(&mut self, blocks: Vec<Vec<u8>>) -> Result<()> {
        let Head {
            experiment,
            manifest,
            next_id,
        } = &self.head;
        let mut blocks = blocks.into_iter();
        for (source, listed) in manifest.sources() {
            let mut found = Partitions::default();
            for (&partition, extent) in &listed.0 {
                for _ in 0..extent.blocks {
                    let bytes = blocks.next().ok_or_else(|| invalid("a block is missing"))?;
                    let mut rows = 0;
                    let mut ids_are_in_use = true;
                    let unpacked =
                        unpack(experiment, partition, &bytes, Attributes::Read, |fact| {
                            rows += 1;
                            ids_are_in_use &= id_in(fact) < *next_id;
                            if ids_are_in_use && source == Source::Live {
                                self.client_facts.add(fact);
                            }
                        });
                    require(
                        unpacked.is_ok() && ids_are_in_use && rows > 0,
                        "a block is not valid facts",
                    )?;
                    let block = Block {
                        partition,
                        rows,
                        bytes,
                    };
                    found.append(&block);
                    self.blocks.push((source, block));
                }
            }
            require(found == *listed, "blocks do not match their manifest")?;
        }
        require(blocks.next().is_none(), "a block is not in its manifest")
    }
}

fn id_in(fact: &Fact) -> u32 {
    match fact {
        Fact::Exposure(exposure) => exposure.id,
        Fact::Exclusion(id) | Fact::Person(id, _) => *id,
        Fact::Revisit(revisit) => revisit.id,
        Fact::Joined(joined) => joined.id(),
        Fact::Conversion(conversion) => conversion.id,
        Fact::Correction(correction) => correction.id,
    }
}
