//! Looking up one client, correcting their attributes, excluding them from reports and erasing them.

use actix_web::http::StatusCode;
use actix_web::web::Bytes;
use askama::Template;

use super::confirm::Confirm;
use super::failure::{Failure, PageResult};
use super::fields::parse;
use super::frame::{Frame, show, with_query};
use crate::model::name::{AttributeName, ClientId};
use crate::model::time::{Timestamp, Zone};
use crate::service::audit::AuditAction;
use crate::service::error::Result;
use crate::service::people::correction::Corrections;
use crate::service::people::{
    People,
    client::{ClientRecord, ClientStanding, Enrolment},
};
use crate::view::number::Unit;
use crate::web::access::{Allowed, Export, SeesClients, Write};
use crate::web::query::{self, Query};

#[derive(Template)]
#[template(path = "client.html")]
struct Client {
    frame: Frame,
    /// `None` until an id is given.
    record: Option<ClientRecord>,
    /// One for each of the record's experiments.
    settings: Vec<ExperimentSettings>,
    /// The id as it was typed, until it is found.
    id: String,
    /// A correction that was refused.
    typed: Query,
    refusal: Option<String>,
}

struct ExperimentSettings {
    /// All of the experiment's, since the client may lack one that they should have.
    attributes: Vec<AttributeName>,
    timezone: Zone,
}

impl Client {
    fn new(frame: Frame, id: &str) -> Self {
        Self {
            frame,
            record: None,
            settings: Vec::new(),
            id: id.into(),
            typed: Query::default(),
            refusal: None,
        }
    }

    async fn look_up<P: SeesClients>(&mut self, allowed: &Allowed<P>) -> Result<()> {
        let record = find(allowed.people(), &self.id).await?;
        for enrolment in &record.experiments {
            let experiment = allowed.experiments().get(&enrolment.experiment).await?;
            self.settings.push(ExperimentSettings {
                attributes: experiment.observed.attributes.iter().cloned().collect(),
                timezone: experiment.definition.timezone,
            });
        }
        self.id = record.client_id.to_string();
        self.record = Some(record);
        Ok(())
    }

    /// What an attribute's field holds.
    fn shown<'a>(&'a self, enrolment: &'a Enrolment, attribute: &AttributeName) -> &'a str {
        let is_refused = self.typed.text("experiment") == Some(&*enrolment.experiment);
        let mut typed = self.typed.texts("attribute").zip(self.typed.texts("value"));
        match typed.find(|(name, _)| is_refused && *name == &**attribute) {
            Some((_, typed)) => typed,
            None => value(enrolment, attribute),
        }
    }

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

/// RFC 3339 as a clock in the zone showed it. A date, or a time without an offset, stays.
fn time(written: &str, zone: &Zone) -> String {
    match Timestamp::try_from(written.to_owned()) {
        Ok(time) => format!("{}:{:02}", zone.clock(time), time.epoch().rem_euclid(60)),
        Err(_) => written.replace('T', " "),
    }
}

fn is_known(record: &ClientRecord) -> bool {
    !record.experiments.is_empty() || record.event_count > 0 || record.linked_ids > 0
}

/// A pasted id often has a space at an end. So may a real one, which therefore comes first.
async fn find(people: &People, typed: &str) -> Result<ClientRecord> {
    if typed != typed.trim()
        && let Ok(exact) = typed.parse()
    {
        let record = people.client(&exact).await?;
        if is_known(&record) {
            return Ok(record);
        }
    }
    people.client(&query::parse("id", typed.trim())?).await
}

/// Where a form about this client leads. Not everyone who may change a client may look at one.
fn done(frame: &Frame, id: &str, notice: &str) -> PageResult {
    let url = if frame.can_export {
        url(frame, "", id)
    } else {
        frame.site.home()
    };
    Ok(frame.done(url, notice))
}

pub async fn page(frame: Frame, allowed: Allowed<Export>, query: Query) -> PageResult {
    let mut page = Client::new(frame, query.text("id").unwrap_or_default());
    if page.id.is_empty() {
        return show(StatusCode::OK, &page);
    }
    if let Err(error) = page.look_up(&allowed).await {
        let Failure { status, message } = error.into();
        page.refusal = Some(message);
        return show(status, &page);
    }
    allowed.record(AuditAction::ClientLookedUp, None, "").await;
    show(StatusCode::OK, &page)
}

pub async fn correct(
    frame: Frame,
    allowed: Allowed<Write>,
    query: Query,
    body: Bytes,
) -> PageResult {
    let id: ClientId = query.required("id")?;
    let typed = Query::new(&body);
    let failure = match apply_corrections(&allowed, &id, &typed).await {
        Ok(true) => return done(&frame, &id, "The attributes were corrected."),
        Ok(false) => return done(&frame, &id, "No attribute was changed."),
        Err(error) => Failure::from(error),
    };
    if failure.status != StatusCode::BAD_REQUEST || !allowed.may_see_clients() {
        return Err(failure);
    }
    let mut page = Client {
        typed,
        refusal: Some(format!("Not corrected. {failure}")),
        ..Client::new(frame, &id)
    };
    page.look_up(&allowed).await?;
    show(failure.status, &page)
}

/// False if the form changes nothing.
async fn apply_corrections(allowed: &Allowed<Write>, id: &ClientId, form: &Query) -> Result<bool> {
    let mut corrections = Corrections::new();
    let rows = form
        .texts("attribute")
        .zip(form.texts("was").zip(form.texts("value")));
    for (attribute, (_, value)) in rows.filter(|(_, (was, value))| was != value) {
        corrections.insert(
            query::parse("attribute", attribute)?,
            parse(&format!("Attribute “{attribute}”"), value.trim())?,
        );
    }
    if corrections.is_empty() {
        return Ok(false);
    }
    let experiment = form.required("experiment")?;
    let people = allowed.people();
    people
        .correct(allowed.actor(), id, Some(&experiment), &corrections)
        .await?;
    Ok(true)
}

pub async fn exclude(
    frame: Frame,
    allowed: Allowed<Write>,
    query: Query,
    body: Bytes,
) -> PageResult {
    let (id, form): (ClientId, _) = (query.required("id")?, Query::new(&body));
    let excluded = form.required("excluded")?;
    allowed
        .people()
        .set_excluded(
            allowed.actor(),
            &id,
            form.one("experiment")?.as_ref(),
            excluded,
        )
        .await?;
    let notice = if excluded {
        "The client was excluded from reports."
    } else {
        "The client counts in reports again."
    };
    done(&frame, &id, notice)
}

pub async fn ask(frame: Frame, _: Allowed<Write>, query: Query) -> PageResult {
    let id: ClientId = query.required("id")?;
    let confirm = Confirm {
        question: format!("Erase “{id}”?"),
        consequence: "All of this person's ids and attributes are removed from every experiment, archived ones too, and \
             their events lose their properties. Totals stay, unless a filter depended on an erased value.",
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
    done(&frame, &id, "The client was erased.")
}
