//! What people see of a report: figures as text, charts as SVG, and the blocks that pages are made of.
//!
//! Nothing here knows of a store, a request or a URL's shape, so the dashboard and `analyze` share it.

pub mod advice;
pub mod chart;
mod columns;
pub mod detail;
pub mod kept;
pub mod markdown;
pub mod number;
pub mod periods;
pub mod plots;
pub mod progress;
mod scale;
pub mod scoreboard;
pub mod slice_tables;
pub mod slices;
pub mod spreadsheet;
pub mod standalone;
pub mod table;
pub mod terminal;
pub mod traffic;
pub mod versions;
pub mod wording;
pub mod words;

use askama::Template;
use askama::filters::HtmlSafe;

pub const STYLESHEET: &str = concat!(
    include_str!("../../static/base.css"),
    include_str!("../../static/report.css")
);

/// The style sheet has this many hues for treatments, and this many strokes for when they run out.
const HUES: usize = 6;
const STROKES: usize = 3;

/// An alternative's name beside its colour.
#[derive(Clone, Template)]
#[template(path = "report/key.html")]
pub struct Key {
    name: String,
    paint: String,
}

impl HtmlSafe for Key {}

impl Key {
    pub fn new(arm: usize, name: &str) -> Self {
        Self {
            name: name.into(),
            paint: paint(arm),
        }
    }
}

/// The classes that give an alternative the same look in every chart and table.
pub fn paint(arm: usize) -> String {
    match arm.checked_sub(1) {
        None => "hue-control".into(),
        Some(treatment) => format!(
            "hue-{} stroke-{}",
            treatment % HUES,
            treatment / HUES % STROKES
        ),
    }
}
