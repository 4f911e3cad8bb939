//! Correcting a participant's attributes.

use std::collections::BTreeMap;

use roaring::RoaringBitmap;

use super::People;
use super::client::{ClientStanding, Values};
use crate::facts::block::Packer;
use crate::facts::manifest::Source;
use crate::model::Invalid;
use crate::model::experiment::Experiment;
use crate::model::fact::{AttributeId, Correction, Fact};
use crate::model::id::RollupVersion;
use crate::model::name::{AttributeName, AttributeValue, ClientId, ExperimentName};
use crate::rollup::fold::{Folded, Group, Needs};
use crate::service::Actor;
use crate::service::audit::AuditAction;
use crate::service::encoding::{block_write, writes};
use crate::service::error::{Error, Result};
use crate::service::leases::Lease;
use crate::store::{Snapshot, Write};

/// The right value of each attribute. `None` makes it unknown.
pub type Corrections = BTreeMap<AttributeName, Option<AttributeValue>>;

struct Move {
    attribute: AttributeId,
    from: Option<AttributeValue>,
    to: Option<AttributeValue>,
}

/// What is already right needs none, and neither does an attribute that the experiment lacks.
fn moves(experiment: &Experiment, current: &Values, corrections: &Corrections) -> Vec<Move> {
    let moves = corrections.iter().filter_map(|(name, to)| {
        let attribute = experiment.observed.attribute_id(name)?;
        let from = current.get(name).cloned();
        (from != *to).then(|| Move {
            attribute,
            from,
            to: to.clone(),
        })
    });
    moves.collect()
}

impl People {
    /// Corrects the client in one experiment, or in each where they are a participant, one by one.
    pub async fn correct(
        &self,
        actor: &Actor,
        id: &ClientId,
        only: Option<&ExperimentName>,
        corrections: &Corrections,
    ) -> Result<()> {
        let record = self.client(id).await?;
        let mut concerned = Vec::new();
        for enrolment in &record.experiments {
            let name = &enrolment.experiment;
            if enrolment.standing == ClientStanding::Participant
                && only.is_none_or(|only| only == name)
            {
                concerned.push((self.catalog.experiment(name).await?, &enrolment.attributes));
            }
        }
        if concerned.is_empty() {
            let place = only.map_or("any experiment", |name| name);
            return Err(Error::NotFound(format!(
                "the client is not a participant in {place}"
            )));
        }
        for name in corrections.keys() {
            if concerned
                .iter()
                .all(|(experiment, _)| experiment.observed.attribute_id(name).is_none())
            {
                let detail = "none of the client's experiments has this attribute, and a correction cannot add one";
                return Err(Invalid::new(format!("attributes.{name}"), detail).into());
            }
        }
        concerned
            .retain(|(experiment, current)| !moves(experiment, current, corrections).is_empty());
        let person = self.person(id).await?;
        for (experiment, _) in concerned {
            let (mut lease, _) = self.leases.take(experiment.name()).await?;
            for id in self.internal_ids(experiment.name(), &person).await? {
                self.correct_in(&mut lease, id, corrections).await?;
            }
            let action = AuditAction::ClientCorrected;
            self.audit
                .record(actor, action, Some(experiment.name()), "")
                .await;
            lease.release().await?;
        }
        Ok(())
    }

    /// One commit holds the facts, which a rebuild needs, and the change of the index.
    pub(super) async fn correct_in(
        &self,
        lease: &mut Lease,
        id: u32,
        corrections: &Corrections,
    ) -> Result<()> {
        // Their exposure must be in the index before it can leave it.
        let snapshot = lease.fold().await?;
        let Some(current) = lease.attributes(&snapshot, id).await? else {
            return Ok(());
        };
        let moves = moves(&snapshot.experiment, &current, corrections);
        if moves.is_empty() {
            return Ok(());
        }
        let mut needs = Needs::default();
        for Move {
            attribute,
            from,
            to,
        } in &moves
        {
            needs.groups.extend(
                from.iter()
                    .chain(to)
                    .map(|value| Group::Segment(*attribute, value.clone())),
            );
        }
        let index = Folded {
            rollups: self.reader.rollups(&snapshot, needs).await?,
            ..Folded::default()
        };
        let writes = plan(snapshot, index, id, moves);
        // The new revision tells a scan of the index that someone has moved within it.
        lease.revise(|_| Ok(writes.clone())).await.map(drop)
    }
}

fn plan(snapshot: Snapshot, mut index: Folded, id: u32, moves: Vec<Move>) -> Vec<Write> {
    let Snapshot {
        experiment,
        mut manifest,
        ..
    } = snapshot;
    let ids = RoaringBitmap::from([id]);
    let mut packer = Packer::default();
    for Move {
        attribute,
        from,
        to,
    } in moves
    {
        if let Some(from) = from {
            index.remove(Group::Segment(attribute, from), &ids);
        }
        if let Some(to) = &to {
            index.include(Group::Segment(attribute, to.clone()), &ids);
        }
        packer.push(&Fact::Correction(Correction {
            id,
            attribute,
            value: to,
        }));
    }
    let store = |block| block_write(&experiment, Source::Live, &mut manifest.live, block);
    let mut plan: Vec<_> = packer
        .finish()
        .into_iter()
        .map(store)
        .chain(writes(&experiment, index))
        .collect();
    plan.push(Write::Manifest(RollupVersion::random(), manifest));
    plan
}
