//! Experiments: list, create, read, change, reset and delete, and their history.

use actix_web::http::{StatusCode, header};
use actix_web::web::{self, Data, Json, Path, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder};
use serde::Serialize;
use utoipa::openapi::Required;
use utoipa::openapi::path::{Parameter, ParameterBuilder, ParameterIn};
use utoipa::{IntoParams, ToSchema};

use super::PREFIX;
use super::document::{Document, Fields, quoted};
use super::extract::{Body, Named, if_match};
use super::openapi::query_parameter;
use super::problem::{Problem, Result};
use crate::model::definition::{Definition, Status, require};
use crate::model::edit::HistoryEntry;
use crate::model::experiment::Experiment;
use crate::model::id::ETag;
use crate::model::name::ExperimentName;
use crate::model::removal::Names;
use crate::service::PageSize;
use crate::service::error::Error;
use crate::service::experiments::Reshuffle;
use crate::web::Site;
use crate::web::access::{Allowed, Read, Write};
use crate::web::query::{Query, parse};

#[derive(utoipa::OpenApi)]
#[openapi(paths(
    list_experiments,
    create_experiment,
    read_experiment,
    change_experiment,
    delete_experiment,
    reset_experiment,
    remove_kpi,
    remove_attribute,
    read_history
))]
pub struct Doc;

pub fn routes(config: &mut ServiceConfig) {
    let one = web::resource("/experiments/{name}");
    config
        .service(
            web::resource("/experiments")
                .get(list_experiments)
                .post(create_experiment),
        )
        .service(
            one.get(read_experiment)
                .patch(change_experiment)
                .delete(delete_experiment),
        )
        .service(web::resource("/experiments/{name}/reset").post(reset_experiment))
        .service(web::resource("/experiments/{name}/kpis/{kpi}").delete(remove_kpi))
        .service(
            web::resource("/experiments/{name}/attributes/{attribute}").delete(remove_attribute),
        )
        .service(web::resource("/experiments/{name}/history").get(read_history));
}

#[derive(Serialize, ToSchema)]
struct ExperimentList {
    /// In order of name.
    experiments: Vec<Document>,
    /// Those whose definition cannot be read, whatever the filters.
    damaged: Vec<DamagedExperiment>,
    /// The `cursor` of the next page, or null on the last.
    next: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct DamagedExperiment {
    name: ExperimentName,
    detail: String,
}

#[derive(Serialize, ToSchema)]
struct History {
    /// Oldest first.
    history: Vec<HistoryEntry>,
}

/// List and search experiments
#[utoipa::path(
    get,
    path = "/experiments",
    params(
        ("project" = Option<String>, Query, nullable = false),
        ("status" = Option<Status>, Query, nullable = false),
        ("owner" = Option<String>, Query, nullable = false),
        ("tag" = Option<String>, Query, nullable = false),
        ("q" = Option<String>, Query, nullable = false, description = "Words that must each appear in some field."),
        ("cursor" = Option<String>, Query, nullable = false, description = "The `next` of the page before."),
        ("limit" = Option<u32>, Query, nullable = false, minimum = 1, maximum = 1000, description = "100 unless given."),
    ),
    responses((status = 200, description = "One page.", body = ExperimentList))
)]
async fn list_experiments(allowed: Allowed<Read>, query: Query) -> Result<Json<ExperimentList>> {
    let limit = PageSize::new(query.one("limit")?)?;
    // As hex, a cursor goes into a URL as it is.
    let name_in = |cursor| {
        String::from_utf8(hex::decode(cursor).ok()?)
            .ok()?
            .parse()
            .ok()
    };
    let after = query.text("cursor").map(name_in);
    require(
        after != Some(None),
        "cursor",
        "must be the `next` of an earlier answer",
    )?;
    let listing = allowed
        .experiments()
        .list(&(&query).try_into()?, after.flatten().as_ref(), limit)
        .await?;
    let damaged = |(name, error): (_, Error)| DamagedExperiment {
        name,
        detail: error.to_string(),
    };
    Ok(Json(ExperimentList {
        experiments: listing
            .experiments
            .into_iter()
            .map(Document::from)
            .collect(),
        damaged: listing.damaged.into_iter().map(damaged).collect(),
        next: listing.next.map(|name| hex::encode(&*name)),
    }))
}

/// Create an experiment
#[utoipa::path(
    post,
    path = "/experiments",
    request_body(content = ref("#/components/schemas/NewExperiment"), content_type = "application/json"),
    responses((
        status = 201,
        description = "Created. A name that is taken gets 409.",
        body = Document,
        headers(("ETag" = String), ("Location" = String))
    ))
)]
async fn create_experiment(
    allowed: Allowed<Write>,
    site: Data<Site>,
    Body(fields): Body<Fields>,
) -> Result<HttpResponse> {
    let definition = fields.into_definition(&site.timezone)?;
    create(&allowed, &site, definition).await
}

pub(super) async fn create(
    allowed: &Allowed<Write>,
    site: &Site,
    definition: Definition,
) -> Result<HttpResponse> {
    let created = allowed
        .experiments()
        .create(allowed.actor(), definition)
        .await?;
    let mut response = HttpResponse::Created();
    response.insert_header((
        header::LOCATION,
        format!(
            "{}{PREFIX}/experiments/{}",
            site.base,
            Site::escape(created.name())
        ),
    ));
    Ok(show(response, created))
}

/// Read an experiment's definition
#[utoipa::path(
    get,
    path = "/experiments/{name}",
    responses((status = 200, description = "Traffic never changes the ETag.", body = Document, headers(("ETag" = String))))
)]
async fn read_experiment(allowed: Allowed<Read>, Named(name): Named) -> Result<HttpResponse> {
    Ok(show(
        HttpResponse::Ok(),
        allowed.experiments().get(&name).await?,
    ))
}

/// Change an experiment
///
/// The body is a JSON merge patch. A change that would invalidate the results gets 409.
#[utoipa::path(
    patch,
    path = "/experiments/{name}",
    params(IfMatch),
    request_body(content(
        (ref("#/components/schemas/ExperimentPatch") = "application/merge-patch+json"),
        (ref("#/components/schemas/ExperimentPatch") = "application/json"),
    )),
    responses((status = 200, description = "Changed.", body = Document, headers(("ETag" = String))))
)]
async fn change_experiment(
    allowed: Allowed<Write>,
    request: HttpRequest,
    Named(name): Named,
    Body(fields): Body<Fields>,
) -> Result<HttpResponse> {
    let edited = allowed.experiments().edit(
        allowed.actor(),
        &name,
        IfMatch::check(&allowed, &name, &request).await?,
        |definition| {
            *definition = fields.patch(definition)?;
            Ok(())
        },
    );
    Ok(show(HttpResponse::Ok(), edited.await?))
}

/// Delete an experiment, with its data and history
#[utoipa::path(
    delete,
    path = "/experiments/{name}",
    params(IfMatch),
    responses((status = 204, description = "Deleted."))
)]
async fn delete_experiment(
    allowed: Allowed<Write>,
    request: HttpRequest,
    Named(name): Named,
) -> Result<HttpResponse> {
    allowed
        .experiments()
        .delete(
            allowed.actor(),
            &name,
            IfMatch::check(&allowed, &name, &request).await?,
        )
        .await?;
    Ok(HttpResponse::NoContent().finish())
}

/// Reset an experiment
///
/// Clears its data, deliveries, winner and stops, keeps its other settings, and sets it running unless it is a draft. The
/// history keeps its last report.
#[utoipa::path(
    post,
    path = "/experiments/{name}/reset",
    params(
        IfMatch,
        ("reshuffle" = Option<bool>, Query, nullable = false, description = "With false, each client gets the alternative that they had."),
    ),
    responses((status = 200, description = "Reset.", body = Document, headers(("ETag" = String))))
)]
async fn reset_experiment(
    allowed: Allowed<Write>,
    request: HttpRequest,
    Named(name): Named,
    query: Query,
) -> Result<HttpResponse> {
    let reshuffle = match query.one("reshuffle")? {
        Some(false) => Reshuffle::No,
        Some(true) | None => Reshuffle::Yes,
    };
    let etag = IfMatch::check(&allowed, &name, &request).await?;
    allowed
        .experiments()
        .reset(allowed.actor(), &name, etag, reshuffle)
        .await?;
    Ok(show(
        HttpResponse::Ok(),
        allowed.experiments().get(&name).await?,
    ))
}

/// Remove a KPI, with its conversions, covariates and settings
#[utoipa::path(
    delete,
    path = "/experiments/{name}/kpis/{kpi}",
    params(("kpi" = String, Path, description = "The unnamed KPI is `_default`.")),
    responses((status = 204, description = "Removed, and its name is free."))
)]
async fn remove_kpi(
    allowed: Allowed<Write>,
    request: HttpRequest,
    Named(name): Named,
    path: Path<(String, String)>,
) -> Result<HttpResponse> {
    let names = Names {
        kpis: [parse("kpi", &path.1)?].into(),
        ..Names::default()
    };
    allowed
        .experiments()
        .remove_names(
            allowed.actor(),
            &name,
            IfMatch::optional(&allowed, &name, &request).await?,
            &names,
        )
        .await?;
    Ok(HttpResponse::NoContent().finish())
}

/// Remove an attribute, with every participant's value
#[utoipa::path(
    delete,
    path = "/experiments/{name}/attributes/{attribute}",
    params(("attribute" = String, Path)),
    responses((status = 204, description = "Removed, and its name is free. One that `exclude` tests gets 409."))
)]
async fn remove_attribute(
    allowed: Allowed<Write>,
    request: HttpRequest,
    Named(name): Named,
    path: Path<(String, String)>,
) -> Result<HttpResponse> {
    let names = Names {
        attributes: [parse("attribute", &path.1)?].into(),
        ..Names::default()
    };
    allowed
        .experiments()
        .remove_names(
            allowed.actor(),
            &name,
            IfMatch::optional(&allowed, &name, &request).await?,
            &names,
        )
        .await?;
    Ok(HttpResponse::NoContent().finish())
}

/// Read every change to an experiment
#[utoipa::path(
    get,
    path = "/experiments/{name}/history",
    responses((status = 200, description = "Each change with its time, and its old and new values.", body = History))
)]
async fn read_history(allowed: Allowed<Read>, Named(name): Named) -> Result<Json<History>> {
    Ok(Json(History {
        history: allowed.experiments().history(&name).await?,
    }))
}

fn show(mut response: HttpResponseBuilder, experiment: Experiment) -> HttpResponse {
    response
        .insert_header((header::ETAG, quoted(experiment.etag)))
        .json(Document::from(experiment))
}

/// The header that every change needs.
struct IfMatch;

impl IfMatch {
    /// For a change that names what it removes, and so cannot undo someone else's unseen.
    async fn optional(
        allowed: &Allowed<Write>,
        name: &ExperimentName,
        request: &HttpRequest,
    ) -> Result<Option<ETag>> {
        if !request.headers().contains_key(header::IF_MATCH) {
            return Ok(None);
        }
        Self::check(allowed, name, request).await
    }

    /// Which of the caller's ETags the change must still find when it commits, or `None` for `*`.
    async fn check(
        allowed: &Allowed<Write>,
        name: &ExperimentName,
        request: &HttpRequest,
    ) -> Result<Option<ETag>> {
        let tags = if_match(request);
        if tags == ["*"] {
            return Ok(None);
        }
        let current = allowed.experiments().get(name).await?.etag;
        if tags.is_empty() {
            let detail =
                "send If-Match with the experiment's ETag, or with * to override any other change";
            return Err(Problem::new(StatusCode::PRECONDITION_REQUIRED, detail));
        }
        if tags.contains(&current.to_string().as_str()) {
            Ok(Some(current))
        } else {
            Err(Error::StaleEtag.into())
        }
    }
}

impl IntoParams for IfMatch {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        let help =
            "The ETag that you read, or `*` to override. A stale one gets 412, and none 428.";
        let header = ParameterBuilder::from(query_parameter::<String>("If-Match", help));
        vec![
            header
                .parameter_in(ParameterIn::Header)
                .required(Required::True)
                .example(Some("*".into()))
                .build(),
        ]
    }
}
