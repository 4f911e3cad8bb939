//! A table by day for loops over millions of rows, where hashing the day would cost most of the time.

use crate::model::time::Day;

/// Days are kept in pages, so that two events years apart take no more room than two months do.
const PAGE_DAYS: usize = 32;

#[derive(Debug, Clone, Default)]
pub struct ByDay<T> {
    undated: T,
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
        if number / PAGE_DAYS >= self.pages.len() {
            self.pages.resize_with(number / PAGE_DAYS + 1, || None);
        }
        &mut self.pages[number / PAGE_DAYS].get_or_insert_with(Box::default)[number % PAGE_DAYS]
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.pages[..])
            + self.pages.iter().flatten().count() * size_of::<[T; PAGE_DAYS]>()
    }

    /// The undated cell, then the days in order. Days that share a page with a used one come too.
    pub fn into_days(self) -> impl Iterator<Item = (Option<Day>, T)> {
        let pages = (0..).step_by(PAGE_DAYS).zip(self.pages);
        let numbered = pages
            .filter_map(|(first, page)| Some((first..).zip(*page?)))
            .flatten();
        let days =
            numbered.filter_map(|(number, cell)| Some((Some(Day::from_number(number)?), cell)));
        std::iter::once((None, self.undated)).chain(days)
    }
}
