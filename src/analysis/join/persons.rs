//! From person keys to participants.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use roaring::RoaringBitmap;

use super::Links;
use crate::analysis::ledger::Ledger;
use crate::model::experiment::Experiment;
use crate::model::person::{Link, PersonKey};
use crate::model::time::{Moment, WrittenTime, Zone};

/// The participant whom a key belongs to.
#[derive(Debug, Clone, Copy)]
pub struct Owner {
    /// The internal id of the person's first exposure.
    pub id: u32,
    pub exposure: Moment,
    /// The key is tied to that exposure only by a link that came after it.
    pub through_later_link: bool,
}

pub struct Persons {
    owners: HashMap<PersonKey, Owner>,
    /// See [`super::Matches`].
    pub merged: Vec<(u32, u32)>,
    pub linked_later: RoaringBitmap,
}

impl Persons {
    /// Without `with_unlinked`, it knows only those who have links, which is enough to merge them.
    pub fn new(
        experiment: &Experiment,
        own: &Ledger,
        keys: &[PersonKey],
        links: &Links,
        with_unlinked: bool,
    ) -> Self {
        let zone = &experiment.definition.timezone;
        let mut owners = HashMap::<PersonKey, Owner>::default();
        if with_unlinked {
            owners.reserve(keys.len());
        }
        let mut later = Vec::new();
        for (id, participant) in own.participants() {
            let key = keys.get(id as usize).copied().unwrap_or(PersonKey::NONE);
            let link = links.of(key);
            let is_wanted = with_unlinked || link.is_some() || links.is_user(key);
            if key == PersonKey::NONE || !is_wanted {
                continue;
            }
            let exposure = participant.exposure;
            let owner = Owner {
                id,
                exposure,
                through_later_link: link.is_some_and(|link| !was_known(link, key, exposure, zone)),
            };
            let user = link.map_or(key, |link| link.user);
            match owners.entry(user) {
                Entry::Vacant(entry) => drop(entry.insert(owner)),
                Entry::Occupied(mut first) if exposure < first.get().exposure => {
                    later.push((first.insert(owner).id, user));
                }
                Entry::Occupied(_) => later.push((id, user)),
            }
        }
        let mut merged: Vec<_> = later
            .into_iter()
            .map(|(id, user)| (id, owners[&user].id))
            .collect();
        merged.sort_unstable();

        let mut linked_later = RoaringBitmap::new();
        for link in links.iter() {
            let Some(&of_user) = owners.get(&link.user) else {
                continue;
            };
            let exposed = keys[of_user.id as usize];
            let is_later = !was_known(link, exposed, of_user.exposure, zone);
            if is_later {
                linked_later.insert(of_user.id);
            }
            let owner = Owner {
                through_later_link: link.anonymous != exposed
                    && (is_later || of_user.through_later_link),
                ..of_user
            };
            owners.insert(link.anonymous, owner);
        }
        Self {
            owners,
            merged,
            linked_later,
        }
    }

    pub fn owner(&self, key: PersonKey) -> Option<Owner> {
        self.owners.get(&key).copied()
    }
}

/// Whether the link came before the exposure of the id `exposed`, so that no treatment can have caused
/// it. In the exposure's own second, that is sure only of someone who was exposed as the user.
fn was_known(link: &Link, exposed: PersonKey, exposure: Moment, zone: &Zone) -> bool {
    let at = zone.locate(WrittenTime::Instant(link.at)).ok();
    match at.and_then(|at| at.since(exposure)) {
        Some(0) => exposed == link.user && exposure.second().is_some(),
        Some(seconds) => seconds < 0,
        None => false,
    }
}
