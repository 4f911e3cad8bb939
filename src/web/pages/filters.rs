//! The filter's form, and the page that shows it again with the reason why it was refused.

use actix_web::http::StatusCode;
use actix_web::{FromRequest, HttpRequest, HttpResponse};
use askama::Template;

use super::fields::field;
use super::frame::{Frame, show};
use super::head::{Head, Tab};
use super::view::View;
use crate::model::slice::Segment;
use crate::web::access::{Allowed, Read};
use crate::web::query::{Query, experiment_in_path};

/// What the filter's fields hold.
#[derive(Default)]
pub struct FilterFields {
    pub attribute: String,
    pub value: String,
    pub from: String,
    pub to: String,
}

impl FilterFields {
    pub fn of(view: &View) -> Self {
        Self {
            from: view.days.from.map(String::from).unwrap_or_default(),
            to: view.days.to.map(String::from).unwrap_or_default(),
            ..Self::default()
        }
    }
}

#[derive(Template)]
#[template(path = "experiment/refused.html")]
struct Refused<'a> {
    frame: Frame,
    head: Head,
    refusal: &'a str,
}

/// The page for a query that one of an experiment's tabs refused. It shows no figures, since they
/// would answer another question. `None` on any other page.
pub async fn refused(request: &HttpRequest, refusal: &str) -> Option<HttpResponse> {
    let tab = Tab::at(request.path().rsplit('/').next()?)?;
    let name = experiment_in_path(request).ok()?;
    let allowed = Allowed::<Read>::extract(request).await.ok()?;
    let experiment = allowed.experiments().get(&name).await.ok()?;
    let query = Query::new(request.query_string().as_bytes());
    let mut typed = FilterFields {
        from: field(&query, "from").into(),
        to: field(&query, "to").into(),
        ..FilterFields::default()
    };
    let mut view = View::default();
    for text in query.texts("segment") {
        match text.parse::<Segment>() {
            Ok(segment)
                if experiment
                    .observed
                    .attribute_id(&segment.attribute)
                    .is_some() =>
            {
                view.segments.push(segment);
            }
            _ => {
                let (attribute, value) = text.split_once(':').unwrap_or(("", text));
                typed.attribute = attribute.into();
                typed.value = value.into();
            }
        }
    }
    let frame = Frame::of(request);
    let mut head = Head::new(&frame, experiment, tab, view);
    head.filter = typed;
    let page = Refused {
        frame,
        head,
        refusal,
    };
    show(StatusCode::BAD_REQUEST, &page).ok()
}
