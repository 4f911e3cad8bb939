//! The form that creates an experiment, and edits one.

use actix_web::http::StatusCode;
use actix_web::web::{Bytes, Data};
use askama::Template;

use super::draft::{AlternativeRow, Draft, KpiRow, Planner};
use super::failure::{Failure, Outcome};
use super::fields::{Choices, field, number, parse, share, word};
use super::frame::{Frame, Named, redirect, show};
use super::history::{Told, tell};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::model::Invalid;
use crate::model::definition::{Definition, Stopping};
use crate::model::experiment::{Experiment, Origin};
use crate::model::time::Timestamp;
use crate::report::plan::{Plan, PlanRequest, PlannedSize};
use crate::report::words::counted;
use crate::web::query::{Query, check_length};

const ROLES: Choices =
    &[("", "Automatic"), ("primary", "Primary"), ("guardrail", "Guardrail"), ("secondary", "Secondary")];
const DIRECTIONS: Choices = &[("higher", "Higher"), ("lower", "Lower")];
const METRICS: Choices = &[("", "Automatic"), ("rate", "Rate"), ("value", "Value")];
const READMIT: Choices = &[("true", "Get in when traffic is raised"), ("false", "Stay out for good")];
const STOPPING: Choices =
    &[("sequential", "Sequential: look at any time"), ("fixed", "Fixed: look once, at the end")];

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
        let (draft, back) = (
            Draft::of(&experiment.definition, &experiment.observed),
            frame.site.experiment(experiment.name()),
        );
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
            "plan" => {
                let plan = plan(&self.draft.clone().trimmed());
                if let Ok(plan) = &plan {
                    self.draft.planned_size = plan.planned_size.to_string();
                }
                self.plan = Some(plan.map(describe).map_err(|error| Failure::from(error).message));
            }
            _ => return false,
        }
        true
    }

    fn show(mut self, status: StatusCode) -> Outcome {
        if self.draft.kpis.is_empty() {
            self.draft.kpis.push(KpiRow::default());
        }
        show(status, &self)
    }

    /// Whatever went wrong, what was typed stays.
    fn refuse(self, error: Error) -> Outcome {
        let Failure { status, message } = error.into();
        Self { refusal: Some(format!("Not saved. {message}")), ..self }.show(status)
    }
}

pub async fn new(frame: Frame) -> Outcome {
    let alternatives =
        ["control", ""].map(|name| AlternativeRow { name: name.into(), weight: String::new() });
    let timezone = frame.site.timezone.to_string();
    Form::creating(frame, Draft { timezone, alternatives: alternatives.into(), ..Draft::default() })
        .show(StatusCode::OK)
}

pub async fn create(frame: Frame, engine: Data<Engine>, body: Bytes) -> Outcome {
    check_length("form", &body)?;
    let fields = Query::new(&body);
    let mut form = Form::creating(frame, Draft::typed(&fields));
    if form.assist(field(&fields, "intent")) {
        return form.show(StatusCode::OK);
    }
    match start(&engine, &form.frame, form.draft.clone().trimmed()).await {
        Ok(experiment) => Ok(redirect(form.frame.site.experiment(experiment.name()))),
        Err(error) => form.refuse(error),
    }
}

async fn start(engine: &Engine, frame: &Frame, draft: Draft) -> Result<Experiment> {
    let name = draft.name.parse().map_err(|error| Invalid::new("Name", error))?;
    let timezone = parse("Time zone", &draft.timezone)?.unwrap_or_else(|| frame.site.timezone.clone());
    let mut definition = Definition { readmit: true, ..Definition::new(name, Vec::new(), timezone) };
    draft.apply(&Draft::default(), &mut definition)?;
    let created = engine.create(Experiment::new(definition, Origin::Live, Timestamp::now())).await?;
    created.ok_or_else(|| Error::Refused(format!("there is already an experiment called “{}”", draft.name)))
}

pub async fn edit(frame: Frame, engine: Data<Engine>, Named(name): Named) -> Outcome {
    Form::editing(frame, &engine.experiment(&name).await?).show(StatusCode::OK)
}

pub async fn save(frame: Frame, engine: Data<Engine>, Named(name): Named, body: Bytes) -> Outcome {
    check_length("form", &body)?;
    let fields = Query::new(&body);
    let began: Draft =
        serde_json::from_str(field(&fields, "began")).map_err(|error| Invalid::new("began", error))?;
    let etag = fields.required("etag")?;
    let mut form = Form::editing(frame.clone(), &engine.experiment(&name).await?);
    form.draft = Draft::typed(&fields);
    form.carried.iter_mut().for_each(|(name, value)| *value = field(&fields, name).into());
    if form.assist(field(&fields, "intent")) {
        return form.show(StatusCode::OK);
    }
    let typed = form.draft.clone().trimmed();
    match engine.edit(&name, Some(etag), |definition| Ok(typed.apply(&began, definition)?)).await {
        Ok(_) => Ok(redirect(form.back)),
        Err(Error::StaleEtag) => {
            let now = Form::editing(frame, &engine.experiment(&name).await?);
            let since =
                engine.history(&name).await?.into_iter().skip(field(&fields, "history").parse().unwrap_or(0));
            let conflict = Some(since.flat_map(|entry| entry.changes).map(tell).collect());
            Form { draft: typed.rebase(&began, &now.draft), conflict, ..now }
                .show(StatusCode::PRECONDITION_FAILED)
        }
        Err(error) => form.refuse(error),
    }
}

/// For the alternatives, weights and primary KPIs that are in the form.
fn plan(draft: &Draft) -> std::result::Result<Plan, Invalid> {
    let Planner { baseline, lift, daily, stddev } = &draft.planner;
    let stddev = number("Standard deviation", stddev)?;
    let baseline =
        if stddev.is_some() { number("Baseline", baseline)? } else { share("Baseline", baseline)? };
    let baseline = baseline.filter(|&baseline| stddev.is_some() || (baseline > 0.0 && baseline < 1.0));
    let lift = share("Smallest lift", lift)?.filter(|&lift| lift != 0.0);
    let weights = draft.alternatives.iter().filter_map(|row| number("Weight", &row.weight).transpose());
    let request = PlanRequest {
        baseline: baseline.ok_or_else(|| {
            Invalid::new(
                "Baseline",
                "give a rate between 0 and 100 percent, or a value with its standard deviation",
            )
        })?,
        lift: lift
            .ok_or_else(|| Invalid::new("Smallest lift", "give a percentage other than 0, such as 10"))?,
        stddev,
        alternatives: Some(draft.alternatives.len().max(2)),
        weights: weights.collect::<std::result::Result<_, _>>()?,
        primary_kpis: Some(draft.kpis.iter().filter(|row| row.role == "primary").count().max(1) as u32),
        power: None,
        daily_participants: number("Participants a day", daily)?,
        stopping: word("Stopping", &draft.stopping)?,
    };
    request.plan()
}

fn describe(plan: Plan) -> String {
    let size = |PlannedSize { participants, days }| {
        counted(participants, "participant")
            + &days.map(|days| format!(" ({})", counted(days, "day"))).unwrap_or_default()
    };
    let (own, other, name) = match plan.stopping {
        Stopping::Sequential => (plan.sequential, plan.fixed, "A fixed"),
        Stopping::Fixed => (plan.fixed, plan.sequential, "A sequential"),
    };
    format!(
        "For a chance of {:.0}% to find that lift, plan on {}. That size is filled in above. {name} test takes {}.",
        plan.power * 100.0,
        size(own),
        size(other)
    )
}
