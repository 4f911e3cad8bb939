//! What can be read of an experiment.

use std::ops::Range;

use super::Key;
use crate::facts::journal::Sticky;
use crate::facts::manifest::Manifest;
use crate::model::experiment::Experiment;
use crate::model::id::RollupVersion;

/// What a store remembers of a client.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Client {
    /// The internal id.
    pub id: u32,
    pub sticky: Sticky,
    /// The internal id was taken by another id of the same person.
    pub is_alias: bool,
}

impl Client {
    /// A client with a row of their own.
    pub fn new(id: u32, sticky: Sticky) -> Self {
        Self {
            id,
            sticky,
            is_alias: false,
        }
    }

    pub fn participates(self) -> bool {
        self.sticky.arm().is_some()
    }
}

/// The background work that an experiment is waiting for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Backlog {
    pub journal_bytes: u64,
    /// A lease expired without being released, so its work may be half done.
    pub abandoned: bool,
}

/// An experiment at one moment.
#[derive(Debug, Clone)]
pub struct Snapshot {
    pub experiment: Experiment,
    pub version: RollupVersion,
    pub manifest: Manifest,
    /// The journal's entries, oldest first.
    pub journal: Vec<Vec<u8>>,
    /// The internal id that the next new client gets. Every one in use is below it.
    pub next_id: u32,
}

/// One read of a key. No stored value is empty, so empty bytes stand for an absent one.
#[derive(Debug, Clone)]
pub enum Read {
    /// Gives one value.
    Value(Key),
    /// Gives the items that a list has in this range.
    Items(Key, Range<u64>),
    /// Gives one value for each field.
    Fields(Key, Vec<Vec<u8>>),
    /// Gives a set's members, in no order.
    Members(Key),
}

/// The answers to several reads.
#[derive(Debug)]
pub struct Readout {
    /// The values that each read gave.
    pub values: Vec<Vec<Vec<u8>>>,
    /// The version after the last read, or perhaps `None` if it moved during them. If a snapshot
    /// had it too, all reads belong to that snapshot.
    pub version: Option<RollupVersion>,
}

/// Some of a hash's fields, each with its value.
#[derive(Debug, Default)]
pub struct Page {
    pub fields: Vec<(Vec<u8>, Vec<u8>)>,
    /// The cursor for the next page, unless this is the last.
    pub next: Option<Vec<u8>>,
}
