//! Rebuilding all of an experiment's rollups aside.

use super::error::Result;
use super::rollups::all_writes;
use super::{Engine, Lease, Span, blocking, malformed};
use crate::analysis::derive::{Derived, derive};
use crate::facts::manifest::Manifest;
use crate::model::experiment::Experiment;
use crate::model::token::Token;
use crate::store::Write;

impl Engine {
    /// What the rollups must be for the manifest's active facts, which are already stored.
    pub async fn derive(&self, experiment: &Experiment, manifest: &Manifest) -> Result<Derived> {
        let runs = self.facts(experiment, Span::active(manifest).collect()).await?;
        let experiment = experiment.clone();
        blocking(move || derive(&experiment, &runs).map_err(|run| malformed(&experiment, run))).await
    }
}

impl Lease {
    /// Stages the rollups of `manifest`, once a lease, and gives the writes that publish both at once.
    /// `experiment` names every alternative, KPI and attribute that the facts use.
    pub async fn rebuild(&mut self, experiment: &Experiment, manifest: Manifest) -> Result<Vec<Write>> {
        let derived = self.engine().derive(experiment, &manifest).await?;
        self.write_aside(all_writes(experiment, derived).map(Write::staged)).await?;
        Ok(vec![Write::Swap, Write::Manifest(Token::random(), manifest)])
    }
}
