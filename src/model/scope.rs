//! What a caller may do.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// To see definitions and results.
    Read,
    /// To see client ids and events.
    Export,
    /// To change anything about experiments and clients.
    Write,
    /// To be a trusted caller of the tracking port.
    Track,
    /// To manage keys and read the audit log.
    Admin,
}

impl Scope {
    pub const ALL: [Self; 5] = [
        Self::Read,
        Self::Export,
        Self::Write,
        Self::Track,
        Self::Admin,
    ];

    pub fn word(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Export => "export",
            Self::Write => "write",
            Self::Track => "track",
            Self::Admin => "admin",
        }
    }

    /// Whether holding this gives `other` too. Whoever manages keys could give themselves the rest.
    fn includes(self, other: Self) -> bool {
        match self {
            Self::Read | Self::Track => other == self,
            Self::Export | Self::Write => other == self || other == Self::Read,
            Self::Admin => other != Self::Track,
        }
    }
}

/// Some scopes, with all that they include.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Scopes(u8);

impl Scopes {
    pub fn of(given: &[Scope]) -> Self {
        let mut bits = 0;
        for scope in Scope::ALL {
            if given.iter().any(|held| held.includes(scope)) {
                bits |= 1 << scope as u8;
            }
        }
        Self(bits)
    }

    pub fn allow(self, scope: Scope) -> bool {
        self.0 & (1 << scope as u8) != 0
    }
}
