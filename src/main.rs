//! Splitmap: self-hosted A/B experiment analytics. ARCHITECTURE.md is the map of this code.

mod backup;
mod cli;
mod delivery;
mod demo;
mod engine;
mod error;
mod listing;
mod metrics;
mod migrate;
mod model;
mod report;
mod rollup;
mod segments;
mod spreadsheet;
mod stats;
mod store;
mod tracking;
mod verify;
mod view;
mod web;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
