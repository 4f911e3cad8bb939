//! Who asks for a change.

use std::fmt;
use std::net::IpAddr;

/// Every command takes one, and names it in the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Actor {
    /// A person or program at this address, whom the dashboard port lets make changes.
    Dashboard(IpAddr),
    /// A `splitmap` command that opened the store itself.
    CommandLine,
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dashboard(address) => write!(f, "dashboard@{address}"),
            Self::CommandLine => f.write_str("command-line"),
        }
    }
}
