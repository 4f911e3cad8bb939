//! The tracking port's answers, in Sixpack's shapes.

use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderValue};
use actix_web::{HttpRequest, HttpResponse};
use serde::Serialize;

use crate::model::Invalid;
use crate::model::name::{AlternativeName, ClientId, ExperimentName, KpiName};
use crate::service::tracking::Refusal;
use crate::web::RETRY_AFTER;
use crate::web::limits::Excess;
use crate::web::query::Query;

const CALLBACK_BYTES: usize = 128;

#[derive(Debug, Serialize)]
#[serde(tag = "status", rename = "ok")]
pub struct Success<T> {
    #[serde(flatten)]
    pub body: T,
}

/// What became of one event.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Tracked {
    Participation {
        alternative: Named<AlternativeName>,
        experiment: Named<ExperimentName>,
        client_id: ClientId,
        participating: bool,
    },
    Conversion {
        alternative: Named<AlternativeName>,
        experiment: Named<ExperimentName>,
        conversion: Echo,
        client_id: ClientId,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        repeated: bool,
    },
    /// It is in the event log.
    Logged {},
    Ignored {
        excluded: &'static str,
    },
}

#[derive(Debug, Serialize)]
pub struct Named<T> {
    pub name: T,
}

#[derive(Debug, Serialize)]
pub struct Echo {
    pub kpi: Option<KpiName>,
    pub value: Option<f64>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "status", rename = "failed")]
pub struct Failure {
    #[serde(skip)]
    pub code: StatusCode,
    /// Sixpack's words, which clients match on.
    pub message: String,
    pub parameter: Option<String>,
    pub detail: String,
}

impl Failure {
    pub fn new(
        code: StatusCode,
        message: &str,
        parameter: Option<&str>,
        detail: impl ToString,
    ) -> Self {
        Self {
            code,
            message: message.into(),
            parameter: parameter.map(Into::into),
            detail: detail.to_string(),
        }
    }

    pub fn missing(parameter: &str) -> Self {
        Self::new(
            StatusCode::BAD_REQUEST,
            "missing arguments",
            Some(parameter),
            "is required",
        )
    }
}

impl From<Invalid> for Failure {
    fn from(Invalid { parameter, detail }: Invalid) -> Self {
        let message = match parameter.as_str() {
            "experiment" => "invalid experiment name".into(),
            "alternatives" => "invalid alternative name".into(),
            "kpi" => "invalid kpi name".into(),
            "traffic_fraction" => "invalid traffic fraction range".into(),
            other => format!("invalid {other}"),
        };
        Self {
            code: StatusCode::BAD_REQUEST,
            message,
            parameter: Some(parameter),
            detail,
        }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let bad = |message, parameter| {
            Self::new(StatusCode::BAD_REQUEST, message, Some(parameter), &refusal)
        };
        match &refusal {
            Refusal::Invalid(invalid) => invalid.clone().into(),
            Refusal::UnknownExperiment => bad("experiment does not exist", "experiment"),
            Refusal::TooFewAlternatives => bad(
                "experiments require at least two alternatives",
                "alternatives",
            ),
            Refusal::OtherAlternatives(_) => bad(
                "experiment alternatives have changed. please delete in the admin",
                "alternatives",
            ),
            Refusal::Archived => bad(
                "this experiment is archived and can no longer be updated",
                "experiment",
            ),
            Refusal::Imported => bad(
                "this experiment is imported and can not be tracked",
                "experiment",
            ),
            Refusal::NotParticipating => bad("this client was not participating", "client_id"),
            Refusal::Untrusted(parameter) => Self::new(
                StatusCode::FORBIDDEN,
                "forbidden",
                Some(parameter),
                &refusal,
            ),
            Refusal::TooManyUnclaimed => Self::new(
                StatusCode::FORBIDDEN,
                "forbidden",
                Some("experiment"),
                &refusal,
            ),
            Refusal::Unavailable(_) | Refusal::Damaged => Self::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "the store is not available",
                None,
                &refusal,
            ),
        }
    }
}

/// As JSON, or as JSONP if the query names a callback. No cache may keep it, or events would go uncounted.
pub fn respond(query: &Query, result: Result<impl Serialize, Failure>) -> HttpResponse {
    let callback = query.text("callback").filter(|name| is_callback(name));
    let mut body = Vec::with_capacity(256);
    body.extend(
        callback
            .into_iter()
            .flat_map(|name| name.bytes().chain(*b"(")),
    );
    let code = result
        .as_ref()
        .err()
        .map_or(StatusCode::OK, |failure| failure.code);
    let written = match result {
        Ok(success) => serde_json::to_writer(&mut body, &Success { body: success }),
        Err(failure) => serde_json::to_writer(&mut body, &failure),
    };
    written.expect("an answer is an object with text keys");
    body.extend(callback.map(|_| b')'));

    // A browser runs a script only if its status is 200.
    let mut response = HttpResponse::build(if callback.is_some() {
        StatusCode::OK
    } else {
        code
    });
    let content_type = if callback.is_some() {
        "application/javascript; charset=utf-8"
    } else {
        "application/json"
    };
    response.insert_header((header::CONTENT_TYPE, HeaderValue::from_static(content_type)));
    response.insert_header((header::CACHE_CONTROL, HeaderValue::from_static("no-store")));
    if code == StatusCode::SERVICE_UNAVAILABLE {
        response.insert_header(RETRY_AFTER);
    }
    response.body(body)
}

fn is_callback(name: &str) -> bool {
    name.len() <= CALLBACK_BYTES
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte))
}

pub async fn not_found(request: HttpRequest) -> HttpResponse {
    let failure = Failure::new(
        StatusCode::NOT_FOUND,
        "not found",
        None,
        "the tracking port has no such route",
    );
    respond(
        &Query::new(request.query_string().as_bytes()),
        Err::<(), _>(failure),
    )
}

pub fn refuse_excess(excess: Excess) -> HttpResponse {
    let failure = match excess {
        Excess::Parameters(invalid) => invalid.into(),
        Excess::Bodies | Excess::Connections => {
            Failure::new(excess.status(), "the server is busy", None, excess)
        }
    };
    respond(&Query::default(), Err::<(), _>(failure))
}
