//! A table by day for loops over millions of rows, where hashing the day would cost most of the time.

use crate::model::time::Day;

/// Days are kept in pages, so that two events years apart take no more room than two months do.
const PAGE_DAYS: usize = 32;

#[derive(Debug, Clone, Default)]
pub struct ByDay<T> {
    undated: T,
    /// The number of the page that `pages` starts with.
    first_page: usize,
    /// A day's number picks the page, and the place in it.
    pages: Vec<Option<Box<[T; PAGE_DAYS]>>>,
}

impl<T: Default> ByDay<T> {
    /// The cell of a day, or of the undated.
    #[inline]
    pub fn on(&mut self, day: Option<Day>) -> &mut T {
        let Some(day) = day else {
            return &mut self.undated;
        };
        let number = usize::from(day.number());
        let page = number / PAGE_DAYS;
        if page.wrapping_sub(self.first_page) >= self.pages.len() {
            self.reach(page);
        }
        let cells = self.pages[page - self.first_page].get_or_insert_with(Self::new_page);
        &mut cells[number % PAGE_DAYS]
    }

    #[cold]
    fn new_page() -> Box<[T; PAGE_DAYS]> {
        Box::default()
    }

    /// Makes a place for a page that lies outside those so far.
    #[cold]
    fn reach(&mut self, page: usize) {
        if self.pages.is_empty() {
            self.first_page = page;
        }
        if page < self.first_page {
            let earlier = (page..self.first_page).map(|_| None);
            self.pages.splice(0..0, earlier);
            self.first_page = page;
        } else {
            self.pages.resize_with(page - self.first_page + 1, || None);
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.pages[..])
            + self.pages.iter().flatten().count() * size_of::<[T; PAGE_DAYS]>()
    }

    /// The undated cell, then the days in order. Days that share a page with a used one come too.
    pub fn into_days(self) -> impl Iterator<Item = (Option<Day>, T)> {
        let numbered = (self.first_page..)
            .zip(self.pages)
            .filter_map(|(number, page)| Some((number * PAGE_DAYS..).zip(*page?)))
            .flatten();
        let days = numbered
            .filter_map(|(number, cell)| Some((Some(Day::from_number(number as i64)?), cell)));
        std::iter::once((None, self.undated)).chain(days)
    }
}

impl ByDay<u64> {
    pub fn add(&mut self, other: &Self) {
        for (day, count) in other.clone().into_days().filter(|&(_, count)| count > 0) {
            *self.on(day) += count;
        }
    }
}
