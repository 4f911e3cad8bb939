//! What is taken and free in each layer.

use actix_web::http::StatusCode;
use askama::Template;

use super::failure::PageResult;
use super::frame::{Frame, show};
use super::head::status_name;
use crate::service::layers::Layer;
use crate::view::number::percentage;
use crate::view::paint;
use crate::web::access::{Allowed, Read};

#[derive(Template)]
#[template(path = "layers.html")]
struct Layers {
    frame: Frame,
    layers: Vec<Layer>,
}

/// Where a stretch of a layer begins on its bar, and its width, in percent.
fn stretch(&[start, end]: &[f64; 2]) -> (String, String) {
    (percentage(start), percentage(end - start))
}

pub async fn page(frame: Frame, allowed: Allowed<Read>) -> PageResult {
    let layers = allowed.experiments().layers().await?;
    show(StatusCode::OK, &Layers { frame, layers })
}
