//! The order in time of rows of totals, where no option names their time.

use std::collections::BTreeMap;

use super::Line;
use crate::ingest::batch::Row;
use crate::ingest::cell::Cell;
use crate::ingest::misreads::DAY_NAMES;
use crate::model::time::DateOrder;

/// For each column by its folded name, the rows' places in time under each way to read it: as dates with
/// the month first, with the day first, and as numbered days. A reading ends at the first row that it fails on.
#[derive(Default)]
pub struct Steps(BTreeMap<String, [Vec<i64>; 3]>);

impl Steps {
    /// `line` is how many rows came before this one.
    pub fn take(&mut self, watched: &[(String, usize)], row: Row, line: usize) {
        for (key, place) in watched {
            let cell = row.cell(*place);
            let readers: [&dyn Fn() -> Option<i64>; 3] = [
                &|| cell.seconds(DateOrder::MonthFirst),
                &|| cell.seconds(DateOrder::DayFirst),
                &|| day_number(key, cell),
            ];
            let readings = self.0.entry(key.clone()).or_default();
            for (steps, read) in readings.iter_mut().zip(readers) {
                if steps.len() == line {
                    steps.extend(read());
                }
            }
        }
    }

    /// Those of a column that tells an alternative's rows apart. Of its readings, the right one spans the least.
    pub(super) fn finish(self, lines: &[Line]) -> Option<Vec<i64>> {
        let is_telling = |steps: &Vec<i64>| {
            let mut first = BTreeMap::new();
            let differs =
                |(line, &step): (&Line, &i64)| *first.entry(line.arm).or_insert(step) != step;
            steps.len() == lines.len() && lines.iter().zip(steps).any(differs)
        };
        let span = |steps: &Vec<i64>| Some(steps.iter().max()? - steps.iter().min()?);
        let mut columns = self.0.into_values();
        columns.find_map(|readings| readings.into_iter().filter(is_telling).min_by_key(span))
    }
}

/// The 3 of `Week 3`, or of `3` or `W3` in a column such as `week`.
fn day_number(column: &str, cell: Cell) -> Option<i64> {
    let text = cell.text().to_lowercase();
    let number = text.trim_start_matches(|c: char| !c.is_ascii_digit());
    let counts_days = |name: &&str| {
        let rest = column.strip_prefix(name);
        matches!(rest, Some("" | "number" | "no" | "index")) || text.starts_with(name)
    };
    let number: u32 = number.parse().ok()?;
    DAY_NAMES.iter().any(counts_days).then_some(number.into())
}
