//! OpenFeature's remote evaluation protocol (OFREP) 0.3.0. An experiment is a string flag, whose value and
//! variant are the client's alternative.

use std::collections::BTreeSet;

use actix_web::http::StatusCode;
use actix_web::http::header::ContentType;
use actix_web::web::{Bytes, Data, Payload, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse};
use compact_str::CompactString;
use futures_util::future::join_all;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Port;
use super::body::{posted, read_body};
use super::json::{self, Fields, Unread, scalar};
use super::params::client_id;
use super::script::revalidate;
use crate::metrics::METRICS;
use crate::model::Invalid;
use crate::model::definition::{Definition, Status};
use crate::model::experiment::Experiment;
use crate::model::name::{
    AlternativeName, AttributeName, AttributeValue, ClientId, ExperimentName,
};
use crate::service::tracking::{Arrival, Intent, Refusal, Request, Tracker};
use crate::web::query::parse;

const MOST_CONTEXT_FIELDS: usize = 1_000;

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
    anonymous: Option<ClientId>,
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
        let experiment = port.tracker.experiment(&name).await?;
        Ok::<_, Fault>(
            evaluate(
                port.tracker_for(&request),
                &experiment,
                &context,
                Exposure::Record,
            )
            .await?,
        )
    };
    match evaluation.await {
        Ok(evaluation) => HttpResponse::Ok().json(evaluation),
        Err(fault) => fault.of(&key).respond(),
    }
}

async fn all_flags(port: Data<Port>, request: HttpRequest, payload: Payload) -> HttpResponse {
    let flags = async {
        let body = body(payload).await?;
        Ok::<_, Fault>(
            evaluate_all(
                port.tracker_for(&request),
                &Context::parse(&body)?,
                port.trusts(&request),
            )
            .await?,
        )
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
    read_body(payload)
        .await
        .map_err(|failure| Fault::bad("PARSE_ERROR", format!("body: {}", failure.detail)))
}

async fn evaluate_all(
    tracker: &Tracker,
    context: &Context<'_>,
    trusted: bool,
) -> Result<Flags, Refusal> {
    // They come in order, so the ETag does not depend on the store.
    let names = tracker.names().await?;
    let evaluations = join_all(names.iter().map(|name| async move {
        let experiment = tracker.experiment(name).await?;
        if !trusted && !experiment.definition.client_side {
            return Err(Refusal::UnknownExperiment);
        }
        evaluate(tracker, &experiment, context, Exposure::NotYet).await
    }))
    .await;
    let mut flags = Vec::new();
    for (name, evaluation) in names.iter().zip(evaluations) {
        match evaluation {
            Ok(evaluation) => flags.push(Flag::Evaluated(evaluation)),
            Err(Refusal::UnknownExperiment | Refusal::Imported) => {}
            // A provider keeps the values that it has if the whole request fails, but not if each flag does.
            Err(unavailable @ Refusal::Unavailable(_)) => return Err(unavailable),
            Err(refusal) if trusted => flags.push(Flag::Failed(Fault::from(refusal).of(name))),
            // A damaged definition cannot say that the public may know its name.
            Err(_) => {}
        }
    }
    Ok(Flags { flags })
}

async fn evaluate(
    tracker: &Tracker,
    experiment: &Experiment,
    context: &Context<'_>,
    exposure: Exposure,
) -> Result<Evaluation, Refusal> {
    let definition = &experiment.definition;
    let name = experiment.name();
    let holdout = match &definition.holdout {
        Some(holdout) => tracker.experiment(holdout).await.ok(),
        None => None,
    };
    let mut declared = definition.declared_attributes();
    if let Some(holdout) = &holdout {
        declared.extend(holdout.definition.declared_attributes());
    }
    let arrival = Arrival {
        attributes: context.attributes(declared, exposure),
        prefetch: exposure == Exposure::NotYet,
        ignored: tracker.policy().ignores_everyone,
        ..Arrival::default()
    };
    let request = Request {
        experiment: name.clone(),
        client: context.client.clone(),
        anonymous: context.anonymous.clone(),
        trusted: false,
        intent: Intent::Participate(arrival),
    };
    let answer = tracker
        .track(request)
        .await
        .map_err(|refusal| match refusal {
            // It was deleted meanwhile, and a request without alternatives cannot create it.
            Refusal::TooFewAlternatives => Refusal::UnknownExperiment,
            other => other,
        })?;
    Ok(Evaluation {
        key: name.clone(),
        value: answer.alternative.clone(),
        variant: answer.alternative,
        reason: reason(definition, tracker.policy().enabled),
        metadata: (exposure == Exposure::Record).then_some(Metadata {
            participating: answer.participating,
        }),
    })
}

fn reason(definition: &Definition, enabled: bool) -> &'static str {
    match definition.status {
        _ if !enabled => "DISABLED",
        _ if definition.winner.is_some() => "STATIC",
        Status::Running => "SPLIT",
        Status::Draft | Status::Paused | Status::Archived => "DISABLED",
    }
}

impl<'a> Context<'a> {
    fn parse(body: &'a [u8]) -> Result<Self, Fault> {
        #[derive(Deserialize)]
        #[serde(expecting = "an object with a context")]
        struct Body<'a> {
            #[serde(borrow)]
            context: Option<&'a RawValue>,
        }

        let body: Body = serde_json::from_slice(body).map_err(|error| {
            Fault::bad(
                if error.is_data() {
                    "INVALID_CONTEXT"
                } else {
                    "PARSE_ERROR"
                },
                error,
            )
        })?;
        let fields = match body
            .context
            .map(|context| json::object(context, MOST_CONTEXT_FIELDS))
        {
            None => Fields::new(),
            Some(Ok(fields)) => fields,
            Some(Err(Unread::Malformed(_))) => {
                return Err(Fault::bad(
                    "INVALID_CONTEXT",
                    "the context must be a JSON object",
                ));
            }
            Some(Err(Unread::TooMany)) => {
                let details = format!("the context must have at most {MOST_CONTEXT_FIELDS} fields");
                return Err(Fault::bad("INVALID_CONTEXT", details));
            }
        };
        let Some(key) = text(&fields, "targetingKey").map_err(Refusal::from)? else {
            return Err(Fault::bad(
                "TARGETING_KEY_MISSING",
                "the context needs a targetingKey: the client id",
            ));
        };
        let client = client_id("targetingKey", &key).map_err(Refusal::from)?;
        let anonymous = text(&fields, "anonymous_id")
            .and_then(|id| id.map(|id| client_id("anonymous_id", &id)).transpose())
            .map_err(Refusal::from)?;
        Ok(Self {
            anonymous: anonymous.filter(|anonymous| *anonymous != client),
            client,
            fields,
        })
    }

    /// A context often holds personal data, so only what the experiment or its holdout asks for is kept.
    fn attributes(
        &self,
        declared: BTreeSet<&AttributeName>,
        exposure: Exposure,
    ) -> Vec<(AttributeName, AttributeValue)> {
        let mut attributes = Vec::new();
        for name in declared {
            match self.attribute(name) {
                Ok(Some(value)) => attributes.push((name.clone(), value)),
                Ok(None) => {}
                Err(_) if exposure == Exposure::NotYet => {}
                // OpenFeature allows lists and long text, which are no reason to withhold the flag.
                Err(_) => METRICS.dropped_attributes("unusable", 1),
            }
        }
        attributes
    }

    fn attribute(&self, name: &str) -> Result<Option<AttributeValue>, Invalid> {
        text(&self.fields, name)?
            .map(|text| parse(name, &text))
            .transpose()
    }
}

/// As in a query, an empty value is no value.
fn text(fields: &Fields, name: &str) -> Result<Option<CompactString>, Invalid> {
    let Some(value) = fields.get(name) else {
        return Ok(None);
    };
    Ok(scalar(name, value)?.filter(|text| !text.is_empty()))
}

impl Fault {
    fn bad(error_code: &'static str, details: impl ToString) -> Self {
        Self {
            status: StatusCode::BAD_REQUEST,
            key: None,
            error_code,
            error_details: details.to_string(),
        }
    }

    fn of(self, key: &str) -> Self {
        Self {
            key: Some(key.into()),
            ..self
        }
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
            Refusal::Unavailable(_) | Refusal::Damaged => {
                (StatusCode::INTERNAL_SERVER_ERROR, "GENERAL")
            }
            _ => (StatusCode::BAD_REQUEST, "GENERAL"),
        };
        Self {
            status,
            ..Self::bad(code, refusal)
        }
    }
}
