//! Sixpack's StatsD metrics.

use std::net::{Ipv4Addr, Ipv6Addr, UdpSocket};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Context;
use cadence::prelude::*;
use cadence::{BufferedUdpMetricSink, StatsdClient};
use url::Url;

const FLUSH_TIME: Duration = Duration::from_millis(500);

/// The default sends nothing.
#[derive(Default)]
pub struct Statsd(Option<Arc<StatsdClient>>);

impl Statsd {
    /// In `udp://HOST:PORT/a/b`, the path gives every name the prefix `a.b`.
    pub fn open(url: &str) -> anyhow::Result<Self> {
        let url = Url::parse(url)?;
        // `localhost` has two addresses, and Sixpack sent to the IPv4 one.
        let addresses = url.socket_addrs(|| Some(8125))?.into_iter();
        let address = addresses.min_by_key(|address| address.is_ipv6()).context("the host has no address")?;
        let socket = if address.is_ipv4() {
            UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?
        } else {
            UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0))?
        };
        socket.set_nonblocking(true)?;
        let prefix = url.path().trim_matches('/').replace('/', ".");
        let prefix = if prefix.is_empty() { "sixpack" } else { &prefix };
        let client = Arc::new(StatsdClient::from_sink(prefix, BufferedUdpMetricSink::from(address, socket)?));
        tokio::spawn(keep_flushing(Arc::downgrade(&client)));
        Ok(Self(Some(client)))
    }

    /// A metric that cannot be sent is dropped, as StatsD intends.
    pub fn answered(&self, route: &str, status: u16, took: Duration) {
        let Some(client) = &self.0 else { return };
        drop(client.incr(&format!("{route}.count")));
        drop(client.time(&format!("{route}.response_time"), took));
        drop(client.incr(&format!("response_code.{status}")));
    }
}

async fn keep_flushing(client: Weak<StatsdClient>) {
    while client.upgrade().map(|client| client.flush()).is_some() {
        tokio::time::sleep(FLUSH_TIME).await;
    }
}
