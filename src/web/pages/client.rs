//! Looking up one client, correcting their attributes, excluding them from reports and erasing them.

use actix_web::http::StatusCode;
use actix_web::web::Bytes;
use askama::Template;

use super::confirm::Confirm;
use super::failure::PageResult;
use super::fields::parse;
use super::frame::{Frame, redirect, show, with_query};
use crate::model::name::{AttributeName, ClientId};
use crate::service::audit::AuditAction;
use crate::service::people::client::{ClientRecord, ClientStanding, Enrolment};
use crate::service::people::correction::Corrections;
use crate::view::number::Unit;
use crate::web::access::{Allowed, Export, Write};
use crate::web::query::{self, Query};

#[derive(Template)]
#[template(path = "client.html")]
struct Client {
    frame: Frame,
    /// `None` until an id is given.
    record: Option<ClientRecord>,
    /// Of each of the record's experiments, since the client may lack one that they should have.
    attributes: Vec<Vec<AttributeName>>,
}

impl Client {
    /// Whether to offer one button for all of the client's experiments.
    fn counts_in_several(&self) -> bool {
        let enrolments = self.record.iter().flat_map(|record| &record.experiments);
        enrolments.filter(|enrolment| !enrolment.excluded).count() > 1
    }

    fn url(&self, below: &str) -> String {
        url(
            &self.frame,
            below,
            self.record.as_ref().map_or("", |record| &record.client_id),
        )
    }
}

fn url(frame: &Frame, below: &str, id: &str) -> String {
    with_query(&format!("{}/client{below}", frame.site.base), [("id", id)])
}

fn value<'a>(enrolment: &'a Enrolment, attribute: &AttributeName) -> &'a str {
    enrolment
        .attributes
        .get(attribute)
        .map_or("", |value| value)
}

/// RFC 3339 in UTC, for reading.
fn time(written: &str) -> String {
    written.replace('T', " ").replace('Z', " UTC")
}

pub async fn page(frame: Frame, allowed: Allowed<Export>, query: Query) -> PageResult {
    let record = match query.one("id")? {
        Some(id) => Some(allowed.people().client(&id).await?),
        None => None,
    };
    if record.is_some() {
        allowed.record(AuditAction::ClientLookedUp, None, "").await;
    }
    let mut attributes = Vec::new();
    for enrolment in record.iter().flat_map(|record| &record.experiments) {
        let experiment = allowed.experiments().get(&enrolment.experiment).await?;
        attributes.push(experiment.observed.attributes.iter().cloned().collect());
    }
    show(
        StatusCode::OK,
        &Client {
            frame,
            record,
            attributes,
        },
    )
}

pub async fn correct(
    frame: Frame,
    allowed: Allowed<Write>,
    query: Query,
    body: Bytes,
) -> PageResult {
    let (id, form): (ClientId, _) = (query.required("id")?, Query::new(&body));
    let mut corrections = Corrections::new();
    let rows = form
        .texts("attribute")
        .zip(form.texts("was").zip(form.texts("value")));
    for (attribute, (_, value)) in rows.filter(|(_, (was, value))| was != value) {
        corrections.insert(
            query::parse("attribute", attribute)?,
            parse(attribute, value)?,
        );
    }
    if !corrections.is_empty() {
        allowed
            .people()
            .correct(
                allowed.actor(),
                &id,
                Some(&form.required("experiment")?),
                &corrections,
            )
            .await?;
    }
    Ok(redirect(url(&frame, "", &id)))
}

pub async fn exclude(
    frame: Frame,
    allowed: Allowed<Write>,
    query: Query,
    body: Bytes,
) -> PageResult {
    let (id, form): (ClientId, _) = (query.required("id")?, Query::new(&body));
    allowed
        .people()
        .set_excluded(
            allowed.actor(),
            &id,
            form.one("experiment")?.as_ref(),
            form.required("excluded")?,
        )
        .await?;
    Ok(redirect(url(&frame, "", &id)))
}

pub async fn ask(frame: Frame, _: Allowed<Write>, query: Query) -> PageResult {
    let id: ClientId = query.required("id")?;
    let confirm = Confirm {
        question: format!("Erase “{id}”?"),
        consequence: "Their id and attributes are removed from every experiment. The anonymous totals stay as they are.",
        verb: "Erase",
        action: url(&frame, "/erase", &id),
        back: url(&frame, "", &id),
        frame,
    };
    show(StatusCode::OK, &confirm)
}

pub async fn erase(frame: Frame, allowed: Allowed<Write>, query: Query) -> PageResult {
    let id: ClientId = query.required("id")?;
    allowed.people().erase(allowed.actor(), &id).await?;
    Ok(redirect(url(&frame, "", &id)))
}
