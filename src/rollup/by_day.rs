//! A table by day for loops over millions of rows, where hashing the day would cost most of the time.

use crate::model::time::Day;

#[derive(Debug, Clone, Default)]
pub struct ByDay<T> {
    undated: T,
    /// The number of the day at the start of `days`.
    first: u16,
    days: Vec<T>,
}

impl<T: Default> ByDay<T> {
    #[inline]
    pub fn on(&mut self, day: Option<Day>) -> &mut T {
        let Some(number) = day.map(Day::number) else { return &mut self.undated };
        if usize::from(number.wrapping_sub(self.first)) >= self.days.len() {
            self.widen(number);
        }
        &mut self.days[usize::from(number - self.first)]
    }

    #[cold]
    fn widen(&mut self, number: u16) {
        if self.days.is_empty() {
            self.first = number;
        }
        let earlier = usize::from(self.first.saturating_sub(number));
        self.days.splice(..0, std::iter::repeat_with(T::default).take(earlier));
        self.first = self.first.min(number);
        self.days.resize_with(self.days.len().max(usize::from(number - self.first) + 1), T::default);
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.days[..])
    }

    /// Undated first, and then every day from the first to the last that was asked for.
    pub fn into_days(self) -> impl Iterator<Item = (Option<Day>, T)> {
        let days = (i64::from(self.first)..).map(Day::from_number).zip(self.days);
        std::iter::once((None, self.undated)).chain(days)
    }
}
