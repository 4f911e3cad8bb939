//! An experiment's first page: what to do, and the figures behind it.

use actix_web::http::StatusCode;
use actix_web::web::Data;
use askama::Template;

use super::failure::Outcome;
use super::fields::spelling;
use super::frame::{Frame, Link, Named, html, with_query};
use super::head::{Head, Tab};
use super::snippet::Snippet;
use super::view::View;
use crate::engine::{Engine, Reading, blocking};
use crate::model::definition::{Definition, Status};
use crate::model::experiment::Origin;
use crate::model::name::KpiName;
use crate::model::slice::Slice;
use crate::model::time::Granularity;
use crate::report::timeline::timelines;
use crate::report::{self, Action, Report};
use crate::view::advice::{self, Advice};
use crate::view::detail::{Detail, TrafficDetail, rollups};
use crate::view::scoreboard::Scoreboard;
use crate::view::table::Table;

#[derive(Template)]
#[template(path = "experiment/results.html")]
struct Results<'a> {
    frame: Frame,
    head: Head,
    report: &'a Report,
    advice: Option<Advice>,
    warnings: Vec<&'a str>,
    snippet: Option<Snippet>,
    scoreboard: Scoreboard,
    focus: Option<Focus>,
    traffic: TrafficDetail,
}

/// The one KPI whose details are shown.
struct Focus {
    name: KpiName,
    detail: Detail,
    rollups: Option<Table>,
}

pub async fn page(frame: Frame, engine: Data<Engine>, Named(name): Named, view: View) -> Outcome {
    let reading = engine.reading(&name, &view.slice()).await?;
    Ok(html(StatusCode::OK, blocking(move || render(frame, reading, view)).await?))
}

fn render(frame: Frame, reading: Reading, view: View) -> askama::Result<String> {
    let (experiment, members) = (reading.experiment().clone(), reading.members.as_ref());
    let report = report::build(&experiment, reading.ledger(), &view.slice(), members, view.period);
    let focus = view.focus(&report).map(|kpi| {
        let slice = Slice { kpis: vec![kpi.name.clone()], ..view.slice() };
        let detail = Detail::new(&report, kpi, &timelines(&experiment, reading.ledger(), &slice, members));
        Focus { name: kpi.name.clone(), detail, rollups: rollups(&report, kpi) }
    });
    drop(reading);

    let mut head = Head::new(&frame, experiment, Tab::Results, view);
    head.participants = Some(report.participants);
    let definition = &head.experiment.definition;
    let advice = if report.exploratory { Advice::of(&report) } else { standing(definition, &report) };
    let awaits_data = (report.participants == 0 || report.kpis.is_empty()) && !report.exploratory;
    let is_open = head.experiment.origin == Origin::Live && definition.status == Status::Running;
    Results {
        warnings: advice::warnings(&report, advice.as_ref()),
        advice,
        snippet: (awaits_data && is_open).then(|| Snippet::of(&frame, definition)),
        scoreboard: Scoreboard::of_kpis(&report, |kpi| {
            head.link(|view| view.kpi = Some(kpi.name.clone())) + "#kpi"
        }),
        focus,
        traffic: TrafficDetail::new(&report),
        report: &report,
        head,
        frame,
    }
    .render()
}

/// The recommendation, unless the team has already decided, or has stopped what it says to keep running.
pub fn standing(definition: &Definition, report: &Report) -> Option<Advice> {
    let recommendation = report.recommendation.as_ref()?;
    let advice = Advice::new(recommendation);
    Some(match &definition.winner {
        Some(winner) if recommendation.alternative.as_ref() == Some(winner) => {
            Advice { tone: "done", headline: format!("“{winner}” is the winner"), ..advice }
        }
        Some(winner) => Advice {
            tone: "done",
            headline: format!("“{winner}” is the winner"),
            grounds: format!("That was the team's choice. The results say: {}", recommendation.message),
        },
        None if definition.status == Status::Paused && recommendation.action == Action::KeepRunning => {
            Advice { headline: "Resume to find out".into(), ..advice }
        }
        None if report.participants == 0 && recommendation.action == Action::KeepRunning => {
            Advice { headline: "Waiting for traffic".into(), ..advice }
        }
        None => advice,
    })
}

impl Results<'_> {
    /// The button that follows the recommendation.
    fn next_step(&self) -> Option<Link> {
        let undecided = self.frame.can_edit && self.head.experiment.definition.winner.is_none();
        let winner = self.report.recommendation.as_ref()?.alternative.as_deref().filter(|_| undecided)?;
        let url = with_query(&format!("{}actions/winner", self.head.url), [("choice", winner)]);
        let is_control = winner == &*self.report.alternatives[0].name;
        Some(Link::new(if is_control { "Make control the winner" } else { "Make it the winner" }, url))
    }

    fn period(&self) -> String {
        spelling(self.report.period)
    }

    fn periods(&self) -> Vec<Link> {
        let link = |(label, period)| {
            Link::new(label, self.head.link(|view| view.period = period) + "#periods")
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
        let kpi = self.focus.as_ref().filter(|_| focused).map(|focus| focus.name.clone());
        let view = View { kpi, period: self.report.period, ..self.head.view.filters() };
        view.on(&self.frame.api(&self.report.experiment, "report.csv"))
    }
}
