//! Limits on files and deliveries. docs/importing.md lists them for users.

pub const ROWS: usize = 50_000_000;
/// Of a file of totals.
pub const TOTALS_ROWS: usize = 1_000_000;
/// A row of a table may hold one for each KPI.
pub const CONVERSIONS: usize = 100_000_000;
pub const ROW_BYTES: usize = 1 << 20;
/// As uploaded, and again once decompressed.
pub const FILE_BYTES: u64 = 10 << 30;
/// The header lies within this many rows of the top.
pub const HEADER_ROWS: usize = 50;
/// Of one experiment. Every report reads the list of them.
pub const CHUNKS: usize = 4000;
pub const VERSIONS_A_CHUNK: usize = 100;
/// Read together.
pub const FILES: usize = 100;
/// All the parts of a workbook, once unpacked.
pub const WORKBOOK_BYTES: u64 = 1 << 30;
/// The text of a workbook, which is held in memory. An xls file is limited to this as a whole.
pub const WORKBOOK_TEXT_BYTES: u64 = 128 << 20;
/// Of an xls or ods workbook, which is held whole: each sheet's rows times its columns.
pub const WORKBOOK_CELLS: usize = 5_000_000;
/// Ranges of merged cells, in all its sheets.
pub const WORKBOOK_MERGES: usize = 2_000_000;
/// One page of one Parquet column, once unpacked.
pub const PAGE_BYTES: u64 = 256 << 20;
