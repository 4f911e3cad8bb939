//! From an event's parameters to a request for the tracker.

use std::fmt::Display;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use super::answer::Failure;
use crate::model::definition::{at_most, validate_fraction};
use crate::model::fact::{InvalidMagnitude, magnitude};
use crate::model::name::{
    AlternativeName, ClientId, EventId, ExperimentName, KpiName, is_placeholder,
};
use crate::model::time::{DateOrder, WrittenTime};
use crate::model::{Invalid, limits};
use crate::service::tracking::{Arrival, Goal, Intent, Policy, Request};
use crate::web::query::{Query, parse};

/// In one event, of its fields and of each list or map. Every table of an experiment is smaller.
pub const MOST_ENTRIES: usize = 128;

pub fn too_many_entries(parameter: &str) -> Invalid {
    Invalid::new(
        parameter,
        format!("must have at most {MOST_ENTRIES} entries"),
    )
}

fn alternative(text: &str) -> Result<AlternativeName, Invalid> {
    let name: AlternativeName = parse("alternatives", text)?;
    name.check_tracked().map(|()| name)
}

pub fn participation(query: &Query, policy: &Policy, trusted: bool) -> Result<Request, Failure> {
    let experiment = experiment(query)?;
    let client = client(query)?;
    at_most(
        query.texts("alternatives").count(),
        limits::ALTERNATIVES,
        "alternatives",
        "alternatives",
    )?;
    at_most(
        query.texts("weights").count(),
        limits::ALTERNATIVES,
        "weights",
        "weights",
    )?;
    let fraction = query
        .text("traffic_fraction")
        .map(|text| validate_fraction(text.trim().parse().unwrap_or(f64::NAN)));
    let arrival = Arrival {
        alternatives: query
            .texts("alternatives")
            .map(alternative)
            .collect::<Result<_, _>>()?,
        weights: query
            .all::<Number>("weights")?
            .into_iter()
            .map(|weight| weight.0)
            .collect(),
        ignored: is_ignored(query, policy),
        // Like one that is not an alternative, it is ignored.
        force: query.one("force").ok().flatten(),
        record_force: is_true(query, "record_force"),
        prefetch: is_true(query, "prefetch"),
        traffic_fraction: fraction.transpose()?,
        time: time(query)?,
        age_seconds: age(query)?,
        attributes: prefixed(query, "attr.")?,
        covariates: prefixed(query, "pre.")?
            .into_iter()
            .map(|(kpi, Number(value))| (kpi, value))
            .collect(),
    };
    Ok(Request {
        experiment,
        anonymous: anonymous_id(query)?.filter(|anonymous| *anonymous != client),
        client,
        trusted,
        intent: Intent::Participate(arrival),
    })
}

/// A conversion in one experiment.
pub fn conversion(query: &Query, trusted: bool) -> Result<Request, Failure> {
    let experiment = experiment(query)?;
    let client = client(query)?;
    refuse_properties(query)?;
    let goal = Goal {
        kpi: kpi(query)?,
        value: value(query)?,
        event: event_id(query)?,
        time: time(query)?,
        age_seconds: age(query)?,
    };
    Ok(Request {
        experiment,
        anonymous: anonymous_id(query)?.filter(|anonymous| *anonymous != client),
        client,
        trusted,
        intent: Intent::Convert(goal),
    })
}

/// Only the event log keeps properties. Stored without them, a conversion would miss a KPI's `where`.
fn refuse_properties(query: &Query) -> Result<(), Invalid> {
    let mut given = query.0.iter().filter(|(_, value)| !value.is_empty());
    match given.find(|(parameter, _)| parameter.starts_with("prop.")) {
        Some((parameter, _)) => Err(Invalid::new(
            parameter.as_str(),
            "a conversion in one experiment has no properties; send it to /track, or with experiment=_all",
        )),
        None => Ok(()),
    }
}

/// Whether a conversion is for every experiment.
pub fn is_for_all(query: &Query) -> bool {
    query.text("experiment") == Some("_all")
}

pub fn kpi(query: &Query) -> Result<KpiName, Invalid> {
    let given = query.texts("kpi").next();
    given.map_or(Ok(KpiName::unnamed()), |text| parse("kpi", text))
}

fn experiment(query: &Query) -> Result<ExperimentName, Failure> {
    query
        .one("experiment")?
        .ok_or(Failure::missing("experiment"))
}

pub fn client(query: &Query) -> Result<ClientId, Failure> {
    Ok(client_id(
        "client_id",
        query
            .text("client_id")
            .ok_or_else(|| Failure::missing("client_id"))?,
    )?)
}

pub fn anonymous_id(query: &Query) -> Result<Option<ClientId>, Invalid> {
    let text = query.text("anonymous_id");
    text.map(|text| client_id("anonymous_id", text)).transpose()
}

pub fn value(query: &Query) -> Result<Option<f64>, Invalid> {
    Ok(query.one("value")?.map(|Number(value)| value))
}

/// As in a file, a placeholder is no id. Taken for one, it would make every later event a repeat.
pub fn event_id(query: &Query) -> Result<Option<EventId>, Invalid> {
    let id: Option<EventId> = query.one("event_id")?;
    Ok(id.filter(|id| !is_placeholder(id)))
}

/// How many whole seconds the event waited before it was sent.
pub fn age(query: &Query) -> Result<u32, Invalid> {
    let Some(text) = query.text("age_seconds") else {
        return Ok(0);
    };
    if query.text("datetime").is_some() {
        return Err(Invalid::new(
            "age_seconds",
            "give this or datetime, not both",
        ));
    }
    let most = limits::AGE_SECONDS;
    match text.trim().parse::<f64>() {
        Ok(age) if (0.0..=most.into()).contains(&age) => Ok(age as u32),
        _ => {
            let detail = format!("must be a number from 0 to {most}, which is 7 days");
            Err(Invalid::new("age_seconds", detail))
        }
    }
}

pub fn client_id(parameter: &str, text: &str) -> Result<ClientId, Invalid> {
    if is_placeholder(text) {
        let detail =
            format!("`{text}` is how a program spells a missing value; send the visitor's own id");
        return Err(Invalid::new(parameter, detail));
    }
    parse(parameter, text)
}

fn is_true(query: &Query, name: &str) -> bool {
    query.text(name).is_some_and(|text| {
        ["true", "y", "yes"]
            .iter()
            .any(|yes| yes.eq_ignore_ascii_case(text))
    })
}

/// Only the parameters count: the request's own agent and address are usually a server's.
pub fn is_ignored(query: &Query, policy: &Policy) -> bool {
    // Some of Sixpack's clients encode the agent twice.
    let agent = query
        .text("user_agent")
        .map(|agent| percent_decode_str(agent).decode_utf8_lossy());
    policy.ignores(agent.as_deref(), query.text("ip_address"))
}

pub fn time(query: &Query) -> Result<Option<WrittenTime>, Invalid> {
    let time = query
        .text("datetime")
        .map(|text| WrittenTime::parse(text, DateOrder::MonthFirst));
    time.transpose()
        .map_err(|error| Invalid::new("datetime", error))
}

/// Parameters such as `attr.country=SE`.
fn prefixed<N, V>(query: &Query, prefix: &str) -> Result<Vec<(N, V)>, Invalid>
where
    N: FromStr<Err: Display> + PartialEq,
    V: FromStr<Err: Display>,
{
    let mut found: Vec<(N, V)> = Vec::new();
    for (parameter, value) in query.0.iter().filter(|(_, value)| !value.is_empty()) {
        let Some(name) = parameter.strip_prefix(prefix) else {
            continue;
        };
        let name = parse(parameter, name).map_err(|invalid| {
            Invalid::new(invalid.parameter, format!("its name {}", invalid.detail))
        })?;
        if found.iter().all(|(earlier, _)| *earlier != name) {
            if found.len() == MOST_ENTRIES {
                return Err(too_many_entries(prefix.trim_end_matches('.')));
            }
            found.push((name, parse(parameter, value)?));
        }
    }
    Ok(found)
}

struct Number(f64);

impl FromStr for Number {
    type Err = InvalidMagnitude;

    fn from_str(text: &str) -> Result<Self, InvalidMagnitude> {
        magnitude(text.trim().parse().map_err(|_| InvalidMagnitude)?).map(Self)
    }
}
