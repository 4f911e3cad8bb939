//! Aliases: what an experiment remembers of the ids that came to it in pairs, a user's and an
//! anonymous one.
//!
//! Each id of a pair gets an entry that names the user's row. An id that is a participant by a row
//! of its own keeps that row, and its entry only says that the id is spoken for.

use super::{Client, Key, Page, Result, StoreError, Write};
use crate::facts::journal::Sticky;
use crate::model::fact::Arm;
use crate::model::name::{ClientId, ExperimentName};

/// One entry of the hash [`Key::aliases`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Alias {
    /// The internal id of a participant.
    pub id: u32,
    /// Their alternative, which never changes.
    pub arm: Arm,
    /// Whether the id was the user's in a pair. If not, it is that user's anonymous id.
    pub is_user: bool,
}

impl Alias {
    pub fn to_bytes(self) -> [u8; 6] {
        let [a, b, c, d] = self.id.to_le_bytes();
        let sticky = Sticky::In(self.arm).to_byte();
        [a, b, c, d, sticky, self.is_user.into()]
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let &[a, b, c, d, sticky, is_user @ (0 | 1)] = bytes else {
            return None;
        };
        Some(Self {
            id: u32::from_le_bytes([a, b, c, d]),
            arm: Sticky::from_byte(sticky).arm()?,
            is_user: is_user == 1,
        })
    }

    pub(super) fn read(name: &ExperimentName, bytes: &[u8]) -> Result<Self> {
        Self::from_bytes(bytes).ok_or_else(|| malformed(name))
    }

    /// The entries of one page of a scan.
    pub fn in_page(name: &ExperimentName, page: &Page) -> Result<Vec<(ClientId, Self)>> {
        let mut aliases = Vec::with_capacity(page.fields.len());
        for (field, value) in &page.fields {
            let client = str::from_utf8(field).ok().and_then(|id| id.parse().ok());
            aliases.push((
                client.ok_or_else(|| malformed(name))?,
                Self::read(name, value)?,
            ));
        }
        Ok(aliases)
    }

    /// The participant whom it leads to.
    pub(super) fn client(self) -> Client {
        Client {
            id: self.id,
            sticky: Sticky::In(self.arm),
            is_alias: true,
        }
    }
}

fn malformed(name: &ExperimentName) -> StoreError {
    StoreError::damaged(name, &Key::aliases(), "an entry is not an alias")
}

impl Write {
    pub fn aliases(aliases: impl IntoIterator<Item = (ClientId, Alias)>) -> Self {
        let fields = aliases
            .into_iter()
            .map(|(client, alias)| (client.as_bytes().into(), alias.to_bytes().into()));
        Self::Fields(Key::aliases(), fields.collect())
    }

    /// Forgets where these ids lead, and whose they are. A row of their own stays.
    pub fn forget_aliases(clients: impl IntoIterator<Item = ClientId>) -> Self {
        let fields = clients
            .into_iter()
            .map(|client| (client.as_bytes().into(), Vec::new()));
        Self::Fields(Key::aliases(), fields.collect())
    }
}
