//! Layers: each client falls in one of a layer's buckets, and each bucket is at most one
//! experiment's.

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub const BUCKETS: u32 = 10_000;

/// How many buckets a share is. It rounds down, so that six sixths fit.
pub fn buckets_in(share: f64) -> u32 {
    // 0.57 times 10,000 is a little under 5,700.
    (share * f64::from(BUCKETS) + 1e-6) as u32
}

pub fn share_of(buckets: u32) -> f64 {
    f64::from(buckets) / f64::from(BUCKETS)
}

/// The buckets that an experiment holds, in the order in which it got them. A smaller share admits
/// from the first of them, so lowering and raising it again brings back the same clients.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranges(pub Vec<Range<u32>>);

impl Ranges {
    pub fn count(&self) -> u32 {
        self.0.iter().map(|range| range.len() as u32).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the bucket is among the first `count`.
    pub fn admit(&self, bucket: u32, count: u32) -> bool {
        let mut before = 0;
        for range in &self.0 {
            if range.contains(&bucket) {
                return before + bucket - range.start < count;
            }
            before += range.len() as u32;
        }
        false
    }

    /// The first `count` buckets, or all if there are fewer.
    pub fn first(&self, count: u32) -> Self {
        let mut first = Self::default();
        for bucket in self.buckets().take(count as usize) {
            first.push(bucket);
        }
        first
    }

    /// The buckets that none of these hold.
    pub fn left_by<'a>(taken: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut is_free = vec![true; BUCKETS as usize];
        for bucket in taken.into_iter().flat_map(Self::buckets) {
            is_free[bucket as usize] = false;
        }
        let mut free = Self::default();
        for bucket in (0..BUCKETS).filter(|&bucket| is_free[bucket as usize]) {
            free.push(bucket);
        }
        free
    }

    /// These, and as many of `free` as it takes to have `count`. Gives `None` if there are too few.
    pub fn grown_to(&self, count: u32, free: &Self) -> Option<Self> {
        let mut grown = self.clone();
        let missing = count.saturating_sub(self.count());
        for bucket in free.buckets().take(missing as usize) {
            grown.push(bucket);
        }
        (grown.count() >= count).then_some(grown)
    }

    fn buckets(&self) -> impl Iterator<Item = u32> {
        self.0
            .iter()
            .flat_map(|range| range.start..range.end.min(BUCKETS))
    }

    fn push(&mut self, bucket: u32) {
        match self.0.last_mut() {
            Some(last) if last.end == bucket => last.end += 1,
            _ => self.0.push(bucket..bucket + 1),
        }
    }
}
