//! Erasing a person: their ids, attributes and properties go, and their anonymous rows stay.
//!
//! Each of their keys is to become one random key everywhere, which keeps their events, links and
//! exposures together, and so the totals. That plan is stored first, so that any node can finish the work.
//!
//! In an experiment, every attribute is first corrected to unknown, which clears the index. The values in
//! the facts then count for nothing, and are blanked partition by partition. The id follows, and the key
//! goes last. So the rollups match the facts after every commit, and work that was cut short finds the
//! person again.

use std::collections::BTreeSet;

use serde::Serialize;
use utoipa::ToSchema;

use super::People;
use crate::facts::journal::Sticky;
use crate::facts::manifest::Collection;
use crate::model::fact::Fact;
use crate::model::name::{ClientId, ExperimentName};
use crate::model::time::Timestamp;
use crate::rollup::fold::{Group, Needs};
use crate::service::audit::AuditAction;
use crate::service::documents::Stored;
use crate::service::erasures::Plan;
use crate::service::error::{Error, Result};
use crate::service::leases::Lease;
use crate::service::reader::consistently;
use crate::service::{Actor, aliases};
use crate::store::{Snapshot, Write};

/// For so long, an erasure is left to whoever began it.
const ABANDONED_AFTER_SECONDS: i64 = 60;

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Erased {
    /// Those that knew the person, archived ones too.
    pub experiments: Vec<ExperimentName>,
}

/// The fact without the client's attribute values, if it has any.
fn blanked(fact: &Fact, id: u32) -> Option<Fact> {
    let mut blank = match fact {
        Fact::Exposure(exposure) if exposure.id == id => fact.clone(),
        Fact::Correction(correction) if correction.id == id => fact.clone(),
        _ => return None,
    };
    match &mut blank {
        Fact::Exposure(exposure) => exposure.traits.attributes.clear(),
        Fact::Correction(correction) => correction.value = None,
        _ => {}
    }
    (blank != *fact).then_some(blank)
}

impl People {
    /// An experiment that fails does not keep the person in the others.
    pub async fn erase(&self, actor: &Actor, id: &ClientId) -> Result<Erased> {
        let mut experiments = BTreeSet::new();
        let outcome = self.erase_person(id, &mut experiments).await;
        let detail = if outcome.is_err() { "incomplete" } else { "" };
        self.audit
            .record(actor, AuditAction::ClientErased, None, detail)
            .await;
        outcome.map(|()| Erased {
            experiments: experiments.into_iter().collect(),
        })
    }

    /// Finishes the erasures that a failure or a node's death cut short.
    pub(in crate::service) async fn resume_erasures(&self) -> Result<()> {
        let mut outcome = Ok(());
        for plan in self.erasures.begun().await? {
            if Timestamp::now().epoch() - plan.value.began.epoch() >= ABANDONED_AFTER_SECONDS {
                outcome = outcome.and(self.carry_out(plan, None, &mut BTreeSet::new()).await);
            }
        }
        outcome
    }

    async fn erase_person(
        &self,
        id: &ClientId,
        experiments: &mut BTreeSet<ExperimentName>,
    ) -> Result<()> {
        let key = self.log.secret().await?.key(id);
        loop {
            let mut keys = consistently(|| self.person(id)).await?.keys;
            if keys.is_empty() {
                keys.push(key);
            }
            // Two plans for one key would part its events from its exposures.
            let mut begun = self.erasures.begun().await?.into_iter();
            if let Some(plan) = begun.find(|plan| plan.value.new_keys().concern(&keys)) {
                self.carry_out(plan, None, experiments).await?;
                continue;
            }
            if let Some(plan) = self.erasures.begin(&keys).await? {
                return self.carry_out(plan, Some(id), experiments).await;
            }
        }
    }

    /// Adds to `experiments` those that knew the person. `id` is given only to a plan's first run.
    async fn carry_out(
        &self,
        stored: Stored<Plan>,
        id: Option<&ClientId>,
        experiments: &mut BTreeSet<ExperimentName>,
    ) -> Result<()> {
        let plan = &stored.value;
        let mut outcome = Ok(());
        for name in self.store.names().await? {
            match self.erase_in(&name, plan, id).await {
                Ok(true) => drop(experiments.insert(name)),
                Ok(false) | Err(Error::UnknownExperiment(_)) => {}
                Err(error) => outcome = Err(error),
            }
        }
        self.log.erase(&plan.new_keys()).await?;
        outcome?;
        self.erasures.end(&stored).await
    }

    /// The person's internal ids. Their client id is the quick way to them, where it is the only one.
    async fn ids_to_erase(
        &self,
        name: &ExperimentName,
        plan: &Plan,
        id: Option<&ClientId>,
    ) -> Result<BTreeSet<u32>> {
        let mut ids = BTreeSet::new();
        if let Some(id) = id {
            ids.extend(self.stored_client(name, id).await?.map(|client| client.id));
            // One that cannot be read is no reason to fail, unless it knows the client.
            let experiment = self.store.experiment(name).await.ok().flatten();
            let is_archived = experiment.is_some_and(|experiment| !experiment.holds_client_ids());
            if plan.keys().len() == 1 && !is_archived {
                return Ok(ids);
            }
        }
        ids.extend(self.ids_with_keys(name, &plan.keys()).await?);
        Ok(ids)
    }

    /// Says whether the experiment knew the person.
    async fn erase_in(
        &self,
        name: &ExperimentName,
        plan: &Plan,
        id: Option<&ClientId>,
    ) -> Result<bool> {
        if self.ids_to_erase(name, plan, id).await?.is_empty() {
            return Ok(false);
        }
        let (mut lease, _) = self.leases.take(name).await?;
        // A reset may have come before the lease.
        let ids = self.ids_to_erase(name, plan, id).await?;
        let mut snapshot = lease.fold().await?;
        // Without its client id, only a stored key ties an exposure to the person's tracked events.
        if snapshot.experiment.holds_client_ids() && !self.log.state().await?.is_empty() {
            let secret = self.log.secret().await?;
            lease.store_person_keys(&secret, &mut snapshot).await?;
        }
        for id in ids {
            self.erase_client(&mut lease, id).await?;
            self.erase_aliases(&mut lease, id).await?;
        }
        replace_keys(&mut lease, plan).await?;
        lease.release().await?;
        Ok(true)
    }

    async fn erase_client(&self, lease: &mut Lease, id: u32) -> Result<()> {
        let Some((client_id, client)) = self.client_at(lease.name(), id).await? else {
            return self.erase_attributes(lease, id).await;
        };
        if client.sticky == Sticky::Excluded || client.is_alias {
            // They have no attributes, but a readmission can bring some for as long as the id is known.
            forget(lease, &client_id, id).await?;
            self.erase_attributes(lease, id).await
        } else {
            self.erase_attributes(lease, id).await?;
            forget(lease, &client_id, id).await
        }
    }

    /// Tracking can add an alias for as long as another leads to the row, so this ends only when it finds none.
    async fn erase_aliases(&self, lease: &mut Lease, id: u32) -> Result<()> {
        loop {
            let linked = aliases::leading_to(&*self.store, lease.name(), id).await?;
            if linked.is_empty() {
                return Ok(());
            }
            lease.commit(vec![Write::forget_aliases(linked)]).await?;
        }
    }

    async fn erase_attributes(&self, lease: &mut Lease, id: u32) -> Result<()> {
        // The journal holds attributes too.
        let attributes = lease.fold().await?.experiment.observed.attributes;
        if attributes.is_empty() {
            return Ok(());
        }
        self.keep_excluded(lease, id).await?;
        self.keep_in_unit(lease, id).await?;
        self.correct_in(
            lease,
            id,
            &attributes.iter().map(|name| (name.clone(), None)).collect(),
        )
        .await?;
        let stored = lease.fold().await?;
        let collections = [Collection::Participations, Collection::Corrections];
        lease
            .blank_client(stored, id, &collections, move |fact| blanked(fact, id))
            .await
    }

    /// Ties a participant to another member of their unit, before its name is taken from them. Members who
    /// counted as units of their own would make one account look like much evidence.
    async fn keep_in_unit(&self, lease: &mut Lease, id: u32) -> Result<()> {
        let stored = lease.fold().await?;
        let Some(unit) = &stored.experiment.definition.unit else {
            return Ok(());
        };
        let attributes = lease.attributes(&stored, id).await?;
        let value = attributes.and_then(|mut values| values.remove(unit));
        let Some((attribute, value)) = stored.experiment.observed.attribute_id(unit).zip(value)
        else {
            return Ok(());
        };
        let needs = Needs {
            groups: [Group::Segment(attribute, value)].into(),
            ..Needs::default()
        };
        let groups = self.reader.rollups(&stored, needs).await?.groups;
        let Some(mate) = groups.values().flatten().find(|&member| member != id) else {
            return Ok(());
        };
        let kept = lease.revise(|experiment| {
            experiment.observed.keep_with(id, mate);
            Ok(Vec::new())
        });
        kept.await.map(drop)
    }
}

async fn forget(lease: &mut Lease, client_id: &ClientId, id: u32) -> Result<()> {
    let forgotten = lease.revise(|experiment| {
        experiment.observed.erasures += 1;
        Ok(vec![Write::Forget(client_id.clone(), id)])
    });
    forgotten.await.map(drop)
}

async fn replace_keys(lease: &mut Lease, plan: &Plan) -> Result<()> {
    let Snapshot {
        experiment,
        mut manifest,
        ..
    } = lease.fold().await?;
    let new_keys = plan.new_keys();
    let replaced = move |fact: &Fact| {
        let Fact::Person(id, key) = *fact else {
            return None;
        };
        Some(Fact::Person(id, new_keys.get(key)?))
    };
    lease
        .blank_facts(&experiment, &mut manifest, &[Collection::People], replaced)
        .await
}
