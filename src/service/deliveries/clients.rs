//! Internal ids for a file's clients.

use crate::facts::journal::Sticky;
use crate::ingest::Sheet;
use crate::model::experiment::Origin;
use crate::model::name::ClientId;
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
            let known = match snapshot.next_id {
                0 => vec![None; names.len()],
                _ => store.clients(lease.name(), &names).await?,
            };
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
