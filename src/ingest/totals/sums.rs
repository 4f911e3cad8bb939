//! Rows of totals that add up others, known by their figures, whatever they are labelled.
//!
//! Subtotals at any number of levels, and breakdowns under each other, count everyone a whole number of times.
//! So some rows that count everyone once are exactly a half, a third or so of all, in every alternative and count.

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Line;
use crate::ingest::dictionary::TextColumn;
use crate::ingest::message::{listed, unreadable};
use crate::model::Invalid;
use crate::model::name::AlternativeName;

/// As in a cube of four columns.
const MOST_TIMES: u64 = 16;
/// A match must be at least this unlikely to be chance. Small counts and round ones often add up.
const TELLING_ODDS: f64 = 1000.0;
/// Means that are rounded to three significant digits may be off by this share.
const MEAN_SLACK: f64 = 0.005;

/// A column's name, and its value in each line.
pub type Labels = (String, TextColumn);

/// `columns` are in the file's order.
pub(super) fn refuse_by_figures(
    lines: &[Line],
    alternatives: &[AlternativeName],
    columns: &[Labels],
) -> Result<(), Invalid> {
    let mut groups = vec![Vec::new(); alternatives.len()];
    for (row, line) in lines.iter().enumerate() {
        groups[usize::from(line.arm)].push(row);
    }
    groups.retain(|rows| rows.len() > 1);
    let by_arm = Figures { lines, groups };
    for column in columns {
        by_arm.refuse_values(column)?;
    }
    if let Some(line) = by_arm.subtotal(columns) {
        return Err(unreadable(format!(
            "the row of \"{}\" with {} participants adds up others, and every alternative has such rows; \
             remove the totals and subtotals, so that nobody is in two rows",
            alternatives[usize::from(line.arm)],
            line.participants
        )));
    }
    if by_arm.has_repeated_start() {
        return Err(unreadable(
            "each alternative's first rows add up to the same figures as its next ones, so they count the \
             same participants; keep one breakdown, so that nobody is in two rows",
        ));
    }

    let groups = vec![(0..lines.len()).collect()];
    let together = Figures { lines, groups };
    for (arm, name) in alternatives.iter().enumerate() {
        let is_own = |row: usize| usize::from(lines[row].arm) == arm;
        if alternatives.len() > 2 && together.times_counted(is_own) == Some(2) {
            return Err(unreadable(format!(
                "\"{name}\" adds up the other alternatives; remove its rows, or leave them out with --where"
            )));
        }
    }
    Ok(())
}

/// The refusal of the rows that have one value in a column.
pub(super) fn sums_are_labelled(column: &str, value: &str) -> Invalid {
    unreadable(format!(
        "the rows with {value:?} in the column {column:?} add up the others; remove them, or leave them \
         out with --where '{column}!={value}'"
    ))
}

struct Figures<'a> {
    lines: &'a [Line],
    /// Places in `lines`. Each group must show the same.
    groups: Vec<Vec<usize>>,
}

impl Figures<'_> {
    fn rows(&self) -> impl Iterator<Item = usize> {
        self.groups.iter().flatten().copied()
    }

    /// Refuses a value that has as many as all others, or values that all have the same.
    fn refuse_values(&self, (name, column): &Labels) -> Result<(), Invalid> {
        let mut sizes = vec![0; column.distinct.len()];
        for row in self.rows() {
            sizes[column.codes[row] as usize] += self.lines[row].participants;
        }
        let all: u64 = sizes.iter().sum();
        let codes: Vec<usize> = (0..sizes.len()).filter(|&code| sizes[code] > 0).collect();
        let is_share = |code: usize, times: u64| {
            times <= MOST_TIMES
                && sizes[code] * times == all
                && self.times_counted(|row| column.codes[row] as usize == code) == Some(times)
        };
        if codes.len() > 1 && codes.iter().all(|&code| is_share(code, codes.len() as u64)) {
            let values: Vec<_> = codes
                .iter()
                .map(|&code| column.distinct.get(code))
                .collect();
            return Err(Invalid::new(
                "where",
                format!(
                    "the rows for {} add up to the same figures in every alternative, so they count the \
                     same participants; choose one with --where {name}=VALUE",
                    listed(&values)
                ),
            ));
        }
        match codes.into_iter().find(|&code| is_share(code, 2)) {
            Some(code) => Err(sums_are_labelled(name, column.distinct.get(code))),
            None => Ok(()),
        }
    }

    /// A subtotal is the largest of the rows that share its alternative, one more column, or all the first ones.
    fn subtotal(&self, columns: &[Labels]) -> Option<&Line> {
        let mut leading = vec![0; self.lines.len()];
        let mut found = self.subtotal_by(|_| 0);
        for (_, column) in columns {
            for (key, code) in leading.iter_mut().zip(&column.codes) {
                *key = xxh3_64_with_seed(&code.to_le_bytes(), *key);
            }
            found = found
                .or_else(|| self.subtotal_by(|row| column.codes[row].into()))
                .or_else(|| self.subtotal_by(|row| leading[row]));
        }
        found
    }

    fn subtotal_by(&self, key: impl Fn(usize) -> u64) -> Option<&Line> {
        let key = |row: usize| (self.lines[row].arm, key(row));
        let mut largest = HashMap::default();
        for row in self.rows() {
            let known = largest.entry(key(row)).or_insert(row);
            if self.lines[row].participants > self.lines[*known].participants {
                *known = row;
            }
        }
        let is_largest = |row: usize| largest[&key(row)] == row;
        self.times_counted(is_largest)?;
        let first = self.rows().find(|&row| is_largest(row))?;
        Some(&self.lines[first])
    }

    /// Whether breakdowns follow each other, without a column that tells them apart.
    fn has_repeated_start(&self) -> bool {
        (2..=MOST_TIMES).any(|times| {
            let mut is_early = vec![false; self.lines.len()];
            for rows in &self.groups {
                let all = self.sum(rows, 0);
                // Many small rows reach any number on their way.
                if (rows.len() as u64).pow(2) > all {
                    return false;
                }
                let mut so_far = 0;
                for &row in rows {
                    so_far += self.lines[row].participants;
                    is_early[row] = so_far * times <= all;
                }
            }
            self.times_counted(|row| is_early[row]) == Some(times)
        })
    }

    /// How many times all rows hold the figures of the chosen ones, if that is exact, and no chance.
    fn times_counted(&self, is_chosen: impl Fn(usize) -> bool) -> Option<u64> {
        let mut common = None;
        let mut odds = 1.0;
        for rows in &self.groups {
            let (chosen, rest): (Vec<usize>, Vec<usize>) =
                rows.iter().partition(|&&row| is_chosen(row));
            let times = self.sum(rows, 0).checked_div(self.sum(&chosen, 0))?;
            if !(2..=MOST_TIMES).contains(&times) || *common.get_or_insert(times) != times {
                return None;
            }
            let mut kpis = 0..self.lines[rows[0]].kpis.len();
            if kpis.any(|kpi| self.means_differ(rows, &chosen, kpi) == Some(true)) {
                return None;
            }
            // Rows of the same sizes may have been dealt out so.
            let smallest = |rows: &[usize]| rows.iter().map(|&row| self.figure(row, 0)).min();
            let is_telling = smallest(&chosen) != smallest(&rest);
            for figure in 0..=self.lines[rows[0]].kpis.len() {
                let all = self.sum(rows, figure);
                if all != times * self.sum(&chosen, figure) {
                    return None;
                }
                // A count varies by about its root, in steps of what it is rounded to.
                let step = rows
                    .iter()
                    .map(|&row| self.figure(row, figure))
                    .fold(0, gcd);
                if is_telling && all > 0 {
                    odds *= ((all / step) as f64).sqrt();
                }
            }
        }
        common.filter(|_| odds >= TELLING_ODDS)
    }

    /// Whether the chosen rows have another mean than all, by more than rounding explains. `None` if a row has none.
    fn means_differ(&self, rows: &[usize], chosen: &[usize], kpi: usize) -> Option<bool> {
        let mean_in = |row: usize| self.lines[row].kpis[kpi]?.value.map(|value| value.mean);
        let mean_of = |rows: &[usize]| {
            let mut sum = 0.0;
            for &row in rows {
                sum += mean_in(row)? * self.lines[row].participants as f64;
            }
            Some(sum / self.sum(rows, 0) as f64)
        };
        let all = mean_of(rows)?;
        let steps = rows
            .iter()
            .filter_map(|&row| mean_in(row))
            .map(last_decimal);
        let rounding = steps.fold(1.0, f64::min) + MEAN_SLACK * all.abs();
        Some((all - mean_of(chosen)?).abs() > rounding)
    }

    /// Figure 0 is the participants, and the next ones are each KPI's converters.
    fn figure(&self, row: usize, figure: usize) -> u64 {
        let line = &self.lines[row];
        match figure.checked_sub(1) {
            None => line.participants,
            Some(kpi) => line.kpis[kpi]
                .as_ref()
                .and_then(|own| own.converters)
                .unwrap_or(0),
        }
    }

    fn sum(&self, rows: &[usize], figure: usize) -> u64 {
        rows.iter().map(|&row| self.figure(row, figure)).sum()
    }
}

/// What a number's last decimal is worth: 0.01 for 4.25.
fn last_decimal(number: f64) -> f64 {
    let text = number.to_string();
    let decimals = text.split_once('.').map_or(0, |(_, digits)| digits.len());
    0.1_f64.powi(decimals as i32)
}

fn gcd(one: u64, other: u64) -> u64 {
    if other == 0 {
        one
    } else {
        gcd(other, one % other)
    }
}
