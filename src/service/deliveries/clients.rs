//! Internal ids for a file's clients.

use crate::facts::journal::Sticky;
use crate::ingest::{Sheet, note_on_spellings, plain_id};
use crate::model::experiment::Origin;
use crate::model::name::{ClientId, ExperimentName};
use crate::model::{Invalid, limits};
use crate::service::error::{Error, Result};
use crate::service::leases::Lease;
use crate::store::{Client, Snapshot, Store, Write};

const CLIENTS_A_CALL: usize = 8192;
const STRANGER: u32 = u32::MAX;

pub struct InternalIds {
    /// By a client's number in the sheet.
    ids: Vec<u32>,
    /// Must be committed for the ids given out here to count.
    pub next: u32,
    /// How many ids were found only in their usual spelling, and the first of them in both.
    respelled: usize,
    example: Option<(ClientId, ClientId)>,
}

impl InternalIds {
    /// A live experiment has ids for its participants alone. An imported one gives everyone an id,
    /// since a later chunk may hold the exposure.
    pub async fn find(
        store: &dyn Store,
        lease: &mut Lease,
        snapshot: &Snapshot,
        sheet: &Sheet,
    ) -> Result<Self> {
        let mut found = Self {
            ids: Vec::new(),
            next: snapshot.next_id,
            respelled: 0,
            example: None,
        };
        let Some(clients) = sheet.clients() else {
            found.ids = (0..sheet.rows())
                .map(|_| found.allocate())
                .collect::<Result<_>>()?;
            return Ok(found);
        };
        let live = snapshot.experiment.origin == Origin::Live;
        let mut names = clients.iter().map(|client| client.parse::<ClientId>());
        while found.ids.len() < clients.len() {
            let names: Vec<_> = names
                .by_ref()
                .take(CLIENTS_A_CALL)
                .collect::<std::result::Result<_, _>>()
                .map_err(|error| Invalid::new("client", error))?;
            let mut known = match snapshot.next_id {
                0 => vec![None; names.len()],
                _ => store.clients(lease.name(), &names).await?,
            };
            // A file that assigns clients says itself how they are spelled.
            if !sheet.has_alternatives() {
                found
                    .respell(store, lease.name(), &names, &mut known)
                    .await?;
            }
            let mut new = Vec::new();
            for (name, known) in names.into_iter().zip(known) {
                let id = match known {
                    Some(client) if !live || client.sticky.arm().is_some() => client.id,
                    _ if live => STRANGER,
                    // Their alternative depends on which versions are active, so only facts hold it.
                    _ => {
                        let id = found.allocate()?;
                        new.push((name, Client::new(id, Sticky::Unknown)));
                        id
                    }
                };
                found.ids.push(id);
            }
            lease
                .write_aside((!new.is_empty()).then_some(Write::Clients(new)))
                .await?;
        }
        Ok(found)
    }

    /// Looks for the unknown ones again in their usual spelling, as `12` for `12.0`.
    async fn respell(
        &mut self,
        store: &dyn Store,
        experiment: &ExperimentName,
        names: &[ClientId],
        known: &mut [Option<Client>],
    ) -> Result<()> {
        let unknown = (0..names.len()).filter(|&at| known[at].is_none());
        let (places, plain): (Vec<usize>, Vec<ClientId>) = unknown
            .filter_map(|at| Some((at, plain_id(&names[at])?.parse::<ClientId>().ok()?)))
            .unzip();
        if plain.is_empty() {
            return Ok(());
        }
        let clients = store.clients(experiment, &plain).await?;
        for ((at, plain), client) in places.into_iter().zip(plain).zip(clients) {
            if client.is_some() {
                known[at] = client;
                self.respelled += 1;
                self.example.get_or_insert((names[at].clone(), plain));
            }
        }
        Ok(())
    }

    pub fn note(&self) -> Option<String> {
        let (written, known) = self.example.as_ref()?;
        Some(note_on_spellings(self.respelled, written, known))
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
        Some(self.ids[client as usize]).filter(|&id| id != STRANGER)
    }
}
