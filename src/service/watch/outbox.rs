//! Messages on their way: a document for each message and receiver, until the receiver has taken it.
//!
//! A node claims a message by putting off its next attempt, so another node tries only if the first one dies.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, Semaphore};
use tokio::time::timeout;

use super::message::Message;
use super::{Millis, now};
use crate::metrics::METRICS;
use crate::model::name::DocumentName;
use crate::service::blocking;
use crate::service::documents::{Documents, Stored};
use crate::service::error::Result;
use crate::store::{DocumentKind, Store};

/// Short enough that the first retry comes within 10 seconds, also after a hang.
pub const SEND_TIMEOUT: Duration = Duration::from_secs(5);
const CLAIM: Millis = SEND_TIMEOUT.as_millis() as Millis + 3000;
/// The wait doubles with each attempt.
const FIRST_WAIT: Millis = 2000;
const LONGEST_WAIT: Millis = 5 * 60_000;
const LIFETIME: Millis = 3 * 24 * 3_600_000;
const POLL: Duration = Duration::from_secs(1);
/// For each receiver.
const SENDS_AT_ONCE: usize = 8;
const PAGE: usize = 200;

/// Where messages go.
pub trait Receiver: Send + Sync {
    /// The same on every node that has this receiver. It gives away no secret, since it is stored.
    fn id(&self) -> &str;

    /// What the log calls it.
    fn name(&self) -> &str;

    /// Blocks for [`SEND_TIMEOUT`] at most.
    fn send(&self, message: &Message) -> std::result::Result<(), SendFailure>;
}

#[derive(Debug)]
pub struct SendFailure {
    pub cause: String,
    /// The receiver works, and objects to this message.
    pub is_refusal: bool,
    /// How long it asked to be left alone.
    pub wait: Duration,
}

#[derive(Serialize, Deserialize)]
struct Queued {
    message: Message,
    attempts: u32,
    due_at: Millis,
    /// Later messages about its experiment need not wait for it.
    was_refused: bool,
}

#[derive(Clone)]
pub(super) struct Outbox {
    queued: Documents<Queued>,
    pub lines: Vec<Arc<Line>>,
}

/// The way to one receiver, which no other can hold up.
pub(super) struct Line {
    receiver: Arc<dyn Receiver>,
    turns: Arc<Semaphore>,
    /// There may be more to send.
    wake: Notify,
}

impl Line {
    fn prefix(&self) -> String {
        format!("{}.", self.receiver.id())
    }
}

fn name(text: String) -> DocumentName {
    text.parse().expect("ids are short")
}

impl Outbox {
    pub fn new(store: Arc<dyn Store>, receivers: &[Arc<dyn Receiver>]) -> Self {
        let line = |receiver: &Arc<dyn Receiver>| Line {
            receiver: receiver.clone(),
            turns: Semaphore::new(SENDS_AT_ONCE).into(),
            wake: Notify::new(),
        };
        Self {
            queued: Documents::new(store, DocumentKind::Outbox),
            lines: receivers.iter().map(line).map(Arc::new).collect(),
        }
    }

    /// A message that is there already stays as it is.
    pub async fn add(&self, message: &Message) -> Result<()> {
        let queued = Queued {
            message: message.clone(),
            attempts: 0,
            due_at: 0,
            was_refused: false,
        };
        for line in &self.lines {
            let name = name(line.prefix() + &message.id);
            self.queued.put(&name, &queued, None).await?;
            line.wake.notify_one();
        }
        Ok(())
    }

    /// The job that sends to one receiver.
    pub async fn keep_sending(self, line: Arc<Line>) {
        loop {
            if let Err(error) = self.send_what_is_due(&line).await {
                METRICS.store_failed("read the outbox", &error);
            }
            timeout(POLL, line.wake.notified()).await.ok();
        }
    }

    /// Messages about one experiment go in order, so that the last one read is the one that holds.
    async fn send_what_is_due(&self, line: &Arc<Line>) -> Result<()> {
        let prefix = line.prefix();
        let mut after = name(prefix.clone());
        let mut held_up = HashSet::new();
        // Mostly nothing waits, and what follows is another receiver's.
        let mut limit = 1;
        loop {
            let page = self.queued.list(Some(&after), limit).await?;
            let is_last = page.len() < limit;
            for stored in page {
                if !stored.name.starts_with(&prefix) {
                    return Ok(());
                }
                after = stored.name.clone();
                let experiment = &stored.value.message.experiment;
                if held_up.contains(experiment) {
                    continue;
                }
                if !stored.value.was_refused {
                    held_up.insert(experiment.clone());
                }
                if stored.value.due_at > now() {
                    continue;
                }
                let Ok(turn) = line.turns.clone().try_acquire_owned() else {
                    return Ok(());
                };
                let Some(claimed) = self.claim(stored).await? else {
                    continue;
                };
                let outbox = self.clone();
                let line = line.clone();
                tokio::spawn(async move {
                    if let Err(error) = outbox.attempt(&line, claimed).await {
                        METRICS.store_failed("write to the outbox", &error);
                    }
                    drop(turn);
                    line.wake.notify_one();
                });
            }
            if is_last {
                return Ok(());
            }
            limit = PAGE;
        }
    }

    /// `None` if another node was first.
    async fn claim(&self, mut stored: Stored<Queued>) -> Result<Option<Stored<Queued>>> {
        stored.value.attempts += 1;
        stored.value.due_at = now() + CLAIM;
        let claimed = self
            .queued
            .put(&stored.name, &stored.value, Some(stored.version));
        Ok(claimed.await?.map(|version| Stored { version, ..stored }))
    }

    async fn attempt(&self, line: &Line, claimed: Stored<Queued>) -> Result<()> {
        let Stored {
            name,
            version,
            value: mut queued,
        } = claimed;
        let receiver = line.receiver.clone();
        let message = queued.message.clone();
        let Err(failure) = blocking(move || receiver.send(&message)).await else {
            METRICS.webhook("sent");
            return self.queued.delete(&name, version).await.map(drop);
        };
        METRICS.webhook("failed");
        tracing::warn!(
            receiver = line.receiver.name(),
            id = queued.message.id,
            attempts = queued.attempts,
            cause = failure.cause,
            "a webhook failed, and will be tried again"
        );
        let backoff = FIRST_WAIT << (queued.attempts - 1).min(20);
        let asked = failure.wait.as_millis().min(LONGEST_WAIT.into()) as Millis;
        queued.due_at = now() + backoff.min(LONGEST_WAIT).max(asked);
        queued.was_refused = failure.is_refusal;
        self.queued
            .put(&name, &queued, Some(version))
            .await
            .map(drop)
    }

    /// Gives up on old messages, also those for a receiver that no node has any more.
    pub async fn drop_expired(&self) -> Result<()> {
        let mut after = None;
        loop {
            let page = self.queued.list(after.as_ref(), PAGE).await?;
            let Some(last) = page.last() else {
                return Ok(());
            };
            after = Some(last.name.clone());
            for Stored {
                name,
                version,
                value,
            } in page
            {
                let message = value.message;
                if message.made_at + LIFETIME < now() && self.queued.delete(&name, version).await? {
                    METRICS.webhook("abandoned");
                    tracing::error!(id = message.id, experiment = %message.experiment, "gave up on a webhook");
                }
            }
        }
    }
}
