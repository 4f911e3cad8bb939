//! The job that watches. Every node runs it, and one with receivers also tells them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::sleep;

use super::agenda::{Agenda, Return};
use super::alerts::Alerts;
use super::judge::{Asker, Watcher};
use super::judgement::{Judgement, is_watched};
use super::message::Links;
use super::outbox::{Outbox, Receiver};
use super::tracked::{Tracked, events_read};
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
        let mut agenda = Agenda::new(&self.parts);
        let rounds = async {
            loop {
                sleep(self.interval).await;
                if let Err(error) = self.round(&mut agenda).await {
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

    async fn round(self: &Arc<Self>, agenda: &mut Agenda) -> Result<()> {
        let log = self.watcher.tracked().await?;
        let due = agenda.due(&self.parts, &log, self.watcher.known()).await?;
        let visits = stream::iter(due).map(|name| self.clone().visit_apart(name, log.clone()));
        let mut visits = visits.buffer_unordered(EXPERIMENTS_AT_ONCE);
        while let Some((name, next)) = visits.next().await {
            agenda.visited(name, next);
        }
        METRICS.watch_rounds.inc();
        Ok(())
    }

    /// In a task of its own, so that one experiment's panic does not stop the job for the others.
    async fn visit_apart(
        self: Arc<Self>,
        name: ExperimentName,
        log: Arc<Tracked>,
    ) -> (ExperimentName, Return) {
        let own = name.clone();
        match tokio::spawn(async move { self.visit(&own, &log).await }).await {
            Ok(Ok(next)) => return (name, next),
            Ok(Err(error)) => METRICS.store_failed(&format!("watch {name}"), &error),
            Err(cause) => tracing::error!(experiment = %name, %cause, "cannot watch"),
        }
        (name, Return::next_round())
    }

    async fn visit(&self, name: &ExperimentName, log: &Tracked) -> Result<Return> {
        let Some(experiment) = find(&self.parts.catalog, name).await? else {
            return self.clear_away(name).await;
        };
        // Its changes are still told, and it is judged when the list shows it.
        if !is_watched(&experiment) {
            return self.tell(name, None).await;
        }
        let latest = self
            .watcher
            .update(&experiment, log, Asker::Job(self.interval))
            .await;
        let judgement = latest
            .as_ref()
            .ok()
            .and_then(|latest| latest.judgement.clone());
        let told = self.tell(name, judgement.as_deref()).await?;
        if !latest?.is_current || told.at.is_some() {
            return Ok(Return::next_round());
        }
        let tracked = events_read(&experiment).map(|events| {
            let versions = log.versions(&events);
            (events, versions)
        });
        let at = judgement.and_then(|judgement| judgement.expires_at);
        Ok(Return { at, tracked })
    }

    async fn tell(&self, name: &ExperimentName, judgement: Option<&Judgement>) -> Result<Return> {
        Ok(match &self.alerts {
            Some(alerts) if alerts.tell(name, judgement).await? => Return::next_round(),
            _ => Return::default(),
        })
    }

    async fn clear_away(&self, name: &ExperimentName) -> Result<Return> {
        self.watcher.forget(name).await?;
        self.tell(name, None).await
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
