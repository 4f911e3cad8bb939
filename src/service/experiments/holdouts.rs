//! Holdouts: ordinary experiments that others name, and what that forbids.

use super::Experiments;
use crate::model::Invalid;
use crate::model::definition::{Definition, Status};
use crate::model::edit::has_same_split;
use crate::model::experiment::{Experiment, Origin};
use crate::model::name::ExperimentName;
use crate::service::error::{Error, Result};

/// How many members a refusal names.
const MOST_NAMED: usize = 5;

/// Why the experiment cannot be a holdout, if it cannot.
fn unfit(holdout: &Experiment) -> Option<&'static str> {
    let definition = &holdout.definition;
    if definition.alternatives.len() != 2 {
        Some("must have two alternatives: first those who are held out, and then everyone else")
    } else if definition.holdout.is_some() {
        Some("has a holdout of its own")
    } else if holdout.origin == Origin::Import {
        Some("was imported, and so assigns nobody")
    } else if definition.status == Status::Archived || definition.winner.is_some() {
        Some("has ended, and so holds nobody out")
    } else {
        None
    }
}

impl Experiments {
    /// The experiments that name this one as their holdout, in order of name.
    pub async fn holdout_members(&self, name: &ExperimentName) -> Result<Vec<Definition>> {
        let all = self.catalog.readable().await?.into_iter();
        let definitions = all.map(|experiment| experiment.definition);
        Ok(definitions
            .filter(|member| member.holdout.as_ref() == Some(name))
            .collect())
    }

    /// Checks the holdout that `next` names, and that `next` can still be that of any who name it.
    pub(super) async fn check_holdout(
        &self,
        current: Option<&Definition>,
        next: &Definition,
    ) -> Result<()> {
        let named = current.and_then(|current| current.holdout.as_ref());
        if let Some(name) = next.holdout.as_ref().filter(|&name| Some(name) != named) {
            let reason = match self.get(name).await {
                Err(Error::UnknownExperiment(_)) => Some("does not exist; create it first"),
                holdout => unfit(&holdout?),
            };
            if let Some(reason) = reason {
                let detail = format!("the experiment {name} {reason}");
                return Err(Invalid::new("holdout", detail).into());
            }
            self.refuse_if_named(&next.name, "have a holdout of its own")
                .await?;
            self.refuse_mixed_groups(next, name).await?;
        }
        if next.holdout.as_ref() != named
            || current.is_some_and(|current| current.unit != next.unit)
        {
            self.check_units(next).await?;
        }
        let draws_otherwise =
            |current: &Definition| !has_same_split(current, next) || current.unit != next.unit;
        if current.is_some_and(draws_otherwise) {
            self.refuse_if_named(
                &next.name,
                "get other alternatives, weights or another unit",
            )
            .await?;
        }
        if let Some(name) = next.holdout.as_ref().filter(|&name| Some(name) != named) {
            let marked = self.catalog.revise(name, |holdout, _| {
                holdout.named_by.insert(next.name.clone());
                Ok(Vec::new())
            });
            marked.await?;
        }
        Ok(())
    }

    /// A test's participants keep their alternatives. Tracking keeps them out of a holdout that has yet to take
    /// them, but cannot take them out of it, nor know their unit by a new member.
    async fn refuse_mixed_groups(&self, member: &Definition, name: &ExperimentName) -> Result<()> {
        if member.winner.is_some() || !self.has_clients(&member.name).await? {
            return Ok(());
        }
        if member.unit.is_none() && !self.has_clients(name).await? {
            return Ok(());
        }
        Err(Error::Refused(format!(
            "{} has participants, whom {name} could count as held out while they see a treatment; give it the \
             holdout once it has a winner, or reset it first",
            member.name
        )))
    }

    async fn has_clients(&self, name: &ExperimentName) -> Result<bool> {
        let snapshot = self.store.snapshot(name, 0).await?;
        Ok(snapshot.is_some_and(|snapshot| snapshot.next_id > 0))
    }

    /// A holdout that took some of an account's clients would split it, and they would share in the treatment.
    async fn check_units(&self, member: &Definition) -> Result<()> {
        let (Some(name), Some(unit)) = (&member.holdout, &member.unit) else {
            return Ok(());
        };
        if self.get(name).await?.definition.unit.as_ref() == Some(unit) {
            return Ok(());
        }
        let detail = format!(
            "the experiment {name} is not randomised by {unit}, so it would hold out only some clients of each; \
             use a holdout whose `unit` is {unit}"
        );
        Err(Invalid::new("holdout", detail).into())
    }

    /// `change` completes "it cannot".
    pub(super) async fn refuse_if_named(&self, name: &ExperimentName, change: &str) -> Result<()> {
        let members = self.holdout_members(name).await?;
        if members.is_empty() {
            return Ok(());
        }
        let named = members.iter().take(MOST_NAMED);
        let mut named: Vec<&str> = named.map(|member| &*member.name).collect();
        if members.len() > MOST_NAMED {
            named.push("and more");
        }
        Err(Error::Refused(format!(
            "{name} is the holdout of {}, so it cannot {change}; take `holdout` out of those first, or archive \
             {name} to end it",
            named.join(", ")
        )))
    }
}
