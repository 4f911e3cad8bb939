//! The two HTTP ports. Handlers only translate: extract, call, answer.

pub mod access;
mod api;
pub mod dashboard;
mod limits;
mod multipart;
pub mod outgoing;
mod pages;
pub mod query;
mod site;
mod status;
mod team;
pub mod tracking;
pub mod webhook;

use actix_web::http::StatusCode;
use actix_web::web::ServiceConfig;

pub use self::limits::ConnectionCaps;
pub use self::site::{BasePath, Site};
use crate::metrics::METRICS;
use crate::service::error::Error;
use crate::store::StoreError;

/// Adds the routes of an adapter, which depends on this module and not the other way round.
pub type Routes = fn(&mut ServiceConfig);

/// What a 503 tells the caller to wait, in seconds.
pub const RETRY_AFTER: (&str, &str) = ("retry-after", "1");

/// The status of an error on the dashboard port, in any format. It logs what the caller cannot act on.
pub fn status_of(error: &Error) -> StatusCode {
    if let Error::Store(error) = error {
        METRICS.store_failed("answer", &error);
    }
    match error {
        Error::Invalid(_) => StatusCode::BAD_REQUEST,
        Error::UnknownExperiment(_) | Error::NotFound(_) => StatusCode::NOT_FOUND,
        Error::Refused(_) | Error::NameTaken(_) | Error::KeyNameTaken(_) => StatusCode::CONFLICT,
        Error::StaleEtag => StatusCode::PRECONDITION_FAILED,
        Error::Busy | Error::Moved | Error::Store(StoreError::Unavailable(_)) => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        Error::Store(_) => StatusCode::INTERNAL_SERVER_ERROR,
    }
}
