//! Limits on files and deliveries. docs/importing.md lists them for users.

pub const ROWS: usize = 50_000_000;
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
