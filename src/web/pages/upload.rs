//! The form that imports a file, into an experiment or as a new one.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use actix_web::http::{StatusCode, header};
use actix_web::web::{Data, Payload};
use actix_web::{HttpRequest, rt};
use askama::Template;
use futures_util::{StreamExt, stream};
use multer::{Constraints, Multipart, SizeLimit};
use tokio::sync::mpsc;

use super::failure::{Failure, Outcome};
use super::fields::{Choices, field};
use super::frame::{Frame, redirect, show};
use crate::ingest::limits::FILE_BYTES;
use crate::model::Invalid;
use crate::model::definition::require;
use crate::model::experiment::{Experiment, Origin};
use crate::model::name::ExperimentName;
use crate::service::Engine;
use crate::service::deliveries::upload::Upload;
use crate::service::deliveries::{self, Imported};
use crate::service::error::{Error, Result};
use crate::web::query::{Query, experiment_in_path};

/// The form has fewer fields than this, and only the file is large.
const MOST_FIELDS: usize = 32;
const FIELD_BYTES: u64 = 64 * 1024;
/// The parser keeps whatever comes before a part's content, however long that is.
const MOST_UNPARSED_BYTES: usize = 1024 * 1024;
/// The fields that take one column a line.
const LISTS: [&str; 3] = ["kpi", "attribute", "pre"];

const DATE_ORDERS: Choices =
    &[("", "As the file shows"), ("day-first", "Day first"), ("month-first", "Month first")];
const DECIMALS: Choices = &[("", "As the file shows"), ("point", "Point: 1.5"), ("comma", "Comma: 1,5")];

struct Parts {
    parser: Multipart<'static>,
    /// Bytes that the parser has taken since it last gave anything.
    unparsed: Arc<AtomicUsize>,
}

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
    async fn new(engine: &Engine, request: &HttpRequest) -> Result<Self> {
        let experiment = match request.match_info().get("name") {
            Some(_) => Some(engine.experiment(&experiment_in_path(request)?).await?),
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
        self.experiment.as_ref().is_none_or(|experiment| experiment.origin == Origin::Import)
    }

    fn back(&self) -> String {
        let site = &self.frame.site;
        self.experiment
            .as_ref()
            .map_or(site.home(), |experiment| site.experiment(experiment.name()) + "deliveries")
    }

    /// Takes in the fields and the file. All of it is read before anything is refused, since a browser
    /// shows no answer that comes while it is still sending.
    async fn receive(&mut self, mut parts: Parts) -> Result<Upload> {
        let mut upload = None;
        while let Some(part) = parts.parser.next_field().await.map_err(unreadable)? {
            parts.unparsed.store(0, Ordering::Relaxed);
            require(part.index() < MOST_FIELDS, "form", "has too many fields")?;
            let name = part.name().unwrap_or_default().to_owned();
            if name == "file" {
                self.typed.0.push(("file_name".into(), part.file_name().unwrap_or_default().into()));
                let content = part.inspect(|_| parts.unparsed.store(0, Ordering::Relaxed));
                upload = Some(Upload::receive(content).await?);
            } else {
                self.typed.0.push((name.into(), part.text().await.map_err(unreadable)?.trim().into()));
            }
        }
        Ok(upload.ok_or_else(|| Invalid::new("file", "is required"))?)
    }

    /// The fields as the API's parameters.
    fn parameters(&self) -> Query {
        let mut parameters = Query::default();
        for (name, text) in self.typed.0.iter().filter(|(name, _)| name != "experiment") {
            let values =
                if LISTS.contains(&name.as_str()) { text.lines().collect() } else { vec![text.as_str()] };
            parameters.0.extend(values.into_iter().map(|value| (name.clone(), value.trim().into())));
        }
        parameters
    }

    async fn import(&mut self, engine: &Engine, parts: Parts) -> Result<(ExperimentName, Imported)> {
        let upload = self.receive(parts).await?;
        let name = match &self.experiment {
            Some(experiment) => experiment.name().clone(),
            None => self.typed.required("experiment")?,
        };
        if self.experiment.is_none() && engine.experiment(&name).await.is_ok() {
            return Err(Error::Refused(format!("“{name}” exists already; upload to it from its own page")));
        }
        let request = self.parameters().import(name.clone())?;
        Ok((name, deliveries::import(engine, request, upload, &self.frame.site.timezone).await?))
    }
}

fn unreadable(error: multer::Error) -> Invalid {
    Invalid::new("form", error)
}

fn parts(request: &HttpRequest, mut body: Payload) -> Result<Parts> {
    let content_type = request.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let boundary = multer::parse_boundary(content_type.unwrap_or_default()).map_err(unreadable)?;
    // The parser wants a stream that could move to another thread, which a request's body cannot.
    let (sender, mut receiver) = mpsc::channel(1);
    rt::spawn(async move {
        while let Some(bytes) = body.next().await
            && sender.send(bytes.map_err(|error| error.to_string())).await.is_ok()
        {}
    });
    let limit = SizeLimit::new().per_field(FIELD_BYTES).for_field("file", FILE_BYTES);
    let unparsed = Arc::new(AtomicUsize::new(0));
    let taken = unparsed.clone();
    let body = stream::poll_fn(move |context| receiver.poll_recv(context)).map(move |bytes| {
        let bytes = bytes?;
        if taken.fetch_add(bytes.len(), Ordering::Relaxed) > MOST_UNPARSED_BYTES {
            return Err("over 1 MiB of it belongs to no field".to_owned());
        }
        Ok(bytes)
    });
    let parser = Multipart::with_constraints(body, boundary, Constraints::new().size_limit(limit));
    Ok(Parts { parser, unparsed })
}

pub async fn page(engine: Data<Engine>, request: HttpRequest) -> Outcome {
    show(StatusCode::OK, &Form::new(&engine, &request).await?)
}

pub async fn import(engine: Data<Engine>, request: HttpRequest, body: Payload) -> Outcome {
    let mut form = Form::new(&engine, &request).await?;
    match form.import(&engine, parts(&request, body)?).await {
        Ok((name, imported)) => {
            Ok(redirect(format!("{}deliveries/{}", form.frame.site.experiment(&name), imported.version.id)))
        }
        Err(error) => {
            let Failure { status, message } = error.into();
            show(
                status,
                &Form { refusal: Some(format!("{message} Choose the file again to retry.")), ..form },
            )
        }
    }
}
