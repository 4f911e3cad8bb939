//! Reads a file as people save them into a [`Sheet`].
//!
//! Bytes become text (`source`), text becomes batches of the wanted cells (`delimited`,
//! `json_lines`), cells become typed rows (`rows`), and the whole is looked over (`checks`).
//! Nothing here knows of a store.

mod alternatives;
pub mod analysis;
mod checks;
mod columns;
mod delimited;
mod dictionary;
mod format;
mod header;
mod json_lines;
pub mod limits;
mod message;
mod notation;
mod number;
mod rows;
mod scan;
mod sheet;
mod source;
#[cfg(test)]
mod tests;
pub mod text;

use std::fs::File;
use std::sync::mpsc;
use std::thread;

pub use alternatives::look_alike;
pub use columns::Columns;
pub use message::listed;
pub use sheet::{Numbering, Sheet};

use self::columns::Layout;
use self::number::DecimalMark;
use self::rows::RowReader;
use self::scan::Scanner;
use self::source::Source;
use crate::model::Invalid;
use crate::model::time::Zone;

/// Reads a regular file from its start, telling `progress` how many of its bytes are done. Times
/// without an offset are taken as local to `zone`.
pub fn read(
    file: File,
    columns: &Columns,
    zone: &Zone,
    progress: impl Fn(u64),
) -> Result<Sheet, Invalid> {
    let layout = Layout::new(columns)?;
    let source = Source::new(file, columns.encoding.as_deref())?;
    let commas = if columns.decimal == Some(DecimalMark::Comma) {
        layout.numeric()
    } else {
        Vec::new()
    };
    let scanner = Scanner::open(&source, &layout.wanted, &commas)?;
    let mut rows = RowReader::new(&source, &layout, columns, scanner.dialect(), zone);
    // Splitting text into cells takes about as long as reading the cells, so each gets a thread.
    thread::scope(|scope| {
        let (sender, batches) = mpsc::sync_channel(4);
        scope.spawn(move || {
            for batch in scanner {
                // Nobody receives after a fault.
                if sender.send(batch).is_err() {
                    break;
                }
            }
        });
        for batch in batches {
            let batch = batch?;
            progress(batch.file_bytes);
            rows.take(&batch)?;
        }
        Ok::<(), Invalid>(())
    })?;
    rows.finish()
}
