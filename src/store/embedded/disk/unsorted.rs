//! The latest changes of the keys that are read singly, in a hash table in front of the memtable.
//!
//! Client ids come in no order, so in the memtable's skip list each lookup and each insertion would miss the
//! processor's cache at every level. They go there only to be flushed, or read in a range, and then in order.
//! An entry here is always later than any that the tree has for its key.

use std::ops::RangeBounds;
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use lsm_tree::{AbstractTree, AnyTree, InternalValue, Memtable, SeqNo, Slice, ValueType};
use parking_lot::{Mutex, RwLock};

/// About what an entry takes beside its key and value.
const ENTRY_BYTES: usize = 64;

/// From a key to its change's sequence number, and its value unless it is removed.
type Entries = HashMap<Slice, (SeqNo, Option<Slice>)>;

#[derive(Default)]
pub struct Unsorted {
    state: RwLock<State>,
    /// A lock that is held while the sealed entries are sorted in.
    sorting: Mutex<()>,
}

#[derive(Default)]
struct State {
    /// Those that belong to the active memtable.
    active: Entries,
    active_bytes: usize,
    /// Those of the memtable that waits for its flush.
    sealed: Option<Arc<(Entries, Arc<Memtable>)>>,
}

impl Unsorted {
    /// The change of a key, or `None` if the tree must be asked.
    pub fn get(&self, key: &[u8]) -> Option<Option<Slice>> {
        let state = self.state.read();
        let in_sealed = || state.sealed.as_ref()?.0.get(key);
        let (_, value) = state.active.get(key).or_else(in_sealed)?;
        Some(value.clone())
    }

    pub fn apply(&self, changes: HashMap<Slice, Option<Slice>>, sequence: SeqNo) {
        let mut state = self.state.write();
        for (key, value) in changes {
            let bytes = ENTRY_BYTES + key.len() + value.as_ref().map_or(0, |value| value.len());
            if state.active.insert(key, (sequence, value)).is_none() {
                state.active_bytes += bytes;
            }
        }
    }

    pub fn active_bytes(&self) -> u64 {
        self.state.read().active_bytes as u64
    }

    /// Starts a new memtable, and gives the old one. The memtable before that must be flushed.
    pub fn rotate(&self, lsm: &AnyTree) -> Option<Arc<Memtable>> {
        let mut state = self.state.write();
        // lsm-tree does not rotate an empty memtable.
        if lsm.active_memtable().is_empty() {
            sort_into(&lsm.active_memtable(), state.active.iter());
            state.active.clear();
        }
        let memtable = lsm.rotate_memtable()?;
        let next = Entries::with_capacity(state.active.len());
        let entries = std::mem::replace(&mut state.active, next);
        state.active_bytes = 0;
        state.sealed = Some(Arc::new((entries, memtable.clone())));
        Some(memtable)
    }

    /// Moves the sealed entries into their memtable, which keeps no reader or writer waiting.
    pub fn sort_sealed(&self) {
        let _sorting = self.sorting.lock();
        let Some(sealed) = self.state.read().sealed.clone() else {
            return;
        };
        let (entries, memtable) = &*sealed;
        sort_into(memtable, entries.iter());
        self.state.write().sealed = None;
    }

    /// Moves the entries in the range into the tree.
    pub fn sort_range(&self, lsm: &AnyTree, range: &impl RangeBounds<Vec<u8>>) {
        // A sealed entry would hide a later one that has moved.
        let mut state = loop {
            self.sort_sealed();
            let state = self.state.write();
            if state.sealed.is_none() {
                break state;
            }
        };
        let bounds = (
            range.start_bound().map(Vec::as_slice),
            range.end_bound().map(Vec::as_slice),
        );
        let is_within = |key: &Slice, _: &mut _| RangeBounds::<[u8]>::contains(&bounds, &**key);
        let moved: Vec<_> = state.active.extract_if(is_within).collect();
        sort_into(
            &lsm.active_memtable(),
            moved.iter().map(|(key, change)| (key, change)),
        );
    }
}

fn sort_into<'a>(
    memtable: &Memtable,
    entries: impl Iterator<Item = (&'a Slice, &'a (SeqNo, Option<Slice>))>,
) {
    let mut entries: Vec<_> = entries.map(|(key, change)| (&**key, key, change)).collect();
    entries.sort_unstable_by_key(|&(bytes, ..)| bytes);
    // From the last, since a skip list is searched from its start.
    for (_, key, (sequence, value)) in entries.into_iter().rev() {
        let key = key.clone();
        memtable.insert(match value {
            Some(value) => {
                InternalValue::from_components(key, value.clone(), *sequence, ValueType::Value)
            }
            None => InternalValue::new_tombstone(key, *sequence),
        });
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::super::tree::{Changes, Tree};
    use super::super::upkeep::flush;
    use crate::store::embedded::layout::under;

    #[test]
    fn a_tree_reads_as_a_sorted_map_wherever_its_changes_are() {
        let folder = tempfile::TempDir::new().unwrap();
        let tree = Tree::open(folder.path()).unwrap();
        let mut model = BTreeMap::<Vec<u8>, Vec<u8>>::new();
        let mut random = StdRng::seed_from_u64(1);
        let prefixes: [&[u8]; 3] = [b"x\0c", b"x\0j", b"y\0c"];
        let mut is_rotated = false;
        for turn in 0..2000_u32 {
            let prefix = prefixes[random.random_range(0..prefixes.len())];
            let key = [prefix, &[random.random_range(0..12_u8)]].concat();
            let mut changes = Changes::default();
            match random.random_range(0..40) {
                0 if is_rotated => {
                    flush(&tree).unwrap();
                    is_rotated = false;
                }
                0 => is_rotated = tree.rotate().is_some(),
                1..3 => {
                    let found = tree.range(under(prefix)).map(Result::unwrap);
                    let found = found.map(|(key, value)| (key.to_vec(), value.to_vec()));
                    let expected = model.range(under(prefix));
                    let expected = expected.map(|(key, value)| (key.clone(), value.clone()));
                    assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
                }
                3..12 => {
                    changes.remove(key.clone());
                    model.remove(&key);
                }
                12..25 => {
                    changes.put(key.clone(), turn.to_le_bytes());
                    model.insert(key.clone(), turn.to_le_bytes().to_vec());
                }
                _ => {}
            }
            tree.apply(changes);
            let found = tree.get(&key).unwrap().map(|value| value.to_vec());
            assert_eq!(found.as_ref(), model.get(&key), "turn {turn}");
        }
    }
}
