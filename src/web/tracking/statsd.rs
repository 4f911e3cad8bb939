//! Sixpack's StatsD metrics.

use std::time::Duration;

#[derive(Default)]
pub struct Statsd {}

impl Statsd {
    pub fn answered(&self, _route: &str, _status: u16, _took: Duration) {}
}
