//! The two halves of "compare, then write", and what is too large for it.

use std::num::NonZeroU64;
use std::time::Duration;

use super::{Client, Key};
use crate::facts::manifest::Manifest;
use crate::model::experiment::Experiment;
use crate::model::fact::EventMark;
use crate::model::id::{LeaseId, Revision, RollupVersion};
use crate::model::name::ClientId;

/// How long a lease lasts after it was last written.
pub const LEASE_TIME: Duration = Duration::from_secs(10);

/// What must hold for a commit. The default asks only that the experiment exists.
#[derive(Debug, Clone, Copy, Default)]
pub struct Guard {
    /// The experiment must not exist, and the commit creates it.
    pub absent: bool,
    /// No internal id has been given out.
    pub unused: bool,
    pub revision: Option<Revision>,
    pub version: Option<RollupVersion>,
    pub lease: Option<LeaseGuard>,
    /// The commit is a step toward freeing far more than it adds, so the store's memory may be full.
    pub makes_room: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LeaseGuard {
    /// Nobody holds the lease, or it has expired.
    Free,
    /// Nobody has taken the lease from this holder.
    Held(LeaseId),
}

/// One change of an experiment.
#[derive(Debug, Clone)]
pub enum Write {
    /// Replaces the experiment's document.
    Experiment(Box<Experiment>),
    /// Replaces the manifest, with a new version. Every commit that changes a rollup or a fact that
    /// counts has one.
    Manifest(RollupVersion, Manifest),
    /// Gives a stream of the event log a new version. Every commit on a stream has one.
    Stream(RollupVersion),
    /// Takes, renews or releases the lease.
    Lease(Option<LeaseId>),
    /// Drops the journal's oldest entries.
    Trim { entries: u64, bytes: u64 },
    /// Sets a string.
    Put(Key, Vec<u8>),
    /// Appends to a list that holds `at` items.
    Push {
        key: Key,
        at: u64,
        items: Vec<Vec<u8>>,
    },
    /// Replaces an item that a list held before this commit.
    Replace { key: Key, at: u64, item: Vec<u8> },
    /// Cuts a list to fewer items than it held before this commit, which has not appended to it.
    Truncate { key: Key, length: NonZeroU64 },
    /// Sets fields of a hash. An empty value removes its field.
    Fields(Key, Vec<(Vec<u8>, Vec<u8>)>),
    /// Adds to a set.
    Members(Key, Vec<Vec<u8>>),
    /// Removes a key of any type.
    Delete(Key),
    /// Replaces all rollups with the staged ones. Needs the lease, and no other rollup in its
    /// commit.
    Swap,
    /// Adds clients, in order of id and above every id in use. They stay uncommitted until `NextId`
    /// passes them.
    Clients(Vec<(ClientId, Client)>),
    /// Sets the internal id that the next new client gets.
    NextId(u32),
    /// Removes one client id.
    Forget(ClientId, u32),
    /// Makes later conversions with these marks repeats.
    Marks(Vec<EventMark>),
    /// Takes such marks away.
    Unmark(Vec<EventMark>),
    /// Removes the experiment itself and its history, once all else is purged.
    Remove,
}

impl Write {
    /// About how much work it is, in bytes; a store spends more on an item than its length.
    pub fn weight(&self) -> usize {
        const ITEM: usize = 100;
        ITEM + match self {
            Self::Put(_, value) | Self::Replace { item: value, .. } => value.len(),
            Self::Push { items, .. } | Self::Members(_, items) => {
                items.iter().map(|item| ITEM + item.len()).sum()
            }
            Self::Fields(_, fields) => fields.iter().map(|(_, value)| 2 * ITEM + value.len()).sum(),
            Self::Clients(clients) => 2 * ITEM * clients.len(),
            Self::Marks(marks) | Self::Unmark(marks) => ITEM * marks.len(),
            _ => 0,
        }
    }

    /// The same write, aside from the rollups in use.
    pub fn staged(mut self) -> Self {
        if let Self::Put(key, _)
        | Self::Push { key, .. }
        | Self::Fields(key, _)
        | Self::Members(key, _) = &mut self
        {
            *key = key.staged();
        }
        self
    }
}

/// What a purge removes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purge {
    Rollups,
    /// What was staged and never swapped in, or was swapped out.
    Staged,
    Journal,
    /// Client ids, aliases, sticky bytes and event marks.
    Clients,
    /// Client ids that were written at or above the next id.
    UncommittedClients,
}
