//! Finds the wanted columns among a file's own.

use std::cmp::Reverse;

use super::message::listed;
use super::{number, text};
use crate::model::Invalid;

pub const ENCODING_ADVICE: &str =
    "save it as UTF-8, or name its encoding, as in --encoding windows-1252";

/// A column that an option asks for.
#[derive(Clone)]
pub struct Wanted {
    pub option: &'static str,
    pub name: String,
    /// `--empty zero` applies to it.
    pub has_blank_zeros: bool,
}

/// A name without its case and separators: equal for `Order Value`, `order_value` and ` ORDER-VALUE`.
pub fn folded(name: &str) -> String {
    letters(name).collect()
}

/// Whether the names are equal when [`folded`], without an allocation.
pub fn alike(one: &str, other: &str) -> bool {
    let differ_at_once = matches!((one.as_bytes(), other.as_bytes()), ([a, ..], [b, ..])
        if a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric() && !a.eq_ignore_ascii_case(b));
    !differ_at_once && letters(one).eq(letters(other))
}

fn letters(name: &str) -> impl Iterator<Item = char> {
    let kept = name
        .chars()
        .filter(|&c| !c.is_whitespace() && !matches!(c, '_' | '-' | '"' | '\u{feff}'));
    kept.map(narrow).flat_map(char::to_lowercase)
}

/// An East Asian keyboard types Latin letters and digits at full width.
fn narrow(letter: char) -> char {
    match letter {
        '！'..='～' => char::from((u32::from(letter) - 0xfee0) as u8),
        _ => letter,
    }
}

/// The places of the names that `wanted` may mean. An exact spelling rules out the others.
pub fn candidates(names: &[String], wanted: &str) -> Vec<usize> {
    let places = |matches: &dyn Fn(&str) -> bool| {
        (0..names.len()).filter(|&at| matches(&names[at])).collect()
    };
    let exact: Vec<_> = places(&|name| name.trim() == wanted || text::read(name) == wanted);
    let loose = folded(wanted);
    if exact.is_empty() {
        places(&|name| folded(name) == loose)
    } else {
        exact
    }
}

pub fn count_found(names: &[String], wanted: &[Wanted]) -> usize {
    wanted
        .iter()
        .filter(|column| !candidates(names, &column.name).is_empty())
        .count()
}

/// How many cells a row has, up to its last that is not blank.
pub fn reach(names: &[String]) -> usize {
    let last = names.iter().rposition(|name| !name.trim().is_empty());
    last.map_or(0, |last| last + 1)
}

/// Which of these numbered rows is the header: the first with most of the wanted columns. Where none has
/// any, it is the first without numbers that is as wide as the table, and not mostly blank as a title is.
pub fn choose(rows: &[(usize, Vec<String>)], wanted: &[Wanted]) -> Option<usize> {
    let filled = |names: &[String]| names.iter().filter(|name| !name.trim().is_empty()).count();
    let most_filled = rows.iter().map(|(_, names)| filled(names)).max()?;
    (0..rows.len()).min_by_key(|&at| {
        let (row, names) = &rows[at];
        let found = count_found(names, wanted);
        let is_candidate = found == 0 && 2 * filled(names) > most_filled;
        let width = if is_candidate { reach(names) } else { 0 };
        let is_wordy = is_candidate
            && names
                .iter()
                .all(|name| number::plain(name.trim()).is_none());
        (Reverse(found), Reverse(is_wordy), Reverse(width), *row)
    })
}

/// The columns by which a repeat of the header is known: the wanted ones, or else all.
pub fn landmarks(names: &[String], wanted: &[Wanted]) -> Vec<usize> {
    let found = wanted
        .iter()
        .flat_map(|column| candidates(names, &column.name));
    let places: Vec<_> = found.collect();
    if places.is_empty() {
        (0..reach(names).max(1)).collect()
    } else {
        places
    }
}

/// The place of the wanted column among `names`, if it is there.
pub fn locate(
    names: &[String],
    Wanted { option, name, .. }: &Wanted,
) -> Result<Option<usize>, Invalid> {
    match candidates(names, name)[..] {
        [] => Ok(None),
        [place] => Ok(Some(place)),
        ref many => Err(Invalid::new(
            *option,
            format!("{} columns are called {name:?}; rename one", many.len()),
        )),
    }
}

/// The columns of one table, as a message that misses one of them lists them.
pub fn available(title: &str, names: &[String]) -> String {
    let names: Vec<_> = names
        .iter()
        .map(|name| name.trim())
        .filter(|name| !name.is_empty())
        .collect();
    let owner = if title.is_empty() { "the file" } else { title };
    let message = format!("{owner} has {}", listed(&names));
    if names
        .iter()
        .any(|name| name.contains(char::REPLACEMENT_CHARACTER))
    {
        return format!("{message}. The file is not UTF-8: {ENCODING_ADVICE}");
    }
    message
}
