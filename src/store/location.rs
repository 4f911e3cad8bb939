//! Where a store is, and opening it.

use std::convert::Infallible;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use super::embedded::Embedded;
use super::redis::{Endpoint, Redis};
use super::{Result, Store};

/// A folder for the embedded store, or a Redis URL, which may hold a password.
#[derive(Clone, PartialEq, Eq)]
pub enum Location {
    Folder(PathBuf),
    Url(String),
}

/// How to open a store.
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub prefix: Prefix,
    pub durability: Durability,
    /// Refuse to create the store, so that a mistyped place is not taken for an empty one.
    pub must_exist: bool,
}

/// When the embedded store syncs to disk. A write always reaches the operating system before it is
/// acknowledged, so this matters only when the machine stops.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Durability {
    /// Before each answer
    #[default]
    Always,
    /// Once a second, so a power cut can lose the last second of events
    Second,
}

/// What every Redis key starts with.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Prefix(String);

impl Location {
    pub async fn open(&self, options: &Options) -> Result<Arc<dyn Store>> {
        Ok(match self {
            Self::Folder(folder) => Arc::new(Embedded::open(folder, options)?),
            Self::Url(url) => Arc::new(Redis::open(url, options).await?),
        })
    }

    /// How long a tracking request waits for this store. Sixpack's clients give up after half a
    /// second, and should hear of an unreachable server before that; a local disk is only ever
    /// slow.
    pub fn timeout(&self) -> Duration {
        match self {
            Self::Folder(_) => Duration::from_secs(5),
            Self::Url(_) => Duration::from_millis(450),
        }
    }
}

/// For the log, so without a password.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => std::path::absolute(folder)
                .as_ref()
                .unwrap_or(folder)
                .display()
                .fmt(f),
            Self::Url(url) => match url.parse::<Endpoint>() {
                Ok(endpoint) => endpoint.fmt(f),
                Err(_) => f.write_str("a Redis URL that cannot be read"),
            },
        }
    }
}

impl FromStr for Location {
    type Err = Infallible;

    fn from_str(text: &str) -> std::result::Result<Self, Infallible> {
        Ok(if text.contains("://") {
            Self::Url(text.into())
        } else {
            Self::Folder(text.into())
        })
    }
}

impl Prefix {
    pub const DEFAULT: &str = "sxp";

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for Prefix {
    fn default() -> Self {
        Self(Self::DEFAULT.into())
    }
}

impl FromStr for Prefix {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        if text.is_empty() || text.contains(['{', '}']) {
            return Err("a prefix is not empty and holds no braces");
        }
        Ok(Self(text.into()))
    }
}
