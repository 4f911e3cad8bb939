//! A refusal in the words of the forms, where it comes in those of the API.

use super::{EXPERIMENT, KPI, find};
use crate::model::Invalid;

/// The fields that are no settings.
const OTHER_LABELS: &[(&str, &str)] = &[
    ("name", "Name"),
    ("timezone", "Time zone"),
    ("weights", "Weights"),
    ("kpis", "KPIs"),
    ("from", "First exposed from"),
    ("to", "Up to and including"),
    ("segment", "Filter"),
    ("as_of", "As of"),
    ("by", "Breakdown"),
    ("step", "Steps"),
    ("id", "Client id"),
    ("lift", "Smallest lift"),
    ("among", "Among people with"),
    ("baseline", "Baseline"),
    ("stddev", "Standard deviation"),
    ("daily_participants", "Participants a day"),
    ("primary_kpis", "Primary KPIs"),
];

fn label(key: &str) -> Option<&'static str> {
    let setting = find(EXPERIMENT, key).or(find(KPI, key));
    let other = OTHER_LABELS.iter().find(|(own, _)| *own == key);
    setting
        .map(|setting| setting.label)
        .or(other.map(|(_, label)| *label))
}

/// Splits a path such as `kpis.refund.where.plan` into the KPI's name, the setting's key and the rest.
pub fn kpi_path(path: &str) -> Option<(&str, &str, &str)> {
    let path = path.strip_prefix("kpis.")?;
    match path.split_once(".where.") {
        Some((name, rest)) => Some((name, "where", rest)),
        None => path.rsplit_once('.').map(|(name, key)| (name, key, "")),
    }
}

/// The label for a path such as `tags[0]` or `kpis.refund.window_hours`.
fn field_label(path: &str) -> Option<String> {
    if let Some((name, key, _)) = kpi_path(path) {
        return Some(format!("{} of “{name}”", label(key)?));
    }
    match path.split_once('.') {
        Some((key @ ("exclude" | "audience"), attribute)) => {
            Some(format!("{} by “{attribute}”", label(key)?))
        }
        _ => label(path.split(['.', '[']).next()?).map(String::from),
    }
}

/// Puts a label, or a menu's words, in place of each name of the API's that stands between backticks.
pub fn with_labels(message: &str) -> String {
    let choice = |word: &str| {
        let metric = find(KPI, "metric")?;
        let words = metric.words(Some(&metric.entry(&word.into())))?;
        (words != word).then_some(words)
    };
    let part = |(index, part): (usize, &str)| match index % 2 {
        0 => part.to_owned(),
        _ => {
            let words = label(part).map(String::from).or_else(|| choice(part));
            format!("“{}”", words.as_deref().unwrap_or(part))
        }
    };
    if message.matches('`').count() % 2 == 1 {
        return message.into();
    }
    message.split('`').enumerate().map(part).collect()
}

pub fn in_words(Invalid { parameter, detail }: &Invalid) -> String {
    match field_label(parameter) {
        Some(label) => format!("{label}: {}", with_labels(detail)),
        None if parameter == "kpi" => format!("KPI: {detail}"),
        // Such as an option of the upload form. Anything else is a label already.
        None if parameter
            .chars()
            .all(|c| c.is_ascii_lowercase() || c == '_') =>
        {
            format!("{}: {detail}", parameter.replace('_', " "))
        }
        None => format!("{parameter}: {detail}"),
    }
}
