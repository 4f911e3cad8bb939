//! The KPI library: list, read, save and delete.

use actix_web::http::{StatusCode, header};
use actix_web::web::{self, Json, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::extract::{Body, if_match, typed};
use super::kpi::KpiBody;
use super::openapi::entries;
use super::problem::{Problem, Result};
use crate::model::Invalid;
use crate::model::id::DocumentVersion;
use crate::model::library::LibraryKpi;
use crate::model::name::KpiName;
use crate::service::error::Error;
use crate::service::library::LibraryEntry;
use crate::web::access::{Allowed, Read, Write};
use crate::web::query::parse;

#[derive(utoipa::OpenApi)]
#[openapi(
    paths(list_kpis, read_kpi, save_kpi, delete_kpi),
    components(schemas(Notes))
)]
pub struct Doc;

pub fn routes(config: &mut ServiceConfig) {
    let one = web::resource("/kpis/{kpi}");
    config
        .service(web::resource("/kpis").get(list_kpis))
        .service(one.get(read_kpi).put(save_kpi).delete(delete_kpi));
}

#[derive(Serialize, ToSchema)]
struct KpiList {
    /// In order of name.
    kpis: Vec<Shown>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = LibraryKpi)]
struct Shown {
    name: KpiName,
    #[serde(flatten)]
    settings: KpiBody,
    #[serde(flatten)]
    notes: Notes,
    etag: String,
}

/// What the library keeps beside a KPI's settings.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[schema(as = LibraryNotes)]
struct Notes {
    description: String,
    /// Every new experiment gets a copy.
    default: bool,
}

/// Derives the schemas of a library's KPI from that of a KPI's settings, so that they cannot drift.
pub fn describe(schemas: &mut Map<String, Value>) {
    let mut new = schemas["KpiSettings"].clone();
    let mut notes = schemas.remove("LibraryNotes").unwrap_or_default();
    for (field, schema) in entries(&mut notes["properties"]) {
        new["properties"][field] = schema.take();
    }
    for field in ["name", "etag"] {
        new["properties"][field] = json!({ "type": "string", "readOnly": true });
    }
    let mut shown = new.clone();
    shown["required"] = json!(["name", "etag"]);
    shown["additionalProperties"] = true.into();
    schemas.insert("NewLibraryKpi".into(), new);
    schemas.insert("LibraryKpi".into(), shown);
}

impl From<LibraryEntry> for Shown {
    fn from(LibraryEntry { name, version, kpi }: LibraryEntry) -> Self {
        Self {
            name,
            settings: kpi.settings.into(),
            notes: Notes {
                description: kpi.description,
                default: kpi.default,
            },
            etag: format!("\"{version}\""),
        }
    }
}

/// A body may hold `name` and `etag`, so that a KPI can be sent back as it came. They change nothing.
fn read(mut fields: Map<String, Value>) -> std::result::Result<LibraryKpi, Invalid> {
    let notes: Notes = typed(fields.clone().into())?;
    for field in ["name", "etag", "description", "default"] {
        fields.remove(field);
    }
    Ok(LibraryKpi {
        settings: typed::<KpiBody>(fields.into())?.into(),
        description: notes.description,
        default: notes.default,
    })
}

fn name_in(request: &HttpRequest) -> Result<KpiName> {
    let name = percent_decode_str(request.match_info().query("kpi")).decode_utf8_lossy();
    Ok(parse("kpi", &name)?)
}

/// The version of a stored KPI that the caller may change.
fn matched(request: &HttpRequest, current: DocumentVersion) -> Result<DocumentVersion> {
    let tags = if_match(request);
    if tags.is_empty() {
        let detail = "send If-Match with the KPI's ETag, or with * to override any other change";
        return Err(Problem::new(StatusCode::PRECONDITION_REQUIRED, detail));
    }
    if tags == ["*"] || tags.contains(&current.to_string().as_str()) {
        Ok(current)
    } else {
        Err(Error::StaleEtag.into())
    }
}

fn show(mut response: HttpResponseBuilder, entry: LibraryEntry) -> HttpResponse {
    let shown = Shown::from(entry);
    response
        .insert_header((header::ETAG, shown.etag.clone()))
        .json(shown)
}

/// List the library's KPIs
#[utoipa::path(get, path = "/kpis", responses((status = 200, description = "All of them.", body = KpiList)))]
async fn list_kpis(allowed: Allowed<Read>) -> Result<Json<KpiList>> {
    let entries = allowed.library().list().await?;
    Ok(Json(KpiList {
        kpis: entries.into_iter().map(Shown::from).collect(),
    }))
}

/// Read one of the library's KPIs
#[utoipa::path(
    get,
    path = "/kpis/{kpi}",
    params(("kpi" = KpiName, Path)),
    responses((status = 200, description = "The KPI.", body = Shown, headers(("ETag" = String))))
)]
async fn read_kpi(allowed: Allowed<Read>, request: HttpRequest) -> Result<HttpResponse> {
    let entry = allowed.library().get(&name_in(&request)?).await?;
    Ok(show(HttpResponse::Ok(), entry))
}

/// Add a KPI to the library, or replace one
///
/// Experiments keep the copies that they have.
#[utoipa::path(
    put,
    path = "/kpis/{kpi}",
    params(
        ("kpi" = KpiName, Path),
        ("If-Match" = Option<String>, Header, nullable = false, example = "*", description = "Needed to replace one: its ETag, or `*`."),
    ),
    request_body(content = ref("#/components/schemas/NewLibraryKpi"), content_type = "application/json"),
    responses(
        (status = 200, description = "Replaced.", body = Shown, headers(("ETag" = String))),
        (status = 201, description = "Added.", body = Shown, headers(("ETag" = String))),
    )
)]
async fn save_kpi(
    allowed: Allowed<Write>,
    request: HttpRequest,
    Body(fields): Body<Map<String, Value>>,
) -> Result<HttpResponse> {
    let name = name_in(&request)?;
    let kpi = read(fields)?;
    let library = allowed.library();
    let (replaces, response) = match library.find(&name).await? {
        Some(current) => (
            Some(matched(&request, current.version)?),
            HttpResponse::Ok(),
        ),
        // The one that the caller read has been deleted since.
        None if if_match(&request).iter().any(|&tag| tag != "*") => {
            return Err(Error::StaleEtag.into());
        }
        None => (None, HttpResponse::Created()),
    };
    let saved = library.put(allowed.actor(), &name, kpi, replaces).await?;
    Ok(show(response, saved))
}

/// Delete a KPI from the library
///
/// Experiments keep the copies that they have.
#[utoipa::path(
    delete,
    path = "/kpis/{kpi}",
    params(
        ("kpi" = KpiName, Path),
        ("If-Match" = String, Header, example = "*", description = "Its ETag, or `*`."),
    ),
    responses((status = 204, description = "Deleted."))
)]
async fn delete_kpi(allowed: Allowed<Write>, request: HttpRequest) -> Result<HttpResponse> {
    let name = name_in(&request)?;
    let library = allowed.library();
    let version = matched(&request, library.get(&name).await?.version)?;
    library.delete(allowed.actor(), &name, version).await?;
    Ok(HttpResponse::NoContent().finish())
}
