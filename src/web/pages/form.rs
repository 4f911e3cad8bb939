//! The form that creates an experiment, and edits one.

use actix_web::http::StatusCode;
use actix_web::web::Bytes;
use askama::Template;

use super::condition::{COMPARISONS, ConditionRow};
use super::draft::{AlternativeRow, Draft, KpiRow};
use super::failure::{Failure, PageResult};
use super::fields::{Choices, field, parse};
use super::frame::{Frame, Named, redirect, show};
use super::history::{Told, tell};
use super::planner;
use crate::model::Invalid;
use crate::model::definition::Definition;
use crate::model::experiment::Experiment;
use crate::service::error::{Error, Result};
use crate::web::access::{Allowed, Write};
use crate::web::query::{Query, check_length};

const ROLES: Choices = &[
    ("", "Automatic"),
    ("primary", "Primary"),
    ("guardrail", "Guardrail"),
    ("secondary", "Secondary"),
];
const DIRECTIONS: Choices = &[("higher", "Higher"), ("lower", "Lower")];
const METRICS: Choices = &[("", "Automatic"), ("rate", "Rate"), ("value", "Value")];
const READMIT: Choices = &[
    ("true", "Get in when traffic is raised"),
    ("false", "Stay out for good"),
];
const STOPPING: Choices = &[
    ("", "Planned if it has a size, else sequential"),
    ("planned", "Planned: look at any time, end at the size"),
    ("sequential", "Sequential: look at any time, with no end"),
    ("fixed", "Fixed: look once, at the end"),
];
const CALLERS: Choices = &[("", "Anyone"), ("true", "Trusted callers only")];
const CHECKS: Choices = &[("", "Watch for it"), ("true", "Checked: trust the counts")];
const LISTING: Choices = &[
    ("", "Only trusted callers"),
    ("true", "Anyone, as web providers need"),
];

#[derive(Template)]
#[template(path = "form.html")]
struct Form {
    frame: Frame,
    title: String,
    is_new: bool,
    action: String,
    back: String,
    /// Hidden fields that say which settings the form began from.
    carried: Vec<(&'static str, String)>,
    draft: Draft,
    refusal: Option<String>,
    /// What others changed meanwhile.
    conflict: Option<Vec<Told>>,
    plan: Option<std::result::Result<String, String>>,
}

impl Form {
    fn creating(frame: Frame, draft: Draft) -> Self {
        Self {
            title: "New experiment".into(),
            is_new: true,
            action: format!("{}/new", frame.site.base),
            back: frame.site.home(),
            frame,
            carried: Vec::new(),
            draft,
            refusal: None,
            conflict: None,
            plan: None,
        }
    }

    fn editing(frame: Frame, experiment: &Experiment) -> Self {
        let draft = Draft::of(&experiment.definition, &experiment.observed);
        let back = frame.site.experiment(experiment.name());
        Self {
            title: format!("Edit {}", experiment.name()),
            is_new: false,
            action: format!("{back}edit"),
            back,
            carried: vec![
                ("etag", experiment.etag.to_string()),
                ("history", experiment.history.to_string()),
                ("began", serde_json::to_string(&draft).unwrap_or_default()),
            ],
            ..Self::creating(frame, draft)
        }
    }

    /// Does what a button other than the one that saves asks for. False if none was pressed.
    fn assist(&mut self, intent: &str) -> bool {
        match intent {
            "alternative" => self.draft.alternatives.push(AlternativeRow::default()),
            "kpi" => self.draft.kpis.push(KpiRow::default()),
            "exclude" => self.draft.exclude.push(ConditionRow::default()),
            "plan" => {
                self.plan = Some(
                    planner::fill_in(&mut self.draft).map_err(|error| Failure::from(error).message),
                )
            }
            _ => return false,
        }
        true
    }

    /// An experiment that exists has a rule of its own.
    fn stopping_rules(&self) -> Choices {
        if self.is_new {
            STOPPING
        } else {
            &STOPPING[1..]
        }
    }

    fn show(mut self, status: StatusCode) -> PageResult {
        if self.draft.kpis.is_empty() {
            self.draft.kpis.push(KpiRow::default());
        }
        if self.draft.exclude.is_empty() && !self.is_new {
            self.draft.exclude.push(ConditionRow::default());
        }
        show(status, &self)
    }

    /// Whatever went wrong, what was typed stays.
    fn refuse(self, error: Error) -> PageResult {
        let Failure { status, message } = error.into();
        Self {
            refusal: Some(format!("Not saved. {message}")),
            ..self
        }
        .show(status)
    }
}

pub async fn new(frame: Frame, _: Allowed<Write>) -> PageResult {
    let alternatives = ["control", ""].map(|name| AlternativeRow {
        name: name.into(),
        weight: String::new(),
    });
    let timezone = frame.site.timezone.to_string();
    Form::creating(
        frame,
        Draft {
            timezone,
            alternatives: alternatives.into(),
            ..Draft::default()
        },
    )
    .show(StatusCode::OK)
}

pub async fn create(frame: Frame, allowed: Allowed<Write>, body: Bytes) -> PageResult {
    check_length("form", &body)?;
    let fields = Query::new(&body);
    let mut form = Form::creating(frame, Draft::typed(&fields));
    if form.assist(field(&fields, "intent")) {
        return form.show(StatusCode::OK);
    }
    match start(&allowed, &form.frame, form.draft.clone().trimmed()).await {
        Ok(experiment) => Ok(redirect(form.frame.site.experiment(experiment.name()))),
        Err(error) => form.refuse(error),
    }
}

async fn start(allowed: &Allowed<Write>, frame: &Frame, draft: Draft) -> Result<Experiment> {
    let name = draft
        .name
        .parse()
        .map_err(|error| Invalid::new("Name", error))?;
    let timezone =
        parse("Time zone", &draft.timezone)?.unwrap_or_else(|| frame.site.timezone.clone());
    let mut definition = Definition {
        readmit: Definition::USUAL_READMIT,
        ..Definition::new(name, Vec::new(), timezone)
    };
    draft.apply(&Draft::default(), &mut definition)?;
    allowed
        .experiments()
        .create(allowed.actor(), definition)
        .await
}

pub async fn edit(frame: Frame, allowed: Allowed<Write>, Named(name): Named) -> PageResult {
    Form::editing(frame, &allowed.experiments().get(&name).await?).show(StatusCode::OK)
}

pub async fn save(
    frame: Frame,
    allowed: Allowed<Write>,
    Named(name): Named,
    body: Bytes,
) -> PageResult {
    check_length("form", &body)?;
    let fields = Query::new(&body);
    let began: Draft = serde_json::from_str(field(&fields, "began"))
        .map_err(|error| Invalid::new("began", error))?;
    let etag = fields.required("etag")?;
    let mut form = Form::editing(frame.clone(), &allowed.experiments().get(&name).await?);
    form.draft = Draft::typed(&fields);
    for (name, value) in form.carried.iter_mut() {
        *value = field(&fields, name).into();
    }
    if form.assist(field(&fields, "intent")) {
        return form.show(StatusCode::OK);
    }
    let typed = form.draft.clone().trimmed();
    match allowed
        .experiments()
        .edit(allowed.actor(), &name, Some(etag), |definition| {
            Ok(typed.apply(&began, definition)?)
        })
        .await
    {
        Ok(_) => Ok(redirect(form.back)),
        Err(Error::StaleEtag) => {
            let now = Form::editing(frame, &allowed.experiments().get(&name).await?);
            let since = allowed
                .experiments()
                .history(&name)
                .await?
                .into_iter()
                .skip(field(&fields, "history").parse().unwrap_or(0));
            let conflict = Some(since.flat_map(|entry| entry.changes).map(tell).collect());
            Form {
                draft: typed.rebase(&began, &now.draft),
                conflict,
                ..now
            }
            .show(StatusCode::PRECONDITION_FAILED)
        }
        Err(error) => form.refuse(error),
    }
}
