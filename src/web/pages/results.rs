//! An experiment's first page: what to do, and the figures behind it.

use actix_web::http::StatusCode;
use askama::Template;

use super::admission::Admission;
use super::failure::PageResult;
use super::fields::spelling;
use super::frame::{Frame, Link, Named, html, with_query};
use super::head::{Head, Tab};
use super::offers::{Offer, Offers};
use super::snippet::Snippet;
use super::view::View;
use super::{history, launch};
use crate::analysis::{NextStep, Periods, Report};
use crate::model::definition::{Role, Status};
use crate::model::experiment::{Experiment, Origin};
use crate::model::name::KpiName;
use crate::model::slice::AsOf;
use crate::model::time::Granularity;
use crate::service::blocking;
use crate::service::reports::Overview;
use crate::view::advice::{self, Advice};
use crate::view::detail::{Detail, TrafficDetail, rollups};
use crate::view::progress::{self, Progress};
use crate::view::scoreboard::Scoreboard;
use crate::view::table::Table;
use crate::web::access::{Allowed, Read};
use crate::web::query::Query;

/// How many choices of a primary KPI the page shows. The action's own page has them all.
const MOST_OFFERS: usize = 12;

#[derive(Template)]
#[template(path = "experiment/results.html")]
struct Results<'a> {
    frame: Frame,
    head: Head,
    report: &'a Report,
    advice: Option<Advice>,
    warnings: Vec<String>,
    progress: Option<Progress>,
    snippet: Option<Snippet>,
    /// What could become the primary KPI, while there is none.
    offers: Vec<Offer<'a>>,
    admission: Admission,
    /// The entry of the history that keeps the report on which the winner was picked.
    decision: Option<usize>,
    scoreboard: Scoreboard,
    focus: Option<Focus>,
    traffic: TrafficDetail,
}

/// What the page has beside the report.
struct Extras {
    holdout: Option<Experiment>,
    offers: Offers,
    admission: Admission,
    decision: Option<usize>,
}

/// The one KPI whose details are shown.
struct Focus {
    name: KpiName,
    detail: Detail,
    rollups: Option<Table>,
}

pub async fn page(
    frame: Frame,
    allowed: Allowed<Read>,
    Named(name): Named,
    view: View,
    query: Query,
) -> PageResult {
    let chosen = view.clone();
    let focus = move |report: &Report| chosen.focus(report).map(|kpi| kpi.name.clone());
    let overview = allowed
        .reports()
        .overview(&name, &view.slice(), Periods::at_least(view.period), focus)
        .await?;
    let experiment = &overview.experiment;
    if experiment.definition.status == Status::Draft {
        return launch::page(frame, &allowed, overview.experiment, &query).await;
    }
    let admission = Admission::load(&frame, &allowed, experiment).await?;
    let mut decision = None;
    if experiment.definition.winner.is_some() {
        decision = history::decision(&allowed.experiments().history(&name).await?);
    }
    view.check_kpi(&overview.report)?;
    let offers = if frame.can_edit && awaits_kpi(&overview) {
        Offers::load(&allowed).await?
    } else {
        Offers::default()
    };
    let holdout = match &experiment.definition.holdout {
        Some(name) => allowed.experiments().get(name).await.ok(),
        None => None,
    };
    let extras = Extras {
        offers,
        holdout,
        admission,
        decision,
    };
    Ok(html(
        StatusCode::OK,
        blocking(move || render(frame, overview, view, extras)).await?,
    ))
}

/// Whether nothing could decide the experiment yet, and tracked events still can.
fn awaits_kpi(
    Overview {
        experiment, report, ..
    }: &Overview,
) -> bool {
    experiment.origin == Origin::Live
        && experiment.definition.status != Status::Archived
        && report.kpis.iter().all(|kpi| kpi.role == Role::Guardrail)
}

fn render(frame: Frame, overview: Overview, view: View, extras: Extras) -> askama::Result<String> {
    let Extras {
        offers,
        holdout,
        admission,
        decision,
    } = extras;
    let Overview {
        experiment,
        report,
        timeline,
    } = overview;
    let report = &report;
    let focus = view.focus(report).map(|kpi| Focus {
        name: kpi.name.clone(),
        detail: Detail::new(report, kpi, timeline.as_slice()),
        rollups: rollups(report, kpi),
    });
    let mut head = Head::new(&frame, experiment, Tab::Results, view);
    head.participants = Some(report.participants);
    let definition = &head.experiment.definition;
    let advice = Advice::of(report);
    let awaits_data = (report.participants + report.excluded == 0 || report.kpis.is_empty())
        && !report.exploratory;
    let is_open = head.experiment.origin == Origin::Live && definition.status == Status::Running;
    let mut choices = offers.all();
    choices.retain(|offer| report.kpis.iter().all(|kpi| kpi.name != *offer.name));
    Results {
        warnings: advice::warnings(report, advice.as_ref()),
        advice,
        snippet: (awaits_data && is_open && (report.participants == 0 || choices.is_empty()))
            .then(|| Snippet::of(&frame, &head.experiment, holdout.as_ref())),
        scoreboard: Scoreboard::of_kpis(report, |kpi| {
            head.link(|view| view.kpi = Some(kpi.name.clone())) + "#kpi"
        }),
        focus,
        offers: choices,
        admission,
        decision,
        traffic: TrafficDetail::new(report),
        progress: Progress::new(report).filter(|_| !report.exploratory),
        report,
        head,
        frame,
    }
    .render()
}

impl Results<'_> {
    /// The button that follows the recommendation.
    fn next_step(&self) -> Option<Link> {
        let step = self
            .report
            .recommendation
            .as_ref()?
            .next_step
            .as_ref()
            .filter(|_| self.frame.can_edit)?;
        let url = |path: &str| format!("{}{path}", self.head.url);
        Some(match step {
            NextStep::MakeWinner(winner) => {
                let is_control = *winner == self.report.alternatives[0].name;
                let label = if is_control {
                    "Make control the winner"
                } else {
                    "Make it the winner"
                };
                Link::new(
                    label,
                    with_query(&url("actions/winner"), [("choice", &**winner)]),
                )
            }
            NextStep::ChoosePrimary => Link::new("Choose the primary KPI", url("actions/primary")),
            NextStep::ConfirmTracking(kpi) => {
                let kpi = kpi.as_deref().map(|kpi| ("choice", kpi));
                Link::new(
                    "Tracking is fine…",
                    with_query(&url("actions/confirm"), kpi),
                )
            }
            NextStep::EditKpi => Link::new("Edit the KPI", url("edit#kpis")),
            NextStep::SetWeights => Link::new("Give the weights", url("edit#alternatives")),
        })
    }

    /// Where the analysis ended by itself, and the link that looks past that.
    fn ending(&self) -> Option<(String, String)> {
        let ending = progress::ending(self.report).filter(|_| self.head.view.as_of.is_none())?;
        Some((ending, self.head.link(|view| view.as_of = Some(AsOf::Now))))
    }

    fn period(&self) -> String {
        spelling(self.report.period)
    }

    fn periods(&self) -> Vec<Link> {
        let link = |(label, period)| {
            Link::new(
                label,
                self.head.link(|view| view.period = period) + "#periods",
            )
            .current(period == self.report.period)
        };
        let periods = [
            ("Day", Granularity::Day),
            ("Week", Granularity::Week),
            ("Month", Granularity::Month),
            ("Year", Granularity::Year),
        ];
        periods.map(link).into()
    }

    /// Of every KPI, or of the one in focus.
    fn csv(&self, focused: bool) -> String {
        let kpi = self
            .focus
            .as_ref()
            .filter(|_| focused)
            .map(|focus| focus.name.clone());
        let view = View {
            kpi,
            period: self.report.period,
            ..self.head.view.filters()
        };
        view.on(&self.frame.api(&self.report.experiment, "report.csv"))
    }
}
