//! A draft's first page: the check before launch, and a preview link for each alternative.

use actix_web::http::StatusCode;
use askama::Template;
use url::Url;

use super::admission::Admission;
use super::failure::PageResult;
use super::frame::{Frame, show, with_query};
use super::head::{Head, Tab};
use super::view::View;
use crate::model::experiment::Experiment;
use crate::service::experiments::launch::{Check, CheckCode};
use crate::web::access::{Allowed, Read};
use crate::web::query::Query;

#[derive(Template)]
#[template(path = "experiment/draft.html")]
struct Draft<'a> {
    frame: Frame,
    head: Head,
    checks: Vec<Check>,
    admission: Admission,
    /// The address of the team's own page, as it was typed.
    typed: &'a str,
    /// `None` unless that is the address of a web page.
    page: Option<Url>,
}

impl Draft<'_> {
    /// The link that shows the alternative, or just its query while the page is not known.
    fn preview(&self, alternative: &str) -> String {
        let parameter = format!("sixpack-force-{}", self.head.experiment.name());
        let Some(page) = &self.page else {
            return with_query("", [(parameter, alternative)]);
        };
        let mut link = page.clone();
        link.query_pairs_mut()
            .clear()
            .extend_pairs(page.query_pairs().filter(|(name, _)| *name != parameter))
            .append_pair(&parameter, alternative);
        link.into()
    }
}

/// A check's title, and the part of the edit form that mends it.
pub fn subject(check: &Check) -> (&'static str, &'static str) {
    match check.code {
        CheckCode::PrimaryKpi => ("A primary KPI", "kpis"),
        CheckCode::Plan => ("A plan", "plan"),
        CheckCode::Events => ("Events arriving", "kpis"),
    }
}

pub async fn page(
    frame: Frame,
    allowed: &Allowed<Read>,
    experiment: Experiment,
    query: &Query,
) -> PageResult {
    let typed = query.text("page").unwrap_or_default().trim();
    let page = Draft {
        checks: allowed
            .experiments()
            .launch_checks(experiment.name())
            .await?,
        admission: Admission::load(&frame, allowed, &experiment).await?,
        head: Head::new(&frame, experiment, Tab::Results, View::default()),
        frame,
        typed,
        page: Url::parse(typed)
            .ok()
            .filter(|page| matches!(page.scheme(), "http" | "https")),
    };
    show(StatusCode::OK, &page)
}
