//! From client ids to internal ids, and back.
//!
//! The way back is a page for each run of ids given out together, so that a new client costs one
//! entry and not two. An erased client leaves an empty item in their page.

use std::ops::Range;

use lsm_tree::Slice;

use super::Data;
use super::disk::Tree;
use super::layout::{data_key, entry_key, position, tag, unpack};
use crate::facts::journal::Sticky;
use crate::model::id::Revision;
use crate::model::name::{ClientId, ExperimentName};
use crate::store::{Alias, Client, Key, Latest, Remembered, Result, StoreError, Surveyed, stored};

pub fn client_key(name: &ExperimentName, client: &[u8]) -> Vec<u8> {
    entry_key(name, tag::CLIENT, client)
}

/// An id's entry among the aliases. With an empty id, it is what all their keys start with.
pub fn alias_key(name: &ExperimentName, client: &[u8]) -> Vec<u8> {
    data_key(name, false, &Key::aliases(), client)
}

pub fn parse_alias(name: &ExperimentName, value: Option<Slice>) -> Result<Option<Alias>> {
    value.map(|bytes| Alias::read(name, &bytes)).transpose()
}

pub fn client_value(client: Client) -> [u8; 5] {
    let [a, b, c, d] = client.id.to_le_bytes();
    [a, b, c, d, client.sticky.to_byte()]
}

pub fn page_key(name: &ExperimentName, first_id: u32) -> Vec<u8> {
    entry_key(name, tag::ID_PAGE, &u64::from(first_id).to_be_bytes())
}

pub fn parse_client(name: &ExperimentName, value: Option<Slice>) -> Result<Option<Client>> {
    match value.as_deref() {
        None => Ok(None),
        Some(&[a, b, c, d, sticky]) => Ok(Some(Client::new(
            u32::from_le_bytes([a, b, c, d]),
            Sticky::from_byte(sticky),
        ))),
        Some(_) => Err(StoreError::damaged(
            name,
            &Key::head("users"),
            "an entry has the wrong length",
        )),
    }
}

/// The page that would hold `id`, with its first id.
pub fn page(tree: &Tree, name: &ExperimentName, id: u32) -> Result<Option<(u32, Slice)>> {
    let page = tree
        .range(page_key(name, 0)..=page_key(name, id))
        .next_back()
        .transpose()?;
    Ok(page.map(|(key, page)| (position(&key) as u32, page)))
}

impl Data {
    pub fn clients(&self, name: &ExperimentName, ids: &[ClientId]) -> Result<Vec<Option<Client>>> {
        let has_aliases = self.head(name)?.is_some_and(|head| head.has_aliases);
        let mut clients = Vec::with_capacity(ids.len());
        for id in ids {
            let own = parse_client(name, self.tree.get(&client_key(name, id.as_bytes()))?)?;
            let mut alias = None;
            if has_aliases && !own.is_some_and(Client::participates) {
                alias = parse_alias(name, self.tree.get(&alias_key(name, id.as_bytes()))?)?;
            }
            clients.push(alias.map(Alias::client).or(own));
        }
        Ok(clients)
    }

    pub fn survey(
        &self,
        name: &ExperimentName,
        had: Option<Revision>,
        ids: &[ClientId],
    ) -> Result<Surveyed> {
        let _still = self.applying.read();
        let mut surveyed = Surveyed {
            latest: Latest::Gone,
            ids: Vec::new(),
        };
        let Some(head) = self.head(name)? else {
            return Ok(surveyed);
        };
        surveyed.latest = if had == Some(head.state.revision) {
            Latest::Same
        } else {
            Latest::Changed(stored::decode(name, &head.document)?.into())
        };
        for (place, id) in ids.iter().enumerate() {
            let mut found = Remembered::NOTHING;
            if let Some(row) = parse_client(name, self.tree.get(&client_key(name, id.as_bytes()))?)?
            {
                found.own = row.sticky;
            }
            if head.has_aliases {
                found.alias = parse_alias(name, self.tree.get(&alias_key(name, id.as_bytes()))?)?;
            }
            if found != Remembered::NOTHING {
                surveyed.ids.push((place, found));
            }
        }
        Ok(surveyed)
    }

    pub fn client_ids(
        &self,
        name: &ExperimentName,
        ranges: &[Range<u32>],
    ) -> Result<Vec<(u32, ClientId)>> {
        let mut clients = Vec::new();
        for range in ranges.iter().filter(|range| !range.is_empty()) {
            let first =
                page(&self.tree, name, range.start)?.map_or(range.start, |(first, _)| first);
            for entry in self
                .tree
                .range(page_key(name, first)..page_key(name, range.end))
            {
                let (key, page) = entry?;
                let wanted = (position(&key) as u32..)
                    .zip(unpack(&page))
                    .filter(|(id, _)| range.contains(id));
                clients.extend(wanted.filter_map(|(id, client)| {
                    Some((id, str::from_utf8(client).ok()?.parse().ok()?))
                }));
            }
        }
        Ok(clients)
    }
}
