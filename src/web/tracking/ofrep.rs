//! OpenFeature's remote evaluation protocol (OFREP) 0.3.0. An experiment is a string flag, whose value and
//! variant are the client's alternative.

use std::collections::BTreeSet;

use actix_web::http::StatusCode;
use actix_web::http::header::ContentType;
use actix_web::web::{Bytes, Data, Payload, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse};
use compact_str::CompactString;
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
use crate::model::time::Timestamp;
use crate::service::tracking::{Answer, Arrival, Intent, Policy, Refusal, Request, Tracker};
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
        Ok::<_, Fault>(evaluate(port.tracker_for(&request), &name, &context).await?)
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
    let anonymous = context.anonymous.as_ref();
    let survey = tracker.survey(&context.client, anonymous, trusted).await?;
    let policy = tracker.policy();
    let now = Timestamp::now();
    let mut flags = Vec::new();
    // They come in order, so the ETag does not depend on the store.
    for (name, experiment) in survey.experiments() {
        let evaluated = match experiment {
            Ok(experiment) if !trusted && !experiment.definition.client_side => continue,
            Ok(experiment) => {
                let holdout = experiment.definition.holdout.as_ref();
                let holdout = holdout.and_then(|name| survey.experiment(name));
                let request = context.request(experiment, holdout, policy, Exposure::NotYet);
                let answer = match survey.answer(&request, policy, now) {
                    Some(answer) => answer,
                    None => track(tracker, request).await,
                };
                answer.map(|answer| evaluation(experiment, answer, policy))
            }
            Err(refusal) => Err(refusal.clone()),
        };
        match evaluated {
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
    name: &ExperimentName,
    context: &Context<'_>,
) -> Result<Evaluation, Refusal> {
    let experiment = tracker.experiment(name).await?;
    let holdout = match &experiment.definition.holdout {
        Some(holdout) => tracker.experiment(holdout).await.ok(),
        None => None,
    };
    let policy = tracker.policy();
    let request = context.request(&experiment, holdout.as_deref(), policy, Exposure::Record);
    let answer = track(tracker, request).await?;
    Ok(Evaluation {
        metadata: Some(Metadata {
            participating: answer.participating,
        }),
        ..evaluation(&experiment, answer, policy)
    })
}

async fn track(tracker: &Tracker, request: Request) -> Result<Answer, Refusal> {
    match tracker.track(request).await {
        // It was deleted meanwhile, and a request without alternatives cannot create it.
        Err(Refusal::TooFewAlternatives) => Err(Refusal::UnknownExperiment),
        answer => answer,
    }
}

fn evaluation(experiment: &Experiment, answer: Answer, policy: &Policy) -> Evaluation {
    Evaluation {
        key: experiment.name().clone(),
        value: answer.alternative.clone(),
        variant: answer.alternative,
        reason: reason(&experiment.definition, policy.enabled),
        metadata: None,
    }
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
            None => Fields::default(),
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

    fn request(
        &self,
        experiment: &Experiment,
        holdout: Option<&Experiment>,
        policy: &Policy,
        exposure: Exposure,
    ) -> Request {
        let mut declared = experiment.definition.declared_attributes();
        if let Some(holdout) = holdout {
            declared.extend(holdout.definition.declared_attributes());
        }
        let arrival = Arrival {
            attributes: self.attributes(declared, exposure),
            prefetch: exposure == Exposure::NotYet,
            ignored: policy.ignores_everyone,
            ..Arrival::default()
        };
        Request {
            experiment: experiment.name().clone(),
            client: self.client.clone(),
            anonymous: self.anonymous.clone(),
            trusted: false,
            intent: Intent::Participate(arrival),
        }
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
