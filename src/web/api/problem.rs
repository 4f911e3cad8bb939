//! Errors as RFC 9457 problem documents.

use std::fmt;

use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::{StatusCode, header};
use actix_web::middleware::Next;
use actix_web::{HttpResponse, ResponseError};
use serde::Serialize;
use utoipa::ToSchema;

use crate::model::Invalid;
use crate::service::error::Error;
use crate::web::{RETRY_AFTER, status_of};

pub type Result<T> = std::result::Result<T, Problem>;

pub const MEDIA_TYPE: &str = "application/problem+json";

/// What went wrong, as RFC 9457 spells it.
#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    /// Always `about:blank`: `code` says what kind of problem it is.
    r#type: &'static str,
    title: &'static str,
    status: u16,
    /// A word for programs to match on, which keeps its meaning in later releases.
    code: &'static str,
    detail: String,
    /// The parameter or field at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    parameter: Option<String>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self {
            r#type: "about:blank",
            title,
            status: status.as_u16(),
            code: code_of(status),
            detail: detail.to_string(),
            parameter: None,
        }
    }
}

/// The code of a refusal that HTTP's own rules give, before any service is asked.
fn code_of(status: StatusCode) -> &'static str {
    match status {
        StatusCode::UNAUTHORIZED => "unauthorized",
        StatusCode::FORBIDDEN => "forbidden",
        StatusCode::NOT_FOUND => "unknown_route",
        StatusCode::METHOD_NOT_ALLOWED => "wrong_method",
        StatusCode::REQUEST_TIMEOUT => "too_slow",
        StatusCode::PAYLOAD_TOO_LARGE => "too_large",
        StatusCode::PRECONDITION_REQUIRED => "etag_required",
        StatusCode::TOO_MANY_REQUESTS => "throttled",
        StatusCode::SERVICE_UNAVAILABLE => "busy",
        other if other.is_client_error() => "invalid",
        _ => "internal",
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let problem = Self::new(status_of(&error), &error);
        Self {
            code: error.code(),
            parameter: if let Error::Invalid(invalid) = error {
                Some(invalid.parameter)
            } else {
                None
            },
            ..problem
        }
    }
}

impl From<Invalid> for Problem {
    fn from(invalid: Invalid) -> Self {
        Error::from(invalid).into()
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl ResponseError for Problem {
    fn status_code(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.status_code());
        if self.status_code() == StatusCode::SERVICE_UNAVAILABLE {
            response.insert_header(RETRY_AFTER);
        }
        response.content_type(MEDIA_TYPE).json(self)
    }
}

pub async fn unknown_route() -> Result<HttpResponse> {
    Err(Problem::new(
        StatusCode::NOT_FOUND,
        "the API has no such route; /api/v1/openapi.json lists those it has",
    ))
}

/// Rewrites the errors that the framework itself answers with.
pub async fn for_every_error(
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse> {
    let response = next.call(request).await?.map_into_boxed_body();
    let status = response.status();
    let headers = response.headers();
    if status.as_u16() < 400
        || headers
            .get(header::CONTENT_TYPE)
            .is_some_and(|kind| kind == MEDIA_TYPE)
    {
        return Ok(response);
    }
    let allowed = headers.get(header::ALLOW).cloned();
    let detail = match (
        response.response().error(),
        allowed.as_ref().and_then(|methods| methods.to_str().ok()),
    ) {
        (Some(error), _) => error.to_string(),
        (None, Some(methods)) => format!("this route takes only {methods}"),
        (None, None) => status.to_string(),
    };
    let mut problem = Problem::new(status, detail).error_response();
    if let Some(allowed) = allowed {
        problem.headers_mut().insert(header::ALLOW, allowed);
    }
    Ok(response.into_response(problem))
}
