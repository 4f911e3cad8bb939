//! The parts of the messages that tell a user what is wrong with a file.

use super::limits::{CONVERSIONS, ROWS};
use crate::model::Invalid;
use crate::model::name::InvalidName;

/// A wanted column, and what completes a sentence that starts with its cell.
pub struct BadCell(pub usize, pub String);

/// A name that comes after `known` others. The error completes a sentence that starts with it.
pub fn new_name<N>(name: &str, known: usize, limit: usize, unit: &str) -> Result<N, String>
where
    N: std::str::FromStr<Err = InvalidName>,
{
    if known == limit {
        return Err(format!(
            "makes more than {limit} {unit}; is this the right column?"
        ));
    }
    name.parse().map_err(|error: InvalidName| error.to_string())
}

/// A fault in the file's content, rather than in an option.
pub fn unreadable(detail: impl ToString) -> Invalid {
    Invalid::new("file", detail)
}

/// Some of a cell, for a message.
pub fn excerpt(text: &str) -> String {
    const SHOWN: usize = 60;
    match text.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Names as a message lists them.
pub fn listed<T: std::ops::Deref<Target = str>>(names: &[T]) -> String {
    const SHOWN: usize = 60;
    let shown: Vec<_> = names.iter().take(SHOWN).map(|name| excerpt(name)).collect();
    shown.join(", ") + if names.len() > SHOWN { ", ..." } else { "" }
}

pub fn too_many_rows() -> Invalid {
    unreadable(format!(
        "a file may hold at most {} million rows and {} million conversions; deliver it in several chunks",
        ROWS / 1_000_000,
        CONVERSIONS / 1_000_000
    ))
}
