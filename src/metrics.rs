//! What an operator's Prometheus sees. No label holds anything that a caller chose.

use std::cell::RefCell;
use std::fmt::Display;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::model::time::Timestamp;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

type Label = (&'static str, &'static str);
/// By route and status.
type Answers = foldhash::HashMap<(&'static str, u16), (Counter, Histogram)>;

thread_local! {
    /// A thread's own way to each route's and status's metrics, since finding them takes a lock.
    static ANSWERS: RefCell<Answers> = RefCell::default();
}

pub struct Metrics {
    registry: Registry,
    requests: Family<[(&'static str, Value); 2], Counter>,
    latency: Family<[Label; 1], Histogram, fn() -> Histogram>,
    drops: Family<[Label; 1], Counter>,
    attribute_drops: Family<[Label; 1], Counter>,
    property_drops: Family<[Label; 1], Counter>,
    pub batch_size: Histogram,
    pub journal_bytes: Gauge,
    pub journal_lag: Gauge,
    pub fold_rounds: Counter,
    pub watch_rounds: Counter,
    pub judgements: Counter,
    webhooks: Family<[Label; 1], Counter>,
    store_errors: Counter,
    /// The second of the last store error in the log.
    last_logged: AtomicI64,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Value {
    Route(&'static str),
    Status(u16),
}

impl prometheus_client::encoding::EncodeLabelValue for Value {
    fn encode(
        &self,
        encoder: &mut prometheus_client::encoding::LabelValueEncoder,
    ) -> std::fmt::Result {
        match self {
            Self::Route(route) => route.encode(encoder),
            Self::Status(status) => status.encode(encoder),
        }
    }
}

impl Metrics {
    fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("splitmap"),
            requests: Family::default(),
            latency: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.000_25, 2.0, 15))
            }),
            drops: Family::default(),
            attribute_drops: Family::default(),
            property_drops: Family::default(),
            batch_size: Histogram::new(exponential_buckets(1.0, 2.0, 11)),
            journal_bytes: Gauge::default(),
            journal_lag: Gauge::default(),
            fold_rounds: Counter::default(),
            watch_rounds: Counter::default(),
            judgements: Counter::default(),
            webhooks: Family::default(),
            store_errors: Counter::default(),
            last_logged: AtomicI64::new(0),
        };
        let registry = &mut metrics.registry;
        registry.register("requests", "Requests answered", metrics.requests.clone());
        registry.register(
            "request_duration_seconds",
            "Time to answer",
            metrics.latency.clone(),
        );
        registry.register(
            "dropped_events",
            "Events that were not recorded",
            metrics.drops.clone(),
        );
        registry.register(
            "dropped_attributes",
            "Attributes and covariates that were left out of a participation",
            metrics.attribute_drops.clone(),
        );
        registry.register(
            "dropped_properties",
            "Properties that were left out of a tracked event",
            metrics.property_drops.clone(),
        );
        registry.register(
            "batch_size",
            "Events in a batch",
            metrics.batch_size.clone(),
        );
        registry.register(
            "journal_bytes",
            "Events that wait to be folded",
            metrics.journal_bytes.clone(),
        );
        registry.register(
            "journal_lag_seconds",
            "The longest wait for a fold",
            metrics.journal_lag.clone(),
        );
        registry.register(
            "fold_rounds",
            "Passes over all journals",
            metrics.fold_rounds.clone(),
        );
        registry.register(
            "watch_rounds",
            "Passes of the watching job over all experiments",
            metrics.watch_rounds.clone(),
        );
        registry.register(
            "judgements",
            "Reports made for the watching job and the list",
            metrics.judgements.clone(),
        );
        registry.register(
            "webhooks",
            "Attempts to send a webhook, and messages given up",
            metrics.webhooks.clone(),
        );
        registry.register(
            "store_errors",
            "Store calls that failed",
            metrics.store_errors.clone(),
        );
        metrics
    }

    pub fn answered(&self, route: &'static str, status: u16, took: Duration) {
        let find = || {
            let labels = [
                ("route", Value::Route(route)),
                ("status", Value::Status(status)),
            ];
            let requests = self.requests.get_or_create(&labels).clone();
            (
                requests,
                self.latency.get_or_create(&[("route", route)]).clone(),
            )
        };
        ANSWERS.with_borrow_mut(|answers| {
            let (requests, latency) = answers.entry((route, status)).or_insert_with(find);
            requests.inc();
            latency.observe(took.as_secs_f64());
        });
    }

    pub fn webhook(&self, outcome: &'static str) {
        self.webhooks.get_or_create(&[("outcome", outcome)]).inc();
    }

    pub fn dropped(&self, reason: &'static str) {
        self.drops.get_or_create(&[("reason", reason)]).inc();
    }

    pub fn dropped_attributes(&self, reason: &'static str, count: usize) {
        self.attribute_drops
            .get_or_create(&[("reason", reason)])
            .inc_by(count as u64);
    }

    pub fn dropped_property(&self, reason: &'static str) {
        self.property_drops
            .get_or_create(&[("reason", reason)])
            .inc();
    }

    /// Counts every error, and logs one a second: an outage would otherwise fill the disk.
    pub fn store_failed(&self, doing: &str, error: &impl Display) {
        self.store_errors.inc();
        let now = Timestamp::now().epoch();
        if self.last_logged.swap(now, Ordering::Relaxed) != now {
            tracing::warn!(%error, "cannot {doing}");
        }
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("a string takes any write");
        text
    }
}
