mod delivery;
mod model;
mod report;
mod rollup;
mod stats;

fn main() {}
