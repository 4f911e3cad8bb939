//! OpenFeature's remote evaluation protocol (OFREP) 0.3.0. An experiment is a string flag, whose value and
//! variant are the client's alternative.

use std::fmt::Display;
use std::str::FromStr;

use actix_web::http::StatusCode;
use actix_web::http::header::ContentType;
use actix_web::web::{Bytes, Data, Payload, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse};
use futures_util::future::join_all;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use super::Port;
use super::body::{Fields, posted, read_body, scalar};
use super::script::revalidate;
use crate::model::Invalid;
use crate::model::definition::{Definition, Status};
use crate::model::name::{AlternativeName, ClientId, ExperimentName};
use crate::tracking::{Arrival, Intent, Refusal, Request, Tracker};
use crate::web::query::parse;

pub fn routes(config: &mut ServiceConfig) {
    config
        .service(posted("/ofrep/v1/evaluate/flags").post(all_flags))
        .service(posted("/ofrep/v1/evaluate/flags/{key:.+}").post(one_flag));
}

#[derive(Serialize)]
struct Evaluation {
    key: ExperimentName,
    value: AlternativeName,
    variant: AlternativeName,
    reason: &'static str,
    /// Not in a bulk answer, where reporting an exposure would change it and so its ETag.
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<Metadata>,
}

#[derive(Serialize)]
struct Metadata {
    participating: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Fault {
    #[serde(skip)]
    status: StatusCode,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    error_code: &'static str,
    error_details: String,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Flag {
    Evaluated(Evaluation),
    Failed(Fault),
}

#[derive(Serialize)]
struct Flags {
    flags: Vec<Flag>,
}

/// Whom to evaluate flags for.
struct Context<'a> {
    client: ClientId,
    fields: Fields<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Exposure {
    Record,
    /// An application fetches every flag at its start, and shows few of them.
    NotYet,
}

async fn one_flag(port: Data<Port>, request: HttpRequest, payload: Payload) -> HttpResponse {
    let key = percent_decode_str(request.match_info().query("key")).decode_utf8_lossy();
    let evaluation = async {
        let body = body(payload).await?;
        let context = Context::parse(&body)?;
        let name = key.parse().map_err(|_| Refusal::UnknownExperiment)?;
        Ok::<_, Fault>(evaluate(&port.tracker, &name, &context, Exposure::Record).await?)
    };
    match evaluation.await {
        Ok(evaluation) => HttpResponse::Ok().json(evaluation),
        Err(fault) => fault.of(&key).respond(),
    }
}

async fn all_flags(port: Data<Port>, request: HttpRequest, payload: Payload) -> HttpResponse {
    let flags = async {
        let body = body(payload).await?;
        Ok::<_, Fault>(evaluate_all(&port.tracker, &Context::parse(&body)?).await?)
    };
    match flags.await {
        Ok(flags) => {
            let body = serde_json::to_vec(&flags).expect("an answer is an object with text keys");
            let mut response = HttpResponse::Ok();
            revalidate(&request, response.insert_header(ContentType::json()), body)
        }
        Err(fault) => fault.respond(),
    }
}

async fn body(payload: Payload) -> Result<Bytes, Fault> {
    read_body(payload).await.map_err(|failure| Fault::bad("PARSE_ERROR", format!("body: {}", failure.detail)))
}

async fn evaluate_all(tracker: &Tracker, context: &Context<'_>) -> Result<Flags, Refusal> {
    let mut names = tracker.patiently(tracker.engine().store().names()).await?;
    // The ETag must not depend on the order in which a store lists them.
    names.sort_unstable();
    let evaluations = names.iter().map(|name| async move {
        match evaluate(tracker, name, context, Exposure::NotYet).await {
            Ok(evaluation) => Some(Flag::Evaluated(evaluation)),
            Err(Refusal::UnknownExperiment | Refusal::Imported) => None,
            Err(refusal) => Some(Flag::Failed(Fault::from(refusal).of(name))),
        }
    });
    Ok(Flags { flags: join_all(evaluations).await.into_iter().flatten().collect() })
}

async fn evaluate(
    tracker: &Tracker,
    name: &ExperimentName,
    context: &Context<'_>,
    exposure: Exposure,
) -> Result<Evaluation, Refusal> {
    let experiment = tracker.patiently(tracker.engine().recent(name)).await?;
    let experiment = experiment.filter(|found| found.is_visible()).ok_or(Refusal::UnknownExperiment)?;
    let definition = &experiment.definition;
    let mut arrival = Arrival { prefetch: exposure == Exposure::NotYet, ..Arrival::default() };
    // A context often holds personal data, so only what the definition asks for is kept.
    for attribute in &definition.attributes {
        arrival.attributes.extend(field(&context.fields, attribute)?.map(|value| (attribute.clone(), value)));
    }
    let request = Request {
        experiment: name.clone(),
        client: context.client.clone(),
        trusted: false,
        intent: Intent::Participate(arrival),
    };
    let answer = tracker.track(request).await.map_err(|refusal| match refusal {
        // It was deleted meanwhile, and a request without alternatives cannot create it.
        Refusal::TooFewAlternatives => Refusal::UnknownExperiment,
        other => other,
    })?;
    Ok(Evaluation {
        key: name.clone(),
        value: answer.alternative.clone(),
        variant: answer.alternative,
        reason: reason(definition, tracker.policy().enabled),
        metadata: (exposure == Exposure::Record).then_some(Metadata { participating: answer.participating }),
    })
}

fn reason(definition: &Definition, enabled: bool) -> &'static str {
    match definition.status {
        _ if !enabled => "DISABLED",
        _ if definition.winner.is_some() => "STATIC",
        Status::Running => "SPLIT",
        Status::Paused | Status::Archived => "DISABLED",
    }
}

impl<'a> Context<'a> {
    fn parse(body: &'a [u8]) -> Result<Self, Fault> {
        #[derive(Deserialize)]
        #[serde(expecting = "an object with a context")]
        struct Body<'a> {
            #[serde(borrow)]
            context: Option<Fields<'a>>,
        }

        let body: Body = serde_json::from_slice(body).map_err(|error| {
            Fault::bad(if error.is_data() { "INVALID_CONTEXT" } else { "PARSE_ERROR" }, error)
        })?;
        let fields = body.context.unwrap_or_default();
        let client = field(&fields, "targetingKey").map_err(Refusal::from)?;
        let missing =
            || Fault::bad("TARGETING_KEY_MISSING", "the context needs a targetingKey: the client id");
        Ok(Self { client: client.ok_or_else(missing)?, fields })
    }
}

/// As in a query, an empty value is no value.
fn field<T: FromStr<Err: Display>>(fields: &Fields, name: &str) -> Result<Option<T>, Invalid> {
    let text = fields.get(name).map(|value| scalar(name, value)).transpose()?.flatten();
    text.filter(|text| !text.is_empty()).map(|text| parse(name, &text)).transpose()
}

impl Fault {
    fn bad(error_code: &'static str, details: impl ToString) -> Self {
        Self { status: StatusCode::BAD_REQUEST, key: None, error_code, error_details: details.to_string() }
    }

    fn of(self, key: &str) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    fn respond(self) -> HttpResponse {
        HttpResponse::build(self.status).json(self)
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        let (status, code) = match refusal {
            Refusal::Invalid(_) => (StatusCode::BAD_REQUEST, "INVALID_CONTEXT"),
            Refusal::UnknownExperiment => (StatusCode::NOT_FOUND, "FLAG_NOT_FOUND"),
            // The protocol has no 503.
            Refusal::Unavailable(_) => (StatusCode::INTERNAL_SERVER_ERROR, "GENERAL"),
            _ => (StatusCode::BAD_REQUEST, "GENERAL"),
        };
        Self { status, ..Self::bad(code, refusal) }
    }
}
