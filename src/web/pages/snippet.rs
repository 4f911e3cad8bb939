//! What to copy to put a first participant and event into an experiment: two requests, or a page's markup.

use askama::Template;
use askama::filters::HtmlSafe;

use super::frame::{Frame, with_query};
use crate::model::assignment::in_traffic;
use crate::model::condition::{Condition, Requirement};
use crate::model::definition::{KpiSettings, Metric, Role};
use crate::model::experiment::Experiment;
use crate::model::name::ClientId;
use crate::web::tracking::SNIPPET;

const CLIENT: &str = "ada";
/// Enough to find a client in a thousandth of the traffic, but for one time in 20,000.
const CLIENTS_TRIED: u32 = 10_000;
const VALUE: &str = "19.90";

#[derive(Template)]
#[template(path = "parts/snippet.html")]
pub struct Snippet {
    participate: String,
    track: String,
    has_value: bool,
    /// The tracker's tag, for a page's head.
    tag: String,
}

impl HtmlSafe for Snippet {}

type Parameters = Vec<(String, String)>;

impl Snippet {
    /// Creates an experiment too.
    pub fn first(frame: &Frame) -> Self {
        let arrival = parameters(&[
            ("experiment", "button-color"),
            ("alternatives", "blue"),
            ("alternatives", "green"),
        ]);
        Self::new(frame, CLIENT, arrival, purchase())
    }

    pub fn of(frame: &Frame, experiment: &Experiment) -> Self {
        let definition = &experiment.definition;
        let arrival = parameters(&[("experiment", &definition.name)]);
        let deciding = definition
            .kpis
            .iter()
            .min_by_key(|(_, kpi)| match kpi.role {
                Some(Role::Primary) => 0,
                Some(Role::Secondary) | None => 1,
                Some(Role::Guardrail) => 2,
            });
        let event = deciding.map_or_else(purchase, |(name, kpi)| event_for(name, kpi));
        Self::new(frame, &admitted_client(experiment), arrival, event)
    }

    fn new(frame: &Frame, client: &str, arrival: Parameters, event: Parameters) -> Self {
        let listening = frame.site.tracking;
        let host = if listening.ip().is_unspecified() {
            format!("localhost:{}", listening.port())
        } else {
            listening.to_string()
        };
        let url = |route, parameters: &Parameters| {
            let given = parameters.iter().map(|(name, value)| (&**name, &**value));
            let all = given.chain([("client_id", client)]);
            with_query(&format!("http://{host}/{route}"), all)
        };
        Self {
            participate: url("participate", &arrival),
            track: url("track", &event),
            has_value: event.iter().any(|(name, _)| name == "value"),
            tag: format!(r#"<script data-src="http://{host}/splitmap.js">{SNIPPET}</script>"#),
        }
    }
}

fn parameters(pairs: &[(&str, &str)]) -> Parameters {
    let owned = |&(name, value): &(&str, &str)| (name.to_owned(), value.to_owned());
    pairs.iter().map(owned).collect()
}

fn purchase() -> Parameters {
    parameters(&[("event", "purchase"), ("value", VALUE)])
}

/// An event that counts for a KPI.
fn event_for(name: &str, kpi: &KpiSettings) -> Parameters {
    let mut event = parameters(&[("event", kpi.event.as_deref().unwrap_or(name))]);
    // Without a metric, one value would turn a rate such as sign-ups into a sum for good.
    let is_about_values = kpi.cap.is_some() || kpi.max_value.is_some() || kpi.minus.is_some();
    if kpi.metric.map_or(is_about_values, Metric::needs_values) {
        let value = match kpi.max_value {
            Some(most) if most < 20.0 => most.to_string(),
            _ => VALUE.to_owned(),
        };
        event.push(("value".to_owned(), value));
    }
    event.extend(meeting("prop", kpi.filter.as_ref()));
    event
}

/// Parameters such as `prop.plan=pro`, with which a condition holds.
fn meeting(prefix: &str, condition: Option<&Condition>) -> Parameters {
    let mut parameters = Parameters::new();
    for (name, requirement) in condition.iter().flat_map(|condition| &condition.0) {
        let value = match requirement {
            Requirement::OneOf(values) => values.first().map(ToString::to_string),
            Requirement::Within(bounds) => bounds.gte.or(bounds.lte).map(|bound| bound.to_string()),
        };
        parameters.extend(value.map(|value| (format!("{prefix}.{name}"), value)));
    }
    parameters
}

/// The first of `ada`, `ada-2` and so on whom the experiment lets in.
fn admitted_client(experiment: &Experiment) -> String {
    let numbered = (2..=CLIENTS_TRIED).map(|number| format!("{CLIENT}-{number}"));
    let mut clients = std::iter::once(CLIENT.to_owned()).chain(numbered);
    let is_admitted = |client: &String| {
        let client: ClientId = client.parse().expect("it is a short id");
        in_traffic(experiment.name(), &client, experiment.traffic_fraction())
    };
    clients
        .find(is_admitted)
        .unwrap_or_else(|| CLIENT.to_owned())
}
