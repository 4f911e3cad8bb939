//! Writes as the commands that commit.lua runs, and purging.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use redis::{Script, cmd};

use super::Redis;
use super::read::StoredId;
use crate::facts::journal::Sticky;
use crate::model::definition::Status;
use crate::model::experiment::Experiment;
use crate::model::name::{ClientId, ExperimentName};
use crate::model::token::Token;
use crate::store::{
    Area, Client, Guard, Key, LEASE_TIME, LeaseGuard, Purge, Result, Store, StoreError, Write, to_json,
};

/// Refused whole when memory is full.
static GROWING: LazyLock<Script> =
    LazyLock::new(|| Script::new(concat!("#!lua\n", include_str!("commit.lua"))));
/// Runs when memory is full, so that an experiment can still be paused, archived or deleted.
static SMALL: LazyLock<Script> =
    LazyLock::new(|| Script::new(concat!("#!lua flags=allow-oom\n", include_str!("commit.lua"))));

/// Even, so that pairs stay together, and well within what Lua can unpack.
const ARGUMENTS_A_COMMAND: usize = 2000;
const KEYS_A_PURGE: usize = 500;
const CLIENTS_A_PURGE: usize = 20_000;

struct Commands<'a> {
    store: &'a Redis,
    name: &'a ExperimentName,
    keys: BTreeSet<String>,
    arguments: Vec<Vec<u8>>,
    renews_lease: bool,
    /// Renewals come from another task, so they are not among a lease's steps.
    only_lease: bool,
    grows: bool,
}

fn text(value: impl ToString) -> Vec<u8> {
    value.to_string().into_bytes()
}

impl Redis {
    fn commands<'a>(&'a self, name: &'a ExperimentName) -> Commands<'a> {
        Commands {
            store: self,
            name,
            keys: BTreeSet::new(),
            arguments: Vec::new(),
            renews_lease: false,
            only_lease: false,
            grows: false,
        }
    }

    /// The set of names lies in another Cluster slot, so a name joins it first and leaves it last. Each
    /// side then repeats the addition, in case a deletion and a creation crossed.
    pub(super) async fn run_commit(
        &self,
        name: &ExperimentName,
        guard: Guard,
        writes: Vec<Write>,
    ) -> Result<bool> {
        let list =
            async |command| self.quick.query::<()>(cmd(command).arg(self.shared_key("e")).arg(&**name)).await;
        let removes = writes.iter().any(|write| matches!(write, Write::Remove));
        let mut commands = self.commands(name);
        commands.only_lease = writes.iter().all(|write| matches!(write, Write::Lease(_)));
        for write in writes {
            commands.write(write).await?;
        }
        if guard.absent {
            // Redis may have come back empty, and names without a format would pass for Sixpack's.
            self.record_format().await?;
            list("SADD").await?;
        }
        let mut done = commands.run(guard).await?;
        if removes {
            // A removal also removes the commit's id, so one that is sent again finds nothing and fails.
            done = done || self.experiment(name).await?.is_none();
        }
        if done && removes {
            list("SREM").await?;
        }
        if done && (guard.absent || removes && self.experiment(name).await?.is_some()) {
            list("SADD").await?;
        }
        Ok(done)
    }

    pub(super) async fn run_purge(&self, name: &ExperimentName, lease: Token, what: Purge) -> Result<bool> {
        let guard = Guard { lease: Some(LeaseGuard::Held(lease)), ..Guard::default() };
        let mut commands = self.commands(name);
        match what {
            Purge::Rollups | Purge::Staged => {
                let area = if what == Purge::Staged { Area::Staged } else { Area::Rollups };
                for keys in self.keys(name, area).await?.chunks(KEYS_A_PURGE) {
                    if !self
                        .run_commit(name, guard, keys.iter().cloned().map(Write::Delete).collect())
                        .await?
                    {
                        return Ok(false);
                    }
                }
            }
            Purge::Journal => {
                commands.unlink_heads(&["journal"]);
                commands.on_head("HSET", "state", [text("journal_bytes"), text(0)]);
            }
            Purge::Clients => commands.unlink_heads(&["users", "arms", "events", "writers"]),
            Purge::UncommittedClients => return self.purge_uncommitted(name, guard).await,
        }
        commands.run(guard).await
    }

    async fn purge_uncommitted(&self, name: &ExperimentName, guard: Guard) -> Result<bool> {
        loop {
            // The highest ids first and the counter second: tracking may be giving out ids meanwhile.
            let mut highest = cmd("ZREVRANGE");
            highest.arg(self.head_key(name, "users")).arg(0);
            let top: Vec<(Vec<u8>, StoredId)> =
                self.bulk.query(highest.clone().arg(0).arg("WITHSCORES")).await?;
            let next_id: Option<StoredId> =
                self.bulk.query(cmd("HGET").arg(self.head_key(name, "state")).arg("next_id")).await?;
            let next_id = next_id.map_or(0, |StoredId(id)| id);
            let Some(&(_, StoredId(top))) = top.first().filter(|(_, top)| top.0 >= next_id) else {
                return Ok(true);
            };
            let mut commands = self.commands(name);
            let from = next_id.max(top.saturating_sub(CLIENTS_A_PURGE as u32));
            commands.on_head("ZREMRANGEBYSCORE", "users", [text(from), text("+inf")]);
            if !commands.run(guard).await? {
                return Ok(false);
            }
        }
    }
}

impl Commands<'_> {
    fn push(&mut self, command: &str, key: String, arguments: impl IntoIterator<Item = Vec<u8>>) {
        let at = self.arguments.len();
        self.arguments.extend([Vec::new(), text(command), text(&key)]);
        self.arguments.extend(arguments);
        self.arguments[at] = text(self.arguments.len() - at - 1);
        self.keys.insert(key);
    }

    /// As many commands as the arguments need, and none for none.
    fn spread(&mut self, command: &str, key: &str, arguments: impl IntoIterator<Item = Vec<u8>>) {
        let mut arguments = arguments.into_iter().peekable();
        while arguments.peek().is_some() {
            self.push(command, key.into(), arguments.by_ref().take(ARGUMENTS_A_COMMAND));
        }
    }

    fn on_head(&mut self, command: &str, part: &str, arguments: impl IntoIterator<Item = Vec<u8>>) {
        self.spread(command, &self.store.head_key(self.name, part), arguments);
    }

    fn unlink_heads(&mut self, parts: &[&str]) {
        parts.iter().for_each(|part| self.push("UNLINK", self.store.head_key(self.name, part), []));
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

    async fn write(&mut self, write: Write) -> Result<()> {
        match write {
            Write::Experiment(experiment) => self.experiment(&experiment),
            Write::Manifest(version, manifest) => {
                self.on_head("SET", "manifest", [to_json(&manifest)]);
                self.on_head("HSET", "state", [text("version"), text(version)]);
            }
            Write::Lease(Some(lease)) => {
                self.renews_lease = true;
                self.on_head("HSET", "state", [text("lease"), text(lease)]);
            }
            Write::Lease(None) => self.on_head("HDEL", "state", [text("lease"), text("lease_until")]),
            Write::Trim { entries, bytes } => {
                self.on_head("LTRIM", "journal", [text(entries), text(-1)]);
                self.on_head("HINCRBY", "state", [text("journal_start"), text(entries)]);
                self.on_head("HINCRBY", "state", [text("journal_bytes"), text(-(bytes as i64))]);
            }
            Write::Put(key, value) => {
                let key = self.register("SADD", &key);
                self.push("SET", key, [value]);
            }
            Write::Push { key, items, .. } => {
                let key = self.register("SADD", &key);
                self.spread("RPUSH", &key, items);
            }
            Write::Replace { key, at, item } => {
                self.push("LSET", self.store.key(self.name, &key), [text(at), item]);
            }
            Write::Fields(key, fields) => {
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
                let key = self.register("SREM", &key);
                self.push("UNLINK", key, []);
            }
            Write::Swap => self.swap().await?,
            Write::Clients(clients) => self.clients(&clients),
            Write::NextId(next_id) => self.on_head("HSET", "state", [text("next_id"), text(next_id)]),
            Write::Forget(client, _) => self.on_head("ZREM", "users", [text(client)]),
            Write::Marks(marks) => {
                self.grows = true;
                self.on_head("SADD", "events", marks.into_iter().map(Vec::from));
            }
            Write::Unmark(marks) => self.on_head("SREM", "events", marks.into_iter().map(Vec::from)),
            Write::Remove => {
                self.push("UNLINK", self.store.key(self.name, &Key::experiment()), []);
                self.unlink_heads(&["state", "commits", "manifest", "alternatives", "winner", "history"]);
            }
        }
        Ok(())
    }

    /// The document is what Splitmap reads. The rest repeats it for other programs.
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
            Status::Running => {}
            Status::Paused => fields.push(("paused", text(1))),
            Status::Archived => fields.push(("archived", text(1))),
        }
        let key = self.store.key(self.name, &Key::experiment());
        self.push("UNLINK", key.clone(), []);
        self.push("HSET", key, fields.into_iter().flat_map(|(field, value)| [text(field), value]));
        self.unlink_heads(&["alternatives", "winner"]);
        self.on_head(
            "RPUSH",
            "alternatives",
            definition.alternatives.iter().map(|alternative| text(&alternative.name)),
        );
        self.on_head("SET", "winner", definition.winner.iter().map(text));
        self.on_head("HSET", "state", [text("revision"), text(experiment.revision)]);
    }

    async fn swap(&mut self) -> Result<()> {
        let (store, name) = (self.store, self.name);
        for key in store.keys(name, Area::Rollups).await? {
            self.push("UNLINK", store.key(name, &key), []);
        }
        for key in store.keys(name, Area::Staged).await? {
            let rollup = store.key(name, &Key::stored(key.unstaged()));
            self.push("UNLINK", rollup.clone(), []);
            self.rename(store.key(name, &key), rollup);
        }
        self.unlink_heads(&["rollups"]);
        self.rename(store.head_key(name, "staged"), store.head_key(name, "rollups"));
        Ok(())
    }

    fn clients(&mut self, clients: &[(ClientId, Client)]) {
        self.grows = true;
        self.on_head("ZADD", "users", clients.iter().flat_map(|(id, client)| [text(client.id), text(id)]));
        let runs = clients.chunk_by(|(_, this), (_, next)| this.id + 1 == next.id);
        // An absent byte reads as unknown, so imported clients need none, and a failed import leaves none.
        for run in runs.filter(|run| run.iter().any(|(_, client)| client.sticky != Sticky::Unknown)) {
            let stickies = run.iter().map(|(_, client)| client.sticky.to_byte()).collect();
            self.on_head("SETRANGE", "arms", [text(run[0].1.id), stickies]);
        }
    }

    async fn run(self, guard: Guard) -> Result<bool> {
        let any = |token: Option<Token>| token.map(String::from).unwrap_or_default();
        let lease = match guard.lease {
            None => String::new(),
            Some(LeaseGuard::Free) => "-".into(),
            Some(LeaseGuard::Held(lease)) => lease.into(),
        };
        let (script, link) =
            if self.grows { (&GROWING, &self.store.bulk) } else { (&SMALL, &self.store.quick) };
        let script = if guard.absent { &GROWING } else { script };
        let (id, steps) = (Token::random(), &self.store.last_steps);
        let step_of = match guard.lease {
            Some(LeaseGuard::Held(lease)) if !self.only_lease => Some(lease),
            _ => None,
        };
        let previous_step =
            step_of.map(|lease| steps.lock().get(&lease).map_or("-".into(), Token::to_string));

        let mut call =
            script.key(&["state", "commits", "absent"].map(|part| self.store.head_key(self.name, part)));
        call.key(&self.keys).arg(id.to_string());
        call.arg(if guard.absent { "-".into() } else { any(guard.revision) });
        call.arg(any(guard.version)).arg(lease).arg(guard.unused);
        call.arg(if self.renews_lease { LEASE_TIME.as_millis().to_string() } else { String::new() });
        call.arg(previous_step.unwrap_or_default()).arg(self.arguments);
        let done = link.script(&call).await.map_err(|error| match (error.code(), error.detail()) {
            (Some("WRONGTYPE"), Some(key)) => {
                StoreError::Damaged { key: key.into(), cause: "it has the wrong type".into() }
            }
            _ => error.into(),
        })?;
        if let Some(lease) = step_of.filter(|_| done) {
            steps.lock().put(lease, id);
        }
        Ok(done)
    }
}
