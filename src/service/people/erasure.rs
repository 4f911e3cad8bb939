//! Erasing a client: their id and attributes go, and their anonymous rows stay.
//!
//! First every attribute is corrected to unknown, which clears the index. The values in the facts then
//! count for nothing, and are blanked partition by partition. The id goes last. So the rollups match the
//! facts after every commit, and an erasure that was cut short finds the client when it is asked again.

use serde::Serialize;
use utoipa::ToSchema;

use super::People;
use crate::facts::journal::Sticky;
use crate::facts::manifest::Collection;
use crate::model::fact::Fact;
use crate::model::name::{ClientId, ExperimentName};
use crate::service::Actor;
use crate::service::audit::AuditAction;
use crate::service::error::{Error, Result};
use crate::service::leases::Lease;
use crate::store::{Snapshot, Write};

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Erased {
    /// Those that knew the client.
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
        Fact::Exclusion(_) | Fact::Conversion(_) => {}
    }
    (blank != *fact).then_some(blank)
}

impl People {
    /// An experiment that fails does not keep the client in the others.
    pub async fn erase(&self, actor: &Actor, id: &ClientId) -> Result<Erased> {
        let mut experiments = Vec::new();
        let mut failure = None;
        for name in self.experiments_knowing(id).await? {
            match self.erase_in(&name, id).await {
                Ok(()) => experiments.push(name),
                Err(Error::UnknownExperiment(_)) => {}
                Err(error) => failure = Some(error),
            }
        }
        let detail = if failure.is_some() { "incomplete" } else { "" };
        self.audit
            .record(actor, AuditAction::ClientErased, None, detail)
            .await;
        failure.map_or(Ok(Erased { experiments }), Err)
    }

    async fn erase_in(&self, name: &ExperimentName, id: &ClientId) -> Result<()> {
        let (mut lease, _) = self.leases.take(name).await?;
        if let Some(client) = self.stored_client(name, id).await? {
            let forget = vec![Write::Forget(id.clone(), client.id)];
            if client.sticky == Sticky::Excluded {
                // They have no attributes, but a readmission can bring some for as long as the id is known.
                lease.commit(forget).await?;
                self.erase_attributes(&mut lease, client.id).await?;
            } else {
                self.erase_attributes(&mut lease, client.id).await?;
                lease.commit(forget).await?;
            }
        }
        lease.release().await
    }

    async fn erase_attributes(&self, lease: &mut Lease, id: u32) -> Result<()> {
        // The journal holds attributes too.
        let attributes = lease.fold().await?.experiment.observed.attributes;
        if attributes.is_empty() {
            return Ok(());
        }
        self.keep_excluded(lease, id).await?;
        self.correct_in(
            lease,
            id,
            &attributes.iter().map(|name| (name.clone(), None)).collect(),
        )
        .await?;
        let Snapshot {
            experiment,
            mut manifest,
            ..
        } = lease.fold().await?;
        let collections = [Collection::Participations, Collection::Corrections];
        lease
            .blank_facts(&experiment, &mut manifest, &collections, move |fact| {
                blanked(fact, id)
            })
            .await
    }
}
