//! The lease: one holder at a time for work on an experiment that takes more than one commit.
//!
//! Tracking goes on under a lease, but folding waits. However the work ends, what it left unpublished is
//! tidied away: by its holder, or by any node once the lease has expired.

use std::time::{Duration, Instant};

use tokio::task::JoinHandle;

use super::Engine;
use super::error::{Error, Result};
use crate::model::experiment::{Experiment, Phase};
use crate::model::name::ExperimentName;
use crate::model::token::Token;
use crate::store::{Guard, LEASE_TIME, LeaseGuard, Snapshot, Write};

/// Long enough to outlast the lease of a node that died.
const WAIT: Duration = Duration::from_secs(30);
/// Keeps each commit of bulk work to a few milliseconds of a Redis server's time.
const COMMIT_WEIGHT: usize = 2 << 20;

pub struct Lease {
    engine: Engine,
    name: ExperimentName,
    token: Token,
    /// The rollups' version, which only the holder moves.
    version: Token,
    /// `None` once released, and while borrowed.
    heartbeat: Option<Heartbeat>,
}

pub(super) struct Heartbeat(JoinHandle<()>);

impl Drop for Heartbeat {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub(super) fn held(lease: Token) -> Guard {
    Guard { lease: Some(LeaseGuard::Held(lease)), ..Guard::default() }
}

impl Engine {
    /// Waits for the lease. The snapshot has no journal, and its manifest stays true for the holder.
    pub async fn lease(&self, name: &ExperimentName) -> Result<(Lease, Snapshot)> {
        let started = Instant::now();
        let token = loop {
            if let Some(token) = self.try_lease(name).await? {
                break token;
            }
            self.store.experiment(name).await?.ok_or_else(|| Error::UnknownExperiment(name.clone()))?;
            if started.elapsed() > WAIT {
                return Err(Error::Busy);
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        };
        let mut lease = self.hold(name, token, token);
        self.tidy(name, token).await?;
        let snapshot =
            self.store.snapshot(name, 0).await?.ok_or_else(|| Error::UnknownExperiment(name.clone()))?;
        lease.version = snapshot.version;
        Ok((lease, snapshot))
    }

    /// Creates an experiment that stays invisible until its holder publishes it as `Ready`, and is
    /// removed otherwise. Gives `None` if the name is taken, even by such an experiment; taking that
    /// one's lease waits for it, or removes it.
    pub async fn build(&self, mut experiment: Experiment) -> Result<Option<Lease>> {
        let (name, token, version) = (experiment.name().clone(), Token::random(), Token::random());
        experiment.phase = Phase::Building;
        let created = self.create_with(experiment, version, vec![Write::Lease(Some(token))]).await?;
        Ok(created.map(|_| self.hold(&name, token, version)))
    }

    pub(super) async fn try_lease(&self, name: &ExperimentName) -> Result<Option<Token>> {
        let (token, free) = (Token::random(), Guard { lease: Some(LeaseGuard::Free), ..Guard::default() });
        Ok(self.commit(name, free, vec![Write::Lease(Some(token))]).await?.then_some(token))
    }

    fn hold(&self, name: &ExperimentName, token: Token, version: Token) -> Lease {
        Lease {
            engine: self.clone(),
            name: name.clone(),
            token,
            version,
            heartbeat: Some(self.keep_alive(name, token)),
        }
    }

    /// For work within tidying, whose caller keeps the lease alive and releases it.
    pub(super) fn borrow_lease(&self, name: &ExperimentName, token: Token, version: Token) -> Lease {
        Lease { engine: self.clone(), name: name.clone(), token, version, heartbeat: None }
    }

    pub(super) fn keep_alive(&self, name: &ExperimentName, token: Token) -> Heartbeat {
        let (engine, name) = (self.clone(), name.clone());
        Heartbeat(self.background.spawn(async move {
            loop {
                tokio::time::sleep(LEASE_TIME / 4).await;
                if let Ok(false) = engine.commit(&name, held(token), vec![Write::Lease(Some(token))]).await {
                    return;
                }
            }
        }))
    }
}

impl Lease {
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    pub fn name(&self) -> &ExperimentName {
        &self.name
    }

    fn guard(&self) -> Guard {
        Guard { version: Some(self.version), ..held(self.token) }
    }

    fn version_after(&self, writes: &[Write]) -> Token {
        let written = writes
            .iter()
            .find_map(|write| if let Write::Manifest(version, _) = write { Some(*version) } else { None });
        written.unwrap_or(self.version)
    }

    /// One atomic commit. Fails as busy if the lease was lost, to a reset for instance.
    pub async fn commit(&mut self, writes: Vec<Write>) -> Result<()> {
        let version = self.version_after(&writes);
        if !self.engine.commit(&self.name, self.guard(), writes).await? {
            return Err(Error::Busy);
        }
        self.version = version;
        Ok(())
    }

    /// Like [`Self::commit`], together with a change of the document.
    pub async fn revise(
        &mut self,
        mut change: impl FnMut(&mut Experiment) -> Result<Vec<Write>>,
    ) -> Result<Experiment> {
        let mut version = self.version;
        let revised = self.engine.revise(&self.name, |experiment, guard| {
            *guard = Guard { revision: guard.revision, ..self.guard() };
            let writes = change(experiment)?;
            version = self.version_after(&writes);
            Ok(writes)
        });
        let revised = revised.await?.ok_or(Error::Busy)?;
        self.version = version;
        Ok(revised)
    }

    /// In as many commits as they need, so only for what nobody sees yet: staged rollups, blocks that
    /// the manifest does not list, and uncommitted clients.
    pub async fn write_aside(&mut self, writes: impl IntoIterator<Item = Write>) -> Result<()> {
        let (mut commit, mut weight) = (Vec::new(), 0);
        for write in writes {
            weight += write.weight();
            commit.push(write);
            if weight >= COMMIT_WEIGHT {
                self.commit(std::mem::take(&mut commit)).await?;
                weight = 0;
            }
        }
        if commit.is_empty() { Ok(()) } else { self.commit(commit).await }
    }

    /// Tidies, and lets go. Dropping the lease does the same in the background.
    pub async fn release(mut self) -> Result<()> {
        self.heartbeat = None;
        self.engine.finish(&self.name, self.token).await
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.heartbeat.take().is_some() {
            drop(self.engine.start_finishing(&self.name, self.token));
        }
    }
}
