//! Counts, shares and lists of names, as a sentence has them.

use std::fmt::Display;

/// A longer list would hide the sentence around it.
const MOST_LISTED: usize = 6;

/// `1,234,567`.
pub fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// `1 day` or `1,200 days`.
pub fn counted(number: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        count(number),
        if number == 1 { "" } else { "s" }
    )
}

/// A share such as 0.123 as `12.3%`, with another decimal below 1%.
pub fn percent(share: f64) -> String {
    format!(
        "{:.*}%",
        if share.abs() < 0.01 { 2 } else { 1 },
        share * 100.0
    )
}

/// `+12.3%` or `-4.0%`.
pub fn lift(share: f64) -> String {
    format!("{}{}", if share > 0.0 { "+" } else { "" }, percent(share))
}

/// A difference between two rates, as `1.2 percentage points`.
pub fn points(difference: f64) -> String {
    percent(difference).replace('%', " percentage points")
}

/// `“a”, “b” and “c”`, with the given word before the last.
pub fn listed(names: impl IntoIterator<Item = impl Display>, last_word: &str) -> String {
    let mut names: Vec<String> = names.into_iter().map(|name| format!("“{name}”")).collect();
    if names.len() > MOST_LISTED {
        let others = names.split_off(MOST_LISTED - 1).len();
        names.push(counted(others as u64, "other"));
    }
    match names.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} {last_word} {last}", rest.join(", ")),
        _ => names.concat(),
    }
}
