//! Every change to an experiment, with its old and new values.

use actix_web::http::StatusCode;
use actix_web::web::Path;
use askama::Template;
use serde::Deserialize;
use serde_json::Value;

use super::failure::PageResult;
use super::frame::{Frame, Named, show};
use super::head::{Head, Tab};
use super::settings::changes::{Told, tell};
use super::view::View;
use crate::model::edit::{Change, HistoryAction, HistoryEntry};
use crate::model::time::Timestamp;
use crate::service::error::Error;
use crate::view::advice::capitalized;
use crate::view::kept::KeptReport;
use crate::view::words::listed;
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
    /// Its place in the history, if it keeps a report.
    report: Option<usize>,
}

#[derive(Template)]
#[template(path = "experiment/kept.html")]
struct Kept {
    frame: Frame,
    head: Head,
    title: &'static str,
    at: Timestamp,
    report: KeptReport,
}

#[derive(Deserialize)]
pub struct Place {
    entry: usize,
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
        entries: history.iter().enumerate().rev().map(Entry::new).collect(),
        frame,
    };
    show(StatusCode::OK, &page)
}

pub async fn kept_report(
    frame: Frame,
    allowed: Allowed<Read>,
    Named(name): Named,
    place: Path<Place>,
) -> PageResult {
    let experiment = allowed.experiments().get(&name).await?;
    let history = allowed.experiments().history(&name).await?;
    let kept = history.get(place.entry);
    let (entry, report) = kept
        .and_then(|entry| Some((entry, entry.report.as_ref()?)))
        .ok_or(Error::NotFound("the history keeps no report there".into()))?;
    let page = Kept {
        head: Head::new(&frame, experiment, Tab::History, View::default()),
        frame,
        title: match entry.action {
            HistoryAction::Reset => "The report before the reset",
            _ => "The report at the decision",
        },
        at: entry.at,
        report: KeptReport::new(report),
    };
    show(StatusCode::OK, &page)
}

/// The place of the entry that picked the present winner, if it keeps a report.
pub fn decision(history: &[HistoryEntry]) -> Option<usize> {
    let picks = |entry: &HistoryEntry| entry.changes.iter().any(|change| change.field == "winner");
    let place = history.iter().rposition(picks)?;
    history[place].report.as_ref().map(|_| place)
}

impl Entry {
    fn new((place, entry): (usize, &HistoryEntry)) -> Self {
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
            report: entry.report.as_ref().map(|_| place),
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
        ("alternatives", _) => format!("stopped {}", newly_stopped(old, new)?),
        _ => return None,
    })
}

/// The names of the alternatives that a change stopped, if that is all that it did.
fn newly_stopped(old: &Value, new: &Value) -> Option<String> {
    let (old, new) = (old.as_array()?, new.as_array()?);
    let mut names = Vec::new();
    for (old, new) in old.iter().zip(new).filter(|(old, new)| old != new) {
        if new["stopped"] != true || old["name"] != new["name"] || old["weight"] != new["weight"] {
            return None;
        }
        names.push(new["name"].as_str()?);
    }
    (old.len() == new.len() && !names.is_empty()).then(|| listed(names, "and"))
}
