//! Sixpack's StatsD metrics.

use std::net::{Ipv4Addr, Ipv6Addr, UdpSocket};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Context;
use cadence::{BufferedUdpMetricSink, MetricSink};
use url::Url;

const FLUSH_TIME: Duration = Duration::from_millis(500);

/// The default sends nothing.
#[derive(Default)]
pub struct Statsd(Option<Arc<Client>>);

/// It writes its own lines, since the library's timers hold whole milliseconds and most answers take less.
struct Client {
    prefix: String,
    sink: BufferedUdpMetricSink,
}

impl Statsd {
    /// In `udp://HOST:PORT/a/b`, the path gives every name the prefix `a.b`.
    pub fn open(url: &str) -> anyhow::Result<Self> {
        let url = Url::parse(url)?;
        // `localhost` has two addresses, and Sixpack sent to the IPv4 one.
        let addresses = url.socket_addrs(|| Some(8125))?.into_iter();
        let address = addresses
            .min_by_key(|address| address.is_ipv6())
            .context("the host has no address")?;
        let socket = if address.is_ipv4() {
            UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?
        } else {
            UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0))?
        };
        socket.set_nonblocking(true)?;
        let prefix = url.path().trim_matches('/').replace('/', ".");
        let prefix = if prefix.is_empty() {
            "sixpack".into()
        } else {
            prefix
        };
        let client = Arc::new(Client {
            prefix,
            sink: BufferedUdpMetricSink::from(address, socket)?,
        });
        tokio::spawn(keep_flushing(Arc::downgrade(&client)));
        Ok(Self(Some(client)))
    }

    /// A metric that cannot be sent is dropped, as StatsD intends.
    pub fn answered(&self, route: &str, status: u16, took: Duration) {
        let Some(Client { prefix, sink }) = self.0.as_deref() else {
            return;
        };
        let milliseconds = took.as_secs_f64() * 1000.0;
        drop(sink.emit(&format!("{prefix}.{route}.count:1|c")));
        drop(sink.emit(&format!(
            "{prefix}.{route}.response_time:{milliseconds:.6}|ms"
        )));
        drop(sink.emit(&format!("{prefix}.response_code.{status}:1|c")));
    }
}

async fn keep_flushing(client: Weak<Client>) {
    while client.upgrade().map(|client| client.sink.flush()).is_some() {
        tokio::time::sleep(FLUSH_TIME).await;
    }
}
