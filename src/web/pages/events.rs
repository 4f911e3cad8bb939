//! The events that arrive, from which a KPI is made by choosing. Nothing here tells of one person.

use actix_web::http::StatusCode;
use actix_web::web::Path;
use askama::Template;

use super::confirm::Confirm;
use super::failure::PageResult;
use super::frame::{Frame, show, with_query};
use super::offers::Offers;
use crate::model::name::KpiName;
use crate::model::time::Timestamp;
use crate::view::words::{count, counted};
use crate::web::Site;
use crate::web::access::{Allowed, Read, Write};
use crate::web::query;

#[derive(Template)]
#[template(path = "events.html")]
struct Events {
    frame: Frame,
    offers: Offers,
    now: Timestamp,
}

impl Events {
    /// The library's KPIs that read the event.
    fn readers(&self, event: &KpiName) -> Vec<&KpiName> {
        let mut readers = Vec::new();
        for entry in &self.offers.library {
            let feeds = entry.kpi.settings.feeds(&entry.name);
            if feeds.iter().any(|feed| feed.event == *event) {
                readers.push(&entry.name);
            }
        }
        readers
    }

    fn make_kpi(&self, event: &str) -> String {
        let path = format!("{}/new/kpi", self.frame.site.base);
        with_query(&path, [("event", event)])
    }

    fn ago(&self, time: &Timestamp) -> String {
        let seconds = (self.now.epoch() - time.epoch()).max(0).unsigned_abs();
        let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
        match units.into_iter().find(|&(size, _)| seconds >= size) {
            Some((size, unit)) => counted(seconds / size, unit) + " ago",
            None => "Just now".into(),
        }
    }
}

fn home(frame: &Frame) -> String {
    format!("{}/events", frame.site.base)
}

fn deletion(frame: &Frame, event: &str) -> String {
    format!("{}/{}/delete", home(frame), Site::escape(event))
}

pub async fn page(frame: Frame, allowed: Allowed<Read>) -> PageResult {
    let page = Events {
        frame,
        offers: Offers::load(&allowed).await?,
        now: Timestamp::now(),
    };
    show(StatusCode::OK, &page)
}

pub async fn ask(frame: Frame, _: Allowed<Write>, event: Path<String>) -> PageResult {
    let name: KpiName = query::parse("Event", &event)?;
    let confirm = Confirm {
        question: format!("Delete every “{name}” event?"),
        consequence: "This is for a name that was sent by mistake. Code that still sends it adds it anew.",
        verb: "Delete",
        action: deletion(&frame, &name),
        back: home(&frame),
        frame,
    };
    show(StatusCode::OK, &confirm)
}

pub async fn delete(frame: Frame, allowed: Allowed<Write>, event: Path<String>) -> PageResult {
    let name = query::parse("Event", &event)?;
    allowed.events().delete(allowed.actor(), &name).await?;
    Ok(frame.done(home(&frame), "The events were deleted."))
}
