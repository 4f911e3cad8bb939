//! Documents that belong to no experiment. Each has a kind, a name and a version, and changes by
//! compare-and-set.

use serde::de::DeserializeOwned;

use super::{Result, StoreError};
use crate::model::id::DocumentVersion;
use crate::model::name::DocumentName;

/// What a document is for. Each kind has its own names, and is listed apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum DocumentKind {
    /// What a store records about itself. It stays behind, since a restored store is another store.
    Store,
    /// The secret behind person keys, and the names of tracked events.
    Log,
    /// A KPI of the library.
    Kpis,
    /// One document, with the hash of every named key.
    Keys,
    /// An entry of the audit log.
    Audit,
    /// The erasures that have begun and are not complete.
    Erasures,
    /// A form that was sent in the last moments.
    Submission,
    /// A layer's experiments, and the claims on it that are under way.
    Layers,
    /// When an experiment that had clients was last deleted.
    Deleted,
    /// What an experiment's latest report came to. It can be made again.
    Judgement,
    /// What webhooks have told of an experiment.
    Told,
    /// A webhook that one receiver has yet to take.
    Outbox,
}

impl DocumentKind {
    /// The kinds that hold a team's data, which a backup therefore carries.
    pub const IN_BACKUPS: &[Self] = &[
        Self::Log,
        Self::Kpis,
        Self::Keys,
        Self::Audit,
        Self::Erasures,
        Self::Layers,
        Self::Deleted,
    ];

    /// The kind's word in a key, and in a backup.
    pub fn word(self) -> &'static str {
        match self {
            Self::Store => "store",
            Self::Log => "log",
            Self::Kpis => "kpis",
            Self::Keys => "keys",
            Self::Audit => "audit",
            Self::Erasures => "erasures",
            Self::Submission => "submission",
            Self::Layers => "layers",
            Self::Deleted => "deleted",
            Self::Judgement => "judgement",
            Self::Told => "told",
            Self::Outbox => "outbox",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Document {
    pub name: DocumentName,
    pub version: DocumentVersion,
    /// JSON, which the store does not read.
    pub body: Vec<u8>,
}

/// A change of one document, with the version that it must have for that.
#[derive(Debug, Clone)]
pub enum DocumentWrite {
    /// Stores the document. Without a version to replace, its name must be free.
    Put {
        document: Document,
        replaces: Option<DocumentVersion>,
    },
    Delete {
        name: DocumentName,
        version: DocumentVersion,
    },
}

impl DocumentWrite {
    pub(super) fn name(&self) -> &DocumentName {
        match self {
            Self::Put { document, .. } => &document.name,
            Self::Delete { name, .. } => name,
        }
    }

    /// The version that the stored document must have, or `None` if there must be none.
    pub(super) fn expected_version(&self) -> Option<DocumentVersion> {
        match self {
            Self::Put { replaces, .. } => *replaces,
            Self::Delete { version, .. } => Some(*version),
        }
    }
}

impl Document {
    /// The length of a version in hex digits.
    const VERSION_BYTES: usize = 16;

    /// Reads the body, and calls the document damaged if it is anything else.
    pub fn read<T: DeserializeOwned>(&self, kind: DocumentKind) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|_| malformed(kind, self.name.as_bytes()))
    }

    /// The value that a store keeps under the name: the version, and then the body.
    pub(super) fn to_value(&self) -> Vec<u8> {
        [self.version.to_string().as_bytes(), &self.body].concat()
    }

    pub(super) fn from_value(kind: DocumentKind, name: &[u8], value: &[u8]) -> Result<Self> {
        Self::parse(name, value).ok_or_else(|| malformed(kind, name))
    }

    fn parse(name: &[u8], value: &[u8]) -> Option<Self> {
        let (version, body) = value.split_at_checked(Self::VERSION_BYTES)?;
        Some(Self {
            name: str::from_utf8(name).ok()?.parse().ok()?,
            version: str::from_utf8(version).ok()?.parse().ok()?,
            body: body.to_vec(),
        })
    }
}

fn malformed(kind: DocumentKind, name: &[u8]) -> StoreError {
    StoreError::Damaged {
        key: format!("d:{}", kind.word()),
        cause: format!(
            "the document {} is malformed",
            String::from_utf8_lossy(name)
        ),
    }
}
