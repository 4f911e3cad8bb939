//! "Compare, then write": the arguments and the reply of commit.lua.

use std::sync::LazyLock;

use redis::{RedisError, Script};

use super::commands::Commands;
use super::format::guarded_script;
use super::{Redis, aside};
use crate::model::id::{CommitId, LeaseId};
use crate::model::name::ExperimentName;
use crate::store::{Guard, LEASE_TIME, LeaseGuard, Result, Store, StoreError, Stream, Write};

/// The script for a commit that adds data. It is refused whole when memory is full.
static GROWING: LazyLock<Script> = LazyLock::new(|| guarded_script("", include_str!("commit.lua")));
/// The script for any other. It runs when memory is full, so that an experiment can still be
/// paused, archived or deleted.
static SMALL: LazyLock<Script> =
    LazyLock::new(|| guarded_script("flags=allow-oom", include_str!("commit.lua")));

/// The script's argument for "there must be none". An empty one means "any".
const NONE: &str = "-";

fn or_any(id: Option<impl ToString>) -> String {
    id.map(|id| id.to_string()).unwrap_or_default()
}

impl Redis {
    /// Commits, and keeps the set of names in step.
    pub(super) async fn run_commit(
        &self,
        name: &ExperimentName,
        guard: Guard,
        writes: Vec<Write>,
    ) -> Result<bool> {
        let removes = writes.iter().any(|write| matches!(write, Write::Remove));
        let mut commands = Commands::new(self, name);
        commands.only_lease = writes.iter().all(|write| matches!(write, Write::Lease(_)));
        // A full Redis refuses a plain SET, so a commit that must work then carries its own values.
        let may_be_refused = !guard.makes_room && Stream::named(name).is_none();
        commands.sets_aside = may_be_refused && !guard.absent && aside::is_called_for(&writes);
        let adds_blocks = writes
            .iter()
            .any(|write| matches!(write, Write::Push { .. }));
        for write in writes {
            commands.write(write).await?;
        }
        if Stream::named(name).is_some() {
            // Removing events rewrites a stream's manifest too, and must work when memory is full.
            commands.grows = adds_blocks;
        }
        if guard.absent {
            // Redis may have come back empty, and names without a format would pass for Sixpack's.
            self.record_format().await?;
            self.add_name(name).await?;
        }

        let mut done = self.run_with_aside(commands, guard).await?;
        if removes && !done {
            // A removal also removes the commit's id, so one that is sent again finds nothing and
            // fails.
            done = self.experiment(name).await?.is_none();
        }
        if done && removes {
            self.remove_name(name).await?;
        } else if done && guard.absent {
            self.add_name(name).await?;
        }
        Ok(done)
    }

    /// Runs the commands if the guard holds, and says whether it did.
    pub(super) async fn run_commands(&self, commands: Commands<'_>, guard: Guard) -> Result<bool> {
        let id = CommitId::random();
        let step_of = match guard.lease {
            Some(LeaseGuard::Held(lease)) if !commands.only_lease => Some(lease),
            _ => None,
        };
        let script = if (commands.grows && !guard.makes_room) || guard.absent {
            &GROWING
        } else {
            &SMALL
        };
        let link = if commands.grows {
            &self.bulk
        } else {
            &self.quick
        };

        let mut call = script.prepare_invoke();
        for part in ["state", "commits", "absent"] {
            call.key(self.head_key(commands.name, part));
        }
        call.key(&commands.keys);
        call.key(self.experiment_format_key(commands.name)?);
        call.arg(id.to_string());
        call.arg(if guard.absent {
            NONE.into()
        } else {
            or_any(guard.revision)
        });
        call.arg(or_any(guard.version));
        call.arg(match guard.lease {
            None => String::new(),
            Some(LeaseGuard::Free) => NONE.into(),
            Some(LeaseGuard::Held(lease)) => lease.to_string(),
        });
        call.arg(guard.unused);
        call.arg(or_any(
            commands.renews_lease.then_some(LEASE_TIME.as_millis()),
        ));
        call.arg(or_any(step_of.map(|lease| self.previous_step(lease))));
        call.arg(commands.arguments);

        let done = link.script(&call).await.map_err(name_damaged_key)?;
        if done && let Some(lease) = step_of {
            self.last_steps.lock().put(lease, id);
        }
        Ok(done)
    }

    /// The last commit that this process made under a lease.
    fn previous_step(&self, lease: LeaseId) -> String {
        self.last_steps
            .lock()
            .get(&lease)
            .map_or(NONE.into(), CommitId::to_string)
    }
}

fn name_damaged_key(error: RedisError) -> StoreError {
    match (error.code(), error.detail()) {
        (Some("WRONGTYPE"), Some(key)) => StoreError::Damaged {
            key: key.into(),
            cause: "it has the wrong type".into(),
        },
        _ => error.into(),
    }
}
