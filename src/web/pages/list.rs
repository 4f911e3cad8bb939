//! The list of experiments.

use std::collections::BTreeSet;

use actix_web::http::StatusCode;
use askama::Template;

use super::failure::PageResult;
use super::frame::{Frame, Link, show, with_query};
use super::head::status_name;
use super::snippet::Snippet;
use super::summary::{Summary, summaries};
use crate::model::definition::{Definition, Status};
use crate::model::experiment::Experiment;
use crate::model::name::ExperimentName;
use crate::service::experiments::listing::Filter;
use crate::view::markdown;
use crate::web::access::{Allowed, Read};
use crate::web::query::Query;

const PAGE: usize = 25;
const FACETS: [&str; 3] = ["project", "owner", "tag"];

#[derive(Template)]
#[template(path = "list.html")]
struct List<'a> {
    frame: Frame,
    /// In place of the list, while the store is empty.
    welcome: Option<Snippet>,
    tabs: Vec<Link>,
    has_layers: bool,
    /// What the search form keeps.
    carried: Vec<(&'a str, &'a str)>,
    search: &'a str,
    facets: Vec<Facet<'a>>,
    rows: Vec<Row<'a>>,
    pager: Vec<Link>,
}

/// A filter, with the values that some experiment has.
struct Facet<'a> {
    name: &'static str,
    values: BTreeSet<&'a str>,
    chosen: &'a str,
}

struct Row<'a> {
    name: &'a ExperimentName,
    /// `None` if it cannot be read.
    definition: Option<&'a Definition>,
    summary: Summary,
    is_old: bool,
}

impl Row<'_> {
    fn is_draft(&self) -> bool {
        self.definition
            .is_some_and(|definition| definition.status == Status::Draft)
    }

    /// The beginning of what the team learned.
    fn learned(&self) -> Option<String> {
        Some(markdown::opening(&self.definition?.learned)).filter(|words| !words.is_empty())
    }
}

fn values<'a>(facet: &str, definition: &'a Definition) -> Vec<&'a str> {
    match facet {
        "project" => definition.project.as_deref().into_iter().collect(),
        "owner" => definition.owner.as_deref().into_iter().collect(),
        _ => definition.tags.iter().map(|tag| &**tag).collect(),
    }
}

pub async fn page(frame: Frame, allowed: Allowed<Read>, query: Query) -> PageResult {
    let all = allowed.experiments().all().await?;
    let definitions = || {
        all.iter()
            .filter_map(|(_, loaded)| Some(&loaded.as_ref().ok()?.definition))
    };
    let filter = Filter::try_from(&query)?;
    let status = filter.status;
    // A search is often for an old experiment.
    let has_archived = status.is_some() || !filter.text.trim().is_empty();
    let matches = |experiment: &Experiment| {
        filter.matches(experiment)
            && (has_archived || experiment.definition.status != Status::Archived)
    };
    let found: Vec<_> = all
        .iter()
        .filter(|(_, loaded)| loaded.as_ref().ok().is_none_or(matches))
        .collect();
    let pages = found.len().div_ceil(PAGE).max(1);
    let number = query.one::<usize>("page")?.unwrap_or(1).clamp(1, pages);
    let shown = found.chunks(PAGE).nth(number - 1).unwrap_or_default();

    let readable: Vec<_> = shown
        .iter()
        .filter_map(|(_, loaded)| loaded.as_ref().ok())
        .collect();
    let mut summaries = summaries(allowed.watcher(), &readable).await.into_iter();
    let rows = shown.iter().filter_map(|(name, loaded)| {
        let (definition, (summary, is_old)) = match loaded {
            Ok(experiment) => (Some(&experiment.definition), summaries.next()?),
            Err(error) => (None, (Summary::unreadable(error.clone()), false)),
        };
        Some(Row {
            name,
            definition,
            summary,
            is_old,
        })
    });

    // This list with one parameter changed, from its first page.
    let link = |label: &str, parameter: &str, value: &str| {
        let kept = query
            .0
            .iter()
            .filter(|(name, _)| name != parameter && name != "page");
        let pairs = kept
            .map(|(name, value)| (name.as_str(), value.as_str()))
            .chain([(parameter, value)]);
        Link::new(
            label,
            with_query(
                &frame.site.home(),
                pairs.filter(|(_, value)| !value.is_empty()),
            ),
        )
    };
    let tabs = [
        (
            if filter.text.trim().is_empty() {
                "Current"
            } else {
                "All"
            },
            "",
        ),
        ("Drafts", "draft"),
        ("Running", "running"),
        ("Paused", "paused"),
        ("Archived", "archived"),
    ];
    let pager = [("Previous", number - 1), ("Next", number + 1)]
        .into_iter()
        .filter(|(_, to)| (1..=pages).contains(to));
    let facets = FACETS.map(|name| Facet {
        name,
        values: definitions()
            .flat_map(|definition| values(name, definition))
            .chain(query.text(name))
            .collect(),
        chosen: query.text(name).unwrap_or_default(),
    });
    let list = List {
        welcome: all.is_empty().then(|| Snippet::first(&frame)),
        tabs: tabs
            .map(|(label, of)| {
                link(label, "status", of).current(status.map_or("", status_name) == of)
            })
            .into(),
        carried: status
            .map(|status| ("status", status_name(status)))
            .into_iter()
            .collect(),
        has_layers: definitions().any(|definition| definition.layer.is_some()),
        search: &filter.text,
        facets: facets
            .into_iter()
            .filter(|facet| !facet.values.is_empty())
            .collect(),
        rows: rows.collect(),
        pager: pager
            .map(|(label, to)| link(label, "page", &to.to_string()))
            .collect(),
        frame: frame.clone(),
    };
    show(StatusCode::OK, &list)
}
