//! Sending a commit's large strings ahead of its script.
//!
//! Lua copies and hashes each argument, about 2 ms a megabyte, and Redis serves nobody else meanwhile.
//! So each large string first goes to an expiring key in the experiment's slot, by a plain command, and
//! the script only renames it. The script refuses the commit whole if one of those keys is gone.

use futures_util::{StreamExt, TryStreamExt, stream};
use redis::cmd;

use super::Redis;
use super::commands::Commands;
use crate::store::{Guard, Result, Write};

/// From this size, a value costs a script more than the commands that rename it do.
pub const LARGE_BYTES: usize = 4096;
/// So many bytes of large values may pass through the script, which saves the round trips.
const BYTES_IN_A_SCRIPT: usize = 1 << 20;
/// Longer than a commit takes with all its timeouts. It is also how long a dead node's keys stay.
const EXPIRY_SECONDS: u64 = 120;
const SENT_AT_ONCE: usize = 32;

/// Whether the writes hold too many bytes of large values for a script.
pub fn is_called_for(writes: &[Write]) -> bool {
    let mut sizes = Vec::new();
    for write in writes {
        match write {
            Write::Put(_, value) => sizes.push(value.len()),
            Write::Fields(_, fields) => sizes.extend(fields.iter().map(|(_, value)| value.len())),
            _ => {}
        }
    }
    sizes.retain(|&size| size >= LARGE_BYTES);
    sizes.iter().sum::<usize>() > BYTES_IN_A_SCRIPT
}

impl Redis {
    /// Like [`Self::run_commands`], for commands that may have set values aside.
    pub(super) async fn run_with_aside(
        &self,
        mut commands: Commands<'_>,
        guard: Guard,
    ) -> Result<bool> {
        let values = std::mem::take(&mut commands.aside);
        if values.is_empty() {
            return self.run_commands(commands, guard).await;
        }
        // Folds go on trying while a lease is held, and must not fill the append-only file for nothing.
        let nothing = Commands::new(self, commands.name);
        if !self.run_commands(nothing, guard).await? {
            return Ok(false);
        }
        let keys: Vec<String> = values.iter().map(|(key, _)| key.clone()).collect();
        let sent = stream::iter(values)
            .map(Ok)
            .try_for_each_concurrent(SENT_AT_ONCE, |(key, value)| self.set_aside(key, value))
            .await;
        let done = match sent {
            Ok(()) => self.run_commands(commands, guard).await,
            Err(error) => Err(error),
        };
        if !matches!(done, Ok(true)) {
            // If this fails too, they expire.
            drop(self.quick.query::<()>(cmd("UNLINK").arg(keys)).await);
        }
        done
    }

    async fn set_aside(&self, key: String, value: Vec<u8>) -> Result<()> {
        let mut set = cmd("SET");
        set.arg(key).arg(value).arg("EX").arg(EXPIRY_SECONDS);
        Ok(self.bulk.query(&set).await?)
    }
}
