//! The job that watches. Every node runs it, and one with receivers also tells them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::sleep;

use super::alerts::Alerts;
use super::judge::{Asker, Watcher};
use super::judgement::is_watched;
use super::message::Links;
use super::outbox::{Outbox, Receiver};
use super::tracked::Tracked;
use super::{Millis, document, find};
use crate::metrics::METRICS;
use crate::model::name::ExperimentName;
use crate::service::Parts;
use crate::service::error::Result;
use crate::service::jobs::Supervisor;
use crate::store::DocumentKind;

/// How many rounds a verdict that comes back must stand before it is told again.
const SETTLING_ROUNDS: Millis = 30;
/// Most experiments only wait for the store. The watcher bounds how many reports are made at once.
const EXPERIMENTS_AT_ONCE: usize = 4;
const BETWEEN_SWEEPS: Duration = Duration::from_secs(3600);
const PAGE: usize = 200;

pub struct WatchSettings {
    /// Between two rounds.
    pub interval: Duration,
    pub receivers: Vec<Arc<dyn Receiver>>,
    pub links: Arc<Links>,
}

pub struct Watching {
    parts: Parts,
    watcher: Watcher,
    interval: Duration,
    outbox: Outbox,
    alerts: Option<Alerts>,
}

impl Watching {
    pub(in crate::service) fn start(
        parts: Parts,
        watcher: Watcher,
        settings: WatchSettings,
        supervisor: &Supervisor,
    ) {
        let outbox = Outbox::new(parts.store.clone(), &settings.receivers);
        let settling = settings.interval.as_millis() as Millis * SETTLING_ROUNDS;
        let alerts = (!settings.receivers.is_empty())
            .then(|| Alerts::new(&parts, outbox.clone(), settings.links, settling));
        for line in outbox.lines.clone() {
            let outbox = outbox.clone();
            supervisor.supervise("webhooks", move || {
                outbox.clone().keep_sending(line.clone())
            });
        }
        let job = Arc::new(Self {
            parts,
            watcher,
            interval: settings.interval,
            outbox,
            alerts,
        });
        supervisor.supervise("watching", move || job.clone().run());
    }

    async fn run(self: Arc<Self>) {
        let rounds = async {
            loop {
                sleep(self.interval).await;
                if let Err(error) = self.round().await {
                    METRICS.store_failed("watch", &error);
                }
            }
        };
        let sweeps = async {
            sleep(self.interval).await;
            loop {
                if let Err(error) = self.sweep().await {
                    METRICS.store_failed("clear away after deleted experiments", &error);
                }
                sleep(BETWEEN_SWEEPS).await;
            }
        };
        tokio::join!(rounds, sweeps, self.tell_own_changes());
    }

    /// The team's changes through this node need not wait for a round.
    async fn tell_own_changes(&self) {
        let Some(alerts) = &self.alerts else { return };
        let mut changed = self.parts.audit.experiments_acted_on();
        loop {
            // Whatever is missed here, the next round finds.
            if let Ok(name) = changed.recv().await
                && let Err(error) = alerts.tell(&name, None).await
            {
                METRICS.store_failed(&format!("tell of {name}"), &error);
            }
        }
    }

    async fn round(self: &Arc<Self>) -> Result<()> {
        let mut names = self.watcher.known();
        names.extend(self.parts.store.names().await?);
        let log = self.watcher.tracked().await?;
        let visit = |name: ExperimentName| {
            let job = self.clone();
            let log = log.clone();
            async move {
                // A task of its own, so that one experiment's panic does not stop the job for the others.
                let own = name.clone();
                match tokio::spawn(async move { job.visit(&own, &log).await }).await {
                    Ok(Ok(())) => {}
                    Ok(Err(error)) => METRICS.store_failed(&format!("watch {name}"), &error),
                    Err(cause) => tracing::error!(experiment = %name, %cause, "cannot watch"),
                }
            }
        };
        stream::iter(names)
            .for_each_concurrent(EXPERIMENTS_AT_ONCE, visit)
            .await;
        METRICS.watch_rounds.inc();
        Ok(())
    }

    async fn visit(&self, name: &ExperimentName, log: &Tracked) -> Result<()> {
        let Some(experiment) = find(&self.parts.catalog, name).await? else {
            return self.clear_away(name).await;
        };
        let mut judged = Ok(None);
        // The others are judged when the list shows them.
        if is_watched(&experiment) {
            let latest = self
                .watcher
                .update(&experiment, log, Asker::Job(self.interval))
                .await;
            judged = latest.map(|latest| latest.judgement);
        }
        if let Some(alerts) = &self.alerts {
            let judgement = judged.as_ref().ok().and_then(Option::as_deref);
            alerts.tell(name, judgement).await?;
        }
        judged.map(drop)
    }

    async fn clear_away(&self, name: &ExperimentName) -> Result<()> {
        if let Some(alerts) = &self.alerts {
            alerts.tell(name, None).await?;
        }
        self.watcher.forget(name).await
    }

    /// Finds what a round cannot: experiments that were deleted before this node had seen them.
    async fn sweep(&self) -> Result<()> {
        let store = &self.parts.store;
        let present: BTreeSet<_> = store.names().await?.iter().map(document).collect();
        for kind in [DocumentKind::Judgement, DocumentKind::Told] {
            let mut after = None;
            loop {
                let page = store.documents(kind, after.as_ref(), PAGE).await?;
                let Some(last) = page.last() else { break };
                after = Some(last.name.clone());
                for left in page.iter().filter(|stored| !present.contains(&stored.name)) {
                    if let Ok(name) = left.name.parse() {
                        self.clear_away(&name).await?;
                    }
                }
            }
        }
        self.outbox.drop_expired().await
    }
}
