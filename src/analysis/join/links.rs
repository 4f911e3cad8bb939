//! Whose each anonymous id is.
//!
//! An anonymous id belongs to one user, and a user belongs to nobody. So two users never become one
//! person, even on a shared device.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use crate::model::event::EventTime;
use crate::model::limits;
use crate::model::person::{Link, PersonKey};
use crate::model::time::Timestamp;

/// How many changed keys are remembered at least. A join that is further behind starts over.
const KEPT_CHANGES: usize = 500_000;

/// The links that hold, out of all that callers have made. Their order makes no difference.
///
/// An anonymous id goes to the user of its earliest link, and in a tie to the least key. A user keeps
/// their earliest [`limits::ANONYMOUS_IDS`].
#[derive(Debug, Clone, Default)]
pub struct Links {
    /// The time and user of each anonymous id's earliest link.
    earliest: HashMap<PersonKey, (EventTime, PersonKey)>,
    /// The same links, as user, time and anonymous id.
    by_user: BTreeSet<(PersonKey, EventTime, PersonKey)>,
    /// The anonymous ids among them that are past their user's limit.
    crowded_out: HashSet<PersonKey>,
    users: HashSet<PersonKey>,
    /// The keys whose person may have changed, latest last, and how many came before these.
    changes: Vec<PersonKey>,
    forgotten_changes: usize,
}

impl Links {
    pub fn extend(&mut self, links: &[Link]) {
        for link in links.iter().filter(|link| link.anonymous != link.user) {
            self.add(link);
            if self.changes.len() >= 2 * KEPT_CHANGES {
                self.changes.drain(..KEPT_CHANGES);
                self.forgotten_changes += KEPT_CHANGES;
            }
        }
    }

    fn add(&mut self, link: &Link) {
        let Link {
            anonymous,
            user,
            at,
        } = *link;
        let is_new_user = self.users.insert(user);
        if is_new_user {
            self.remove(user);
        }
        let held = self.earliest.get(&anonymous);
        if self.users.contains(&anonymous) || held.is_some_and(|&held| held <= (at, user)) {
            return;
        }
        self.remove(anonymous);
        self.earliest.insert(anonymous, (at, user));
        self.by_user.insert((user, at, anonymous));
        self.changes.extend([anonymous, user]);
        if is_new_user {
            return;
        }
        let first_out = self.claimed_by(user).nth(limits::ANONYMOUS_IDS);
        if let Some(first_out) = first_out {
            let is_out = (at, anonymous) > (first_out.at, first_out.anonymous);
            let out = if is_out { link } else { &first_out };
            self.crowded_out.insert(out.anonymous);
            self.changes.push(out.anonymous);
        }
    }

    fn remove(&mut self, anonymous: PersonKey) {
        let Some((at, user)) = self.earliest.remove(&anonymous) else {
            return;
        };
        self.by_user.remove(&(user, at, anonymous));
        self.crowded_out.remove(&anonymous);
        self.changes.extend([anonymous, user]);
        let last_in = self.claimed_by(user).nth(limits::ANONYMOUS_IDS - 1);
        if let Some(last_in) = last_in {
            self.crowded_out.remove(&last_in.anonymous);
        }
    }

    /// Earliest first, and past the limit too.
    fn claimed_by(&self, user: PersonKey) -> impl Iterator<Item = Link> {
        let earliest = EventTime::Clocked(Timestamp::from_epoch(i64::MIN));
        let first = (user, earliest, PersonKey(0));
        let links = self.by_user.range(first..);
        links
            .take_while(move |link| link.0 == user)
            .map(|&(user, at, anonymous)| Link {
                anonymous,
                user,
                at,
            })
    }

    /// The links that hold for this user.
    pub fn of_user(&self, user: PersonKey) -> impl Iterator<Item = Link> {
        let links = self.users.contains(&user).then(|| self.claimed_by(user));
        links.into_iter().flatten().take(limits::ANONYMOUS_IDS)
    }

    /// The link that makes this id a user's, if there is one.
    pub fn of(&self, anonymous: PersonKey) -> Option<Link> {
        let &(at, user) = self.earliest.get(&anonymous)?;
        (!self.crowded_out.contains(&anonymous)).then_some(Link {
            anonymous,
            user,
            at,
        })
    }

    /// The key that stands for this one's person: their user's, or else itself.
    pub fn user_of(&self, key: PersonKey) -> PersonKey {
        self.of(key).map_or(key, |link| link.user)
    }

    /// Whether the key's person may have another.
    pub fn mentions(&self, key: PersonKey) -> bool {
        self.earliest.contains_key(&key) || self.users.contains(&key)
    }

    /// All the keys of the person who has this one: the user's first, if they have one.
    pub fn person(&self, key: PersonKey) -> Vec<PersonKey> {
        let user = self.user_of(key);
        let mut keys = vec![user];
        keys.extend(self.of_user(user).map(|link| link.anonymous));
        keys
    }

    /// How many changes there have been.
    pub fn change_count(&self) -> usize {
        self.forgotten_changes + self.changes.len()
    }

    /// A key of each person who has gained or lost a link since that count, unless it is too long ago.
    pub fn changed_since(&self, count: usize) -> Option<&[PersonKey]> {
        self.changes
            .get(count.checked_sub(self.forgotten_changes)?..)
    }
}
