//! From a person key to the internal ids that have it, in 4 bytes a slot.
//!
//! A hash map would hold each key a second time, and take four times the memory.

use crate::model::person::PersonKey;

const EMPTY: u32 = 0;
const LEAST_SLOTS: usize = 16;
/// How many keys' first slots are fetched at a time.
const LOOKUPS: usize = 64;

/// An open-addressing table over a list of keys by internal id, which every call is given.
#[derive(Debug, Clone)]
pub struct KeyIndex {
    /// A power of two of them. Each has an id plus one in as many bits as number the slots, and above
    /// those some of its key's hash, which spares most looks at the list.
    slots: Vec<u32>,
    id_limit: u32,
}

impl Default for KeyIndex {
    fn default() -> Self {
        Self {
            slots: vec![EMPTY; LEAST_SLOTS],
            id_limit: 0,
        }
    }
}

impl KeyIndex {
    /// The ids below this are in it.
    pub fn id_limit(&self) -> u32 {
        self.id_limit
    }

    fn id_mask(&self) -> u32 {
        self.slots.len() as u32 - 1
    }

    /// The key's first slot, and what its slots have above the id.
    fn hash(&self, key: PersonKey) -> (usize, u32) {
        let hash = key.0.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let first = hash >> (64 - self.slots.len().trailing_zeros());
        (first as usize, hash as u32 & !self.id_mask())
    }

    /// Adds the keys that the list has gained. Gives those that more than one id has.
    pub fn extend(&mut self, keys: &[PersonKey]) -> Vec<PersonKey> {
        let slots = (keys.len() + keys.len() / 3 + 1).next_power_of_two();
        if slots > self.slots.len() {
            self.slots = vec![EMPTY; slots];
            self.id_limit = 0;
        }
        let mut shared = Vec::new();
        let first = self.id_limit;
        let groups = keys[first as usize..].chunks(LOOKUPS);
        for (first, group) in (first..).step_by(LOOKUPS).zip(groups) {
            self.fetch(group.iter().copied());
            for (id, &key) in (first..).zip(group) {
                if key == PersonKey::NONE {
                    continue;
                }
                if self.ids(keys, key).next().is_some() {
                    shared.push(key);
                }
                let (mut at, mark) = self.hash(key);
                while self.slots[at] != EMPTY {
                    at = (at + 1) & self.id_mask() as usize;
                }
                self.slots[at] = mark | (id + 1);
            }
        }
        self.id_limit = keys.len() as u32;
        shared
    }

    /// Brings the keys' first slots into the processor's cache. In a loop of their own, the reads wait for
    /// memory together.
    fn fetch(&self, keys: impl Iterator<Item = PersonKey>) {
        let slots = keys.map(|key| self.slots[self.hash(key).0]);
        std::hint::black_box(slots.fold(0, |all, slot| all | slot));
    }

    /// The ids whose slots have the key's mark: its own, and seldom another's.
    #[inline]
    fn candidates(&self, key: PersonKey) -> impl Iterator<Item = u32> {
        let (first, mark) = self.hash(key);
        let mask = self.id_mask();
        (first..)
            .map(move |at| self.slots[at & mask as usize])
            .take_while(|&slot| slot != EMPTY)
            .filter(move |slot| slot & !mask == mark)
            .map(move |slot| (slot & mask) - 1)
    }

    #[inline]
    pub fn ids(&self, keys: &[PersonKey], key: PersonKey) -> impl Iterator<Item = u32> {
        let candidates = self.candidates(key);
        candidates.filter(move |&id| keys[id as usize] == key)
    }

    /// One id for each wanted key that has any.
    pub fn find_all(&self, keys: &[PersonKey], wanted: &[PersonKey]) -> Vec<Option<u32>> {
        let mut found = Vec::with_capacity(wanted.len());
        for group in wanted.chunks(LOOKUPS) {
            self.fetch(group.iter().copied());
            found.extend(group.iter().map(|&key| self.candidates(key).next()));
        }
        for (id, &key) in found.iter_mut().zip(wanted) {
            if id.is_some_and(|id| keys[id as usize] != key) {
                *id = self.ids(keys, key).next();
            }
        }
        found
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.slots[..])
    }
}
