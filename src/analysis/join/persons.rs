//! From person keys to participants.

use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;
use roaring::RoaringBitmap;

use super::Links;
use super::index::KeyIndex;
use crate::analysis::ledger::{Ledger, SeatPages};
use crate::model::person::{Link, PersonKey};
use crate::model::time::{Moment, Zone};

/// Fewer keys are looked up on the caller's thread, where they wait for no other report.
const KEYS_A_THREAD: usize = 20_000;

/// What says who an experiment's people are.
#[derive(Clone, Copy)]
pub struct Identities<'a> {
    pub zone: &'a Zone,
    /// The experiment's own facts.
    pub own: &'a Ledger,
    /// By internal id.
    pub keys: &'a [PersonKey],
    pub links: &'a Links,
}

/// A person who takes part.
pub struct Person {
    /// The internal id of their first exposure.
    pub id: u32,
    pub exposure: Moment,
    /// Each of their keys, and whether only a link that came after that exposure ties it to it.
    pub keys: Vec<(PersonKey, bool)>,
    linked_later: bool,
}

/// Which internal ids are one person. It follows [`Identities`] whose zone and earlier keys stay the same.
#[derive(Debug, Clone, Default)]
pub struct Persons {
    index: KeyIndex,
    /// As of the last update.
    seats: SeatPages,
    /// By internal id, whether its person has ever had another key or id.
    is_linked: Vec<bool>,
    /// See [`super::Matches`].
    pub(super) merged: BTreeMap<u32, u32>,
    pub(super) linked_later: RoaringBitmap,
}

/// The internal ids whose rows an update may have changed.
pub struct Changes {
    pub(super) new: Range<u32>,
    /// Among the others.
    pub(super) changed: Vec<u32>,
    /// Those of `changed` whose person had only their one key until now.
    pub(super) newly_linked: Vec<u32>,
}

impl Persons {
    /// `relinked` has a key of each person whose links have changed since the last update.
    pub fn update(&mut self, identities: Identities, relinked: &[PersonKey]) -> Changes {
        let Identities {
            own, keys, links, ..
        } = identities;
        let known = self.index.id_limit();
        let mut changes = Changes {
            new: known..keys.len() as u32,
            changed: own.seats().changed_ids(&self.seats, known),
            newly_linked: Vec::new(),
        };
        self.seats = own.seats().clone();
        self.is_linked.resize(keys.len(), false);

        let mut users = self.index.extend(keys);
        users.extend(relinked);
        let reseated = changes.changed.iter().map(|&id| id as usize);
        users.extend(reseated.filter(|&id| self.is_linked[id]).map(|id| keys[id]));
        let new_keys = keys[known as usize..]
            .par_iter()
            .with_min_len(KEYS_A_THREAD);
        users.par_extend(new_keys.filter(|&&key| links.mentions(key)));
        for key in &mut users {
            *key = links.user_of(*key);
        }
        users.sort_unstable();
        users.dedup();

        for users in users.chunks(4 * KEYS_A_THREAD) {
            let look_up = |&user: &PersonKey| self.look_up(identities, user);
            let people = users.par_iter().with_min_len(KEYS_A_THREAD).map(look_up);
            for (ids, person) in people.collect::<Vec<_>>() {
                self.note(own, &ids, person, &mut changes);
            }
        }
        changes
    }

    /// Takes `ids` to be all of one person's.
    fn note(&mut self, own: &Ledger, ids: &[u32], person: Option<Person>, changes: &mut Changes) {
        for &id in ids {
            let was_linked = std::mem::replace(&mut self.is_linked[id as usize], true);
            if id < changes.new.start {
                self.merged.remove(&id);
                self.linked_later.remove(id);
                changes.changed.push(id);
                if !was_linked {
                    changes.newly_linked.push(id);
                }
            }
        }
        let Some(person) = person else { return };
        if person.linked_later {
            self.linked_later.insert(person.id);
        }
        for &id in ids {
            if id != person.id && own.participant(id).is_some() {
                self.merged.insert(id, person.id);
            }
        }
    }

    /// The internal ids of this user's keys, and who they are if any is a participant's.
    fn look_up(&self, identities: Identities, user: PersonKey) -> (Vec<u32>, Option<Person>) {
        let Identities {
            zone, own, keys, ..
        } = identities;
        let links: Vec<Link> = identities.links.of_user(user).collect();
        let mut ids: Vec<u32> = self.index.ids(keys, user).collect();
        for link in &links {
            ids.extend(self.index.ids(keys, link.anonymous));
        }
        let exposures = ids
            .iter()
            .filter_map(|&id| Some((own.participant(id)?.exposure, id)));
        let Some((exposure, id)) = exposures.min() else {
            return (ids, None);
        };

        let exposed = keys[id as usize];
        let is_later = |link: &Link| !was_known(link, exposed, exposure, zone);
        let user_is_later = (links.iter()).any(|link| link.anonymous == exposed && is_later(link));
        let mut person = Person {
            id,
            exposure,
            keys: vec![(user, user_is_later)],
            linked_later: false,
        };
        for link in &links {
            let is_later = is_later(link);
            person.linked_later |= is_later;
            let through_later_link = link.anonymous != exposed && (is_later || user_is_later);
            person.keys.push((link.anonymous, through_later_link));
        }
        (ids, Some(person))
    }

    /// The person who has this key, if they take part.
    pub(super) fn person(&self, identities: Identities, key: PersonKey) -> Option<Person> {
        self.look_up(identities, identities.links.user_of(key)).1
    }

    /// The internal ids that the people with these keys go by, as far as they take part.
    pub(super) fn first_ids(&self, identities: Identities, keys: &[PersonKey]) -> Vec<u32> {
        let keys = keys.par_iter().with_min_len(KEYS_A_THREAD);
        keys.filter_map(|&key| Some(self.person(identities, key)?.id))
            .collect()
    }

    pub(super) fn is_linked(&self, id: u32) -> bool {
        self.is_linked[id as usize]
    }

    /// For each wanted key, its internal id, unless it has none or that one is linked.
    pub(super) fn unlinked_ids(
        &self,
        keys: &[PersonKey],
        wanted: &[PersonKey],
    ) -> Vec<Option<u32>> {
        let mut ids = self.index.find_all(keys, wanted);
        for id in &mut ids {
            *id = id.filter(|&id| !self.is_linked(id));
        }
        ids
    }

    pub fn bytes(&self) -> usize {
        self.index.bytes() + self.is_linked.len() + self.merged.len() * size_of::<[u32; 4]>()
    }
}

/// Whether the link came before the exposure of the id `exposed`, so that no treatment can have caused
/// it. In the exposure's own second, that is sure only of someone who was exposed as the user. On its day,
/// with only a date for either, it is sure of nobody.
fn was_known(link: &Link, exposed: PersonKey, exposure: Moment, zone: &Zone) -> bool {
    let Some(at) = link.at.locate(zone) else {
        return false;
    };
    match at.since(exposure) {
        Some(0) => exposed == link.user && at.second().and(exposure.second()).is_some(),
        Some(seconds) => seconds < 0,
        None => false,
    }
}
