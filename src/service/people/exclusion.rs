//! Leaving one client out of reports, and letting them back in.
//!
//! The experiment's document lists their internal id, so no fact or rollup changes, and the exclusion
//! outlasts the client's own id.

use serde_json::json;

use super::People;
use super::person::Person;
use crate::model::edit::{Change, HistoryAction};
use crate::model::limits;
use crate::model::name::{ClientId, ExperimentName};
use crate::service::Actor;
use crate::service::audit::AuditAction;
use crate::service::catalog::record;
use crate::service::error::{Error, Result};
use crate::service::leases::Lease;

impl People {
    /// In one experiment, or in each that knows the client, one by one.
    pub async fn set_excluded(
        &self,
        actor: &Actor,
        id: &ClientId,
        only: Option<&ExperimentName>,
        excluded: bool,
    ) -> Result<()> {
        let person = self.person(id).await?;
        let mut names = self.experiments_knowing(&person).await?;
        names.retain(|name| only.is_none_or(|only| only == name));
        if names.is_empty() {
            let place = only.map_or("any experiment", |name| name);
            return Err(Error::NotFound(format!("the client is not in {place}")));
        }
        for name in names {
            match self.set_excluded_in(actor, &name, &person, excluded).await {
                Err(Error::UnknownExperiment(_)) => {}
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// The lease keeps a reset from giving the internal id to someone else meanwhile.
    async fn set_excluded_in(
        &self,
        actor: &Actor,
        name: &ExperimentName,
        person: &Person,
        excluded: bool,
    ) -> Result<()> {
        let (mut lease, snapshot) = self.leases.take(name).await?;
        for id in self.internal_ids(name, person).await? {
            let listed = &snapshot.experiment.observed.excluded_clients;
            if excluded && !listed.contains(&id) && listed.len() >= limits::EXCLUDED_CLIENTS {
                return Err(Error::Refused(format!(
                    "{name} excludes {} clients one by one, which is the limit; use `exclude` for a group",
                    limits::EXCLUDED_CLIENTS
                )));
            }
            list_as_excluded(&mut lease, Some(actor), id, excluded).await?;
        }
        let action = if excluded {
            AuditAction::ClientExcluded
        } else {
            AuditAction::ClientIncluded
        };
        self.audit.record(actor, action, Some(name), "").await;
        lease.release().await
    }

    /// Keeps out a participant who meets `exclude`, before an erasure takes the values by which they do.
    pub(super) async fn keep_excluded(&self, lease: &mut Lease, id: u32) -> Result<()> {
        let stored = lease.fold().await?;
        let Some(condition) = stored.experiment.definition.exclusion() else {
            return Ok(());
        };
        let attributes = lease.attributes(&stored, id).await?;
        if attributes
            .is_some_and(|values| condition.holds(|name| values.get(name).map(|value| &**value)))
        {
            list_as_excluded(lease, None, id, true).await?;
        }
        Ok(())
    }
}

/// The history tells only how many are excluded, so that it holds no client id to erase.
async fn list_as_excluded(
    lease: &mut Lease,
    actor: Option<&Actor>,
    id: u32,
    excluded: bool,
) -> Result<()> {
    let revised = lease.revise(|experiment| {
        let listed = &mut experiment.observed.excluded_clients;
        let before = listed.len();
        let changed = if excluded {
            listed.insert(id)
        } else {
            listed.remove(&id)
        };
        let change = Change {
            field: "excluded_clients".into(),
            old: json!(before),
            new: json!(listed.len()),
        };
        Ok(changed
            .then(|| record(experiment, actor, HistoryAction::Edited, vec![change]))
            .into_iter()
            .collect())
    });
    revised.await.map(drop)
}
