//! Reading backlogs, keys and clients.

use std::ops::Range;
use std::sync::LazyLock;

use redis::{FromRedisValue, ParsingError, RedisError, Script, Value, cmd, from_redis_value, pipe};

use super::Redis;
use super::overflow::Marked;
use crate::facts::journal::Sticky;
use crate::model::name::{ClientId, ExperimentName};
use crate::store::{Backlog, Client, Key, Page, Read, Readout, Result, StoreError};

/// Gives the journal's size, whether a lease has expired, and whether the experiment exists. A
/// lease expires by the server's clock, the only one that all nodes share.
static BACKLOG: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "#!lua flags=no-writes
        local state = redis.call('HMGET', KEYS[1], 'journal_bytes', 'lease', 'lease_until')
        return { state[1] or '0', state[2] and tonumber(state[3]) <= redis.call('TIME')[1] * 1000 and 1 or 0,
                 redis.call('EXISTS', KEYS[1]) }",
    )
});

/// Gives each client's internal id and sticky byte, and whether an alias led there.
static CLIENTS: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "#!lua flags=no-writes
        if type(redis.pcall('STRLEN', KEYS[2])) == 'table' then return redis.error_reply('WRONGTYPE arms') end
        local aliases = redis.pcall('HLEN', KEYS[3])
        if type(aliases) == 'table' then return redis.error_reply('WRONGTYPE aliases') end
        local found = redis.call('ZMSCORE', KEYS[1], unpack(ARGV))
        for index, id in ipairs(found) do
          id = id and string.format('%d', id)
          local sticky = id and string.byte(redis.call('GETRANGE', KEYS[2], id, id)) or 0
          local alias = aliases > 0 and (sticky == 0 or sticky == 255) and redis.call('HGET', KEYS[3], ARGV[index])
          if alias then id, sticky = struct.unpack('<I4B', alias) end
          found[index] = id and { id, sticky, alias and 1 or 0 }
        end
        return found",
    )
});

const CLIENTS_A_CALL: usize = 2000;
/// Redis copies all of a pipeline's replies before it serves anyone else.
const BYTES_A_PIPELINE: u64 = 4 << 20;
/// So few strings are read without asking for their sizes first.
const UNMEASURED_STRINGS: usize = 4;

/// An internal id, or their counter. Some versions of Redis spell 100000000 as `1e+8`.
#[derive(Debug, Clone, Copy)]
pub struct StoredId(pub u32);

impl FromRedisValue for StoredId {
    fn from_redis_value(value: Value) -> std::result::Result<Self, ParsingError> {
        let number = f64::from_redis_value(value)?;
        let id = number as u32;
        if f64::from(id) == number {
            Ok(Self(id))
        } else {
            Err(format!("{number} is no internal id").into())
        }
    }
}

/// The error of a read, which calls a key of the wrong type damaged and names it.
pub fn blame(name: &ExperimentName, key: &Key, error: RedisError) -> StoreError {
    if error.code() == Some("WRONGTYPE") {
        StoreError::damaged(name, key, "it has the wrong type")
    } else {
        error.into()
    }
}

impl Redis {
    pub(super) async fn read_backlog(&self, name: &ExperimentName) -> Result<Backlog> {
        let (journal_bytes, abandoned, exists) = self
            .quick
            .script(&BACKLOG.key(self.head_key(name, "state")))
            .await?;
        self.note_presence(name, exists).await?;
        Ok(Backlog {
            journal_bytes,
            abandoned,
        })
    }

    pub(super) async fn read_keys(&self, name: &ExperimentName, reads: &[Read]) -> Result<Readout> {
        let sizes = self.string_sizes(name, reads).await?;
        let mut readout = self.read_in_turns(name, reads, &sizes).await?;
        let mut marks = Vec::new();
        for (read, values) in reads.iter().zip(&mut readout.values) {
            if let Read::Fields(key, fields) = read {
                for (field, value) in fields.iter().zip(values) {
                    marks.extend(Marked::find(key, field, value));
                }
            }
        }
        if !marks.is_empty() && self.follow_marks(name, marks).await? != readout.version {
            readout.version = None;
        }
        Ok(readout)
    }

    pub(super) async fn read_page(
        &self,
        name: &ExperimentName,
        key: &Key,
        cursor: Option<Vec<u8>>,
    ) -> Result<Page> {
        let mut scan = cmd("HSCAN");
        scan.arg(self.key(name, key))
            .arg(cursor.as_deref().unwrap_or(b"0"))
            .arg("COUNT")
            .arg(5000);
        let (next, fields): (Vec<u8>, _) = self
            .bulk
            .query(&scan)
            .await
            .map_err(|error| blame(name, key, error))?;
        let mut page = Page {
            fields,
            next: (next != b"0").then_some(next),
        };
        let mut marks = Vec::new();
        for (field, value) in &mut page.fields {
            marks.extend(Marked::find(key, field, value));
        }
        if !marks.is_empty() {
            self.follow_marks(name, marks).await?;
            page.fields.retain(|(_, value)| !value.is_empty());
        }
        Ok(page)
    }

    /// The size of each read's string, and 0 for any other read.
    async fn string_sizes(&self, name: &ExperimentName, reads: &[Read]) -> Result<Vec<u64>> {
        let mut sizes = vec![0; reads.len()];
        let mut pipeline = pipe();
        let mut places = Vec::new();
        for (place, read) in reads.iter().enumerate() {
            if let Read::Value(key) = read {
                pipeline.cmd("STRLEN").arg(self.key(name, key));
                places.push(place);
            }
        }
        if places.len() > UNMEASURED_STRINGS {
            // The read itself names a key of the wrong type.
            let replies: Vec<Value> = self.bulk.pipeline(pipeline.ignore_errors()).await?;
            for (place, reply) in places.into_iter().zip(replies) {
                if let Value::Int(size) = reply {
                    sizes[place] = size as u64;
                }
            }
        }
        Ok(sizes)
    }

    /// Reads in as many pipelines as the reads' sizes call for. The version is one that all of them saw.
    pub(super) async fn read_in_turns(
        &self,
        name: &ExperimentName,
        reads: &[Read],
        sizes: &[u64],
    ) -> Result<Readout> {
        let mut turns = Vec::new();
        let mut start = 0;
        let mut bytes = 0;
        for (at, &size) in sizes.iter().enumerate() {
            if bytes > 0 && bytes + size > BYTES_A_PIPELINE {
                turns.push(start..at);
                start = at;
                bytes = 0;
            }
            bytes += size;
        }
        turns.push(start..reads.len());

        let mut readout = self.read_at_once(name, &reads[turns.remove(0)]).await?;
        for turn in turns {
            let later = self.read_at_once(name, &reads[turn]).await?;
            readout.values.extend(later.values);
            if later.version != readout.version {
                readout.version = None;
            }
        }
        Ok(readout)
    }

    async fn read_at_once(&self, name: &ExperimentName, reads: &[Read]) -> Result<Readout> {
        let mut pipeline = pipe();
        let mut keys = Vec::new();
        for read in reads {
            let (Read::Value(key)
            | Read::Items(key, _)
            | Read::Fields(key, _)
            | Read::Members(key)) = read;
            let spelled = self.key(name, key);
            match read {
                Read::Value(_) => pipeline.cmd("GET").arg(spelled),
                // Each read needs a reply, so one that asks for nothing reads an empty range.
                Read::Items(_, range) if range.is_empty() => pipeline.lrange(spelled, 1, 0),
                Read::Fields(_, fields) if fields.is_empty() => {
                    pipeline.lrange(self.head_key(name, "absent"), 1, 0)
                }
                Read::Items(_, range) => pipeline
                    .cmd("LRANGE")
                    .arg(spelled)
                    .arg(range.start)
                    .arg((range.end - 1).min(i64::MAX as u64)),
                Read::Fields(_, fields) => pipeline.cmd("HMGET").arg(spelled).arg(fields),
                Read::Members(_) => pipeline.cmd("SMEMBERS").arg(spelled),
            };
            keys.push(key);
        }
        pipeline
            .cmd("HGET")
            .arg(self.head_key(name, "state"))
            .arg("version")
            .ignore_errors();
        let mut replies: Vec<Value> = self.bulk.pipeline(&pipeline).await?;
        let version = replies.pop().unwrap_or_default().extract_error()?;
        let version = from_redis_value::<Option<String>>(version)
            .ok()
            .flatten()
            .and_then(|version| version.parse().ok());
        let bytes = |value| {
            if let Value::BulkString(bytes) = value {
                bytes
            } else {
                Vec::new()
            }
        };
        let values = replies.into_iter().zip(keys).map(|(reply, key)| {
            Ok(
                match reply
                    .extract_error()
                    .map_err(|error| blame(name, key, error))?
                {
                    Value::Array(items) | Value::Set(items) => {
                        items.into_iter().map(bytes).collect()
                    }
                    value => vec![bytes(value)],
                },
            )
        });
        Ok(Readout {
            values: values.collect::<Result<_>>()?,
            version,
        })
    }

    pub(super) async fn read_clients(
        &self,
        name: &ExperimentName,
        ids: &[ClientId],
    ) -> Result<Vec<Option<Client>>> {
        let link = if ids.len() == 1 {
            &self.quick
        } else {
            &self.bulk
        };
        let mut clients = Vec::with_capacity(ids.len());
        for ids in ids.chunks(CLIENTS_A_CALL) {
            let mut call = CLIENTS.key(self.head_key(name, "users"));
            call.key(self.head_key(name, "arms"))
                .key(self.key(name, &Key::aliases()))
                .arg(ids.iter().map(|id| &**id).collect::<Vec<_>>());
            let found: Vec<Option<(u32, u8, bool)>> =
                link.script(&call).await.map_err(|error| {
                    let part = match error.detail() {
                        Some("arms") => "arms",
                        Some("aliases") => "aliases",
                        _ => "users",
                    };
                    blame(name, &Key::head(part), error)
                })?;
            clients.extend(found.into_iter().map(|found| {
                found.map(|(id, sticky, is_alias)| Client {
                    id,
                    is_alias,
                    sticky: Sticky::from_byte(sticky),
                })
            }));
        }
        Ok(clients)
    }

    pub(super) async fn read_client_ids(
        &self,
        name: &ExperimentName,
        ranges: &[Range<u32>],
    ) -> Result<Vec<(u32, ClientId)>> {
        if ranges.is_empty() {
            return Ok(Vec::new());
        }
        let users = self.head_key(name, "users");
        let mut pipeline = pipe();
        for range in ranges {
            pipeline.add_command(
                cmd("ZRANGEBYSCORE")
                    .arg(&users)
                    .arg(range.start)
                    .arg(format!("({}", range.end))
                    .arg("WITHSCORES")
                    .take(),
            );
        }
        let replies: Value = self.bulk.pipeline(pipeline.ignore_errors()).await?;
        let replies = replies
            .extract_error()
            .map_err(|error| blame(name, &Key::head("users"), error))?;
        let pages: Vec<Vec<(String, StoredId)>> =
            from_redis_value(replies).map_err(RedisError::from)?;
        Ok(pages
            .into_iter()
            .flatten()
            .filter_map(|(client, id)| Some((id.0, client.parse().ok()?)))
            .collect())
    }
}
