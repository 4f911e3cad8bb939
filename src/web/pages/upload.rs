//! The form that imports files, into an experiment or as a new one.
//!
//! It has two steps. The first takes the files, which this node then holds. The second shows them, and asks
//! what their columns are.

use actix_multipart::Multipart;
use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use askama::Template;

use super::failure::{Failure, PageResult};
use super::fields::{Choices, field};
use super::frame::{Frame, show};
use super::once;
use super::picker::{self, Picker};
use crate::model::Invalid;
use crate::model::experiment::{Experiment, Origin};
use crate::model::name::{ChunkKey, ExperimentName};
use crate::service::deliveries::upload::Upload;
use crate::service::error::{Error, Result};
use crate::web::access::{Allowed, Write};
use crate::web::multipart;
use crate::web::query::{Query, experiment_in_path};

/// The field that names the held files.
const TICKET: &str = "ticket";
/// The fields that take one value a line.
const LISTS: [&str; 10] = [
    "kpi",
    "attribute",
    "pre",
    "ratio",
    "where",
    "metric",
    "yes",
    "empty",
    "lower",
    "guardrail",
];

const DATE_ORDERS: Choices = &[
    ("", "As the file shows"),
    ("day-first", "Day first"),
    ("month-first", "Month first"),
];
const DECIMALS: Choices = &[
    ("", "As the file shows"),
    ("point", "Point: 1.5"),
    ("comma", "Comma: 1,5"),
];
const EMPTIES: Choices = &[
    ("", "Ask me"),
    ("zero", "Stand for 0"),
    ("missing", "Were not measured"),
];
const DUPLICATES: Choices = &[
    ("", "Ask me"),
    ("keep", "Are real: keep them"),
    ("drop", "Are a mistake: drop them"),
];
const CLIENTS: Choices = &[("", "Ask me"), ("none", "One participant each")];

#[derive(Template)]
#[template(path = "upload.html")]
struct Form {
    frame: Frame,
    /// `None` when the files are to become a new experiment.
    experiment: Option<Experiment>,
    /// Those that the experiment has.
    chunks: Vec<ChunkKey>,
    action: String,
    typed: Query,
    /// `None` in the first step.
    picker: Option<Picker>,
    refusal: Option<String>,
}

impl Form {
    async fn new(allowed: &Allowed<Write>, request: &HttpRequest) -> Result<Self> {
        let mut form = Self {
            frame: Frame::of(request),
            experiment: None,
            chunks: Vec::new(),
            action: request.path().into(),
            typed: Query::default(),
            picker: None,
            refusal: None,
        };
        if request.match_info().get("name").is_some() {
            let name = experiment_in_path(request)?;
            form.experiment = Some(allowed.experiments().get(&name).await?);
            let chunks = allowed.deliveries().list(&name).await?.chunks;
            form.chunks = chunks.into_iter().map(|chunk| chunk.key).collect();
        }
        Ok(form)
    }

    fn typed(&self, name: &str) -> &str {
        field(&self.typed, name)
    }

    fn is_typed(&self, name: &str, value: &str) -> bool {
        self.typed.texts(name).any(|typed| typed == value)
    }

    fn set(&mut self, name: &str, value: &str) {
        self.typed.0.retain(|(own, _)| own != name);
        self.typed.0.push((name.into(), value.into()));
    }

    /// What was chosen for files that are no longer here, to go with them when they come again.
    fn earlier_choices(&self) -> Vec<(&str, &str)> {
        let fields = self.typed.0.iter();
        let fields = fields.map(|(name, value)| (name.as_str(), value.as_str()));
        fields
            .filter(|(name, _)| ![TICKET, once::TOKEN, "encoding"].contains(name))
            .collect()
    }

    fn takes_participants(&self) -> bool {
        self.experiment
            .as_ref()
            .is_none_or(|experiment| experiment.origin == Origin::Import)
    }

    fn back(&self) -> String {
        let site = &self.frame.site;
        self.experiment.as_ref().map_or(site.home(), |experiment| {
            site.experiment(experiment.name()) + "deliveries"
        })
    }

    /// Whether this is the second step's answer.
    fn names_columns(&self) -> bool {
        let fields = [picker::FIELD, "chunk"];
        self.typed
            .0
            .iter()
            .any(|(name, _)| fields.contains(&&**name))
    }

    /// The fields as the API's parameters.
    fn parameters(&self) -> std::result::Result<Query, Invalid> {
        let mut parameters = picker::parameters(&self.typed)?;
        let own = ["experiment", "replace", picker::FIELD, TICKET, once::TOKEN];
        for (name, text) in &self.typed.0 {
            if own.contains(&name.as_str()) {
                continue;
            }
            let values = if LISTS.contains(&name.as_str()) {
                text.lines().collect()
            } else {
                vec![text.as_str()]
            };
            let given = values.into_iter().map(str::trim).filter(|v| !v.is_empty());
            parameters
                .0
                .extend(given.map(|value| (name.clone(), value.into())));
        }
        for (name, both) in [("alternative", "alternatives"), ("client", "clients")] {
            if parameters.texts(name).count() > 1 {
                let detail = format!("the {both} are given both by a column and in another way");
                return Err(Invalid::new(name, detail));
            }
        }
        match (self.typed.text("replace"), parameters.text("chunk")) {
            (Some(_), Some(_)) => {
                let detail = "choose one to replace, or name a new one, but not both";
                return Err(Invalid::new("chunk", detail));
            }
            (Some(key), None) => parameters.0.push(("chunk".into(), key.into())),
            (None, _) => {}
        }
        Ok(parameters)
    }

    /// Answers the address of the new version.
    async fn import(&self, allowed: &Allowed<Write>, upload: Upload) -> Result<String> {
        let name: ExperimentName = match &self.experiment {
            Some(experiment) => experiment.name().clone(),
            None => self.typed.required("experiment")?,
        };
        if self.experiment.is_none() && allowed.experiments().get(&name).await.is_ok() {
            return Err(Error::Refused(format!(
                "“{name}” exists already; upload to it from its own page"
            )));
        }
        let site = &self.frame.site;
        let request = self.parameters()?.import(name.clone())?;
        let imported = allowed
            .deliveries()
            .import(allowed.actor(), request, upload, &site.timezone)
            .await?;
        let version = imported.version.id;
        Ok(format!("{}deliveries/{version}", site.experiment(&name)))
    }

    /// Goes to the second step, and holds the files unless they are held already.
    async fn preview(&mut self, allowed: &Allowed<Write>, upload: Upload) -> Result<()> {
        let deliveries = allowed.deliveries();
        let encoding = self.typed.text("encoding").map(String::from);
        let tables = deliveries.preview(upload.clone(), encoding).await?;
        let picker = Picker::new(
            upload.files(),
            tables,
            self.experiment.as_ref(),
            self.takes_participants(),
        );
        if !self.names_columns() {
            self.typed.0.extend(picker.suggestions().0);
            if self.experiment.is_none() {
                self.set("experiment", upload.files()[0].stem());
                self.set("chunk", "all");
            }
        }
        if deliveries.held(self.typed(TICKET)).is_none() {
            self.set(TICKET, &deliveries.hold(upload));
        }
        self.picker = Some(picker);
        Ok(())
    }

    fn refuse(&mut self, error: Error) -> StatusCode {
        let Failure {
            status, message, ..
        } = error.into();
        self.refusal.get_or_insert(message);
        status
    }

    /// `sent` has the files of this request, if it has any.
    async fn submit(mut self, allowed: Allowed<Write>, sent: Upload) -> PageResult {
        let held = || allowed.deliveries().held(self.typed(TICKET));
        let is_sent = |upload: &Upload| !upload.files().is_empty();
        let Some(upload) = Some(sent).filter(is_sent).or_else(held) else {
            let detail =
                "is no longer on this server; choose it again, and your other choices still apply";
            let status = self.refuse(Invalid::new("file", detail).into());
            return show(status, &self);
        };
        let mut status = StatusCode::OK;
        if self.names_columns() {
            match self.import(&allowed, upload.clone()).await {
                Ok(url) => {
                    allowed.deliveries().release(self.typed(TICKET));
                    return Ok(self.frame.done(url, "The upload was imported."));
                }
                Err(error) => status = self.refuse(error),
            }
        }
        if let Err(error) = self.preview(&allowed, upload).await {
            status = self.refuse(error);
        }
        show(status, &self)
    }
}

pub async fn page(allowed: Allowed<Write>, request: HttpRequest) -> PageResult {
    show(StatusCode::OK, &Form::new(&allowed, &request).await?)
}

/// All of the body is read before anything is refused, since a browser shows no answer that comes while it is
/// still sending.
pub async fn import(allowed: Allowed<Write>, request: HttpRequest, parts: Multipart) -> PageResult {
    let mut form = Form::new(&allowed, &request).await?;
    let sent = match multipart::receive(parts, &mut form.typed).await {
        Ok(sent) => sent,
        Err(error) => return show(form.refuse(error), &form),
    };
    let mut submission = form.typed.clone();
    let digest = sent.digest().to_string();
    submission.0.push(("file".into(), digest.into()));
    once::run(&request, &submission, form.submit(allowed, sent)).await
}
