//! A chart as inline SVG.
//!
//! Every place is a percentage of the plot, so the shapes stretch to any width while the labels keep
//! their size.

use askama::Template;
use askama::filters::HtmlSafe;

use super::number::Unit;
use super::paint;
use super::scale::Scale;

/// As many labels as fit side by side on a phone.
const X_LABELS: usize = 5;
/// In percent of the narrowest plot.
const CHARACTER_WIDTH: f64 = 3.0;
/// With more columns than this, each is too thin to point at.
const MOST_TIPS: usize = 200;

#[derive(Template)]
#[template(path = "report/chart.html")]
pub struct Chart {
    /// What it shows, for those who cannot see it.
    label: String,
    scale: Scale,
    unit: Unit,
    x_ticks: Vec<Tick>,
    marks: Vec<Mark>,
    tips: Vec<Tip>,
}

impl HtmlSafe for Chart {}

struct Tick {
    at: f64,
    label: String,
}

struct Mark {
    class: String,
    path: String,
}

/// What shows when the pointer rests on a column.
struct Tip {
    left: f64,
    width: f64,
    text: String,
}

impl Chart {
    pub(super) fn new(label: String, scale: Scale, unit: Unit) -> Self {
        Self {
            label,
            scale,
            unit,
            x_ticks: Vec::new(),
            marks: Vec::new(),
            tips: Vec::new(),
        }
    }

    /// Labels the x axis at a few of these places, evenly picked.
    pub(super) fn label_x(&mut self, places: impl ExactSizeIterator<Item = (f64, String)>) {
        let every = places.len().div_ceil(X_LABELS).max(1);
        for (at, label) in places.step_by(every) {
            let is_clear_of = |last: &Tick| {
                let characters = (last.label.chars().count() + label.chars().count()) as f64 / 2.0;
                at - last.at >= (80.0 / X_LABELS as f64).max((characters + 1.0) * CHARACTER_WIDTH)
            };
            if self.x_ticks.last().is_none_or(is_clear_of) {
                self.x_ticks.push(Tick { at, label });
            }
        }
    }

    /// Gives each column, by its centre, a text to show under the pointer.
    pub(super) fn explain(
        &mut self,
        width: f64,
        columns: impl ExactSizeIterator<Item = (f64, String)>,
    ) {
        if columns.len() <= MOST_TIPS {
            self.tips = columns
                .map(|(centre, text)| Tip {
                    left: centre - width / 2.0,
                    width,
                    text,
                })
                .collect();
        }
    }

    /// A line through the points, with a dot on the last.
    pub(super) fn line(&mut self, arm: usize, points: &[(f64, f64)]) {
        if let Some(&last) = points.last() {
            self.mark("line", arm, self.path(points.iter().copied()));
            self.mark("dot", arm, self.path([last, last]));
        }
    }

    pub(super) fn band(&mut self, arm: usize, points: &[(f64, [f64; 2])]) {
        let upper = points.iter().map(|&(x, [_, high])| (x, high));
        let lower = points.iter().rev().map(|&(x, [low, _])| (x, low));
        self.mark("band", arm, self.path(upper.chain(lower)));
    }

    /// One bar for each centre, from one figure up to another.
    pub(super) fn bars(
        &mut self,
        arm: usize,
        width: f64,
        bars: impl Iterator<Item = (f64, [f64; 2])>,
    ) {
        let half = (width * 0.4).clamp(0.05, 6.0);
        let outline = |(x, [low, high]): (f64, [f64; 2])| {
            self.path([
                (x - half, low),
                (x - half, high),
                (x + half, high),
                (x + half, low),
            ])
        };
        self.mark(
            "bar",
            arm,
            bars.filter(|(_, [low, high])| high > low)
                .map(outline)
                .collect(),
        );
    }

    fn mark(&mut self, shape: &str, arm: usize, path: String) {
        if !path.is_empty() {
            self.marks.push(Mark {
                class: format!("{shape} {}", paint(arm)),
                path,
            });
        }
    }

    fn path(&self, points: impl IntoIterator<Item = (f64, f64)>) -> String {
        // What is off the axis is clipped; far off, a browser would draw nothing of the shape.
        path(
            points
                .into_iter()
                .map(|(x, figure)| (x, self.y(figure).clamp(-1000.0, 1000.0))),
        )
    }

    fn y(&self, figure: f64) -> f64 {
        100.0 - self.scale.place(figure)
    }

    fn y_ticks(&self) -> Vec<(Tick, bool)> {
        let tick = |figure| Tick {
            at: self.y(figure),
            label: self.unit.tick(figure, self.scale.step),
        };
        self.scale
            .ticks()
            .map(|figure| (tick(figure), figure == 0.0))
            .collect()
    }

    /// Whether the y axis needs more than the usual room for its labels.
    fn is_wordy(&self) -> bool {
        self.y_ticks().iter().any(|(tick, _)| tick.label.len() > 6)
    }
}

/// The `d` of an SVG path through the points.
pub(super) fn path(points: impl Iterator<Item = (f64, f64)>) -> String {
    let step = |(index, (x, y))| format!("{}{x:.2} {y:.2}", if index == 0 { 'M' } else { 'L' });
    points.enumerate().map(step).collect()
}
