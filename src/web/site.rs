//! Where this installation lives, for links and redirects.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::model::time::Zone;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

#[derive(Debug, Clone)]
pub struct Site {
    pub base: BasePath,
    /// Where the tracking port listens, which a proxy may hide.
    pub tracking: SocketAddr,
    pub dashboard: SocketAddr,
    /// For new experiments that name none.
    pub timezone: Zone,
    pub demo: bool,
}

/// The path that the dashboard is served under: empty, or like `/tools/ab`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct BasePath(String);

impl Site {
    pub fn home(&self) -> String {
        format!("{}/", self.base)
    }

    /// The experiment's page, with its final slash.
    pub fn experiment(&self, name: &str) -> String {
        format!("{}/experiments/{}/", self.base, Self::escape(name))
    }

    /// Text as one segment of a URL.
    pub fn escape(text: &str) -> impl fmt::Display {
        utf8_percent_encode(text, ESCAPED)
    }
}

impl BasePath {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for BasePath {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let segments = text.split('/').filter(|segment| !segment.is_empty());
        let plain = |segment: &str| {
            !segment.starts_with('.') && Site::escape(segment).to_string() == segment
        };
        if !segments.clone().all(plain) {
            return Err(
                "a base path holds only letters, digits and - _ . ~ between slashes, such as /tools/ab",
            );
        }
        Ok(Self(segments.flat_map(|segment| ["/", segment]).collect()))
    }
}

impl fmt::Display for BasePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
