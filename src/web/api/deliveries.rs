//! Deliveries, and the export of events.

use std::fmt::Display;
use std::str::FromStr;

use actix_multipart::Multipart;
use actix_web::http::header;
use actix_web::web::{self, Bytes, Data, Json, Payload, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse};
use futures_util::TryStreamExt;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use utoipa::ToSchema;

use super::attachment;
use super::extract::{Body, Named};
use super::problem::{Problem, Result};
use super::report::SliceParameters;
use crate::analysis::versions::VersionComparison;
use crate::ingest::Columns;
use crate::model::Invalid;
use crate::model::id::DeliveryVersion;
use crate::model::name::ExperimentName;
use crate::service::audit::AuditAction;
use crate::service::deliveries::listing::DeliveryListing;
use crate::service::deliveries::upload::{Upload, check_size};
use crate::service::deliveries::{Import, Imported};
use crate::service::error::Error;
use crate::web::access::{Allowed, Export, Read, Write};
use crate::web::query::Query;
use crate::web::{Site, multipart};

#[derive(utoipa::OpenApi)]
#[openapi(paths(
    list_deliveries,
    upload_delivery,
    activate_version,
    delete_version,
    compare_version,
    export_events
))]
pub struct Doc;

pub fn routes(config: &mut ServiceConfig) {
    let resource = |rest| web::resource(format!("/experiments/{{name}}/{rest}"));
    config
        .service(
            resource("deliveries")
                .get(list_deliveries)
                .post(upload_delivery),
        )
        .service(resource("deliveries/{chunk}/active").put(activate_version))
        .service(resource("deliveries/{chunk}/versions/{version}").delete(delete_version))
        .service(resource("deliveries/{chunk}/versions/{version}/comparison").get(compare_version))
        .service(resource("events.csv").get(export_events));
}

impl Query {
    /// An upload's parameters. An unknown one is refused, as it may be a misspelled column option.
    pub fn import(&self, experiment: ExperimentName) -> std::result::Result<Import, Invalid> {
        const OWN: [&str; 6] = [
            "chunk",
            "stage",
            "check",
            "timezone",
            "stopping",
            "file_name",
        ];
        let columns = self
            .0
            .iter()
            .filter(|(name, value)| !value.is_empty() && !OWN.contains(&name.as_str()));
        let columns = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(columns)
            .finish();
        let mut columns: Columns =
            serde_html_form::from_str(&columns).map_err(|error| Invalid::new("columns", error))?;
        let place = |wanted: &str| {
            let mut given = self.0.iter();
            given.position(|(name, value)| name == wanted && !value.is_empty())
        };
        if place("ratio") < place("kpi") {
            columns.lead_with_ratio();
        }
        Ok(Import {
            experiment,
            chunk: self.required("chunk")?,
            stage: self.one("stage")?.unwrap_or(false),
            columns,
            timezone: self.one("timezone")?,
            stopping: self.choice("stopping")?,
        })
    }
}

/// A route's `{chunk}` or `{version}`.
fn in_path<T: FromStr<Err: Display>>(request: &HttpRequest, part: &str) -> Result<T> {
    let text = percent_decode_str(request.match_info().query(part)).decode_utf8_lossy();
    Ok(text
        .parse()
        .map_err(|_| Error::NotFound(format!("there is no {part} {text}")))?)
}

/// List the deliveries, by chunk and by collection
#[utoipa::path(
    get, path = "/experiments/{name}/deliveries",
    responses((status = 200, description = "The deliveries", body = DeliveryListing))
)]
async fn list_deliveries(
    allowed: Allowed<Read>,
    Named(name): Named,
) -> Result<Json<DeliveryListing>> {
    Ok(Json(allowed.deliveries().list(&name).await?))
}

/// Import files as a new version of a chunk
///
/// All of their data becomes visible at once, or none of it. A file with an `alternative` column
/// creates the experiment if it does not exist.
#[utoipa::path(
    post, path = "/experiments/{name}/deliveries",
    params(
        ("chunk" = String, Query, description = "Such as `2026-01`. The same key replaces; a new one extends"),
        ("stage" = Option<bool>, Query, description = "Keep the version without activating it"),
        ("check" = Option<bool>, Query, description = "Only check these parameters, without a file"),
        ("timezone" = Option<String>, Query, description = "The zone of a new experiment"),
        ("stopping" = Option<String>, Query, description = "Of a new experiment: `fixed` if the test is finished, else `sequential`"),
        ("file_name" = Option<String>, Query, description = "The name of a file that is the whole body"),
        Columns,
    ),
    request_body(
        description = "CSV, TSV or JSON, plain or gzipped; a workbook; or Parquet. Several files are sent as \
            `multipart/form-data`, each as a part called `file`",
        content((String = "text/csv"), (String = "application/octet-stream"))
    ),
    responses(
        (status = 201, description = "The version, and what became of its rows", body = Imported),
        (status = 204, description = "With `check`: the parameters are acceptable"),
        (status = 409, description = "The experiment is archived, or takes no participations", body = Problem,
            content_type = "application/problem+json"),
    )
)]
async fn upload_delivery(
    allowed: Allowed<Write>,
    site: Data<Site>,
    Named(name): Named,
    query: Query,
    request: HttpRequest,
    body: Payload,
) -> Result<HttpResponse> {
    let import = query.import(name)?;
    allowed.deliveries().check(&import).await?;
    if query.one("check")?.unwrap_or(false) {
        return Ok(HttpResponse::NoContent().finish());
    }
    let given = |name| {
        request
            .headers()
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    };
    check_size(given(header::CONTENT_LENGTH).parse().unwrap_or(0))?;
    let mut upload = Upload::default();
    if given(header::CONTENT_TYPE).starts_with("multipart/") {
        let mut fields = Query::default();
        upload = multipart::receive(Multipart::new(request.headers(), body), &mut fields).await?;
        if let Some((name, _)) = fields.0.first() {
            let detail =
                format!("call each file's part `file`, not {name:?}, and put options in the query");
            return Err(Invalid::new("file", detail).into());
        }
    } else {
        let name = query.text("file_name").unwrap_or_default();
        upload.receive(name, body).await?;
    }
    Ok(HttpResponse::Created().json(
        allowed
            .deliveries()
            .import(allowed.actor(), import, upload, &site.timezone)
            .await?,
    ))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Activation {
    /// A version's id, or null for the chunk not to count at all.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(value_type = Option<String>, required)]
    version: Option<DeliveryVersion>,
}

/// Activate a version, or roll back to one
#[utoipa::path(
    put, path = "/experiments/{name}/deliveries/{chunk}/active",
    params(("chunk" = String, Path)),
    request_body = Activation,
    responses((status = 200, description = "The deliveries afterwards", body = DeliveryListing))
)]
async fn activate_version(
    allowed: Allowed<Write>,
    Named(name): Named,
    request: HttpRequest,
    Body(Activation { version }): Body<Activation>,
) -> Result<Json<DeliveryListing>> {
    allowed
        .deliveries()
        .activate(
            allowed.actor(),
            &name,
            &in_path(&request, "chunk")?,
            version,
        )
        .await?;
    Ok(Json(allowed.deliveries().list(&name).await?))
}

/// Delete a version that is not active
#[utoipa::path(
    delete, path = "/experiments/{name}/deliveries/{chunk}/versions/{version}",
    params(("chunk" = String, Path), ("version" = String, Path)),
    responses(
        (status = 204, description = "Deleted"),
        (status = 409, description = "The version is active", body = Problem, content_type = "application/problem+json"),
    )
)]
async fn delete_version(
    allowed: Allowed<Write>,
    Named(name): Named,
    request: HttpRequest,
) -> Result<HttpResponse> {
    allowed
        .deliveries()
        .delete(
            allowed.actor(),
            &name,
            &in_path(&request, "chunk")?,
            in_path(&request, "version")?,
        )
        .await?;
    Ok(HttpResponse::NoContent().finish())
}

/// See how the results would change if a version were active
#[utoipa::path(
    get, path = "/experiments/{name}/deliveries/{chunk}/versions/{version}/comparison",
    params(("chunk" = String, Path), ("version" = String, Path)),
    responses((status = 200, description = "The results before and after", body = VersionComparison))
)]
async fn compare_version(
    allowed: Allowed<Read>,
    Named(name): Named,
    request: HttpRequest,
) -> Result<Json<VersionComparison>> {
    Ok(Json(
        allowed
            .deliveries()
            .compare(
                &name,
                &in_path(&request, "chunk")?,
                in_path(&request, "version")?,
            )
            .await?,
    ))
}

/// Export the events as a CSV log
///
/// The columns are `client`, `alternative`, `time`, `event`, `value`, each `attr.NAME` and each
/// `pre.KPI`. An exposure's event is `_exposure`.
#[utoipa::path(
    get, path = "/experiments/{name}/events.csv",
    params(SliceParameters),
    responses((status = 200, description = "One row an event", body = String, content_type = "text/csv"))
)]
async fn export_events(
    allowed: Allowed<Export>,
    Named(name): Named,
    query: Query,
) -> Result<HttpResponse> {
    let pieces = allowed.people().export(&name, &query.slice()?).await?;
    allowed
        .record(AuditAction::Exported, Some(&name), "events")
        .await;
    Ok(HttpResponse::Ok()
        .content_type("text/csv; charset=utf-8")
        .insert_header(attachment(&format!("{name}-events.csv")))
        .streaming(pieces.map_ok(Bytes::from)))
}
