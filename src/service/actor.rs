//! Who asks for something.

use std::fmt;
use std::net::IpAddr;

use crate::model::name::Label;

/// Every command takes one, and names it in the history and the audit log.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Actor {
    /// The holder of the key with this name, or the person whom a proxy has signed in.
    Named(Label),
    /// Someone at this address who has only the shared password, or needs none.
    Dashboard(IpAddr),
    /// A `splitmap` command that opened the store itself.
    CommandLine,
    /// A tracking request, which may create an experiment.
    Traffic,
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => name.fmt(f),
            Self::Dashboard(address) => write!(f, "dashboard@{address}"),
            Self::CommandLine => f.write_str("command-line"),
            Self::Traffic => f.write_str("tracking"),
        }
    }
}
