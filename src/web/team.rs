//! What the API and the pages both read from a request about keys or the audit log.

use actix_web::HttpRequest;
use percent_encoding::percent_decode_str;

use super::query::Query;
use crate::model::name::{DocumentName, KeyName};
use crate::model::{Invalid, require};
use crate::service::audit::{AuditFilter, is_cursor};
use crate::service::error::Error;

/// A route's `{key_name}`.
pub fn key_in_path(request: &HttpRequest) -> Result<KeyName, Error> {
    let name = percent_decode_str(request.match_info().query("key_name")).decode_utf8_lossy();
    name.parse()
        .map_err(|error| Error::NotFound(format!("there is no such key: a name {error}")))
}

/// `experiment`, `actor` and `cursor`.
pub fn audit_query(query: &Query) -> Result<(AuditFilter, Option<DocumentName>), Invalid> {
    require(
        query.text("cursor").is_none_or(is_cursor),
        "cursor",
        "must be the `next` of an earlier answer",
    )?;
    let filter = AuditFilter {
        experiment: query.one("experiment")?,
        actor: query.one("actor")?,
    };
    Ok((filter, query.one("cursor")?))
}
