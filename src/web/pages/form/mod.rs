//! The form that creates an experiment, and edits one.
//!
//! The edit form carries the settings that it began with. Saving merges what was typed with whatever
//! others have changed since, field by field, and asks only where both changed the same one.

pub mod draft;
pub mod kpi_row;
mod measuring;
mod planner;
pub mod resent;

use std::collections::BTreeSet;

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use actix_web::web::Bytes;
use askama::Template;
use xxhash_rust::xxh3::xxh3_64;

use self::draft::Draft;
use self::kpi_row::KpiRow;
use self::resent::{Merged, Page};
use super::failure::{Failure, PageResult};
use super::fields::field;
use super::frame::{Frame, Named, show};
use super::offers::Offers;
use super::settings::entries::{AlternativeRow, Clash};
use super::settings::field::{Condition, Field, Intent};
use super::settings::{EXPERIMENT, STOPPING};
use crate::model::Invalid;
use crate::model::definition::{Definition, Status};
use crate::model::experiment::Experiment;
use crate::model::name::ExperimentName;
use crate::service::error::{Error, Result};
use crate::web::access::{Allowed, Write};
use crate::web::query::{self, Query, check_length};

#[derive(Template)]
#[template(path = "form/experiment.html")]
struct Form {
    frame: Frame,
    title: String,
    action: String,
    back: String,
    /// `None` for a new experiment.
    began: Option<Draft>,
    /// The experiment whose settings a new one starts from.
    copy: Option<ExperimentName>,
    draft: Draft,
    /// What the fields for a layer and a holdout suggest.
    layers: BTreeSet<String>,
    holdouts: BTreeSet<String>,
    offers: Offers,
    intent: Intent,
    refusal: Option<String>,
    clashes: Vec<Clash>,
    plan: Option<std::result::Result<String, String>>,
}

impl Form {
    fn creating(frame: Frame, draft: Draft) -> Self {
        Self {
            title: "New experiment".into(),
            action: format!("{}/new", frame.site.base),
            back: frame.site.home(),
            frame,
            began: None,
            copy: None,
            layers: BTreeSet::new(),
            holdouts: BTreeSet::new(),
            draft,
            offers: Offers::default(),
            intent: Intent::default(),
            refusal: None,
            clashes: Vec::new(),
            plan: None,
        }
    }

    fn editing(frame: Frame, name: &ExperimentName, began: Draft, draft: Draft) -> Self {
        let back = frame.site.experiment(name);
        Self {
            title: format!("Edit {name}"),
            action: format!("{back}edit"),
            back,
            began: Some(began),
            ..Self::creating(frame, draft)
        }
    }

    fn is_new(&self) -> bool {
        self.began.is_none()
    }

    fn field(&self, key: &str) -> Field<'_> {
        let field = Field::new(EXPERIMENT, &self.draft.entries, key);
        if key == "stopping" && !self.is_new() {
            // An experiment that exists has a rule of its own.
            return field.among(&STOPPING[1..]);
        }
        field
    }

    fn condition(&self, key: &str) -> Condition<'_> {
        Condition::new(EXPERIMENT, &self.draft.entries, key, None, &self.intent)
    }

    /// Whether a layer, a holdout or a unit is in use.
    fn has_rare_admission(&self) -> bool {
        let keys = ["layer", "layer_share", "holdout", "unit"];
        keys.iter().any(|key| self.draft.entries.get(key).is_some())
    }

    fn adds_kpi(&self) -> bool {
        self.intent.added_to("kpi") || self.intent.0.starts_with("library:")
    }

    /// Whether the KPI at `index` shows all its settings: while they are being worked on, or may be at fault.
    fn unfolds(&self, index: usize) -> bool {
        let row = &self.draft.kpis[index];
        let list = self.intent.rows().map(|(list, _)| list);
        let is_named = |text: &String| text.contains(&row.of_it());
        list == Some(&format!("where{index}"))
            || self.refusal.iter().any(is_named)
            || self.clashes.iter().any(|clash| is_named(&clash.label))
    }

    /// The hidden fields.
    fn carried(&self) -> Vec<(&'static str, String)> {
        let began = self.began.iter().map(|began| ("began", json_text(began)));
        let copy = self.copy.iter().map(|name| ("copy", name.to_string()));
        self.fingerprints()
            .into_iter()
            .chain(began)
            .chain(copy)
            .collect()
    }

    /// Of the planner's fields, and of all others.
    fn fingerprints(&self) -> [(&'static str, String); 2] {
        let hash = |text: String| format!("{:x}", xxh3_64(text.as_bytes()));
        [
            ("shown_planner", hash(json_text(&self.draft.planner))),
            ("shown_settings", hash(json_text(&self.draft.trimmed()))),
        ]
    }

    /// A form does not say in which field Enter was pressed. It saves only if the planner is empty, or
    /// if all that was typed since the page came lies outside the planner.
    fn enter_is_for_planner(&self, fields: &Query) -> bool {
        let [planner_changed, settings_changed] = self
            .fingerprints()
            .map(|(name, hash)| field(fields, name) != hash);
        !self.draft.planner.is_blank() && (planner_changed || !settings_changed)
    }

    /// Does what a button other than the one that saves asks for. False if none was pressed.
    async fn assist(&mut self, allowed: &Allowed<Write>, fields: &Query) -> Result<bool> {
        self.intent = Intent(field(fields, "intent").into());
        if let Some((list, remove)) = self.intent.rows() {
            self.draft.change_rows(list, remove);
            return Ok(true);
        }
        if let Some(name) = self.intent.0.strip_prefix("library:") {
            let entry = allowed.library().get(&query::parse("KPI", name)?).await?;
            let row = KpiRow::of_settings(&entry.name, &entry.kpi.settings);
            self.draft.add_kpi(row);
            return Ok(true);
        }
        if self.intent.0 == "measure" {
            let plan = self.measure(allowed).await;
            self.plan = Some(plan.map_err(|error| Failure::from(error).message));
            return Ok(true);
        }
        let plans = match self.intent.0.as_str() {
            "enter" => self.enter_is_for_planner(fields),
            intent => intent == "plan",
        };
        if plans {
            let plan = planner::fill_in(&mut self.draft);
            self.plan = Some(plan.map_err(|error| Failure::from(error).message));
        }
        Ok(plans)
    }

    /// Fills in the baselines, and the size too once there is a lift to plan for.
    async fn measure(&mut self, allowed: &Allowed<Write>) -> Result<String> {
        let measured = measuring::fill_in(allowed.library(), &mut self.draft).await?;
        if self.draft.planner.lift.is_empty() {
            return Ok(measured + " Now give the smallest lift, and work out the size.");
        }
        Ok(format!("{measured} {}", planner::fill_in(&mut self.draft)?))
    }

    async fn show(mut self, allowed: &Allowed<Write>, status: StatusCode) -> PageResult {
        self.offers = Offers::if_available(allowed).await;
        let all = allowed.experiments().all().await.unwrap_or_default();
        for experiment in all.into_iter().filter_map(|(_, loaded)| loaded.ok()) {
            let Definition { layer, holdout, .. } = experiment.definition;
            self.layers.extend(layer.map(|name| name.to_string()));
            self.holdouts.extend(holdout.map(|name| name.to_string()));
        }
        if self.draft.kpis.is_empty() && !self.intent.removed_from("kpi") {
            self.draft.kpis.push(KpiRow::default());
        }
        show(status, &self)
    }

    /// Whatever went wrong, what was typed stays.
    async fn refuse(mut self, allowed: &Allowed<Write>, error: Error) -> PageResult {
        let Failure { status, message } = error.into();
        self.refusal = Some(format!("Not saved. {message}"));
        self.show(allowed, status).await
    }
}

pub fn json_text(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("a draft has only text keys")
}

/// The settings that a form began with.
pub fn began<T: serde::de::DeserializeOwned>(fields: &Query) -> std::result::Result<T, Invalid> {
    serde_json::from_str(field(fields, "began"))
        .map_err(|_| Invalid::new("form", "is from another release; open it again"))
}

pub async fn new(frame: Frame, allowed: Allowed<Write>, query: Query) -> PageResult {
    if let Some(name) = query.one("copy")? {
        let definition = allowed.experiments().get(&name).await?.definition;
        let draft = Draft {
            timezone: definition.timezone.to_string(),
            ..Draft::new(&definition.copied_as(name.clone()), Vec::new())
        };
        let mut form = Form::creating(frame, draft);
        form.copy = Some(name);
        return form.show(&allowed, StatusCode::OK).await;
    }
    let mut draft = Draft {
        timezone: frame.site.timezone.to_string(),
        ..Draft::default()
    };
    let alternatives = ["control", ""].map(|name| AlternativeRow {
        name: name.into(),
        weight: String::new(),
    });
    draft.entries.set_alternatives(alternatives.into());
    Form::creating(frame, draft)
        .show(&allowed, StatusCode::OK)
        .await
}

pub async fn create(frame: Frame, allowed: Allowed<Write>, body: Bytes) -> PageResult {
    check_length("form", &body)?;
    let fields = Query::new(&body);
    let mut form = Form::creating(frame, Draft::typed(&fields, &Draft::default())?);
    form.copy = fields.one("copy")?;
    match form.assist(&allowed, &fields).await {
        Ok(true) => return form.show(&allowed, StatusCode::OK).await,
        Ok(false) => {}
        Err(error) => return form.refuse(&allowed, error).await,
    }
    match start(&allowed, &form).await {
        Ok(experiment) => {
            let url = form.frame.site.experiment(experiment.name());
            let notice = match experiment.definition.status {
                Status::Draft => "The draft was saved.",
                _ => "The experiment was created.",
            };
            Ok(form.frame.done(url, notice))
        }
        Err(error) => form.refuse(&allowed, error).await,
    }
}

async fn start(allowed: &Allowed<Write>, form: &Form) -> Result<Experiment> {
    let draft = form.draft.trimmed();
    draft.check_kpi_names()?;
    let timezone = &form.frame.site.timezone;
    let mut definition;
    if let Some(source) = &form.copy {
        // Whatever was not touched is copied exactly, also where the form would not take it.
        let named = draft.bare().create(timezone)?;
        let source = allowed.experiments().get(source).await?.definition;
        let copy = Definition {
            timezone: named.timezone,
            ..source.copied_as(named.name)
        };
        definition = draft.apply(&Draft::new(&copy, Vec::new()), &copy)?;
    } else {
        definition = draft.create(timezone)?;
        if form.intent.0 == "draft" {
            definition.status = Status::Draft;
        }
    }
    allowed
        .experiments()
        .create(allowed.actor(), definition)
        .await
}

pub async fn edit(frame: Frame, allowed: Allowed<Write>, Named(name): Named) -> PageResult {
    let draft = Draft::of(&allowed.experiments().get(&name).await?);
    Form::editing(frame, &name, draft.clone(), draft)
        .show(&allowed, StatusCode::OK)
        .await
}

pub async fn save(
    frame: Frame,
    allowed: Allowed<Write>,
    Named(name): Named,
    request: HttpRequest,
    body: Bytes,
) -> PageResult {
    check_length("form", &body)?;
    let fields = Query::new(&body);
    let began: Draft = began(&fields)?;
    let typed = Draft::typed(&fields, &began)?;
    let mut form = Form::editing(frame, &name, began.clone(), typed);
    match form.assist(&allowed, &fields).await {
        Ok(true) => return form.show(&allowed, StatusCode::OK).await,
        Ok(false) => {}
        Err(error) => return form.refuse(&allowed, error).await,
    }
    let typed = form.draft.trimmed();
    let page = Page::of(&request, &fields);
    let last_saved: Option<Draft> = page.last_saved().await;
    // The service calls this again if the experiment changes meanwhile, so no edit slips past the merge.
    let merge = |definition: &mut Definition| {
        typed.check_kpi_names()?;
        let now = Draft::new(definition, began.seen.clone());
        let merge_from = |began: &Draft| typed.merge(began, &now);
        let merged = Merged::new(&began, last_saved.as_ref(), merge_from);
        if merged.can_be_saved() {
            *definition = merged.draft.apply(&now, definition)?;
            return Ok(());
        }
        form.began = Some(now);
        form.draft = merged.draft;
        form.clashes = merged.clashes;
        form.refusal = merged.question;
        Err(Error::StaleEtag)
    };
    let experiments = allowed.experiments();
    match experiments.edit(allowed.actor(), &name, None, merge).await {
        Ok(_) => {
            page.note_saved(&typed).await;
            Ok(form.frame.done(form.back, "Your changes were saved."))
        }
        Err(Error::StaleEtag) => form.show(&allowed, StatusCode::PRECONDITION_FAILED).await,
        Err(error) => form.refuse(&allowed, error).await,
    }
}
