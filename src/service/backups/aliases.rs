//! An experiment's aliases as a backup holds them.

use super::file::{Result, invalid};
use super::saved::{pack_clients, unpack_clients};
use crate::facts::client_facts::ClientFacts;
use crate::model::name::ClientId;
use crate::store::Alias;

/// The bit of a packed internal id that marks a user's alias. No internal id is as large.
const IS_USER: u32 = 1 << 31;

/// A frame of aliases. Those of clients from `next_id` on came after the backup's moment.
pub fn pack(aliases: Vec<(ClientId, Alias)>, next_id: u32) -> Vec<u8> {
    let mut numbered = Vec::new();
    for (client, alias) in aliases {
        if alias.id < next_id {
            let mark = if alias.is_user { IS_USER } else { 0 };
            numbered.push((alias.id | mark, client));
        }
    }
    pack_clients(&numbered)
}

pub fn check(frame: &[u8], next_id: u32) -> Result<()> {
    let aliases = unpack_clients(frame)?;
    if aliases.iter().all(|(id, _)| id & !IS_USER < next_id) {
        return Ok(());
    }
    Err(invalid("an alias leads to no client"))
}

/// Leaves out the aliases of clients who were readmitted after the backup's moment.
pub fn unpack(frame: &[u8], facts: &ClientFacts) -> Result<Vec<(ClientId, Alias)>> {
    let mut aliases = Vec::new();
    for (packed, client) in unpack_clients(frame)? {
        let id = packed & !IS_USER;
        if let Some(arm) = facts.sticky(id).arm() {
            let is_user = packed & IS_USER != 0;
            aliases.push((client, Alias { id, arm, is_user }));
        }
    }
    Ok(aliases)
}
