//! Reading documents, the journal and keys.

use std::ops::{Bound, Range};

use fjall::Readable;

use super::layout::{
    Head, Spaces, after, area_prefix, data_key, document_key, entry_key, journal_key, position, tag, unpack,
};
use crate::model::name::ExperimentName;
use crate::store::{Area, Key, Page, Read, Result, Snapshot, from_json};

const PAGE_FIELDS: usize = 5000;

impl Spaces {
    pub fn snapshot(
        &self,
        frozen: &fjall::Snapshot,
        name: &ExperimentName,
        head: &Head,
        journal_bytes: u64,
    ) -> Result<Snapshot> {
        let document = frozen.get(&self.meta, document_key(name))?;
        let manifest = frozen.get(&self.meta, entry_key(name, tag::MANIFEST, &[]))?;
        let positions =
            journal_key(name, head.counters.journal_start)..journal_key(name, head.counters.journal_end);
        let (mut journal, mut bytes) = (Vec::new(), 0);
        for entry in frozen.range(&self.log, positions) {
            if bytes >= journal_bytes {
                break;
            }
            let entry = entry.value()?;
            bytes += entry.len() as u64;
            journal.push(entry.to_vec());
        }
        Ok(Snapshot {
            experiment: from_json(name, &Key::experiment(), document.as_deref().unwrap_or_default())?,
            version: head.state.version,
            manifest: from_json(name, &Key::head("manifest"), manifest.as_deref().unwrap_or_default())?,
            journal,
            next_id: head.counters.next_id,
        })
    }

    pub fn read(&self, name: &ExperimentName, side: bool, read: &Read) -> Result<Vec<Vec<u8>>> {
        let get = |key, part: &[u8]| {
            Ok(self
                .data
                .get(data_key(name, side, key, part))?
                .map(|value| value.to_vec())
                .unwrap_or_default())
        };
        match read {
            Read::Value(key) => Ok(vec![get(key, &[])?]),
            Read::Fields(key, fields) => fields.iter().map(|field| get(key, field)).collect(),
            Read::Items(key, range) => self.items(&data_key(name, side, key, &[]), range),
            Read::Members(key) => {
                let prefix = data_key(name, side, key, &[]);
                self.data.prefix(&prefix).map(|entry| Ok(entry.key()?[prefix.len()..].to_vec())).collect()
            }
        }
    }

    /// A list is runs of items, each under the position of its first.
    fn items(&self, list: &[u8], range: &Range<u64>) -> Result<Vec<Vec<u8>>> {
        let at = |position: u64| [list, &position.to_be_bytes()].concat();
        let run = (range.start > 0).then(|| self.data.range(at(0)..=at(range.start)).next_back()).flatten();
        let first = run.map(fjall::Guard::key).transpose()?.map_or(0, |key| position(&key));
        let mut items = Vec::new();
        for entry in self.data.range(at(first)..at(range.end.max(first))) {
            let (key, run) = entry.into_inner()?;
            let wanted =
                (position(&key)..).zip(unpack(&run)).filter(|(position, _)| range.contains(position));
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
        for entry in
            self.data.range((Bound::Excluded(start), Bound::Excluded(after(&prefix)))).take(PAGE_FIELDS)
        {
            let (key, value) = entry.into_inner()?;
            fields.push((key[prefix.len()..].to_vec(), value.to_vec()));
        }
        let next = fields.get(PAGE_FIELDS - 1).map(|(field, _)| field.clone());
        Ok(Page { fields, next })
    }

    /// Seeks past each key's parts, of which there may be millions.
    pub fn keys(&self, name: &ExperimentName, side: bool, area: Area) -> Result<Vec<Key>> {
        let prefix = area_prefix(name, side, area);
        let (mut keys, mut start) = (Vec::new(), prefix.clone());
        while let Some(entry) = self.data.range(start..after(&prefix)).next() {
            let entry = entry.key()?;
            let spelling = entry[prefix.len()..].split(|&byte| byte == 0).next().unwrap_or_default();
            start = [&prefix, spelling, &[1]].concat();
            let key = Key::stored(String::from_utf8_lossy(spelling));
            keys.push(if area == Area::Staged { key.staged() } else { key });
        }
        Ok(keys)
    }
}
