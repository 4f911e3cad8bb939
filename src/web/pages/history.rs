//! Every change to an experiment, with its old and new values.

use actix_web::http::StatusCode;
use askama::Template;
use serde_json::Value;

use super::failure::PageResult;
use super::frame::{Frame, Named, show};
use super::head::{Head, Tab};
use super::view::View;
use crate::model::edit::{Change, HistoryAction, HistoryEntry};
use crate::model::time::Timestamp;
use crate::web::access::{Allowed, Read};

#[derive(Template)]
#[template(path = "experiment/history.html")]
struct History {
    frame: Frame,
    head: Head,
    /// The latest first.
    entries: Vec<Entry>,
}

struct Entry {
    at: Timestamp,
    actor: Option<String>,
    title: &'static str,
    changes: Vec<Told>,
}

/// A change in plain text. A value that was not set is `None`.
pub struct Told {
    pub field: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

pub async fn page(
    frame: Frame,
    allowed: Allowed<Read>,
    Named(name): Named,
    view: View,
) -> PageResult {
    let head = Head::new(
        &frame,
        allowed.experiments().get(&name).await?,
        Tab::History,
        view,
    );
    let entries = allowed
        .experiments()
        .history(&name)
        .await?
        .into_iter()
        .rev()
        .map(entry)
        .collect();
    show(
        StatusCode::OK,
        &History {
            frame,
            head,
            entries,
        },
    )
}

fn entry(
    HistoryEntry {
        at,
        actor,
        action,
        changes,
    }: HistoryEntry,
) -> Entry {
    let title = match action {
        HistoryAction::Created => "Created",
        HistoryAction::Edited => "Edited",
        HistoryAction::Removed => "Removed with their data",
        HistoryAction::Reset => "Reset",
        HistoryAction::Delivered => "Deliveries changed",
    };
    Entry {
        at,
        actor,
        title,
        changes: changes.into_iter().map(tell).collect(),
    }
}

pub fn tell(Change { field, old, new }: Change) -> Told {
    Told {
        field,
        old: plain(&old),
        new: plain(&new),
    }
}

fn plain(value: &Value) -> Option<String> {
    let text = match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items
            .iter()
            .filter_map(plain)
            .collect::<Vec<_>>()
            .join(", "),
        Value::Object(fields) => fields
            .values()
            .filter_map(plain)
            .collect::<Vec<_>>()
            .join(" "),
        Value::Number(number) => number.to_string().trim_end_matches(".0").into(),
        Value::Bool(set) => set.to_string(),
    };
    (!text.is_empty()).then_some(text)
}
