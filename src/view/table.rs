//! A table of figures, with a line that explains each column.

use askama::Template;
use askama::filters::HtmlSafe;

use super::Key;

#[derive(Template)]
#[template(path = "report/table.html")]
pub struct Table {
    /// Names the table for those who cannot see the heading above it.
    pub label: String,
    /// The titles of the columns that say what each row is about.
    pub heads: Vec<&'static str>,
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
}

impl HtmlSafe for Table {}

pub struct Column {
    pub title: String,
    pub help: String,
}

pub struct Row {
    /// Opens a group of rows, such as one period's.
    pub group: Option<String>,
    pub key: Key,
    pub cells: Vec<Cell>,
}

/// A figure, with a smaller one below it.
pub struct Cell {
    pub figure: String,
    pub note: String,
}

impl Table {
    /// A table with a row for each alternative, and no figures yet.
    pub fn of_alternatives<'a>(label: String, names: impl Iterator<Item = &'a str>) -> Self {
        let row = |(arm, name)| Row {
            group: None,
            key: Key::new(arm, name),
            cells: Vec::new(),
        };
        Self {
            label,
            heads: vec!["Alternative"],
            columns: Vec::new(),
            rows: names.enumerate().map(row).collect(),
        }
    }

    /// A table with a group of rows, one for each alternative, under each heading.
    pub fn of_groups(
        label: String,
        head: &'static str,
        groups: impl Iterator<Item = String>,
        names: &[&str],
    ) -> Self {
        let rows = groups.flat_map(|group| {
            names.iter().enumerate().map(move |(arm, name)| Row {
                group: (arm == 0).then(|| group.clone()),
                key: Key::new(arm, name),
                cells: Vec::new(),
            })
        });
        Self {
            label,
            heads: vec![head, "Alternative"],
            columns: Vec::new(),
            rows: rows.collect(),
        }
    }

    /// Adds a column, from one cell for each row.
    pub fn column<C: Into<Cell>>(
        &mut self,
        title: &str,
        help: &str,
        cells: impl Iterator<Item = C>,
    ) {
        self.columns.push(Column {
            title: title.into(),
            help: help.into(),
        });
        for (row, cell) in self.rows.iter_mut().zip(cells) {
            row.cells.push(cell.into());
        }
    }
}

impl From<String> for Cell {
    fn from(figure: String) -> Self {
        Self {
            figure,
            note: String::new(),
        }
    }
}

impl From<(String, String)> for Cell {
    fn from((figure, note): (String, String)) -> Self {
        Self { figure, note }
    }
}
