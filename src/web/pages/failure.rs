//! What went wrong, as a page.

use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::StatusCode;
use actix_web::middleware::Next;
use actix_web::{HttpMessage, HttpRequest, HttpResponse, ResponseError};
use askama::Template;

use super::filters;
use super::frame::{Frame, html};
use super::once::{Posted, TOKEN};
use super::settings::refusals::{in_words, with_labels};
use crate::model::Invalid;
use crate::service::error::Error;
use crate::view::advice::capitalized;
use crate::web::query::Query;
use crate::web::status_of;

pub type PageResult = Result<HttpResponse, Failure>;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub status: StatusCode,
    /// A sentence.
    pub message: String,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let message = match &error {
            Error::Invalid(invalid) => in_words(invalid),
            Error::Refused(reason) => with_labels(reason),
            error => error.to_string(),
        };
        Self {
            status: status_of(&error),
            message: sentence(&message),
        }
    }
}

impl From<Invalid> for Failure {
    fn from(invalid: Invalid) -> Self {
        Error::from(invalid).into()
    }
}

impl From<askama::Error> for Failure {
    fn from(error: askama::Error) -> Self {
        Self {
            status: StatusCode::INTERNAL_SERVER_ERROR,
            message: error.to_string(),
        }
    }
}

impl ResponseError for Failure {
    fn status_code(&self) -> StatusCode {
        self.status
    }
}

#[derive(Template)]
#[template(path = "error.html")]
struct Page<'a> {
    frame: Frame,
    title: &'static str,
    message: &'a str,
    /// The same page without the query that it refused.
    retry: Option<&'a str>,
    /// A form that failed for no fault of its own, and where to send it again.
    unsent: Option<(String, Query)>,
}

fn sentence(message: &str) -> String {
    capitalized(message.trim_end_matches('.')) + "."
}

/// Says why a request was turned away.
pub fn refusal_page(request: &HttpRequest, status: StatusCode, message: &str) -> HttpResponse {
    let title = match status {
        StatusCode::NOT_FOUND => "Not found",
        StatusCode::FORBIDDEN => "Not allowed",
        StatusCode::SERVICE_UNAVAILABLE => "Try again in a moment",
        status if status.is_client_error() => "That cannot be done",
        _ => "Something went wrong",
    };
    let is_query = status == StatusCode::BAD_REQUEST && request.method().is_safe();
    let frame = Frame::of(request);
    let message = &sentence(message);
    let posted = request.extensions().get::<Posted>().cloned();
    let unsent = posted
        .filter(|_| status.is_server_error())
        .map(|Posted(mut fields)| {
            fields.0.retain(|(name, _)| name != TOKEN);
            (request.uri().to_string(), fields)
        });
    html(
        status,
        Page {
            frame,
            title,
            message,
            retry: is_query.then(|| request.path()),
            unsent,
        }
        .to_string(),
    )
}

/// Gives every error a page, whether a handler or an extractor raised it.
pub async fn explain(
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse> {
    let response = next.call(request).await?;
    let Some(error) = response.response().error() else {
        return Ok(response.map_into_boxed_body());
    };
    let (request, status, message) = (response.request(), response.status(), error.to_string());
    let mut page = None;
    if status == StatusCode::BAD_REQUEST && request.method().is_safe() {
        page = filters::refused(request, &message).await;
    }
    let page = page.unwrap_or_else(|| refusal_page(request, status, &message));
    Ok(response.into_response(page))
}
