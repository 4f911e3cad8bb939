//! Going round all experiments a few at a time, so that an idle store costs the same whatever it holds.

use crate::model::name::ExperimentName;
use crate::service::error::Result;
use crate::store::Store;

const EXPERIMENTS_A_ROUND: usize = 50;

#[derive(Default)]
pub struct Sweep {
    /// Those of this lap, in order.
    names: Vec<ExperimentName>,
    /// How many of them have had their turn.
    visited: usize,
}

impl Sweep {
    /// The next few. In a small store that is all of them.
    pub async fn some(&mut self, store: &dyn Store) -> Result<Vec<ExperimentName>> {
        if self.visited == self.names.len() {
            self.names = store.names().await?;
            self.visited = 0;
        }
        let start = self.visited;
        self.visited = self.names.len().min(start + EXPERIMENTS_A_ROUND);
        Ok(self.names[start..self.visited].to_vec())
    }

    /// A whole lap at once.
    pub async fn all(&mut self, store: &dyn Store) -> Result<Vec<ExperimentName>> {
        self.names = store.names().await?;
        self.visited = self.names.len();
        Ok(self.names.clone())
    }

    /// Whether the experiment existed when this lap began.
    pub fn knows(&self, name: &ExperimentName) -> bool {
        self.names.binary_search(name).is_ok()
    }
}
