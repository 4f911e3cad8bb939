//! Appending to a stream's journal, and reading it.

use std::sync::LazyLock;

use redis::Script;

use super::Redis;
use super::format::guarded_script;
use super::read::blame;
use super::snapshot::{PIECE_ENTRIES, READS};
use crate::store::{JournalPiece, Key, Result, StoreError, Stream, StreamBatch};

static APPEND: LazyLock<Script> = LazyLock::new(|| {
    let body = concat!(include_str!("writers.lua"), include_str!("stream.lua"));
    guarded_script("", body)
});
static PIECE: LazyLock<Script> = LazyLock::new(|| {
    let body = concat!(
        include_str!("journal.lua"),
        include_str!("stream_piece.lua")
    );
    guarded_script(READS, body)
});

impl Redis {
    pub(super) async fn run_stream_append(
        &self,
        stream: Stream,
        batch: &StreamBatch,
    ) -> Result<bool> {
        let name = stream.name();
        let mut call = APPEND.prepare_invoke();
        for part in ["state", "journal", "writers"] {
            call.key(self.head_key(&name, part));
        }
        call.key(self.experiment_format_key(&name)?);
        call.arg(batch.writer.to_string())
            .arg(batch.sequence)
            .arg(&batch.entry);
        Ok(self.quick.script(&call).await?)
    }

    pub(super) async fn read_journal_piece(
        &self,
        stream: Stream,
        from: u64,
    ) -> Result<Option<JournalPiece>> {
        let name = stream.name();
        let mut call = PIECE.prepare_invoke();
        for part in ["state", "journal"] {
            call.key(self.head_key(&name, part));
        }
        call.key(self.experiment_format_key(&name)?);
        call.arg(from).arg(PIECE_ENTRIES).arg(JournalPiece::BYTES);
        let reply: Option<(String, u64, u64, Vec<Vec<u8>>)> = (self.bulk.script(&call).await)
            .map_err(|error| blame(&name, &Key::journal(), error))?;
        let Some((version, start, end, entries)) = reply else {
            return Ok(None);
        };
        let version = version
            .parse()
            .map_err(|cause| StoreError::damaged(&name, &Key::head("state"), cause))?;
        Ok(Some(JournalPiece {
            version,
            start,
            end,
            entries,
        }))
    }
}
