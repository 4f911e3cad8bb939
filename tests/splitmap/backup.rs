//! `splitmap backup` and `restore`.

pub mod run;
mod verify;
