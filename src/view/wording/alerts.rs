//! A webhook's `text`, for a chat.

use serde_json::Value;

use crate::model::edit::{Change, HistoryAction, HistoryEntry};
use crate::view::advice::capitalized;

const MOST_FIELDS: usize = 8;

/// Slack reads `<…>` as a link or a mention, so a name could otherwise call a whole channel.
pub fn for_slack(experiment: &str, sentence: &str, url: Option<&str>) -> String {
    let mut text = format!("Experiment “{experiment}”: {sentence}");
    if let Some(url) = url {
        text += &format!("\n{url}");
    }
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

pub fn warning(message: &str) -> String {
    format!("Warning. {message}")
}

pub fn deletion(actor: Option<&str>) -> String {
    done_by("deleted", actor)
}

pub fn change(entry: &HistoryEntry) -> String {
    let deed = match entry.action {
        HistoryAction::Created => "created".into(),
        HistoryAction::Reset => "reset".into(),
        HistoryAction::Removed => format!("{} removed with their data", fields(&entry.changes)),
        HistoryAction::Edited | HistoryAction::Delivered => edits(&entry.changes),
    };
    done_by(&deed, entry.actor.as_deref())
}

fn done_by(deed: &str, actor: Option<&str>) -> String {
    let by = actor
        .map(|actor| format!(" by {actor}"))
        .unwrap_or_default();
    format!("{}{by}.", capitalized(deed))
}

fn edits(changes: &[Change]) -> String {
    let mut deeds = Vec::new();
    let mut others = Vec::new();
    for change in changes {
        match (change.field.as_str(), &change.new) {
            ("status", Value::String(status)) if status == "running" => {
                deeds.push("set running".into())
            }
            ("status", Value::String(status)) if status != "draft" => deeds.push(status.clone()),
            ("winner", Value::String(winner)) => deeds.push(format!("“{winner}” made the winner")),
            ("winner", _) => deeds.push("the winner cleared".into()),
            _ => others.push(change.clone()),
        }
    }
    if !others.is_empty() {
        deeds.push(format!("{} changed", fields(&others)));
    }
    deeds.join(", and ")
}

fn fields(changes: &[Change]) -> String {
    let names: Vec<_> = changes.iter().map(|change| change.field.as_str()).collect();
    let mut listed = names[..names.len().min(MOST_FIELDS)].join(", ");
    if names.len() > MOST_FIELDS {
        listed += &format!(" and {} more", names.len() - MOST_FIELDS);
    }
    format!("settings ({listed})")
}
