//! Where things go along the x axis of a chart.

use super::chart::Chart;
use super::number::short_day;
use crate::model::time::Day;

/// Equal columns across a chart.
#[derive(Clone, Copy)]
pub struct Columns {
    pub count: usize,
    /// The number of the first column's day, where columns are days.
    first: u16,
}

impl Columns {
    pub fn new(count: usize) -> Self {
        Self { count, first: 0 }
    }

    /// One for every day from the first to the last, so that a gap in traffic shows as one.
    pub fn of_days(days: &[Day]) -> Self {
        let [first, last] =
            [days.first(), days.last()].map(|day| day.map_or(0, |day| day.number()));
        Self {
            count: usize::from(last - first) + 1,
            first,
        }
    }

    pub fn width(self) -> f64 {
        100.0 / self.count as f64
    }

    pub fn centre(self, index: usize) -> f64 {
        (index as f64 + 0.5) * self.width()
    }

    pub fn centre_of(self, day: Day) -> f64 {
        self.centre(usize::from(day.number() - self.first))
    }

    pub fn label(self, day: Day) -> String {
        if self.count > 365 {
            day.to_string()
        } else {
            short_day(day)
        }
    }
}

/// Labels the x axis with the days, and gives each a tip with its `figures`.
pub fn label_days(chart: &mut Chart, days: &[Day], figures: impl Fn(usize) -> String) {
    let columns = Columns::of_days(days);
    chart.label_x(
        days.iter()
            .map(|&day| (columns.centre_of(day), columns.label(day))),
    );
    let tip =
        |(index, &day): (usize, &Day)| (columns.centre_of(day), format!("{day}{}", figures(index)));
    chart.explain(columns.width(), days.iter().enumerate().map(tip));
}
