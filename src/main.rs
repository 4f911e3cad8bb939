mod delivery;
mod model;
mod report;
mod rollup;
mod stats;
mod store;
mod view;

fn main() {}
