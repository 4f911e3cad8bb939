//! Rows of totals that count the same people: sums beside their parts, and a row for each metric.

use std::collections::BTreeMap;

use super::Line;
use super::sums::{Labels, sums_are_labelled};
use crate::ingest::alternatives::sounds_like_total;
use crate::ingest::batch::Row;
use crate::ingest::cell::Cell;
use crate::ingest::dictionary::Dictionary;
use crate::ingest::header::{alike, folded};
use crate::ingest::layout::{Alternatives, Layout};
use crate::ingest::message::listed;
use crate::ingest::misreads::{DAY_NAMES, is_label};
use crate::ingest::parts::Part;
use crate::model::Invalid;

/// A column of such a name, or of one with `name` or `type` after it, says what was measured and not on whom.
const MEASURES: [&str; 10] = [
    "metric",
    "kpi",
    "goal",
    "measure",
    "event",
    "step",
    "funnelstep",
    "outcome",
    "experiment",
    "test",
];
/// Beside another column of labels, one of such a name says what those are: devices here, and countries there.
const DIMENSIONS: [&str; 3] = ["dimension", "breakdown", "groupedby"];
/// How many of a column's values a message shows.
const SHOWN: usize = 6;

/// The columns that say whom a row is about, by their folded names.
#[derive(Default)]
pub struct Breakdowns(BTreeMap<String, Breakdown>);

#[derive(Default)]
struct Breakdown {
    name: String,
    role: Role,
    /// How many columns were met before it.
    place: usize,
    /// Each line's, for so many lines.
    values: Dictionary,
    lines: usize,
    /// The first few that are words.
    labels: Vec<String>,
    /// The first value that sounds like everyone.
    whole: Option<String>,
    /// The rows with such a value, with none, and with any other.
    wholes: Share,
    blanks: Share,
    parts: Share,
    /// The first value that ends in `total`, and the rows with any such. It may be a name, as `Colgate Total` is.
    suffixed: Option<String>,
    suffixed_rows: Share,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Role {
    Alternative,
    Time,
    #[default]
    Other,
}

#[derive(Default, Clone, Copy)]
struct Share {
    rows: u64,
    participants: u64,
}

impl Share {
    fn add(&mut self, other: Self) {
        self.rows += other.rows;
        self.participants += other.participants;
    }
}

/// The `blue` of `blue Total`.
fn before_total(text: &str) -> Option<&str> {
    let is_gap = |c: char| !c.is_alphanumeric();
    let (rest, last) = text.trim_end_matches(is_gap).rsplit_once(is_gap)?;
    (alike(last, "total") || alike(last, "subtotal")).then_some(rest)
}

fn sounds_like_everyone(text: &str) -> bool {
    let text = text.to_lowercase();
    let mut words = text
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    let first = words.next().unwrap_or_default();
    [
        "all", "overall", "everyone", "combined", "subtotal", "total",
    ]
    .contains(&first)
        || sounds_like_total(&text)
}

impl Breakdowns {
    /// Has the table's columns scanned. It answers each one's key here, and its place in a scanned row.
    pub fn watch(&mut self, part: &mut Part, layout: &Layout) -> Vec<(String, usize)> {
        let mut watched = Vec::new();
        for (place, name) in part.table.names().to_vec().into_iter().enumerate() {
            let is_here = |column: usize| part.place(column) == Some(place);
            // Whoever lists the values to be read has said that they add up.
            let mut filters = layout.filters.iter();
            let is_chosen = filters.any(|filter| is_here(filter.column) && filter.lists_values());
            let key = folded(&name);
            if is_chosen || key.is_empty() || layout.numeric.iter().any(|&own| is_here(own)) {
                continue;
            }
            let role = match layout.alternative {
                Some(Alternatives::Column(column)) if is_here(column) => Role::Alternative,
                _ if part.time.is_some_and(is_here) => Role::Time,
                _ => Role::Other,
            };
            let known = self.0.len();
            self.0.entry(key.clone()).or_insert_with(|| Breakdown {
                name: name.trim().into(),
                role,
                place: known,
                ..Breakdown::default()
            });
            watched.push((key, part.also_scan(place)));
        }
        watched
    }

    /// `line` is how many rows came before this one.
    pub fn take(&mut self, watched: &[(String, usize)], row: Row, line: usize, participants: u64) {
        for (key, place) in watched {
            if let Some(column) = self.0.get_mut(key) {
                column.fill_up_to(line);
                column.take(row.cell(*place), participants);
            }
        }
    }

    /// The columns in the file's order, each with a value for every one of so many lines.
    pub fn into_labels(self, lines: usize) -> Vec<Labels> {
        let mut columns: Vec<_> = self.0.into_values().collect();
        columns.sort_by_key(|column| column.place);
        let labels = |mut column: Breakdown| {
            column.fill_up_to(lines);
            (column.name, column.values.finish())
        };
        columns.into_iter().map(labels).collect()
    }

    /// Whether a column has several words that name no times.
    pub fn has_segments(&self) -> bool {
        self.0.iter().any(|(key, column)| {
            column.role == Role::Other
                && column.labels.len() > 1
                && !DAY_NAMES.iter().any(|name| key.contains(name))
        })
    }

    pub(super) fn refuse_overlaps(&self, lines: &[Line]) -> Result<(), Invalid> {
        let labels = || self.0.values().flat_map(|column| &column.labels);
        for column in self.0.values() {
            let group = column.suffixed.as_deref().and_then(before_total);
            let names_group = group.is_some_and(|group| labels().any(|label| alike(label, group)));
            column.refuse_sums(lines, names_group)?;
        }
        let mut varied = self
            .0
            .iter()
            .filter(|(_, column)| column.role == Role::Other && column.labels.len() > 1);
        let has_two = varied.clone().count() > 1;
        let is_measure = |key: &str| {
            let stem = key.strip_suffix("name").or(key.strip_suffix("type"));
            let stem = stem.unwrap_or(key);
            MEASURES.contains(&stem) || (has_two && DIMENSIONS.contains(&stem))
        };
        // A column with a value for each alternative only describes them.
        let has_several_rows = groups(lines).iter().any(|group| group.len() > 1);
        let named = varied.clone().find(|(key, _)| is_measure(key));
        let found = named.or_else(|| varied.next().filter(|_| repeat_their_participants(lines)));
        match found.filter(|_| has_several_rows) {
            None => Ok(()),
            Some((_, Breakdown { name, labels, .. })) => Err(Invalid::new(
                "where",
                format!(
                    "the rows for {} seem to count the same participants; choose one with --where \
                     {name}=VALUE, or give that for each value if nobody is in two of them",
                    listed(labels)
                ),
            )),
        }
    }
}

impl Breakdown {
    /// The lines of a table that lacks the column are empty in it.
    fn fill_up_to(&mut self, lines: usize) {
        while self.lines < lines {
            self.values.push("");
            self.lines += 1;
        }
    }

    fn take(&mut self, cell: Cell, participants: u64) {
        let text = cell.text();
        self.values.push(&text);
        self.lines += 1;
        let is_label = is_label(cell);
        if is_label && self.labels.len() < SHOWN && self.labels.iter().all(|known| *known != text) {
            self.labels.push(text.to_string());
        }
        let share = if cell.is_missing() {
            &mut self.blanks
        } else if matches!(cell, Cell::Text(_)) && sounds_like_everyone(&text) {
            self.whole.get_or_insert_with(|| text.to_string());
            &mut self.wholes
        } else if before_total(&text).is_some() {
            self.suffixed.get_or_insert_with(|| text.to_string());
            &mut self.suffixed_rows
        } else {
            &mut self.parts
        };
        share.add(Share {
            rows: 1,
            participants,
        });
    }

    /// `names_group` says that the value which ends in `total` starts with another label of the table.
    fn refuse_sums(&self, lines: &[Line], names_group: bool) -> Result<(), Invalid> {
        let name = &self.name;
        let mut whole = self.whole.as_ref();
        let mut wholes = self.wholes;
        let mut parts = self.parts;
        if names_group || self.suffixed_rows.participants == parts.participants {
            whole = self.suffixed.as_ref().or(whole);
            wholes.add(self.suffixed_rows);
        } else {
            parts.add(self.suffixed_rows);
        }
        let is_sum = |own: &Share| own.participants == parts.participants && own.rows < parts.rows;
        let has_wholes = match self.role {
            // An alternative may be called `all`, and be as large as two others by design.
            Role::Alternative => is_sum(&wholes),
            // Segments may overlap, so that everyone is fewer than their sum.
            Role::Time | Role::Other => {
                parts.rows > 0
                    && (names_group || 2 * wholes.participants >= parts.participants)
                    && groups(lines).iter().any(|group| group.len() > 1)
            }
        };
        let value = match whole {
            Some(whole) if has_wholes => whole,
            _ if is_sum(&self.blanks) => "",
            _ => return Ok(()),
        };
        let mut refusal = sums_are_labelled(name, value);
        if self.role == Role::Other && !is_sum(&wholes) && !value.is_empty() {
            refusal.detail += &format!(
                "; if they are a segment like the others, give --where {name}=VALUE for each value"
            );
        }
        Err(refusal)
    }
}

/// The participants of the rows of each alternative and time.
fn groups(lines: &[Line]) -> Vec<Vec<u64>> {
    let mut groups = BTreeMap::<_, Vec<u64>>::new();
    for line in lines {
        let group = groups.entry((line.arm, line.moment)).or_default();
        group.push(line.participants);
    }
    groups.into_values().collect()
}

/// Segments are never all of one size, unless someone has dealt them out evenly in every alternative.
fn repeat_their_participants(lines: &[Line]) -> bool {
    let repeats = |group: &Vec<u64>| group.len() > 1 && group.iter().all(|&own| own == group[0]);
    let differs = |line: &Line| line.participants != lines[0].participants;
    groups(lines).iter().all(repeats) && lines.iter().any(differs)
}
