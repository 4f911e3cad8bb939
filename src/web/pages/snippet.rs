//! What to copy to put a first participant and event into an experiment: two requests, or a page's markup.

use askama::Template;
use askama::filters::HtmlSafe;

use super::frame::{Frame, with_query};
use crate::model::condition::{Condition, Requirement};
use crate::model::definition::{KpiSettings, Metric, Role};
use crate::model::experiment::Experiment;
use crate::model::fact::Arm;
use crate::model::name::{AttributeName, AttributeValue, ClientId};
use crate::service::tracking::draw;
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
type Values = Vec<(AttributeName, AttributeValue)>;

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

    pub fn of(frame: &Frame, experiment: &Experiment, holdout: Option<&Experiment>) -> Self {
        let definition = &experiment.definition;
        let client = admitted_client(experiment, holdout);
        let mut arrival = parameters(&[("experiment", &definition.name)]);
        arrival.extend(prefixed("attr", attributes(experiment, &client)));
        let deciding = definition
            .kpis
            .iter()
            .min_by_key(|(_, kpi)| match kpi.role {
                Some(Role::Primary) => 0,
                Some(Role::Secondary) | None => 1,
                Some(Role::Guardrail) => 2,
            });
        let event = deciding.map_or_else(purchase, |(name, kpi)| event_for(name, kpi));
        Self::new(frame, &client, arrival, event)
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
    event.extend(prefixed("prop", meeting(kpi.filter.as_ref())));
    event
}

/// Parameters such as `prop.plan=pro`.
fn prefixed(prefix: &str, values: Values) -> impl Iterator<Item = (String, String)> {
    let values = values.into_iter();
    values.map(move |(name, value)| (format!("{prefix}.{name}"), value.to_string()))
}

/// Values with which a condition holds. What only excludes values needs none.
fn meeting(condition: Option<&Condition>) -> Values {
    let mut values = Values::new();
    for (name, requirement) in condition.iter().flat_map(|condition| &condition.0) {
        let value = match requirement {
            Requirement::OneOf(listed) => listed.first().cloned(),
            Requirement::Within(bounds) => {
                let bound = bounds.gte.or(bounds.lte);
                bound.and_then(|bound| bound.to_string().parse().ok())
            }
        };
        values.extend(value.map(|value| (name.clone(), value)));
    }
    values
}

/// Those that put a client into the audience, and into a unit of their own name.
fn attributes(experiment: &Experiment, client: &ClientId) -> Values {
    let definition = &experiment.definition;
    let mut attributes = meeting(definition.audience.as_ref());
    if let Some(unit) = &definition.unit
        && attributes.iter().all(|(name, _)| name != unit)
    {
        attributes.push((unit.clone(), client.parse().expect("it is a short id")));
    }
    attributes
}

/// The first of `ada`, `ada-2` and so on whom the experiment lets in.
fn admitted_client(experiment: &Experiment, holdout: Option<&Experiment>) -> ClientId {
    let id = |text: &str| text.parse::<ClientId>().expect("it is a short id");
    let numbered = (2..=CLIENTS_TRIED).map(|number| id(&format!("{CLIENT}-{number}")));
    let is_admitted = |client: &ClientId| {
        let attributes = attributes(experiment, client);
        let arm_in = |experiment: &Experiment| {
            let subject = experiment.admit(client, &attributes).ok()?;
            draw(experiment, subject, experiment.traffic_fraction())
        };
        arm_in(experiment).is_some() && holdout.and_then(arm_in) != Some(Arm::CONTROL)
    };
    let mut clients = std::iter::once(id(CLIENT)).chain(numbered);
    clients.find(is_admitted).unwrap_or_else(|| id(CLIENT))
}
