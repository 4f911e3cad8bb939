//! Every change to an experiment, with its old and new values.

use actix_web::http::StatusCode;
use askama::Template;

use super::failure::PageResult;
use super::frame::{Frame, Named, show};
use super::head::{Head, Tab};
use super::settings::changes::{Told, tell};
use super::view::View;
use crate::model::edit::{Change, HistoryAction, HistoryEntry};
use crate::model::time::Timestamp;
use crate::view::advice::capitalized;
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
    title: String,
    changes: Vec<Told>,
}

pub async fn page(
    frame: Frame,
    allowed: Allowed<Read>,
    Named(name): Named,
    view: View,
) -> PageResult {
    let experiment = allowed.experiments().get(&name).await?;
    let history = allowed.experiments().history(&name).await?;
    let page = History {
        head: Head::new(&frame, experiment, Tab::History, view),
        entries: history.iter().rev().map(Entry::new).collect(),
        frame,
    };
    show(StatusCode::OK, &page)
}

impl Entry {
    fn new(entry: &HistoryEntry) -> Self {
        let mut deeds = Vec::new();
        let mut changes = Vec::new();
        for change in &entry.changes {
            match deed(change).filter(|_| entry.action == HistoryAction::Edited) {
                Some(deed) => deeds.push(deed),
                None => changes.extend(tell(change)),
            }
        }
        let only = |field: &str| entry.changes.iter().all(|change| change.field == field);
        let title = match entry.action {
            HistoryAction::Edited if !deeds.is_empty() => capitalized(&deeds.join(" and ")),
            HistoryAction::Edited if only("traffic_fraction") => "Changed the traffic".into(),
            HistoryAction::Edited if only("excluded_clients") => "Changed who is excluded".into(),
            HistoryAction::Edited => "Changed the settings".into(),
            HistoryAction::Created => "Created".into(),
            HistoryAction::Removed => "Removed with their data".into(),
            HistoryAction::Reset => "Reset".into(),
            HistoryAction::Delivered => "Changed the deliveries".into(),
        };
        Self {
            at: entry.at,
            actor: entry.actor.clone(),
            title,
            changes,
        }
    }
}

/// A change that is a step in the experiment's life, and no mere setting.
fn deed(Change { field, old, new }: &Change) -> Option<String> {
    Some(match (field.as_str(), new.as_str()) {
        ("status", Some("running")) if old == "draft" => "launched".into(),
        ("status", Some("running")) => "resumed".into(),
        ("status", Some("draft")) => "made it a draft".into(),
        ("status", Some(status)) => status.into(),
        ("winner", Some(winner)) => format!("picked “{winner}” as the winner"),
        ("winner", None) => "cleared the winner".into(),
        _ => return None,
    })
}
