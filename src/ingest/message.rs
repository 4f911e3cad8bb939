//! The parts of the messages that tell a user what is wrong with a file.

use crate::model::Invalid;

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
