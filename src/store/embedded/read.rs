//! Reading snapshots, the journal and keys.

use std::ops::{Bound, Range};

use super::Data;
use super::layout::{
    after, area_prefix, data_key, entry_key, journal_key, position, tag, under, unpack,
};
use crate::model::name::ExperimentName;
use crate::store::{Area, Key, Page, Read, Readout, Result, Snapshot, from_json, stored};

const PAGE_FIELDS: usize = 5000;

impl Data {
    pub fn snapshot(&self, name: &ExperimentName, journal_bytes: u64) -> Result<Option<Snapshot>> {
        let still = self.applying.read();
        let Some(head) = self.head(name)? else {
            return Ok(None);
        };
        let manifest = self.tree.get(&entry_key(name, tag::MANIFEST, &[]))?;
        let entries = self.tree.range(
            journal_key(name, head.counters.journal_start)
                ..journal_key(name, head.counters.journal_end),
        );
        drop(still);

        let mut journal = Vec::new();
        let mut bytes = 0;
        for entry in entries {
            if bytes >= journal_bytes {
                break;
            }
            let (_, entry) = entry?;
            bytes += entry.len() as u64;
            journal.push(entry.to_vec());
        }
        Ok(Some(Snapshot {
            experiment: stored::decode(name, &head.document)?,
            version: head.state.version,
            manifest: from_json(
                name,
                &Key::head("manifest"),
                manifest.as_deref().unwrap_or_default(),
            )?,
            journal,
            next_id: head.counters.next_id,
        }))
    }

    pub fn read_all(&self, name: &ExperimentName, reads: &[Read]) -> Result<Readout> {
        let side = self.head(name)?.is_some_and(|head| head.state.side);
        let values = reads
            .iter()
            .map(|read| self.read(name, side, read))
            .collect::<Result<_>>()?;
        // A group that the reads saw part of must have changed the version by now.
        let _still = self.applying.read();
        Ok(Readout {
            values,
            version: self.head(name)?.map(|head| head.state.version),
        })
    }

    fn read(&self, name: &ExperimentName, side: bool, read: &Read) -> Result<Vec<Vec<u8>>> {
        let get = |key, part: &[u8]| {
            Ok(self
                .tree
                .get(&data_key(name, side, key, part))?
                .map(|value| value.to_vec())
                .unwrap_or_default())
        };
        match read {
            Read::Value(key) => Ok(vec![get(key, &[])?]),
            Read::Fields(key, fields) => fields.iter().map(|field| get(key, field)).collect(),
            Read::Items(key, range) => self.items(&data_key(name, side, key, &[]), range),
            Read::Members(key) => {
                let prefix = data_key(name, side, key, &[]);
                self.tree
                    .range(under(&prefix))
                    .map(|entry| Ok(entry?.0[prefix.len()..].to_vec()))
                    .collect()
            }
        }
    }

    /// The items of a list in a range. A list is runs of items, each under the position of its
    /// first.
    fn items(&self, list: &[u8], range: &Range<u64>) -> Result<Vec<Vec<u8>>> {
        let at = |position: u64| [list, &position.to_be_bytes()].concat();
        let run = (range.start > 0)
            .then(|| self.tree.range(at(0)..=at(range.start)).next_back())
            .flatten();
        let first = run.transpose()?.map_or(0, |(key, _)| position(&key));
        let mut items = Vec::new();
        for entry in self.tree.range(at(first)..at(range.end.max(first))) {
            let (key, run) = entry?;
            let wanted = (position(&key)..)
                .zip(unpack(&run))
                .filter(|(position, _)| range.contains(position));
            items.extend(wanted.map(|(_, item)| item.to_vec()));
        }
        Ok(items)
    }

    pub fn scan(
        &self,
        name: &ExperimentName,
        side: bool,
        key: &Key,
        cursor: Option<Vec<u8>>,
    ) -> Result<Page> {
        let prefix = data_key(name, side, key, &[]);
        let start = [prefix.clone(), cursor.unwrap_or_default()].concat();
        let mut fields = Vec::new();
        for entry in self
            .tree
            .range((Bound::Excluded(start), Bound::Excluded(after(&prefix))))
            .take(PAGE_FIELDS)
        {
            let (key, value) = entry?;
            fields.push((key[prefix.len()..].to_vec(), value.to_vec()));
        }
        let next = fields.get(PAGE_FIELDS - 1).map(|(field, _)| field.clone());
        Ok(Page { fields, next })
    }

    /// The keys of an area. It seeks past each key's parts, of which there may be millions.
    pub fn keys(&self, name: &ExperimentName, side: bool, area: Area) -> Result<Vec<Key>> {
        let prefix = area_prefix(name, side, area);
        let mut keys = Vec::new();
        let mut start = prefix.clone();
        while let Some(entry) = self.tree.range(start..after(&prefix)).next() {
            let entry = entry?.0;
            let spelling = entry[prefix.len()..]
                .split(|&byte| byte == 0)
                .next()
                .unwrap_or_default();
            start = [&prefix, spelling, &[1]].concat();
            let key = Key::from_spelling(String::from_utf8_lossy(spelling));
            keys.push(if area == Area::Staged {
                key.staged()
            } else {
                key
            });
        }
        Ok(keys)
    }
}
