//! Internal ids for a file's clients.

use roaring::RoaringBitmap;

use super::namesakes::{Assigned, Others};
use super::spellings;
use crate::facts::journal::Sticky;
use crate::ingest::{Numbering, Sheet};
use crate::model::experiment::Origin;
use crate::model::fact::Fact;
use crate::model::name::{ChunkKey, ClientId};
use crate::model::{Invalid, limits};
use crate::service::error::{Error, Result};
use crate::service::leases::Lease;
use crate::store::{Client, Snapshot, Store, Write};

const CLIENTS_A_CALL: usize = 8192;
/// A client whom a live experiment has turned away.
const STRANGER: u32 = u32::MAX;
const UNKNOWN: u32 = u32::MAX - 1;

pub struct InternalIds {
    /// By a client's number in the sheet.
    ids: Vec<u32>,
    /// Must be committed for the ids given out here to count.
    pub next: u32,
    /// On the ids that were found only in another spelling.
    pub notes: Vec<String>,
    /// Whether a participant's id, in the file or as it is stored, may have a plainer spelling.
    pub has_unusual_ids: bool,
}

fn client_id(text: &str) -> Result<ClientId> {
    Ok(text
        .parse::<ClientId>()
        .map_err(|error| Invalid::new("client", error))?)
}

impl InternalIds {
    /// A live experiment has ids for its participants alone. An imported one gives everyone an id,
    /// since a later chunk may hold the exposure.
    pub async fn find(
        store: &dyn Store,
        lease: &mut Lease,
        snapshot: &Snapshot,
        sheet: &Sheet,
        numbering: &Numbering,
        chunk: &ChunkKey,
    ) -> Result<Self> {
        let mut found = Self {
            ids: Vec::new(),
            next: snapshot.next_id,
            notes: Vec::new(),
            has_unusual_ids: sheet.has_alternatives() && sheet.has_unusual_ids(),
        };
        let Some(clients) = sheet.clients() else {
            found.ids = (0..sheet.rows())
                .map(|_| found.allocate())
                .collect::<Result<_>>()?;
            return Ok(found);
        };
        let live = snapshot.experiment.origin == Origin::Live;
        let calls = || {
            let starts = (0..clients.len()).step_by(CLIENTS_A_CALL);
            starts.map(|start| start..clients.len().min(start + CLIENTS_A_CALL))
        };
        found.ids = vec![UNKNOWN; clients.len()];
        if snapshot.next_id > 0 {
            for numbers in calls() {
                let names = numbers.clone().map(|number| client_id(clients.get(number)));
                let names: Vec<_> = names.collect::<Result<_>>()?;
                let known = store.clients(lease.name(), &names).await?;
                for (number, client) in numbers.zip(known) {
                    found.ids[number] = match client {
                        Some(client) if !live || client.sticky.arm().is_some() => client.id,
                        Some(_) => STRANGER,
                        None => UNKNOWN,
                    };
                }
            }
            let (experiment, manifest) = (&snapshot.experiment, &snapshot.manifest);
            let others = Others::new(store, lease.reader(), experiment, manifest, chunk);
            found.unite(&others, sheet, numbering).await?;
            found.respell(store, lease, snapshot, sheet, chunk).await?;
        }
        if live {
            return Ok(found);
        }
        for numbers in calls() {
            let mut new = Vec::new();
            for number in numbers {
                if found.ids[number] == UNKNOWN {
                    let id = found.allocate()?;
                    found.ids[number] = id;
                    // Their alternative depends on which versions are active, so only facts hold it.
                    new.push((
                        client_id(clients.get(number))?,
                        Client::new(id, Sticky::Unknown),
                    ));
                }
            }
            lease
                .write_aside((!new.is_empty()).then_some(Write::Clients(new)))
                .await?;
        }
        Ok(found)
    }

    /// Gives a participant the id that they have from another chunk, which spells theirs otherwise.
    async fn unite(
        &mut self,
        others: &Others<'_>,
        sheet: &Sheet,
        numbering: &Numbering,
    ) -> Result<()> {
        let may_overlap =
            sheet.has_alternatives() && others.may_have_namesakes(self.has_unusual_ids);
        let Some(clients) = sheet.clients().filter(|_| may_overlap) else {
            return Ok(());
        };
        let mut seen = RoaringBitmap::new();
        let mut assigned = Vec::new();
        sheet.facts(numbering, Some, |fact| {
            if let Fact::Exposure(exposure) = fact
                && seen.insert(exposure.id)
            {
                assigned.push(Assigned {
                    number: exposure.id,
                    client: clients.get(exposure.id as usize),
                    id: self.of(exposure.id),
                    arm: exposure.arm,
                });
            }
        });
        let found = others.find_namesakes(&assigned).await?;
        self.has_unusual_ids |= !found.pairs.is_empty();
        for (number, id) in found.pairs {
            self.ids[number as usize] = id;
        }
        self.notes.extend(found.notes);
        Ok(())
    }

    /// Gives a converter who is no participant the id of the participant whose own differs only in spelling.
    async fn respell(
        &mut self,
        store: &dyn Store,
        lease: &mut Lease,
        snapshot: &Snapshot,
        sheet: &Sheet,
        chunk: &ChunkKey,
    ) -> Result<()> {
        let Some(clients) = sheet.clients() else {
            return Ok(());
        };
        let live = snapshot.experiment.origin == Origin::Live;
        // An imported experiment also knows the ids of earlier conversions that found nobody.
        let may_be_stranger = |&number: &u32| !live || self.ids[number as usize] == UNKNOWN;
        let converters = sheet.unassigned_converters();
        let doubtful: RoaringBitmap = converters.iter().filter(may_be_stranger).collect();
        if doubtful.is_empty() {
            return Ok(());
        }
        let mut others = lease.fold().await?.manifest;
        others.chunks.remove(chunk);
        let reader = lease.reader();
        let sure = reader.surely_exposed(&snapshot.experiment, &others).await?;
        if (doubtful.iter()).all(|number| sure.contains(self.ids[number as usize])) {
            return Ok(());
        }
        let exposed = spellings::exposed(reader, &snapshot.experiment, &others).await?;
        let is_stranger = |&number: &u32| !exposed.contains(self.ids[number as usize]);
        let numbers: Vec<u32> = doubtful.iter().filter(is_stranger).collect();
        let named = |&number: &u32| (number, clients.get(number as usize));
        let strangers: Vec<(u32, &str)> = numbers.iter().map(named).collect();
        let found = spellings::search(store, lease.name(), &exposed, &strangers).await?;
        for (number, id) in found.pairs {
            self.ids[number as usize] = id;
        }
        self.notes.extend(found.notes);
        Ok(())
    }

    fn allocate(&mut self) -> Result<u32> {
        if self.next >= limits::CLIENTS {
            return Err(Error::Refused(format!(
                "an experiment holds at most {} clients",
                limits::CLIENTS
            )));
        }
        self.next += 1;
        Ok(self.next - 1)
    }

    pub fn of(&self, client: u32) -> Option<u32> {
        Some(self.ids[client as usize]).filter(|&id| id != STRANGER && id != UNKNOWN)
    }
}
