//! Removing what is too large for one commit.

use redis::cmd;

use super::Redis;
use super::commands::{Commands, text};
use super::read::StoredId;
use crate::model::id::LeaseId;
use crate::model::name::ExperimentName;
use crate::store::{Area, Guard, LeaseGuard, Purge, Result, Write};

const KEYS_A_COMMIT: usize = 500;
const CLIENTS_A_COMMIT: u32 = 10_000;

impl Redis {
    pub(super) async fn run_purge(
        &self,
        name: &ExperimentName,
        lease: LeaseId,
        what: Purge,
    ) -> Result<bool> {
        let guard = Guard {
            lease: Some(LeaseGuard::Held(lease)),
            ..Guard::default()
        };
        let mut last = Commands::new(self, name);
        let held_so_far = match what {
            Purge::Rollups => self.purge_area(name, guard, Area::Rollups).await?,
            Purge::Staged => self.purge_area(name, guard, Area::Staged).await?,
            Purge::UncommittedClients => self.purge_uncommitted(name, guard).await?,
            Purge::Journal => {
                last.unlink_heads(&["journal"]);
                last.on_head("HSET", "state", [text("journal_bytes"), text(0)]);
                true
            }
            Purge::Clients => {
                last.unlink_heads(&["users", "aliases", "arms", "events", "writers"]);
                true
            }
        };
        // Even without commands, the last commit tells whether the lease is still held.
        Ok(held_so_far && self.run_commands(last, guard).await?)
    }

    async fn purge_area(&self, name: &ExperimentName, guard: Guard, area: Area) -> Result<bool> {
        for keys in self.registered(name, area).await?.chunks(KEYS_A_COMMIT) {
            let deletions = keys.iter().cloned().map(Write::Delete).collect();
            if !self.run_commit(name, guard, deletions).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn purge_uncommitted(&self, name: &ExperimentName, guard: Guard) -> Result<bool> {
        loop {
            // The highest id first and the counter second: tracking may be giving out ids
            // meanwhile.
            let Some(highest) = self.highest_id(name).await? else {
                return Ok(true);
            };
            let next_id: Option<StoredId> = self
                .bulk
                .query(cmd("HGET").arg(self.head_key(name, "state")).arg("next_id"))
                .await?;
            let next_id = next_id.map_or(0, |StoredId(id)| id);
            if highest < next_id {
                return Ok(true);
            }
            let from = next_id.max(highest.saturating_sub(CLIENTS_A_COMMIT));
            let mut commands = Commands::new(self, name);
            commands.on_head("ZREMRANGEBYSCORE", "users", [text(from), text("+inf")]);
            if !self.run_commands(commands, guard).await? {
                return Ok(false);
            }
        }
    }

    async fn highest_id(&self, name: &ExperimentName) -> Result<Option<u32>> {
        let mut ask = cmd("ZREVRANGE");
        ask.arg(self.head_key(name, "users"))
            .arg(0)
            .arg(0)
            .arg("WITHSCORES");
        let highest: Vec<(Vec<u8>, StoredId)> = self.bulk.query(&ask).await?;
        Ok(highest.first().map(|(_, StoredId(id))| *id))
    }
}
