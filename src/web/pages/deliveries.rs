//! An experiment's imported files: their versions, what became of their rows, and what activating
//! one would change.

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use actix_web::web::Bytes;
use askama::Template;

use super::confirm::Confirm;
use super::failure::PageResult;
use super::frame::{Frame, Named, show};
use super::head::{Head, Tab};
use super::view::View;
use crate::model::definition::Status;
use crate::model::name::{ChunkKey, ExperimentName, KpiName};
use crate::service::deliveries::listing::{DeliveryListing, VersionListing};
use crate::service::error::{Error, Result};
use crate::view::table::Table;
use crate::view::versions;
use crate::view::words::count;
use crate::web::access::{Allowed, Read, Write};
use crate::web::query::Query;

#[derive(Template)]
#[template(path = "experiment/deliveries.html")]
struct List {
    frame: Frame,
    head: Head,
    deliveries: DeliveryListing,
}

#[derive(Template)]
#[template(path = "experiment/version.html")]
struct Version {
    frame: Frame,
    head: Head,
    chunk: ChunkKey,
    version: VersionListing,
    /// What activating it would do, unless it is active.
    comparison: Option<Table>,
}

fn collection(kpi: &Option<KpiName>) -> String {
    kpi.as_ref()
        .map_or("Participants".into(), |kpi| format!("Conversions on {kpi}"))
}

fn days(version: &VersionListing) -> String {
    version
        .first_day
        .zip(version.last_day)
        .map_or("Undated".into(), |(first, last)| {
            format!("{first} to {last}")
        })
}

fn can_deliver(frame: &Frame, head: &Head) -> bool {
    frame.can_edit && head.experiment.definition.status != Status::Archived
}

/// The route's `{version}`, and the chunk that holds it.
async fn find<P>(
    allowed: &Allowed<P>,
    name: &ExperimentName,
    request: &HttpRequest,
) -> Result<(ChunkKey, VersionListing)> {
    let id = request.match_info().query("version");
    let found = allowed
        .deliveries()
        .list(name)
        .await?
        .chunks
        .into_iter()
        .find_map(|chunk| {
            Some((
                chunk.key,
                chunk
                    .versions
                    .into_iter()
                    .find(|version| version.id.to_string() == id)?,
            ))
        });
    found
        .ok_or_else(|| Error::NotFound("there is no such version; it may have been deleted".into()))
}

pub async fn list(
    frame: Frame,
    allowed: Allowed<Read>,
    Named(name): Named,
    view: View,
) -> PageResult {
    let head = Head::new(
        &frame,
        allowed.experiments().get(&name).await?,
        Tab::Deliveries,
        view,
    );
    show(
        StatusCode::OK,
        &List {
            frame,
            head,
            deliveries: allowed.deliveries().list(&name).await?,
        },
    )
}

pub async fn version(
    frame: Frame,
    allowed: Allowed<Read>,
    Named(name): Named,
    request: HttpRequest,
) -> PageResult {
    let head = Head::new(
        &frame,
        allowed.experiments().get(&name).await?,
        Tab::Deliveries,
        View::default(),
    );
    let (chunk, version) = find(&allowed, &name, &request).await?;
    let comparison = if version.active {
        None
    } else {
        Some(
            allowed
                .deliveries()
                .compare(&name, &chunk, version.id)
                .await?,
        )
    };
    let comparison =
        comparison.map(|comparison| versions::table(&head.experiment.definition, &comparison));
    show(
        StatusCode::OK,
        &Version {
            frame,
            head,
            chunk,
            version,
            comparison,
        },
    )
}

/// Makes the version count, or stop counting.
pub async fn activate(
    frame: Frame,
    allowed: Allowed<Write>,
    Named(name): Named,
    request: HttpRequest,
    body: Bytes,
) -> PageResult {
    let (chunk, version) = find(&allowed, &name, &request).await?;
    let active: bool = Query::new(&body).required("active")?;
    // A page from before another version was activated must not switch that one off.
    if active != version.active {
        allowed
            .deliveries()
            .activate(allowed.actor(), &name, &chunk, active.then_some(version.id))
            .await?;
    }
    let notice = if active {
        "The version counts now."
    } else {
        "The version no longer counts."
    };
    Ok(frame.done(frame.site.experiment(&name) + "deliveries", notice))
}

pub async fn ask(
    frame: Frame,
    allowed: Allowed<Write>,
    Named(name): Named,
    request: HttpRequest,
) -> PageResult {
    let (chunk, version) = find(&allowed, &name, &request).await?;
    let back = format!("{}deliveries/{}", frame.site.experiment(&name), version.id);
    let confirm = Confirm {
        frame,
        question: format!("Delete this version of “{chunk}”?"),
        consequence: "Its rows are removed, so you can no longer roll back to it.",
        verb: "Delete",
        action: format!("{back}/delete"),
        back,
    };
    show(StatusCode::OK, &confirm)
}

pub async fn delete(
    frame: Frame,
    allowed: Allowed<Write>,
    Named(name): Named,
    request: HttpRequest,
) -> PageResult {
    let (chunk, version) = find(&allowed, &name, &request).await?;
    allowed
        .deliveries()
        .delete(allowed.actor(), &name, &chunk, version.id)
        .await?;
    Ok(frame.done(
        frame.site.experiment(&name) + "deliveries",
        "The version was deleted.",
    ))
}
