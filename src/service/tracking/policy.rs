//! The operator's settings for tracking.

use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;
use regex::Regex;

use crate::model::time::Zone;

/// It leaves out HTTP libraries, which are how servers call us, and `bot` inside the phone brand CUBOT.
pub const DEFAULT_ROBOTS: &str = concat!(
    // Crawlers and link previews. A Unicode word boundary would make matching slow on text beyond ASCII.
    r"(^|^u|[^u]|[^c]u)bot((?-u:\b)|_)|crawler|spider|slurp|facebookexternalhit|ia_archiver|bingpreview",
    "|mediapartners-google|feedfetcher|google-inspectiontool|googleother",
    // Browsers that a program drives.
    "|headlesschrome|phantomjs|slimerjs",
    // Monitors and speed tests. Those of Datadog, Dynatrace, Elastic and CloudWatch say `synthetic`.
    "|synthetic|chrome-lighthouse|pingdom|newrelicpinger|checkly|site24x7|statuscake|gtmetrix|catchpoint",
    "|thousandeyes|uptrends|uptime-kuma|stackdrivermonitoring| ptst/",
);

#[derive(Debug, Clone)]
pub struct Policy {
    /// When false, everyone gets control and nothing is recorded.
    pub enabled: bool,
    /// Whether public callers may create experiments, as they may while there is no tracking token.
    pub public_may_create: bool,
    pub robots: Regex,
    pub ignored: Vec<IpNet>,
    /// For requests that themselves come from a browser at an ignored address.
    pub ignores_everyone: bool,
    /// For experiments that a request creates.
    pub timezone: Zone,
    /// How long a request waits for the store.
    pub timeout: Duration,
}

impl Policy {
    pub fn ignores(&self, user_agent: Option<&str>, address: Option<&str>) -> bool {
        let address = address.and_then(|address| address.trim().parse::<IpAddr>().ok());
        self.ignores_everyone
            || address.is_some_and(|address| self.ignores_address(address))
            || user_agent.is_some_and(|agent| self.robots.is_match(agent))
    }

    pub fn ignores_address(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        self.ignored.iter().any(|range| range.contains(&address))
    }
}
