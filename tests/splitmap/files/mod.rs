//! Files as analysts have them. The expected figures come from pandas and SciPy.

mod copies;
mod damage;
mod delivering;
mod joins;
mod kinds;
mod misreads;
mod spellings;
mod subtotals;
mod totals;
mod typed;
mod workbooks;

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::analyze::outcome;
use crate::support::{fixture, splitmap};

/// A folder of files that commands name without a path.
struct Folder {
    path: PathBuf,
    _temporary: Option<TempDir>,
}

fn samples() -> Folder {
    Folder {
        path: fixture("files"),
        _temporary: None,
    }
}

fn folder<T: AsRef<[u8]>>(files: &[(&str, T)]) -> Folder {
    let temporary = TempDir::new().unwrap();
    for (name, content) in files {
        std::fs::write(temporary.path().join(name), content).unwrap();
    }
    Folder {
        path: temporary.path().into(),
        _temporary: Some(temporary),
    }
}

/// A header, and the text of each of so many rows.
fn table(header: &str, rows: usize, row: impl Fn(usize) -> String) -> String {
    let lines = (0..rows).map(|at| row(at) + "\n");
    format!("{header}\n{}", lines.collect::<String>())
}

fn arm(at: usize) -> &'static str {
    ["control", "new"][at % 2]
}

impl Folder {
    /// The words hold no spaces.
    fn command(&self, words: &str) -> Command {
        let mut command = splitmap();
        command.current_dir(&self.path).args(words.split(' '));
        command
    }

    #[track_caller]
    fn output(&self, words: &str) -> String {
        outcome(&mut self.command(&format!("analyze {words}")))
            .unwrap()
            .0
    }

    #[track_caller]
    fn report(&self, words: &str) -> Value {
        serde_json::from_str(&self.output(&format!("{words} --format json"))).unwrap()
    }

    #[track_caller]
    fn assert_refused(&self, words: &str, expected: &[&str]) {
        let message = outcome(&mut self.command(&format!("analyze {words}"))).unwrap_err();
        for part in expected {
            assert!(message.contains(part), "{words}: {message}");
        }
    }
}

/// The first KPI's converters and participants, in control and in the treatment.
fn counts(report: &Value) -> [(u64, u64); 2] {
    [0, 1].map(|arm| {
        let own = &report["kpis"][0]["alternatives"][arm];
        let count = |field: &str| own[field].as_u64().unwrap();
        (count("converters"), count("participants"))
    })
}

/// The estimate that decides the first KPI.
fn deciding(report: &Value, arm: usize) -> &Value {
    let kpi = &report["kpis"][0];
    &kpi["alternatives"][arm][kpi["metric"].as_str().unwrap()]
}

fn versus(report: &Value) -> &Value {
    &deciding(report, 1)["versus_control"]
}

#[track_caller]
fn assert_estimates(report: &Value, expected: [f64; 2], relative: f64) {
    for (arm, expected) in expected.into_iter().enumerate() {
        crate::support::assert_close(&deciding(report, arm)["estimate"], expected, relative);
    }
}

#[track_caller]
fn assert_notes(report: &Value, expected: &str) {
    let notes = report["notes"].as_array().unwrap();
    let has = |note: &Value| note.as_str().unwrap().contains(expected);
    assert!(notes.iter().any(has), "{notes:?}");
}
