//! Parts of a request, refused as problem documents.

use std::future::{Ready, ready};

use actix_web::dev::Payload;
use actix_web::{FromRequest, HttpRequest};

use super::problem::Problem;
use crate::model::name::ExperimentName;
use crate::web::query::{Query, experiment_in_path};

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
