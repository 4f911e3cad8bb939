//! The history's changes in the words of the forms.

use serde_json::Value;

use super::condition::COMPARISONS;
use super::entries::plain;
use super::refusals::kpi_path;
use super::{EXPERIMENT, KPI, Kind, Setting, find};
use crate::model::edit::Change;
use crate::view::advice::capitalized;

/// A change, to be read in this order. A value that was not set is `None`.
pub struct Told {
    pub label: String,
    pub old: Option<String>,
    pub verb: &'static str,
    pub new: Option<String>,
}

impl Told {
    fn new(label: String, [old, new]: [Option<String>; 2]) -> Self {
        let verb = match (&old, &new) {
            (Some(_), Some(_)) => "to",
            (None, Some(_)) => "set to",
            (_, None) => "removed",
        };
        Self {
            label,
            old,
            verb,
            new,
        }
    }

    fn plain(label: String, change: &Change) -> Self {
        let words = |value: &Value| Some(plain(value)).filter(|text| !text.is_empty());
        Self::new(label, [&change.old, &change.new].map(words))
    }

    /// `rest` is the path within a condition, and `of` ends the label.
    fn of_setting(setting: &Setting, rest: &str, of: &str, change: &Change) -> Self {
        let label = format!("{}{of}", setting.label);
        if matches!(setting.kind, Kind::Condition(_)) && !rest.is_empty() {
            let compared = COMPARISONS[1..].iter().find_map(|(word, comparison)| {
                Some((rest.strip_suffix(&format!(".{word}"))?, *comparison))
            });
            let (name, comparison) = compared.unwrap_or((rest, COMPARISONS[0].1));
            let comparison = comparison.to_lowercase();
            return Self::plain(format!("{label}: {name} {comparison}"), change);
        }
        let words = |value: &Value| {
            let words = setting.words(Some(&setting.entry(value)));
            words.filter(|_| !value.is_null())
        };
        Self::new(label, [&change.old, &change.new].map(words))
    }
}

pub fn tell(change: &Change) -> Vec<Told> {
    let Change { field, old, new } = change;
    if let Some((name, key, rest)) = kpi_path(field)
        && let Some(setting) = find(KPI, key)
    {
        let told = Told::of_setting(setting, rest, &format!(" of “{name}”"), change);
        // Every KPI that has settings has a direction, so that comes and goes with them.
        if key != "direction" || !old.is_null() && !new.is_null() {
            return vec![told];
        }
        let whole = Told {
            verb: if old.is_null() { "set up" } else { "cleared" },
            ..Told::new(format!("KPI “{name}”"), [None, None])
        };
        return match new.as_str() {
            Some("lower") => vec![whole, told],
            _ => vec![whole],
        };
    }
    let (key, rest) = field.split_once('.').unwrap_or((field, ""));
    if let Some(setting) = find(EXPERIMENT, key) {
        let told = Told::of_setting(setting, rest, "", change);
        // The alternatives read the same when a reset only takes back a stop.
        return Vec::from_iter((told.old != told.new).then_some(told));
    }
    let label = match (key, rest.rsplit_once('.')) {
        ("deliveries", Some((chunk, "active"))) => format!("Active version of “{chunk}”"),
        ("deliveries", Some((chunk, "staged"))) => format!("Waiting version of “{chunk}”"),
        ("deliveries", Some((chunk, _))) => format!("Version of “{chunk}”"),
        ("kpi", _) => "KPI".into(),
        _ => capitalized(&field.replace('_', " ")),
    };
    vec![Told::plain(label, change)]
}
