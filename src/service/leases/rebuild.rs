//! Rebuilding all of an experiment's rollups aside.

use super::Lease;
use crate::facts::manifest::Manifest;
use crate::model::experiment::Experiment;
use crate::model::id::RollupVersion;
use crate::service::encoding::all_writes;
use crate::service::error::Result;
use crate::store::Write;

impl Lease {
    /// Stages the rollups of `manifest`, once a lease, and gives the writes that publish both at once.
    /// `experiment` names every alternative, KPI and attribute that the facts use.
    pub async fn rebuild(
        &mut self,
        experiment: &Experiment,
        manifest: Manifest,
    ) -> Result<Vec<Write>> {
        let derived = self.reader().derive(experiment, &manifest).await?;
        self.write_aside(all_writes(experiment, derived).map(Write::staged))
            .await?;
        Ok(vec![
            Write::Swap,
            Write::Manifest(RollupVersion::random(), manifest),
        ])
    }
}
