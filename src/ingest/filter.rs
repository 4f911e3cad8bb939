//! Which rows are read at all: `--where` and `--duplicates drop`.

use super::alternatives::look_alike;
use super::batch::Row;
use super::columns::{Columns, Duplicates};
use super::fingerprints::SeenRows;
use super::layout::Layout;
use super::message::listed;
use super::parts::Part;
use crate::model::Invalid;

/// How many of a column's other values a message shows.
const SHOWN: usize = 12;

/// All that `--where` says of one column.
pub struct Filter {
    pub column: usize,
    /// A row must have one of these, if there are any...
    taken: Vec<String>,
    /// ...and none of these.
    refused: Vec<String>,
}

impl Filter {
    /// `want` gives a column its place.
    pub fn all(
        given: &[String],
        mut want: impl FnMut(&str) -> usize,
    ) -> Result<Vec<Self>, Invalid> {
        let mut filters: Vec<(&str, Self)> = Vec::new();
        for text in given {
            let (name, value) = text
                .split_once('=')
                .filter(|(name, _)| !name.ends_with(['<', '>']))
                .ok_or_else(|| Invalid::new("where", "write it as COL=VALUE or COL!=VALUE"))?;
            let is_negated = name.ends_with('!');
            let name = name.trim_end_matches('!').trim();
            let at = filters.iter().position(|(known, _)| *known == name);
            let at = at.unwrap_or_else(|| {
                let filter = Self {
                    column: want(name),
                    taken: Vec::new(),
                    refused: Vec::new(),
                };
                filters.push((name, filter));
                filters.len() - 1
            });
            let Self { taken, refused, .. } = &mut filters[at].1;
            let values = if is_negated { refused } else { taken };
            values.push(plainly(value.trim()).to_owned());
        }
        Ok(filters.into_iter().map(|(_, filter)| filter).collect())
    }

    /// Whether it names each value that it takes.
    pub fn lists_values(&self) -> bool {
        !self.taken.is_empty()
    }
}

/// One spelling for what programs write in several: `1`, `1.0`, `true` and `yes`.
fn plainly(text: &str) -> &str {
    let is = |word: &str| text.eq_ignore_ascii_case(word);
    if is("true") || is("yes") {
        return "1";
    }
    if is("false") || is("no") {
        return "0";
    }
    match text.strip_suffix(".0") {
        Some(whole) if whole.parse::<i64>().is_ok() => whole,
        _ => text,
    }
}

fn same(one: &str, other: &str) -> bool {
    one.eq_ignore_ascii_case(other)
        || (!one.is_ascii() && one.to_lowercase() == other.to_lowercase())
}

/// Whether two cells say the same, as `--where` takes them or as numbers.
pub fn is_same_value(one: &str, other: &str) -> bool {
    let number = |text: &str| text.parse::<f64>().ok();
    same(plainly(one), plainly(other)) || number(one).is_some_and(|own| Some(own) == number(other))
}

/// What one filter has met.
struct Met {
    /// For each value that it takes, and then each that it refuses.
    values: Vec<bool>,
    others: Vec<String>,
}

/// Chooses rows, and counts the rest.
pub struct Selector<'a> {
    layout: &'a Layout,
    met: Vec<Met>,
    /// The rows so far, if copies are dropped.
    seen: Option<SeenRows>,
    filtered: u64,
    copies: u64,
}

impl<'a> Selector<'a> {
    pub fn new(layout: &'a Layout, columns: &Columns) -> Self {
        let met = layout.filters.iter().map(|filter| Met {
            values: vec![false; filter.taken.len() + filter.refused.len()],
            others: Vec::new(),
        });
        Self {
            layout,
            met: met.collect(),
            seen: (columns.duplicates == Some(Duplicates::Drop)).then(SeenRows::default),
            filtered: 0,
            copies: 0,
        }
    }

    /// Comes before each table's rows.
    pub fn start(&mut self, part: &mut Part, columns: &Columns) {
        if let Some(seen) = &mut self.seen {
            seen.start(part, columns);
        }
    }

    pub fn needs_fingerprints(&self) -> bool {
        self.seen.is_some()
    }

    #[inline]
    pub fn takes(&mut self, part: &Part, row: Row) -> bool {
        if !self.met.is_empty() && !self.passes_filters(part, row) {
            self.filtered += 1;
            return false;
        }
        let Some(seen) = &mut self.seen else {
            return true;
        };
        let is_new = seen.insert(part, row);
        self.copies += u64::from(!is_new);
        is_new
    }

    fn passes_filters(&mut self, part: &Part, row: Row) -> bool {
        let mut passes = true;
        for (filter, met) in self.layout.filters.iter().zip(&mut self.met) {
            if !part.has(filter.column) {
                continue;
            }
            let text = row.cell(filter.column).text();
            let plain = plainly(&text);
            let mut values = filter.taken.iter().chain(&filter.refused);
            match values.position(|value| same(value, plain)) {
                Some(at) => {
                    met.values[at] = true;
                    passes &= at < filter.taken.len();
                }
                None => {
                    if met.others.len() < SHOWN && met.others.iter().all(|other| *other != text) {
                        met.others.push(text.to_string());
                    }
                    passes &= filter.taken.is_empty();
                }
            }
        }
        passes
    }

    /// The notes on what it left out. A value that no row has may be mistyped.
    pub fn finish(self, rows_taken: usize) -> Result<Vec<String>, Invalid> {
        let mut notes = Vec::new();
        for (filter, met) in self.layout.filters.iter().zip(self.met) {
            let column = &self.layout.wanted[filter.column].name;
            let values = filter.taken.iter().chain(&filter.refused);
            for (value, is_met) in values.zip(met.values) {
                if is_met {
                    let near = met.others.iter().find(|other| look_alike(other, value));
                    notes.extend(near.map(|other| {
                        format!("To --where, {other:?} is not {value:?}, though it looks like it.")
                    }));
                    continue;
                }
                let mut doubt = format!("row has {value:?} in the column {column:?}");
                if !met.others.is_empty() {
                    doubt += &format!(", which holds {}", listed(&met.others));
                }
                if rows_taken == 0 && self.filtered > 0 {
                    return Err(Invalid::new("where", format!("no {doubt}")));
                }
                notes.push(format!("No {doubt}."));
            }
        }
        if rows_taken == 0 && self.filtered > 0 {
            return Err(Invalid::new("where", "no row meets all the conditions"));
        }
        if self.filtered > 0 {
            notes.push(format!("Rows left out by --where: {}.", self.filtered));
        }
        if self.copies > 0 {
            notes.push(format!("Rows left out as exact copies: {}.", self.copies));
        }
        Ok(notes)
    }
}
