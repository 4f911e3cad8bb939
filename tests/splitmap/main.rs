//! Every test here drives the real `splitmap` binary, as a user would. Only `stores` calls the library.

#[macro_use]
mod support;

mod access;
mod alerts;
mod analyze;
mod api;
mod backup;
mod bounds;
mod browsers;
mod compaction;
mod crashes;
mod deliveries;
mod disk;
mod events;
mod faults;
mod files;
mod forecasts;
mod formats;
mod forms;
mod health;
mod keyspace;
mod library;
mod lifecycle;
mod log;
mod migrate;
mod nodes;
mod ofrep;
mod operating;
mod pages;
mod people;
mod planned_failures;
mod real_data;
mod refusals;
mod segments;
mod sixpack_settings;
mod sixpack_wire;
mod soak;
mod stores;
mod tracking;
mod trust;
mod verdicts;
