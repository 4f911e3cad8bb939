//! Finds the wanted columns among a file's own.

use super::message::listed;
use super::text;
use crate::model::Invalid;

pub const ENCODING_ADVICE: &str =
    "save it as UTF-8, or name its encoding, as in --encoding windows-1252";

/// A column that an option asks for.
pub struct Wanted {
    pub option: &'static str,
    pub name: String,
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
    kept.flat_map(char::to_lowercase)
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

/// The place of each wanted column among `names`.
pub fn locate(names: &[String], wanted: &[Wanted]) -> Result<Vec<usize>, Invalid> {
    let place = |Wanted { option, name }: &Wanted| match candidates(names, name)[..] {
        [place] => Ok(place),
        [] => Err(Invalid::new(*option, unknown(names, name))),
        ref many => Err(Invalid::new(
            *option,
            format!("{} columns are called {name:?}; rename one", many.len()),
        )),
    };
    wanted.iter().map(place).collect()
}

fn unknown(names: &[String], wanted: &str) -> String {
    let names: Vec<_> = names
        .iter()
        .map(|name| name.trim())
        .filter(|name| !name.is_empty())
        .collect();
    let message = format!(
        "there is no column {wanted:?}; the file has {}",
        listed(&names)
    );
    if names
        .iter()
        .any(|name| name.contains(char::REPLACEMENT_CHARACTER))
    {
        return format!("{message}. The file is not UTF-8: {ENCODING_ADVICE}");
    }
    message
}
