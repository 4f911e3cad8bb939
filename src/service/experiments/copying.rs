//! Taking in a whole experiment from another system. It stays invisible until its last commit.

use super::Experiments;
use crate::facts::block::Packer;
use crate::facts::journal::Sticky;
use crate::facts::manifest::{Manifest, Source};
use crate::model::edit::HistoryAction;
use crate::model::experiment::{Experiment, Phase};
use crate::model::name::ClientId;
use crate::service::Actor;
use crate::service::audit::{Audit, AuditAction};
use crate::service::catalog::record;
use crate::service::encoding::block_write;
use crate::service::error::{Error, Result};
use crate::service::leases::Lease;
use crate::store::{Client, Write};

pub enum Start {
    Began(Box<Incoming>),
    /// This experiment has the name.
    Taken(Box<Experiment>),
}

/// An experiment on its way in. If it is dropped unpublished, nothing of it stays.
pub struct Incoming {
    actor: Actor,
    audit: Audit,
    lease: Lease,
}

impl Experiments {
    pub async fn begin_copy(&self, actor: &Actor, experiment: &Experiment) -> Result<Start> {
        loop {
            if let Some(lease) = self.leases.build(experiment.clone()).await? {
                return Ok(Start::Began(Box::new(Incoming {
                    actor: actor.clone(),
                    audit: self.audit.clone(),
                    lease,
                })));
            }
            match self.store.experiment(experiment.name()).await? {
                Some(holder) if holder.is_visible() => return Ok(Start::Taken(holder.into())),
                // Taking the lease of an interrupted copy clears it away.
                _ => match self.leases.take(experiment.name()).await {
                    Ok((lease, _)) => lease.release().await?,
                    Err(Error::UnknownExperiment(_)) => {}
                    Err(error) => return Err(error),
                },
            }
        }
    }
}

impl Incoming {
    /// Stores clients, each with their internal id and what they were assigned.
    pub async fn add_clients(&mut self, clients: Vec<(ClientId, u32, Sticky)>) -> Result<()> {
        let clients = clients
            .into_iter()
            .map(|(client, id, sticky)| (client, Client::new(id, sticky)));
        self.lease
            .commit(vec![Write::Clients(clients.collect())])
            .await
    }

    /// Stores the facts, whose KPIs `experiment` names, and makes it visible.
    pub async fn publish(self, experiment: &Experiment, facts: Packer, next_id: u32) -> Result<()> {
        let Self {
            actor,
            audit,
            mut lease,
        } = self;
        let mut manifest = Manifest::default();
        let store = |block| block_write(experiment, Source::Live, &mut manifest.live, block);
        lease
            .write_aside(facts.finish().into_iter().map(store))
            .await?;
        let swap = lease.rebuild(experiment, manifest).await?;
        let published = lease.revise(|stored| {
            stored.observed = experiment.observed.clone();
            stored.phase = Phase::Ready;
            let created = record(stored, &actor, HistoryAction::Created, Vec::new());
            Ok([vec![Write::NextId(next_id), created], swap.clone()].concat())
        });
        published.await?;
        audit
            .record(
                &actor,
                AuditAction::Created,
                Some(experiment.name()),
                "copied from Sixpack",
            )
            .await;
        lease.release().await
    }
}
