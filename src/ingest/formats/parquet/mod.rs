//! Parquet. Only the wanted columns are unpacked, a batch of each at a time. A field of a struct is the
//! column `outer.inner`.

mod column;
mod meaning;
mod pages;

use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};

use self::column::Column;
use self::pages::Bounded;
use super::{Dialect, Format, InputFile};
use crate::ingest::batch::{self, BATCH_ROWS, Batches};
use crate::ingest::limits::ROWS;
use crate::ingest::message::{too_many_rows, unreadable};
use crate::model::Invalid;

pub struct Parquet {
    file: InputFile,
    metadata: ParquetMetaData,
    names: Vec<String>,
}

fn damaged(error: impl std::fmt::Display) -> Invalid {
    let cause = error.to_string();
    unreadable(format!(
        "the Parquet file is damaged, cut short or too large ({})",
        cause.trim_start_matches("Parquet error: ")
    ))
}

impl Parquet {
    pub fn open(file: &InputFile) -> Result<Self, Invalid> {
        let metadata = ParquetMetaDataReader::new()
            .parse_and_finish(&Bounded::new(file, u64::MAX))
            .map_err(damaged)?;
        let mut rows: u64 = 0;
        for group in metadata.row_groups() {
            rows = rows.saturating_add(u64::try_from(group.num_rows()).map_err(damaged)?);
        }
        if rows > ROWS as u64 {
            return Err(too_many_rows());
        }
        if metadata.file_metadata().num_rows() != rows as i64 {
            return Err(damaged("its counts of rows disagree"));
        }
        let columns = metadata.file_metadata().schema_descr().columns();
        let names = columns.iter().map(|column| {
            // The path of a list goes on with its inner workings.
            if column.max_rep_level() > 0 {
                column.path().parts()[0].clone()
            } else {
                column.path().string()
            }
        });
        Ok(Self {
            file: file.clone(),
            names: names.collect(),
            metadata,
        })
    }

    /// A reader for each column that is needed, with the places in a row of the batch that it fills.
    fn readers(
        &self,
        group: &RowGroupMetaData,
        columns: &[Option<usize>],
        needs_all: bool,
    ) -> Result<Vec<(Column, Vec<usize>)>, Invalid> {
        let mut readers = Vec::new();
        for (place, name) in self.names.iter().enumerate() {
            let targets: Vec<_> = (0..columns.len())
                .filter(|&at| columns[at] == Some(place))
                .collect();
            if targets.is_empty() && !needs_all {
                continue;
            }
            let chunk = group.column(place);
            if needs_all && chunk.column_descr().max_rep_level() > 0 {
                return Err(Invalid::new(
                    "duplicates",
                    format!("rows cannot be compared, as the column {name:?} holds lists"),
                ));
            }
            let column = Column::open(&self.file, chunk, group.num_rows() as usize);
            readers.push((column.map_err(damaged)?, targets));
        }
        Ok(readers)
    }
}

impl Format for Parquet {
    fn names(&self) -> &[String] {
        &self.names
    }

    fn dialect(&self) -> Dialect {
        Dialect::Parquet
    }

    fn scan(&self, columns: &[Option<usize>], out: &mut Batches) -> Result<(), Invalid> {
        let all_rows = self.metadata.file_metadata().num_rows() as u64;
        let mut done = 0;
        for group in self.metadata.row_groups() {
            let mut readers = self.readers(group, columns, out.wants_fingerprints)?;
            let end = done + group.num_rows() as u64;
            while done < end {
                let rows = (end - done).min(BATCH_ROWS as u64);
                for (column, _) in &mut readers {
                    column.advance(rows as usize).map_err(damaged)?;
                }
                out.add_rows(done..done + rows);
                if out.wants_fingerprints {
                    out.set_fingerprints(fingerprints(&readers, rows as usize));
                }
                for (column, targets) in &readers {
                    for &target in targets {
                        column.fill(target, out);
                    }
                }
                done += rows;
                out.file_bytes = self.file.bytes * done / all_rows;
                if out.flush().is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn position(&self, place: u64) -> String {
        format!("row {}", place + 1)
    }
}

fn fingerprints(readers: &[(Column, Vec<usize>)], rows: usize) -> Vec<u64> {
    let mut fingerprints = vec![0; rows];
    for (place, (column, _)) in (0..).zip(readers) {
        column.exact_cells(|row, cell| {
            fingerprints[row] = batch::fingerprint(fingerprints[row] ^ place, cell);
        });
    }
    fingerprints
}
