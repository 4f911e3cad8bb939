//! Tables by internal id, in pages that their copies share.
//!
//! A change rebuilds only the pages that it touches, so neither it nor a copy costs the whole table.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Just short of a power of two, so that a page of seats and its header fill an allocation.
pub const PAGE_IDS: usize = 1000;
/// Fewer pages are built on the caller's thread, where they wait for no other report.
pub const PAGES_A_THREAD: usize = 64;

pub fn page_of(id: u32) -> usize {
    id as usize / PAGE_IDS
}

/// The id's place within its page.
pub fn offset_of(id: u32) -> usize {
    id as usize % PAGE_IDS
}

pub fn first_id(page: usize) -> u32 {
    (page * PAGE_IDS) as u32
}

/// The pages that have any of these ids, in a table of `count` pages.
pub fn pages_of(ids: &Range<u32>, count: usize) -> Range<usize> {
    page_of(ids.start)..count.min((ids.end as usize).div_ceil(PAGE_IDS))
}

/// For each page of a table, when it last changed, by a count that all tables share.
///
/// If the latest change to some pages is the same in two copies, neither has changed them since, so they are equal.
#[derive(Debug, Clone, Default)]
pub struct Changes(Vec<u64>);

impl Changes {
    pub fn note(&mut self, number: usize) {
        static COUNT: AtomicU64 = AtomicU64::new(1);
        if number >= self.0.len() {
            self.0.resize(number + 1, 0);
        }
        self.0[number] = COUNT.fetch_add(1, Relaxed);
    }

    /// Among the pages that have any of these ids, or 0.
    pub fn latest(&self, ids: &Range<u32>) -> u64 {
        let pages = pages_of(ids, self.0.len());
        pages.map(|number| self.0[number]).max().unwrap_or(0)
    }
}

/// What a table holds for the ids of one page.
pub trait Page {
    /// About how much memory it holds.
    fn bytes(&self) -> usize;
}

/// It has no page where there is nothing to hold.
#[derive(Debug, Clone)]
pub struct Pages<T> {
    pages: Vec<Option<Arc<T>>>,
    changes: Changes,
    bytes: usize,
}

impl<T> Default for Pages<T> {
    fn default() -> Self {
        Self {
            pages: Vec::new(),
            changes: Changes::default(),
            bytes: 0,
        }
    }
}

impl<T: Page> Pages<T> {
    /// No page has this number or a greater one.
    pub fn count(&self) -> usize {
        self.pages.len()
    }

    pub fn get(&self, number: usize) -> Option<&T> {
        self.pages.get(number)?.as_deref()
    }

    /// In order, each with its number.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        (0..self.count()).filter_map(|number| Some((number, self.get(number)?)))
    }

    pub fn changes(&self) -> &Changes {
        &self.changes
    }

    /// Gives the page that was there.
    pub fn replace(&mut self, number: usize, page: Option<Arc<T>>) -> Option<Arc<T>> {
        if number >= self.pages.len() {
            self.pages.resize_with(number + 1, || None);
        }
        let bytes = |page: &Option<Arc<T>>| page.as_deref().map_or(0, T::bytes);
        self.changes.note(number);
        self.bytes += bytes(&page);
        let old = std::mem::replace(&mut self.pages[number], page);
        self.bytes -= bytes(&old);
        old
    }

    pub fn bytes(&self) -> usize {
        self.bytes + size_of_val(&self.pages[..])
    }
}
