//! Whose each anonymous id is.
//!
//! An anonymous id belongs to one user, and a user belongs to nobody. So two users never become one
//! person, even on a shared device.

use foldhash::{HashMap, HashSet};

use crate::model::limits;
use crate::model::person::{Link, PersonKey};

/// The links that hold, out of all that callers have made.
#[derive(Debug, Default)]
pub struct Links {
    by_anonymous: HashMap<PersonKey, Link>,
    users: HashSet<PersonKey>,
}

impl Links {
    /// An anonymous id goes to the user of its earliest link, and in a tie to the least key. A user
    /// keeps their earliest [`limits::ANONYMOUS_IDS`].
    pub fn resolve<'a>(links: impl Iterator<Item = &'a Link>) -> Self {
        let mut users = HashSet::default();
        let mut earliest = HashMap::<PersonKey, Link>::default();
        for &link in links.filter(|link| link.anonymous != link.user) {
            users.insert(link.user);
            let held = earliest.entry(link.anonymous).or_insert(link);
            if (link.at, link.user) < (held.at, held.user) {
                *held = link;
            }
        }
        earliest.retain(|anonymous, _| !users.contains(anonymous));

        let mut counts = HashMap::<PersonKey, usize>::default();
        for link in earliest.values() {
            *counts.entry(link.user).or_default() += 1;
        }
        counts.retain(|_, count| *count > limits::ANONYMOUS_IDS);
        let crowded = earliest
            .values()
            .filter(|link| counts.contains_key(&link.user));
        let mut by_user: Vec<Link> = crowded.copied().collect();
        by_user.sort_unstable_by_key(|link| (link.user, link.at, link.anonymous));
        for own in by_user.chunk_by(|link, next| link.user == next.user) {
            for link in own.iter().skip(limits::ANONYMOUS_IDS) {
                earliest.remove(&link.anonymous);
            }
        }
        Self {
            by_anonymous: earliest,
            users,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_anonymous.is_empty()
    }

    /// The link that makes this id a user's, if there is one.
    pub fn of(&self, anonymous: PersonKey) -> Option<&Link> {
        self.by_anonymous.get(&anonymous)
    }

    pub fn is_user(&self, key: PersonKey) -> bool {
        self.users.contains(&key)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Link> {
        self.by_anonymous.values()
    }

    /// All the keys of the person who has this one: the user's first, if they have one.
    pub fn person(&self, key: PersonKey) -> Vec<PersonKey> {
        let user = self.of(key).map_or(key, |link| link.user);
        let own = self.iter().filter(|link| link.user == user);
        let mut keys = vec![user];
        keys.extend(own.map(|link| link.anonymous));
        keys
    }
}
