//! Finding experiments: filters, search and paging.

use super::Experiments;
use crate::model::definition::Status;
use crate::model::experiment::Experiment;
use crate::model::name::{ExperimentName, Label, ProjectName};
use crate::service::PageSize;
use crate::service::error::{Error, Result};
use crate::store::StoreError;

/// An experiment must pass every part that is set.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub project: Option<ProjectName>,
    pub status: Option<Status>,
    pub owner: Option<Label>,
    pub tag: Option<Label>,
    /// Words that must each appear in some field, in any letter case.
    pub text: String,
}

/// A stretch of the experiments, in order of name.
#[derive(Default)]
pub struct Listing {
    pub experiments: Vec<Experiment>,
    /// No filter can judge one whose definition cannot be read, so none hides it.
    pub damaged: Vec<(ExperimentName, Error)>,
    /// The last name here, if more follow.
    pub next: Option<ExperimentName>,
}

/// Names are sorted whatever their letter case.
pub(super) fn order(name: &ExperimentName) -> (String, ExperimentName) {
    (name.to_lowercase(), name.clone())
}

impl Filter {
    pub fn matches(&self, experiment: &Experiment) -> bool {
        let definition = &experiment.definition;
        (self.project.is_none() || self.project == definition.project)
            && (self.owner.is_none() || self.owner == definition.owner)
            && self.status.is_none_or(|status| status == definition.status)
            && self
                .tag
                .as_ref()
                .is_none_or(|tag| definition.tags.contains(tag))
            && (self.text.is_empty() || self.is_mentioned_in(experiment))
    }

    fn is_mentioned_in(&self, experiment: &Experiment) -> bool {
        let Experiment {
            definition,
            observed,
            ..
        } = experiment;
        let fields: Vec<&str> = [&*definition.name, &definition.description]
            .into_iter()
            .chain([definition.learned.as_str()])
            .chain(definition.layer.as_deref())
            .chain(definition.holdout.as_deref())
            .chain(definition.project.as_deref())
            .chain(definition.owner.as_deref())
            .chain(definition.tags.iter().map(|tag| &**tag))
            .chain(
                definition
                    .alternatives
                    .iter()
                    .map(|alternative| &*alternative.name),
            )
            .chain(definition.kpis.keys().map(|kpi| &**kpi))
            .chain(definition.attributes.iter().map(|attribute| &**attribute))
            .chain(observed.kpis.iter().map(|kpi| &*kpi.name))
            .chain(observed.attributes.iter().map(|attribute| &**attribute))
            .collect();
        let fields = fields.join("\n").to_lowercase();
        self.text
            .to_lowercase()
            .split_whitespace()
            .all(|word| fields.contains(word))
    }
}

impl Experiments {
    /// Up to `limit` experiments whose names follow `after`. Since the cursor is a name, creating and
    /// deleting between pages neither skips nor repeats any other.
    pub async fn list(
        &self,
        filter: &Filter,
        after: Option<&ExperimentName>,
        limit: PageSize,
    ) -> Result<Listing> {
        let mut listing = Listing::default();
        let mut last = None;
        let after = after.map(order);
        let following = self
            .all()
            .await?
            .into_iter()
            .filter(|(name, _)| Some(order(name)) > after);
        for (name, loaded) in following {
            match loaded {
                Err(error @ Error::Store(StoreError::Unavailable(_))) => return Err(error),
                Ok(experiment) if !filter.matches(&experiment) => continue,
                _ if listing.experiments.len() + listing.damaged.len() == limit.get() => {
                    return Ok(Listing {
                        next: last,
                        ..listing
                    });
                }
                Ok(experiment) => listing.experiments.push(experiment),
                Err(error) => listing.damaged.push((name.clone(), error)),
            }
            last = Some(name);
        }
        Ok(listing)
    }
}
