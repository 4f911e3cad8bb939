//! Which of a file's alternatives is the control.

use super::header::folded;
use super::{listed, unreadable};
use crate::model::Invalid;
use crate::model::name::AlternativeName;

const CONTROL_NAMES: [&str; 4] = ["control", "ctrl", "baseline", "original"];

/// The control, then the rest by name, so that the order of a file's rows changes nothing.
pub fn control_first(
    found: &[AlternativeName],
    control: Option<&str>,
) -> Result<Vec<AlternativeName>, Invalid> {
    let mut names = found.to_vec();
    names.sort();
    if names.len() < 2 {
        let has = if names.is_empty() { "none".into() } else { format!("only {}", listed(&names)) };
        return Err(unreadable(format!("an experiment needs two alternatives, and the file has {has}")));
    }
    let only = |matches: &dyn Fn(&str) -> bool| {
        let mut places = (0..names.len()).filter(|&at| matches(&names[at]));
        places.next().filter(|_| places.next().is_none())
    };
    let place = match control {
        Some(given) => only(&|name| name == given)
            .or_else(|| only(&|name| folded(name) == folded(given)))
            .ok_or_else(|| format!("there is no alternative {given:?}; the file has {}", listed(&names))),
        None => only(&sounds_like_control)
            .ok_or_else(|| format!("say which alternative is the control: {}", listed(&names))),
    };
    let place = place.map_err(|detail| Invalid::new("control", detail))?;
    names[..=place].rotate_right(1);
    Ok(names)
}

/// `Control` and `control_group` do. `not control` and `volume control` do not.
fn sounds_like_control(name: &str) -> bool {
    let name = folded(name);
    CONTROL_NAMES.contains(&name.strip_suffix("group").unwrap_or(&name))
}

/// The label of a spreadsheet's last row, when the alternatives are in its first column.
pub fn sounds_like_total(name: &str) -> bool {
    ["total", "totals", "grandtotal", "sum"].contains(&folded(name).as_str())
}

/// The label that a spreadsheet gives the subtotal of `group`, such as `blue Total`.
pub fn is_subtotal_of(name: &str, group: &str) -> bool {
    let word = name.strip_prefix(group).and_then(|rest| rest.strip_prefix(' '));
    word.or_else(|| name.strip_suffix(group)?.strip_suffix(' ')).is_some_and(|word| {
        sounds_like_total(word) || ["subtotal", "result", "average", "count"].contains(&folded(word).as_str())
    })
}

/// Names are case-sensitive, so `Blue` and `blue.` count apart, which a file's author seldom means.
pub fn look_alike(one: &str, other: &str) -> bool {
    folded(one.trim_end_matches('.')) == folded(other.trim_end_matches('.'))
}

pub fn lookalikes<'a>(names: &[&'a str]) -> Option<(&'a str, &'a str)> {
    let earlier = |at: usize, name| names[..at].iter().copied().find(|earlier| look_alike(earlier, name));
    names.iter().enumerate().find_map(|(at, &name)| Some((earlier(at, name)?, name)))
}
