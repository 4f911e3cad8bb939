//! Everything that is particular to Sixpack: its routes, shapes, settings, StatsD metrics and database.

pub mod dashboard;
pub mod migrate;
pub mod settings;
pub mod statsd;
pub mod tracking;
