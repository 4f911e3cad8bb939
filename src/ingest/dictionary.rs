//! A column of text as one number a row and each distinct text once.
//!
//! Ten million client ids as `String`s in a `HashMap` take about a gigabyte. Here each costs its
//! own bytes and about 25 more.

use std::hash::BuildHasher;
use std::hint::black_box;

use foldhash::quality::RandomState;

/// Texts end to end.
#[derive(Default)]
pub struct Texts {
    joined: String,
    ends: Vec<usize>,
}

impl Texts {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn get(&self, index: usize) -> &str {
        &self.joined[index
            .checked_sub(1)
            .map_or(0, |previous| self.ends[previous])..self.ends[index]]
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|index| self.get(index))
    }

    fn push(&mut self, text: &str) {
        self.joined.push_str(text);
        self.ends.push(self.joined.len());
    }
}

#[derive(Default)]
pub struct TextColumn {
    /// For each row, its text's place in `distinct`.
    pub codes: Vec<u32>,
    /// In order of first appearance.
    pub distinct: Texts,
}

/// Builds a [`TextColumn`].
pub struct Dictionary {
    column: TextColumn,
    /// Open addressing. A slot is 0, or 32 bits of hash above a code + 1. The hash's top bits pick
    /// the slot, so growing reads no text and writes in order.
    slots: Vec<u64>,
    hasher: RandomState,
    pending: Texts,
}

const HASH_BITS: u64 = !(u32::MAX as u64);
const PENDING: usize = 64;

impl Default for Dictionary {
    fn default() -> Self {
        let slots = vec![0; 4 * PENDING];
        Self {
            column: TextColumn::default(),
            slots,
            hasher: RandomState::default(),
            pending: Texts::default(),
        }
    }
}

impl Dictionary {
    pub fn push(&mut self, text: &str) {
        self.pending.push(text);
        if self.pending.len() == PENDING {
            self.encode_pending();
        }
    }

    pub fn finish(mut self) -> TextColumn {
        self.encode_pending();
        self.column
    }

    /// Gives the waiting texts their codes.
    ///
    /// In a large table each lookup misses the cache. Touching a group's slots first lets the
    /// processor wait for them all at once.
    fn encode_pending(&mut self) {
        if (self.column.distinct.len() + PENDING) * 4 > self.slots.len() * 3 {
            self.grow();
        }
        let mut hashes = [0; PENDING];
        for (hash, text) in hashes.iter_mut().zip(self.pending.iter()) {
            *hash = self.hasher.hash_one(text) & HASH_BITS;
        }
        black_box(
            hashes
                .iter()
                .fold(0, |all, &hash| all | self.slots[home(hash, &self.slots)]),
        );
        for (hash, text) in hashes.into_iter().zip(self.pending.iter()) {
            let distinct = &mut self.column.distinct;
            let holds_text =
                |slot: u64| slot & HASH_BITS == hash && distinct.get(code(slot) as usize) == text;
            let at = probe(&self.slots, hash, holds_text);
            if self.slots[at] == 0 {
                distinct.push(text);
                self.slots[at] = hash | distinct.len() as u64;
            }
            self.column.codes.push(code(self.slots[at]));
        }
        self.pending.joined.clear();
        self.pending.ends.clear();
    }

    fn grow(&mut self) {
        let mut larger = vec![0; self.slots.len() * 2];
        for &slot in self.slots.iter().filter(|&&slot| slot != 0) {
            let at = probe(&larger, slot, |_| false);
            larger[at] = slot;
        }
        self.slots = larger;
    }
}

fn code(slot: u64) -> u32 {
    slot as u32 - 1
}

fn home(hash: u64, slots: &[u64]) -> usize {
    (hash >> (u64::BITS - slots.len().ilog2())) as usize
}

/// The first slot from the hash's own that is empty or matches.
fn probe(slots: &[u64], hash: u64, matches: impl Fn(u64) -> bool) -> usize {
    let mut at = home(hash, slots);
    while slots[at] != 0 && !matches(slots[at]) {
        at = (at + 1) & (slots.len() - 1);
    }
    at
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_texts_share_a_code_however_the_table_has_grown() {
        let mut dictionary = Dictionary::default();
        for row in 0..25_000 {
            dictionary.push(&format!("client-{}", row % 10_007));
        }

        let column = dictionary.finish();
        assert!(
            column
                .codes
                .iter()
                .copied()
                .eq((0..25_000).map(|row| row % 10_007))
        );
        assert_eq!(
            (column.distinct.len(), column.distinct.get(10_006)),
            (10_007, "client-10006")
        );
    }
}
