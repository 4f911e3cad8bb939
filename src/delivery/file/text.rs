//! Text in a cell: read without its padding, and written so that it stays text.
//!
//! A spreadsheet runs a cell that starts like a formula, so such text is written behind an
//! apostrophe. So is any other text that would not be read back as it was.

use std::borrow::Cow;

use crate::model::name::is_placeholder;

/// How databases spell an empty cell.
fn is_null(text: &str) -> bool {
    matches!(text, "NULL" | "\\N")
}

fn needs_guard(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    text.starts_with(['=', '+', '-', '@']) || text != trimmed(text) || is_null(text) || is_placeholder(text)
}

/// `text` as a cell that a spreadsheet shows and [`read`] restores.
pub fn guard(text: &str) -> Cow<'_, str> {
    if needs_guard(text) { format!("'{text}").into() } else { text.into() }
}

/// The text that a cell stands for, which is empty if it holds nothing.
pub fn read(cell: &str) -> &str {
    if let Some(guarded) = cell.strip_prefix('\'').filter(|rest| needs_guard(rest)) {
        return guarded;
    }
    let mut text = trimmed(cell);
    if text.len() < cell.len() {
        // After `, ` a CSV parser takes the quotes for part of the text.
        text = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(text);
    }
    if is_null(text) { "" } else { text }
}

fn trimmed(text: &str) -> &str {
    match text.as_bytes() {
        [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] => text,
        _ => text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\u{200b}' | '\u{feff}')),
    }
}

/// Whether a long number has been rounded to `1.23457E+15`, which makes different ids equal.
pub fn is_rounded_number(text: &str) -> bool {
    let [b'1'..=b'9', b'.' | b',', rest @ ..] = text.as_bytes() else { return false };
    let exponent = &rest[rest.iter().take_while(|byte| byte.is_ascii_digit()).count()..];
    matches!(exponent, [b'E' | b'e', b'+', b'0'..=b'9', b'0'..=b'9'] | [b'E', b'0'..=b'9', b'0'..=b'9'])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn guarded_text_is_no_formula_and_reads_back_as_it_was(text in "(['=+@ \t\r\"a€-]|NULL){1,4}") {
            let cell = guard(&text);
            prop_assert!(!cell.starts_with(['=', '+', '-', '@', '\t', '\r']));
            prop_assert_eq!(read(&cell), &text);
        }
    }

    #[test]
    fn ordinary_text_is_written_as_it_is() {
        for text in ["ada", "116", "'t Hooft", "a=b", "€5"] {
            assert_eq!(guard(text), text);
        }
    }
}
