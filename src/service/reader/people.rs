//! The person key of each of an experiment's internal ids.
//!
//! The facts hold them up to some id, and the rest are hashed from the client ids. So tracking pays
//! nothing for them, and participants who were imported or upgraded have them like any other.

use std::sync::Arc;

use super::{Reader, Span, malformed};
use crate::facts::block::Attributes;
use crate::facts::manifest::{Extent, Partition, Rank, Source};
use crate::model::definition::Status;
use crate::model::fact::Fact;
use crate::model::id::ETag;
use crate::model::person::{PersonKey, PersonSecret};
use crate::service::blocking;
use crate::service::error::{Error, Result};
use crate::store::{Snapshot, StoreError};

const CLIENTS_A_READ: u32 = 5000;

/// The keys as far as they have been read, to be advanced to later states of the same experiment.
pub struct PersonKeys {
    /// By internal id.
    keys: Arc<Vec<PersonKey>>,
    /// The facts that are among them.
    loaded: Extent,
    /// The ETag and the count of erasures when the others were hashed. A reset gives their ids to other
    /// clients, and an erasure takes one away.
    hashed_at: Option<(ETag, u64)>,
    lineage: u64,
}

impl Default for PersonKeys {
    fn default() -> Self {
        Self {
            keys: Arc::default(),
            loaded: Extent::default(),
            hashed_at: None,
            lineage: rand::random(),
        }
    }
}

impl PersonKeys {
    /// It stays the same for as long as keys are only added.
    pub fn lineage(&self) -> u64 {
        self.lineage
    }

    /// The keys of the snapshot's ids. A client who has no id has [`PersonKey::NONE`], or lies past the end.
    pub async fn advance(
        &mut self,
        reader: &Reader,
        secret: &PersonSecret,
        snapshot: &Snapshot,
    ) -> Result<Arc<Vec<PersonKey>>> {
        // If anything below fails, nothing stays.
        let mut next = std::mem::take(self);
        let stored = snapshot.manifest.people();
        let now = Some((
            snapshot.experiment.etag,
            snapshot.experiment.observed.erasures,
        ));
        let mut earlier = None;
        if !may_continue(next.loaded, stored) || next.hashed_at != now {
            earlier = Some(std::mem::take(&mut next));
        }
        if next.loaded != stored {
            next = next.load(reader, snapshot, stored).await?;
        }
        let first = next.keys.len() as u32;
        if first < snapshot.next_id && snapshot.experiment.holds_client_ids() {
            let more = reader.hash_clients(secret, snapshot, first).await?;
            Arc::make_mut(&mut next.keys).extend(more);
        }
        if let Some(earlier) = earlier.filter(|earlier| next.keys.starts_with(&earlier.keys)) {
            next.lineage = earlier.lineage;
        }
        next.hashed_at = now;
        *self = next;
        Ok(self.keys.clone())
    }

    /// A stored key replaces a hashed one, since an erasure may have changed it.
    async fn load(mut self, reader: &Reader, snapshot: &Snapshot, to: Extent) -> Result<Self> {
        let span = Span {
            rank: Rank::LIVE,
            source: Source::Live,
            partition: Partition::PEOPLE,
            from: self.loaded,
            to,
        };
        let runs = match reader.facts_at(snapshot, vec![span]).await {
            // The new blocks may only fail to continue the earlier ones, after an erasure.
            Err(Error::Store(StoreError::Damaged { .. })) if self.loaded.blocks > 0 => {
                return Err(Error::Moved);
            }
            runs => runs?,
        };
        let experiment = snapshot.experiment.clone();
        blocking(move || {
            let keys = Arc::make_mut(&mut self.keys);
            let known = keys.len();
            // With room for newcomers, the first of them does not copy all the keys.
            keys.reserve((to.rows as usize + to.rows as usize / 8).saturating_sub(known));
            keys.resize(known.max(to.rows as usize), PersonKey::NONE);
            for run in runs {
                let visited = run.visit(&experiment, Attributes::Skip, |fact| {
                    if let Fact::Person(id, key) = *fact
                        && let Some(place) = keys.get_mut(id as usize)
                    {
                        if (id as usize) < known && *place != key {
                            self.lineage = rand::random();
                        }
                        *place = key;
                    }
                });
                visited.map_err(|run| malformed(&experiment, run))?;
            }
            self.loaded = to;
            Ok(self)
        })
        .await
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.keys[..])
    }
}

/// Whether the later stored keys can be the earlier ones and more.
fn may_continue(earlier: Extent, later: Extent) -> bool {
    earlier == later || earlier.blocks < later.blocks
}

impl Reader {
    /// Gives [`Error::Moved`] if an erasure has changed the experiment's keys since the snapshot.
    pub async fn check_keys(&self, then: &Snapshot) -> Result<()> {
        let now = self.snapshot(then.experiment.name(), 0).await?;
        let are_same = now.experiment.observed.erasures == then.experiment.observed.erasures
            && may_continue(then.manifest.people(), now.manifest.people());
        if are_same { Ok(()) } else { Err(Error::Moved) }
    }

    /// One key for each of the snapshot's ids from `first` on.
    pub async fn hash_clients(
        &self,
        secret: &PersonSecret,
        snapshot: &Snapshot,
        first: u32,
    ) -> Result<Vec<PersonKey>> {
        let experiment = &snapshot.experiment;
        let mut keys = vec![PersonKey::NONE; snapshot.next_id.saturating_sub(first) as usize];
        for start in (first..snapshot.next_id).step_by(CLIENTS_A_READ as usize) {
            let ids = start..snapshot.next_id.min(start + CLIENTS_A_READ);
            for (id, client) in self.store.client_ids(experiment.name(), &[ids]).await? {
                keys[(id - first) as usize] = secret.key(&client);
            }
        }
        // A reset or an archiving may have taken the ids away meanwhile.
        let now = self.store.experiment(experiment.name()).await?;
        let is_archived = experiment.definition.status == Status::Archived;
        let is_same = now.is_some_and(|now| {
            now.etag == experiment.etag && (!is_archived || now.holds_client_ids())
        });
        if is_same { Ok(keys) } else { Err(Error::Moved) }
    }
}
