//! Two requests to copy, which put a first participant and conversion into an experiment.

use askama::Template;
use askama::filters::HtmlSafe;

use super::frame::{Frame, with_query};
use crate::model::definition::Definition;

#[derive(Template)]
#[template(path = "parts/snippet.html")]
pub struct Snippet {
    participate: String,
    convert: String,
}

impl HtmlSafe for Snippet {}

impl Snippet {
    /// Creates an experiment too.
    pub fn first(frame: &Frame) -> Self {
        Self::new(frame, "button-color", &["blue", "green"], "purchase")
    }

    pub fn of(frame: &Frame, definition: &Definition) -> Self {
        Self::new(
            frame,
            &definition.name,
            &[],
            definition.kpis.keys().next().map_or("purchase", |kpi| kpi),
        )
    }

    fn new(frame: &Frame, experiment: &str, alternatives: &[&str], kpi: &str) -> Self {
        let listening = frame.site.tracking;
        let host = if listening.ip().is_unspecified() {
            format!("localhost:{}", listening.port())
        } else {
            listening.to_string()
        };
        let who = [("experiment", experiment), ("client_id", "ada")];
        let url = |route, more: Vec<_>| {
            with_query(
                &format!("http://{host}/{route}"),
                who.into_iter().chain(more),
            )
        };
        Self {
            participate: url(
                "participate",
                alternatives
                    .iter()
                    .map(|&name| ("alternatives", name))
                    .collect(),
            ),
            convert: url("convert", vec![("kpi", kpi)]),
        }
    }
}
