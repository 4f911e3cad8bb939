//! The KPI library: its list, and the form that adds a KPI or edits one.

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use actix_web::web::{Bytes, Path, ServiceConfig, resource};
use askama::Template;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::confirm::Confirm;
use super::failure::{Failure, PageResult};
use super::fields::field;
use super::form::kpi_row::KpiRow;
use super::form::resent::{Merged, Page};
use super::form::{began, json_text};
use super::frame::{Frame, show};
use super::offers::Offers;
use super::settings::entries::{Clash, Entries};
use super::settings::field::{Field, Intent};
use super::settings::{KPI, LIBRARY};
use crate::model::Invalid;
use crate::model::library::LibraryKpi;
use crate::model::name::KpiName;
use crate::service::error::{Error, Result};
use crate::service::library::LibraryEntry;
use crate::web::Site;
use crate::web::access::{Allowed, Read, Write};
use crate::web::query::{self, Query, check_length};

pub fn routes(config: &mut ServiceConfig) {
    config
        .service(resource("/kpis").get(list))
        .service(resource("/new/kpi").get(new).post(save))
        .service(resource("/kpis/{kpi}/edit").get(edit).post(save))
        .service(resource("/kpis/{kpi}/delete").get(ask).post(delete));
}

#[derive(Template)]
#[template(path = "library.html")]
struct List {
    frame: Frame,
    entries: Vec<LibraryEntry>,
}

/// A KPI of the library as the text of a form.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Draft {
    row: KpiRow,
    /// What the library says about it.
    about: Entries,
}

#[derive(Template)]
#[template(path = "form/library.html")]
struct Form {
    frame: Frame,
    action: String,
    /// `None` for a new KPI.
    began: Option<Draft>,
    draft: Draft,
    offers: Offers,
    intent: Intent,
    refusal: Option<String>,
    clashes: Vec<Clash>,
}

fn home(frame: &Frame) -> String {
    format!("{}/kpis", frame.site.base)
}

fn url(frame: &Frame, kpi: &str, page: &str) -> String {
    format!("{}/{}/{page}", home(frame), Site::escape(kpi))
}

/// Its settings in a line.
fn summary(entry: &LibraryEntry) -> Vec<String> {
    KpiRow::of_settings(&entry.name, &entry.kpi.settings).in_use(&[])
}

impl Draft {
    /// What was typed into a form that `began` so, on top of the KPI as it is `now`.
    fn merge(&self, began: &Self, now: &Self) -> (Self, Vec<Clash>) {
        let mut clashes = Vec::new();
        let mut merged = self.clone();
        let before = [&began.about, &now.about];
        merged.about = self.about.merge(LIBRARY, before, "", &mut clashes);
        let before = [&began.row.entries, &now.row.entries];
        merged.row.entries = self.row.entries.merge(KPI, before, "", &mut clashes);
        (merged, clashes)
    }

    fn of(name: &str, kpi: &LibraryKpi) -> Self {
        let about = json!({ "description": kpi.description, "default": kpi.default });
        Self {
            row: KpiRow::of_settings(name, &kpi.settings),
            about: Entries::of(LIBRARY, &about),
        }
    }

    /// `current`, whose draft is `now`, with whatever differs here.
    fn apply(&self, now: &Self, current: &LibraryKpi) -> Result<LibraryKpi> {
        Ok(LibraryKpi {
            settings: self.row.settings(Some(&now.row), &current.settings)?,
            description: self.about.text("description").into(),
            default: self.about.text("default") == "true",
        })
    }
}

impl Form {
    fn new(request: &HttpRequest, began: Option<Draft>, draft: Draft) -> Self {
        Self {
            frame: Frame::of(request),
            action: request.path().into(),
            began,
            draft,
            offers: Offers::default(),
            intent: Intent::default(),
            refusal: None,
            clashes: Vec::new(),
        }
    }

    fn title(&self) -> String {
        let began = self.began.as_ref();
        began.map_or("New KPI".into(), |began| format!("Edit {}", began.row.name))
    }

    fn field(&self, key: &str) -> Field<'_> {
        Field::new(LIBRARY, &self.draft.about, key)
    }

    fn carried(&self) -> Vec<(&'static str, String)> {
        let began = self.began.iter();
        began.map(|began| ("began", json_text(began))).collect()
    }

    async fn show(mut self, allowed: &Allowed<Write>, status: StatusCode) -> PageResult {
        self.offers = Offers::if_available(allowed).await;
        show(status, &self)
    }

    /// Adds the KPI, or merges what was typed into it. It stores nothing if that leaves a question.
    async fn store(&mut self, allowed: &Allowed<Write>, page: Page) -> Result<()> {
        let library = allowed.library();
        let mut typed = self.draft.clone();
        typed.row.entries.trim();
        let name = typed.row.name()?;
        let Some(began) = self.began.clone() else {
            let kpi = typed.apply(&Draft::default(), &LibraryKpi::default())?;
            return match library.put(allowed.actor(), &name, kpi, None).await {
                Err(Error::StaleEtag) => Err(Error::Refused(format!(
                    "the library already has a KPI called “{name}”"
                ))),
                added => added.map(drop),
            };
        };
        let last_saved: Option<Draft> = page.last_saved().await;
        loop {
            let current = library.get(&name).await?;
            let now = Draft::of(&name, &current.kpi);
            let merge_from = |began: &Draft| typed.merge(began, &now);
            let merged = Merged::new(&began, last_saved.as_ref(), merge_from);
            if !merged.can_be_saved() {
                self.began = Some(now);
                self.draft = merged.draft;
                self.clashes = merged.clashes;
                self.refusal = merged.question;
                return Ok(());
            }
            let kpi = merged.draft.apply(&now, &current.kpi)?;
            let version = Some(current.version);
            match library.put(allowed.actor(), &name, kpi, version).await {
                Err(Error::StaleEtag) => {}
                Err(error) => return Err(error),
                Ok(_) => break,
            }
        }
        page.note_saved(&typed).await;
        Ok(())
    }
}

fn named(kpi: &str) -> std::result::Result<KpiName, Invalid> {
    query::parse("KPI", kpi)
}

async fn list(frame: Frame, allowed: Allowed<Read>) -> PageResult {
    let mut entries = allowed.library().list().await?;
    entries.sort_by_cached_key(|entry| entry.name.to_lowercase());
    show(StatusCode::OK, &List { frame, entries })
}

async fn new(allowed: Allowed<Write>, request: HttpRequest, query: Query) -> PageResult {
    let mut draft = Draft::default();
    if let Some(event) = query.text("event") {
        draft.row.name = event.into();
        draft.row.entries.set("event", event);
    }
    let form = Form::new(&request, None, draft);
    form.show(&allowed, StatusCode::OK).await
}

async fn edit(allowed: Allowed<Write>, request: HttpRequest, kpi: Path<String>) -> PageResult {
    let entry = allowed.library().get(&named(&kpi)?).await?;
    let draft = Draft::of(&entry.name, &entry.kpi);
    let form = Form::new(&request, Some(draft.clone()), draft);
    form.show(&allowed, StatusCode::OK).await
}

async fn save(allowed: Allowed<Write>, request: HttpRequest, body: Bytes) -> PageResult {
    check_length("form", &body)?;
    let fields = Query::new(&body);
    let began: Option<Draft> = match request.match_info().get("kpi") {
        Some(_) => Some(began(&fields)?),
        None => None,
    };
    let before = began.clone().unwrap_or_default();
    let name = fields.text("kpi").unwrap_or(&before.row.name);
    let draft = Draft {
        row: KpiRow::typed(name, &fields, 0, Some(&before.row)),
        about: Entries::typed(LIBRARY, &fields, None, &before.about),
    };
    let mut form = Form::new(&request, began, draft);
    form.intent = Intent(field(&fields, "intent").into());
    if let Some((list, remove)) = form.intent.rows() {
        let entries = &mut form.draft.row.entries;
        entries.change_rows(KPI, Some(0), list, remove);
        return form.show(&allowed, StatusCode::OK).await;
    }
    let page = Page::of(&request, &fields);
    let status = match form.store(&allowed, page).await {
        Ok(()) if form.clashes.is_empty() && form.refusal.is_none() => {
            return Ok(form.frame.done(home(&form.frame), "The KPI was saved."));
        }
        Ok(()) => StatusCode::PRECONDITION_FAILED,
        Err(error) => {
            let Failure { status, message } = error.into();
            form.refusal = Some(format!("Not saved. {message}"));
            status
        }
    };
    form.show(&allowed, status).await
}

async fn ask(frame: Frame, allowed: Allowed<Write>, kpi: Path<String>) -> PageResult {
    let LibraryEntry { name, .. } = allowed.library().get(&named(&kpi)?).await?;
    let confirm = Confirm {
        question: format!("Delete “{name}” from the library?"),
        consequence: "Experiments keep their own copies, and its events stay.",
        verb: "Delete",
        action: url(&frame, &name, "delete"),
        back: home(&frame),
        frame,
    };
    show(StatusCode::OK, &confirm)
}

async fn delete(frame: Frame, allowed: Allowed<Write>, kpi: Path<String>) -> PageResult {
    let library = allowed.library();
    let LibraryEntry { name, version, .. } = library.get(&named(&kpi)?).await?;
    library.delete(allowed.actor(), &name, version).await?;
    Ok(frame.done(home(&frame), "The KPI was deleted."))
}
