//! The inside of the `splitmap` binary, shared with its fuzz targets. It is no promise to other programs.
//! ARCHITECTURE.md is the map.
#![doc(hidden)]

mod analysis;
pub mod cli;
mod facts;
pub mod fuzzing;
mod ingest;
mod model;
mod rollup;
mod service;
mod sixpack;
mod stats;
mod store;
mod view;
mod web;
