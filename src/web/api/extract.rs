//! Parts of a request, refused as problem documents.

use std::future::{Ready, ready};

use actix_web::dev::Payload;
use actix_web::http::{StatusCode, header};
use actix_web::{FromRequest, HttpRequest, web};
use futures_util::future::LocalBoxFuture;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::problem::Problem;
use crate::model::Invalid;
use crate::model::name::ExperimentName;
use crate::service::experiments::listing::Filter;
use crate::web::query::{Query, experiment_in_path};

/// Room for the largest definition, with every character escaped.
const BODY_BYTES: usize = 1024 * 1024;

/// The `{name}` in a route.
pub struct Named(pub ExperimentName);

impl FromRequest for Named {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(experiment_in_path(request).map(Self).map_err(Problem::from))
    }
}

impl FromRequest for Query {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(Ok(Self::new(request.query_string().as_bytes())))
    }
}

impl TryFrom<&Query> for Filter {
    type Error = Invalid;

    fn try_from(query: &Query) -> Result<Self, Invalid> {
        Ok(Self {
            project: query.one("project")?,
            status: query.choice("status")?,
            owner: query.one("owner")?,
            tag: query.one("tag")?,
            text: query.one("q")?.unwrap_or_default(),
        })
    }
}

/// A JSON object, whatever the request's `Content-Type`: `curl -d` names another.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned> FromRequest for Body<T> {
    type Error = actix_web::Error;
    type Future = LocalBoxFuture<'static, actix_web::Result<Self>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let payload = web::Payload::from_request(request, payload).into_inner();
        Box::pin(async move {
            let too_large = |_| {
                Problem::new(
                    StatusCode::PAYLOAD_TOO_LARGE,
                    "a JSON body may be at most 1 MiB",
                )
            };
            let bytes = payload?
                .to_bytes_limited(BODY_BYTES)
                .await
                .map_err(too_large)??;
            // Windows editors start a UTF-8 file with a byte order mark.
            let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
            let object: Map<_, _> = serde_json::from_slice(json).map_err(|error| {
                Problem::new(
                    StatusCode::BAD_REQUEST,
                    format!("the body must be a JSON object: {error}"),
                )
            })?;
            Ok(Self(typed(object.into()).map_err(Problem::from)?))
        })
    }
}

/// The ETags in `If-Match`, without their quotes, which a shell eats unless they are escaped.
pub fn if_match(request: &HttpRequest) -> Vec<&str> {
    let headers = request.headers().get_all(header::IF_MATCH);
    headers
        .flat_map(|tags| tags.to_str().unwrap_or_default().split(','))
        .map(|tag| tag.trim().trim_matches('"'))
        .collect()
}

/// A refusal names the field, as a path such as `kpis.refund.direction`.
pub fn typed<T: DeserializeOwned>(json: Value) -> Result<T, Invalid> {
    serde_path_to_error::deserialize(json).map_err(|error| {
        let field = error
            .path()
            .iter()
            .next()
            .map_or("body".into(), |_| error.path().to_string());
        Invalid::new(field, error.inner())
    })
}
