//! Reads files as people save them into a [`Sheet`].
//!
//! Each file is one or more tables (`formats`), whose wanted cells come in typed batches (`batch`). The
//! user's options (`columns`, `layout`) say which tables have what (`parts`). Cells become rows (`rows`), and
//! the whole is looked over (`checks`, `misreads`). Nothing here knows of a store.

mod alternatives;
pub mod analysis;
mod batch;
mod cell;
mod checks;
mod columns;
mod dictionary;
mod filter;
mod fingerprints;
mod formats;
mod header;
mod join;
mod layout;
pub mod limits;
mod message;
mod misreads;
mod notation;
mod number;
mod parts;
mod preview;
mod reading;
mod rows;
mod settings;
mod sheet;
mod spellings;
mod suggestion;
#[cfg(test)]
mod tests;
pub mod text;
mod totals;
mod worksheets;

pub use alternatives::look_alike;
pub use columns::Columns;
pub use formats::InputFile;
pub use message::listed;
pub use number::common_currency;
pub use preview::{ColumnPreview, TablePreview, preview};
pub use reading::{Destination, read};
pub use settings::{FileKpis, Settings};
pub use sheet::{Numbering, Sheet};
pub use spellings::{Respellings, SpellingSearch};
pub use suggestion::{Suggested, suggest};
pub use totals::{TotalsColumns, read_totals};
