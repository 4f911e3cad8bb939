//! What the analysis found, in words. The API, the pages, CSV and the terminal all take theirs from here.

pub mod alerts;
pub mod kpis;
pub mod recommendation;
mod refusals;
pub mod results;
mod warnings;
