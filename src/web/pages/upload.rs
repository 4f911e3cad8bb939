//! The form that imports a file, into an experiment or as a new one.

use actix_multipart::{Field, Multipart};
use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use askama::Template;
use futures_util::TryStreamExt;

use super::failure::{Failure, PageResult};
use super::fields::{Choices, field};
use super::frame::{Frame, redirect, show};
use crate::model::Invalid;
use crate::model::definition::require;
use crate::model::experiment::{Experiment, Origin};
use crate::model::name::ExperimentName;
use crate::service::deliveries::Imported;
use crate::service::deliveries::upload::Upload;
use crate::service::error::{Error, Result};
use crate::web::access::{Allowed, Write};
use crate::web::query::{Query, experiment_in_path};

/// The form has fewer fields than this, and only the file is large.
const MOST_FIELDS: usize = 32;
const FIELD_BYTES: usize = 64 * 1024;
/// The fields that take one column a line.
const LISTS: [&str; 3] = ["kpi", "attribute", "pre"];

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

#[derive(Template)]
#[template(path = "upload.html")]
struct Form {
    frame: Frame,
    /// `None` when the file is to become a new experiment.
    experiment: Option<Experiment>,
    action: String,
    typed: Query,
    refusal: Option<String>,
}

impl Form {
    async fn new(allowed: &Allowed<Write>, request: &HttpRequest) -> Result<Self> {
        let experiment = match request.match_info().get("name") {
            Some(_) => Some(
                allowed
                    .experiments()
                    .get(&experiment_in_path(request)?)
                    .await?,
            ),
            None => None,
        };
        Ok(Self {
            frame: Frame::of(request),
            experiment,
            action: request.path().into(),
            typed: Query::default(),
            refusal: None,
        })
    }

    fn typed(&self, name: &str) -> &str {
        field(&self.typed, name)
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

    /// Takes in the fields and the file. All of it is read before anything is refused, since a browser
    /// shows no answer that comes while it is still sending.
    async fn receive(&mut self, mut parts: Multipart) -> Result<Upload> {
        let mut upload = None;
        while let Some(part) = parts.try_next().await.map_err(unreadable)? {
            require(
                self.typed.0.len() < MOST_FIELDS,
                "form",
                "has too many fields",
            )?;
            let name = part.name().unwrap_or_default().to_owned();
            if name == "file" {
                let file_name = part
                    .content_disposition()
                    .and_then(|header| header.get_filename());
                self.typed
                    .0
                    .push(("file_name".into(), file_name.unwrap_or_default().into()));
                upload = Some(Upload::receive(part).await?);
            } else {
                self.typed
                    .0
                    .push((name.into(), text_of(part).await?.trim().into()));
            }
        }
        Ok(upload.ok_or_else(|| Invalid::new("file", "is required"))?)
    }

    /// The fields as the API's parameters.
    fn parameters(&self) -> Query {
        let mut parameters = Query::default();
        for (name, text) in self.typed.0.iter().filter(|(name, _)| name != "experiment") {
            let values = if LISTS.contains(&name.as_str()) {
                text.lines().collect()
            } else {
                vec![text.as_str()]
            };
            parameters.0.extend(
                values
                    .into_iter()
                    .map(|value| (name.clone(), value.trim().into())),
            );
        }
        parameters
    }

    async fn import(
        &mut self,
        allowed: &Allowed<Write>,
        parts: Multipart,
    ) -> Result<(ExperimentName, Imported)> {
        let upload = self.receive(parts).await?;
        let name = match &self.experiment {
            Some(experiment) => experiment.name().clone(),
            None => self.typed.required("experiment")?,
        };
        if self.experiment.is_none() && allowed.experiments().get(&name).await.is_ok() {
            return Err(Error::Refused(format!(
                "“{name}” exists already; upload to it from its own page"
            )));
        }
        let request = self.parameters().import(name.clone())?;
        Ok((
            name,
            allowed
                .deliveries()
                .import(allowed.actor(), request, upload, &self.frame.site.timezone)
                .await?,
        ))
    }
}

fn unreadable(error: impl ToString) -> Invalid {
    Invalid::new("form", error)
}

async fn text_of(mut field: Field) -> Result<String> {
    let too_long = |_| {
        unreadable(format!(
            "a field may hold at most {} KiB",
            FIELD_BYTES >> 10
        ))
    };
    let bytes = field
        .bytes(FIELD_BYTES)
        .await
        .map_err(too_long)?
        .map_err(unreadable)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub async fn page(allowed: Allowed<Write>, request: HttpRequest) -> PageResult {
    show(StatusCode::OK, &Form::new(&allowed, &request).await?)
}

pub async fn import(allowed: Allowed<Write>, request: HttpRequest, parts: Multipart) -> PageResult {
    let mut form = Form::new(&allowed, &request).await?;
    match form.import(&allowed, parts).await {
        Ok((name, imported)) => Ok(redirect(format!(
            "{}deliveries/{}",
            form.frame.site.experiment(&name),
            imported.version.id
        ))),
        Err(error) => {
            let Failure { status, message } = error.into();
            show(
                status,
                &Form {
                    refusal: Some(format!("{message} Choose the file again to retry.")),
                    ..form
                },
            )
        }
    }
}
