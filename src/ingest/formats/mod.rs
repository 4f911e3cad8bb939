//! Each file format as tables of typed rows.

mod delimited;
mod file;
mod json;
mod parquet;
mod source;
mod workbook;

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::thread;

use self::delimited::Delimited;
pub use self::file::InputFile;
use self::json::Json;
use self::parquet::Parquet;
use self::source::Source;
use super::batch::{Batch, Batches, Row};
use super::header::Wanted;
use super::message::unreadable;
use crate::model::Invalid;

/// In a format that limits no row, a cell's text is cut here. Any that must be read whole is far shorter.
const CELL_BYTES: usize = 1024;

/// How a file is written, which bears on how its text spells numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Delimited(u8),
    Json,
    Workbook,
    Parquet,
}

/// One format's way through one table.
trait Format: Send + Sync {
    /// The header.
    fn names(&self) -> &[String];

    fn dialect(&self) -> Dialect;

    /// Gives `out` every row's cells in these columns, with an empty one for `None`, until it breaks.
    fn scan(&self, columns: &[Option<usize>], out: &mut Batches) -> Result<(), Invalid>;

    /// A row's place as its file's user would find it, such as `line 5`.
    fn position(&self, place: u64) -> String;
}

/// A file's rows, or those of one sheet of a workbook. It can be read any number of times.
pub struct Table {
    format: Box<dyn Format>,
    pub sheet: Option<String>,
    /// What tells it from the other tables in a message. Empty if there are none.
    pub title: String,
}

/// What to read of each row.
#[derive(Clone, Copy)]
pub struct Scan<'a> {
    pub columns: &'a [Option<usize>],
    pub fingerprints: bool,
}

/// Recognises the format, and finds each table's header: the row with most of the `wanted` columns.
pub fn open(
    file: &InputFile,
    encoding: Option<&str>,
    wanted: &[Wanted],
) -> Result<Vec<Table>, Invalid> {
    let only = |format| Ok(vec![Table::new(format, None)]);
    let source = Source::new(file.clone(), encoding)?;
    match file.first_bytes().map_err(unreadable)?[..] {
        [b'P', b'A', b'R', b'1' | b'E', 0..b'\t' | 0x0e..b' ', ..] => {
            return only(Box::new(surviving(|| Parquet::open(file))?));
        }
        [b'P', b'K', 3, 4, ..] => return surviving(|| workbook::open_zipped(file, wanted)),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => return surviving(|| workbook::open_xls(file, wanted)),
        _ => {}
    }
    let head = source.head()?;
    match head.trim_ascii_start() {
        [] => Err(unreadable("the file is empty")),
        [b'P', b'K', 3, 4, ..]
        | [b'P', b'A', b'R', b'1', 0x15, ..]
        | [0xd0, 0xcf, 0x11, 0xe0, ..] => Err(unreadable(
            "this is a workbook or Parquet inside gzip; unpack it first",
        )),
        [0, ..] | [_, 0, ..] => Err(unreadable(
            "this is not UTF-8 text; if it is UTF-16, add --encoding utf-16le",
        )),
        [b'{', ..] => only(Box::new(Json::open(source, false, wanted)?)),
        [b'[', rest @ ..] if matches!(rest.trim_ascii_start(), [b'{' | b']', ..]) => {
            only(Box::new(Json::open(source, true, wanted)?))
        }
        _ => only(Box::new(Delimited::open(source, &head, wanted)?)),
    }
}

/// The libraries that read workbooks and Parquet panic on some damaged files.
fn surviving<T>(read: impl FnOnce() -> Result<T, Invalid>) -> Result<T, Invalid> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(unreadable("the file is damaged")))
}

/// Cut to [`CELL_BYTES`].
fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(CELL_BYTES)]
}

impl Table {
    fn new(format: Box<dyn Format>, sheet: Option<String>) -> Self {
        Self {
            format,
            title: sheet
                .as_ref()
                .map(|name| format!("sheet {name:?}"))
                .unwrap_or_default(),
            sheet,
        }
    }

    pub fn names(&self) -> &[String] {
        self.format.names()
    }

    pub fn dialect(&self) -> Dialect {
        self.format.dialect()
    }

    /// Starts a refusal with the table's title.
    pub fn titled(&self, mut invalid: Invalid) -> Invalid {
        if !self.title.is_empty() {
            invalid.detail = format!("{}: {}", self.title, invalid.detail);
        }
        invalid
    }

    /// A row's place as its file's user would find it, such as `line 5`.
    pub fn position(&self, row: Row) -> String {
        self.format.position(row.place())
    }

    /// A fault in one cell.
    pub fn fault(&self, row: Row, column: &str, detail: impl std::fmt::Display) -> Invalid {
        let position = self.position(row);
        self.titled(unreadable(format!(
            "{position}, column {column:?}: {detail}"
        )))
    }

    /// The rows before a fault come out first, so that the first fault is the one reported.
    fn scan(
        &self,
        scan: Scan,
        sink: &mut dyn FnMut(Batch) -> ControlFlow<()>,
    ) -> Result<(), Invalid> {
        let mut out = Batches::new(scan.columns.len(), scan.fingerprints, sink);
        let scanned = surviving(|| self.format.scan(scan.columns, &mut out));
        if out.flush().is_break() {
            return Ok(());
        }
        scanned.map_err(|invalid| self.titled(invalid))
    }

    /// Visits rows until one gives an answer.
    pub fn find<T>(
        &self,
        scan: Scan,
        mut visit: impl FnMut(Row) -> Option<T>,
    ) -> Result<Option<T>, Invalid> {
        let mut found = None;
        self.scan(scan, &mut |batch| {
            found = batch.rows().find_map(&mut visit);
            if found.is_some() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })?;
        Ok(found)
    }

    /// Visits every batch. Making cells takes about as long as reading them, so each gets a thread.
    pub fn read(
        &self,
        scan: Scan,
        mut visit: impl FnMut(&Batch) -> Result<(), Invalid>,
    ) -> Result<(), Invalid> {
        thread::scope(|scope| {
            let (sender, batches) = mpsc::sync_channel(4);
            scope.spawn(move || {
                // Nobody receives after a fault.
                let scanned = self.scan(scan, &mut |batch| match sender.send(Ok(batch)) {
                    Ok(()) => ControlFlow::Continue(()),
                    Err(_) => ControlFlow::Break(()),
                });
                if let Err(fault) = scanned {
                    sender.send(Err(fault)).ok();
                }
            });
            batches.into_iter().try_for_each(|batch| visit(&batch?))
        })
    }
}
