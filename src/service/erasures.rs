//! The erasures that have begun, each stored until it is complete.
//!
//! An erasure replaces a person's keys in each experiment and then in the log. Meanwhile some rows have
//! the old key and some the new, so a join takes the new one for both.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::documents::{Documents, Stored};
use super::error::Result;
use crate::model::person::{NewKeys, PersonKey};
use crate::model::time::Timestamp;
use crate::store::{DocumentKind, Store};

const PLANS_A_READ: usize = 1000;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub began: Timestamp,
    /// Each of the person's keys, and the random one that takes its place.
    replacements: Vec<(u64, u64)>,
}

impl Plan {
    pub fn keys(&self) -> Vec<PersonKey> {
        self.pairs().map(|(old, _)| old).collect()
    }

    pub fn new_keys(&self) -> NewKeys {
        self.pairs().collect()
    }

    fn pairs(&self) -> impl Iterator<Item = (PersonKey, PersonKey)> {
        let pair = |&(old, new)| (PersonKey(old), PersonKey(new));
        self.replacements.iter().map(pair)
    }
}

#[derive(Clone)]
pub struct Erasures {
    plans: Documents<Plan>,
}

impl Erasures {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self {
            plans: Documents::new(store, DocumentKind::Erasures),
        }
    }

    /// Stores a plan for one person's keys. Gives `None` if another caller just has.
    pub async fn begin(&self, keys: &[PersonKey]) -> Result<Option<Stored<Plan>>> {
        let name = format!("{:016x}", keys[0].0).parse();
        let name = name.expect("it is a valid name");
        let value = Plan {
            began: Timestamp::now(),
            replacements: keys.iter().map(|key| (key.0, rand::random())).collect(),
        };
        let version = self.plans.put(&name, &value, None).await?;
        Ok(version.map(|version| Stored {
            name,
            version,
            value,
        }))
    }

    pub async fn end(&self, plan: &Stored<Plan>) -> Result<()> {
        self.plans.delete(&plan.name, plan.version).await.map(drop)
    }

    pub async fn begun(&self) -> Result<Vec<Stored<Plan>>> {
        self.plans.list(None, PLANS_A_READ).await
    }

    /// Those of all that have begun.
    pub async fn new_keys(&self) -> Result<NewKeys> {
        let plans = self.begun().await?;
        Ok(plans.iter().flat_map(|plan| plan.value.pairs()).collect())
    }
}
