//! Writes as the Redis commands that commit.lua runs.

use std::collections::BTreeSet;

use redis::cmd;

use super::aside::LARGE_BYTES;
use super::{Redis, overflow};
use crate::facts::journal::Sticky;
use crate::model::definition::Status;
use crate::model::experiment::Experiment;
use crate::model::id::CommitId;
use crate::model::name::{ClientId, ExperimentName};
use crate::store::{Area, Client, Key, Result, Write, to_json};

/// The most arguments of one command: even, so that pairs stay together, and well within what Lua
/// can unpack.
const ARGUMENTS_A_COMMAND: usize = 2000;

/// The commands of one commit.
pub struct Commands<'a> {
    store: &'a Redis,
    pub name: &'a ExperimentName,
    /// Every key that a command names.
    pub keys: BTreeSet<String>,
    /// The commands, each after its length.
    pub arguments: Vec<Vec<u8>>,
    pub renews_lease: bool,
    /// Whether it changes only the lease. Renewals come from another task, so they are not among
    /// its steps.
    pub only_lease: bool,
    /// Whether it adds data, and so must be refused when memory is full.
    pub grows: bool,
    /// Whether large strings go to `aside` and not through the script.
    pub sets_aside: bool,
    /// The keys that must be set before the script runs, and their values.
    pub aside: Vec<(String, Vec<u8>)>,
}

pub fn text(value: impl ToString) -> Vec<u8> {
    value.to_string().into_bytes()
}

impl<'a> Commands<'a> {
    pub fn new(store: &'a Redis, name: &'a ExperimentName) -> Self {
        Self {
            store,
            name,
            keys: BTreeSet::new(),
            arguments: Vec::new(),
            renews_lease: false,
            only_lease: false,
            grows: false,
            sets_aside: false,
            aside: Vec::new(),
        }
    }

    /// Adds one command.
    fn push(&mut self, command: &str, key: String, arguments: impl IntoIterator<Item = Vec<u8>>) {
        let at = self.arguments.len();
        self.arguments
            .extend([Vec::new(), text(command), text(&key)]);
        self.arguments.extend(arguments);
        self.arguments[at] = text(self.arguments.len() - at - 1);
        self.keys.insert(key);
    }

    /// Adds as many commands as the arguments need, and none for none.
    fn spread(&mut self, command: &str, key: &str, arguments: impl IntoIterator<Item = Vec<u8>>) {
        let mut arguments = arguments.into_iter().peekable();
        while arguments.peek().is_some() {
            self.push(
                command,
                key.into(),
                arguments.by_ref().take(ARGUMENTS_A_COMMAND),
            );
        }
    }

    /// Adds commands on one of the experiment's own keys.
    pub fn on_head(
        &mut self,
        command: &str,
        part: &str,
        arguments: impl IntoIterator<Item = Vec<u8>>,
    ) {
        self.spread(command, &self.store.head_key(self.name, part), arguments);
    }

    pub fn unlink_heads(&mut self, parts: &[&str]) {
        for part in parts {
            self.push("UNLINK", self.store.head_key(self.name, part), []);
        }
    }

    fn rename(&mut self, from: String, to: String) {
        self.push("RENAME", from, [text(&to)]);
        self.keys.insert(to);
    }

    /// Adds the key to its area's registry or removes it, and spells it.
    fn register(&mut self, command: &str, key: &Key) -> String {
        if let Some(registry) = self.store.registry(self.name, key.area()) {
            self.grows |= command == "SADD";
            self.push(command, registry, [text(key.unstaged())]);
        }
        self.store.key(self.name, key)
    }

    pub async fn write(&mut self, write: Write) -> Result<()> {
        match write {
            Write::Experiment(experiment) => self.experiment(&experiment),
            Write::Manifest(version, manifest) => {
                self.on_head("SET", "manifest", [to_json(&manifest)]);
                self.on_head("HSET", "state", [text("version"), text(version)]);
            }
            Write::Stream(version) => {
                // A commit's guard takes a state without a revision for none.
                let fields = [text("version"), text(version), text("revision"), text(0)];
                self.on_head("HSET", "state", fields);
            }
            Write::Lease(Some(lease)) => {
                self.renews_lease = true;
                self.on_head("HSET", "state", [text("lease"), text(lease)]);
            }
            Write::Lease(None) => {
                self.on_head("HDEL", "state", [text("lease"), text("lease_until")])
            }
            Write::Trim { entries, bytes } => {
                self.on_head("LTRIM", "journal", [text(entries), text(-1)]);
                self.on_head("HINCRBY", "state", [text("journal_start"), text(entries)]);
                self.on_head(
                    "HINCRBY",
                    "state",
                    [text("journal_bytes"), text(-(bytes as i64))],
                );
            }
            Write::Put(key, value) => self.put(&key, value),
            Write::Push { key, items, .. } => {
                let key = self.register("SADD", &key);
                self.spread("RPUSH", &key, items);
            }
            Write::Replace { key, at, item } => {
                self.push("LSET", self.store.key(self.name, &key), [text(at), item]);
            }
            Write::Truncate { key, length } => {
                let range = [text(0), text(length.get() - 1)];
                self.push("LTRIM", self.store.key(self.name, &key), range);
            }
            Write::Fields(key, mut fields) => {
                if overflow::is_index(&key) {
                    self.move_large_fields(&key, &mut fields).await?;
                }
                let key = self.register("SADD", &key);
                let (removed, set): (Vec<_>, Vec<_>) =
                    fields.into_iter().partition(|(_, value)| value.is_empty());
                self.spread("HDEL", &key, removed.into_iter().map(|(field, _)| field));
                self.spread("HSET", &key, set.into_iter().flat_map(<[_; 2]>::from));
            }
            Write::Members(key, members) => {
                let key = self.register("SADD", &key);
                self.spread("SADD", &key, members);
            }
            Write::Delete(key) => {
                if overflow::is_index(&key) {
                    self.delete_large_fields(&key).await?;
                }
                self.delete(&key);
            }
            Write::Swap => self.swap().await?,
            Write::Clients(clients) => self.clients(&clients),
            Write::NextId(next_id) => {
                self.on_head("HSET", "state", [text("next_id"), text(next_id)])
            }
            Write::Forget(client, _) => self.on_head("ZREM", "users", [text(client)]),
            Write::Marks(marks) => {
                self.grows = true;
                self.on_head("SADD", "events", marks.into_iter().map(Vec::from));
            }
            Write::Unmark(marks) => {
                self.on_head("SREM", "events", marks.into_iter().map(Vec::from))
            }
            Write::Remove => {
                self.push("UNLINK", self.store.key(self.name, &Key::experiment()), []);
                self.unlink_heads(&[
                    "state",
                    "commits",
                    "manifest",
                    "alternatives",
                    "winner",
                    "history",
                ]);
            }
        }
        Ok(())
    }

    fn put(&mut self, key: &Key, value: Vec<u8>) {
        let key = self.register("SADD", key);
        if !self.sets_aside || value.len() < LARGE_BYTES {
            return self.push("SET", key, [value]);
        }
        let part = format!("aside:{}", CommitId::random());
        let aside = self.store.head_key(self.name, &part);
        self.push("TAKE", aside.clone(), [text(&key)]);
        self.keys.insert(key);
        self.aside.push((aside, value));
    }

    fn delete(&mut self, key: &Key) {
        let key = self.register("SREM", key);
        self.push("UNLINK", key, []);
    }

    /// Puts marks in place of the large values, and removes the strings of fields that need none any more.
    async fn move_large_fields(
        &mut self,
        hash: &Key,
        fields: &mut [(Vec<u8>, Vec<u8>)],
    ) -> Result<()> {
        let Some(registry) = self.store.registry(self.name, hash.area()) else {
            return Ok(());
        };
        if fields.is_empty() {
            return Ok(());
        }
        let mut ask = cmd("SMISMEMBER");
        ask.arg(registry);
        let mut strings = Vec::new();
        for (field, _) in fields.iter() {
            let string = overflow::key_of(hash, field);
            ask.arg(string.unstaged());
            strings.push(string);
        }
        let stored: Vec<bool> = self.store.bulk.query(&ask).await?;
        for (((_, value), string), is_stored) in fields.iter_mut().zip(strings).zip(stored) {
            if let Some(mark) = overflow::mark_for(value) {
                self.put(&string, std::mem::replace(value, mark));
            } else if is_stored || self.keys.contains(&self.store.key(self.name, &string)) {
                self.delete(&string);
            }
        }
        Ok(())
    }

    /// Removes the strings of a hash's fields, whether they are stored or this commit has set them.
    async fn delete_large_fields(&mut self, hash: &Key) -> Result<()> {
        let prefix = overflow::key_of(hash, &[]);
        let mut strings = self.store.registered(self.name, hash.area()).await?;
        strings.retain(|key| key.as_str().starts_with(prefix.as_str()));
        let spelled = self.store.key(self.name, &prefix);
        for key in &self.keys {
            if let Some(field) = key.strip_prefix(&spelled) {
                strings.push(Key::from_spelling([prefix.as_str(), field].concat()));
            }
        }
        for string in strings {
            self.delete(&string);
        }
        Ok(())
    }

    /// Writes the document, which Splitmap reads, and the keys that repeat it for other programs.
    fn experiment(&mut self, experiment: &Experiment) {
        let definition = &experiment.definition;
        let mut fields = vec![
            ("document", to_json(experiment)),
            ("created_at", text(experiment.created_at)),
            ("traffic_fraction", text(experiment.traffic_fraction())),
            ("description", text(&definition.description)),
            ("timezone", text(&definition.timezone)),
        ];
        match definition.status {
            Status::Draft => fields.push(("draft", text(1))),
            Status::Running => {}
            Status::Paused => fields.push(("paused", text(1))),
            Status::Archived => fields.push(("archived", text(1))),
        }
        let key = self.store.key(self.name, &Key::experiment());
        self.push("UNLINK", key.clone(), []);
        self.push(
            "HSET",
            key,
            fields
                .into_iter()
                .flat_map(|(field, value)| [text(field), value]),
        );
        self.unlink_heads(&["alternatives", "winner"]);
        self.on_head(
            "RPUSH",
            "alternatives",
            definition
                .alternatives
                .iter()
                .map(|alternative| text(&alternative.name)),
        );
        self.on_head("SET", "winner", definition.winner.iter().map(text));
        self.on_head(
            "HSET",
            "state",
            [text("revision"), text(experiment.revision)],
        );
    }

    async fn swap(&mut self) -> Result<()> {
        let store = self.store;
        let name = self.name;
        let staged = store.registered(name, Area::Staged).await?;
        let in_use = |key: &Key| Key::from_spelling(key.unstaged());
        let mut replaced = BTreeSet::from_iter(store.registered(name, Area::Rollups).await?);
        replaced.extend(staged.iter().map(in_use));
        for key in replaced {
            self.push("UNLINK", store.key(name, &key), []);
        }
        for key in staged {
            self.rename(store.key(name, &key), store.key(name, &in_use(&key)));
        }
        self.unlink_heads(&["rollups"]);
        self.rename(
            store.head_key(name, "staged"),
            store.head_key(name, "rollups"),
        );
        Ok(())
    }

    fn clients(&mut self, clients: &[(ClientId, Client)]) {
        self.grows = true;
        self.on_head(
            "ZADD",
            "users",
            clients
                .iter()
                .flat_map(|(id, client)| [text(client.id), text(id)]),
        );
        let runs = clients.chunk_by(|(_, this), (_, next)| this.id + 1 == next.id);
        // An absent byte reads as unknown, so imported clients need none, and a failed import
        // leaves none.
        for run in runs.filter(|run| {
            run.iter()
                .any(|(_, client)| client.sticky != Sticky::Unknown)
        }) {
            let stickies = run
                .iter()
                .map(|(_, client)| client.sticky.to_byte())
                .collect();
            self.on_head("SETRANGE", "arms", [text(run[0].1.id), stickies]);
        }
    }
}
