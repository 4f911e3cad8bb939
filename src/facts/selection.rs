//! Some clients' facts, picked out of runs.

use roaring::RoaringBitmap;

use super::block::{Attributes, Packer, unpack};
use super::codec::Malformed;
use super::manifest::Partition;
use super::run::{MalformedRun, Run};
use crate::model::experiment::Experiment;
use crate::model::fact::{Conversion, Correction, Exposure, Fact, Revisit};

/// The ids that selected facts carry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ids {
    Internal,
    /// Each client's place among the selected, so that a table by id stays as small as they are few.
    Places,
}

/// The client of a fact that the rollups depend on.
fn client_of(fact: &Fact) -> Option<u32> {
    match fact {
        Fact::Exposure(Exposure { id, .. })
        | Fact::Revisit(Revisit { id, .. })
        | Fact::Exclusion(id)
        | Fact::Conversion(Conversion { id, .. })
        | Fact::Correction(Correction { id, .. }) => Some(*id),
        Fact::Person(..) | Fact::Joined(_) => None,
    }
}

fn is_about(fact: &Fact, clients: &RoaringBitmap) -> bool {
    client_of(fact).is_some_and(|id| clients.contains(id))
}

fn with_place(mut fact: Fact, clients: &RoaringBitmap) -> Fact {
    match &mut fact {
        Fact::Exposure(Exposure { id, .. })
        | Fact::Revisit(Revisit { id, .. })
        | Fact::Exclusion(id)
        | Fact::Conversion(Conversion { id, .. })
        | Fact::Correction(Correction { id, .. }) => *id = clients.rank(*id) as u32 - 1,
        Fact::Person(..) | Fact::Joined(_) => {}
    }
    fact
}

/// Whether a block has a fact of any of the clients. It skips the attributes, and so is quick.
pub fn has_any(
    experiment: &Experiment,
    partition: Partition,
    block: &[u8],
    clients: &RoaringBitmap,
) -> Result<bool, Malformed> {
    let mut found = false;
    unpack(experiment, partition, block, Attributes::Skip, |fact| {
        found = found || is_about(fact, clients)
    })?;
    Ok(found)
}

impl Run {
    /// The clients who have facts here.
    pub fn clients(&self, experiment: &Experiment) -> Result<RoaringBitmap, MalformedRun> {
        let mut clients = RoaringBitmap::new();
        self.visit(experiment, Attributes::Skip, |fact| {
            clients.extend(client_of(fact))
        })?;
        Ok(clients)
    }

    /// Keeps only these clients' facts, in their order.
    pub fn select(
        &mut self,
        experiment: &Experiment,
        clients: &RoaringBitmap,
        attributes: Attributes,
        ids: Ids,
    ) -> Result<(), MalformedRun> {
        let malformed = MalformedRun(self.source, self.partition);
        let mut packer = Packer::default();
        for block in &self.blocks {
            if attributes == Attributes::Read
                && !has_any(experiment, self.partition, block, clients).map_err(|_| malformed)?
            {
                continue;
            }
            let keep = |fact: &Fact| match ids {
                _ if !is_about(fact, clients) => {}
                Ids::Internal => packer.push(fact),
                Ids::Places => packer.push(&with_place(fact.clone(), clients)),
            };
            unpack(experiment, self.partition, block, attributes, keep).map_err(|_| malformed)?;
        }
        let blocks = packer.finish().into_iter();
        self.blocks = blocks.map(|block| block.bytes).collect();
        Ok(())
    }
}
