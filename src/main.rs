mod delivery;
mod model;
mod report;
mod stats;

fn main() {}
