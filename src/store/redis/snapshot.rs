//! Reading one consistent state. Redis serves nobody else during a script, so a long journal comes
//! in pieces.
//!
//! Entries never change, and an entry's position counts those that folds have trimmed before it. So
//! the pieces belong to the state as it was in the first call, whatever is appended or folded
//! meanwhile.

use std::sync::LazyLock;

use redis::Script;

use super::Redis;
use super::format::guarded_script;
use super::read::StoredId;
use crate::model::name::ExperimentName;
use crate::store::{Key, Result, Snapshot, StoreError, from_json, stored};

pub(super) const READS: &str = "flags=no-writes";
static SNAPSHOT: LazyLock<Script> = LazyLock::new(|| {
    guarded_script(
        READS,
        concat!(include_str!("journal.lua"), include_str!("snapshot.lua")),
    )
});
static PIECE: LazyLock<Script> = LazyLock::new(|| {
    guarded_script(
        READS,
        concat!(include_str!("journal.lua"), include_str!("piece.lua")),
    )
});

/// The most bytes and entries in a piece. Each keeps a call to a few milliseconds.
const PIECE_BYTES: u64 = 1 << 20;
pub(super) const PIECE_ENTRIES: u64 = 5000;
const TRIES: u32 = 20;

/// Where a snapshot's journal lay.
struct JournalSpan {
    /// The experiment's revision. A reset or a deletion empties the journal, and changes it.
    revision: String,
    start: u64,
    entries: u64,
}

fn bytes_of(entries: &[Vec<u8>]) -> u64 {
    entries.iter().map(|entry| entry.len() as u64).sum()
}

impl Redis {
    pub(super) async fn read_snapshot(
        &self,
        name: &ExperimentName,
        wanted: u64,
    ) -> Result<Option<Snapshot>> {
        for _ in 0..TRIES {
            let Some((mut snapshot, span)) = self.begin_snapshot(name, wanted).await? else {
                return Ok(None);
            };
            if self
                .complete_journal(name, &mut snapshot.journal, &span, wanted)
                .await?
            {
                return Ok(Some(snapshot));
            }
        }
        Err(StoreError::Unavailable(
            "the experiment kept changing while its journal was read".into(),
        ))
    }

    async fn begin_snapshot(
        &self,
        name: &ExperimentName,
        wanted: u64,
    ) -> Result<Option<(Snapshot, JournalSpan)>> {
        let keys = [
            Key::head("state"),
            Key::experiment(),
            Key::head("manifest"),
            Key::journal(),
        ];
        let mut call = SNAPSHOT.arg(PIECE_ENTRIES);
        call.arg(wanted.min(PIECE_BYTES))
            .key(&keys.each_ref().map(|key| self.key(name, key)));
        call.key(self.experiment_format_key(name)?);
        type Reply = (
            String,
            StoredId,
            String,
            Vec<u8>,
            Vec<u8>,
            u64,
            u64,
            Vec<Vec<u8>>,
        );
        let Some((
            version,
            StoredId(next_id),
            revision,
            document,
            manifest,
            start,
            entries,
            journal,
        )) = self.bulk.script::<Option<Reply>>(&call).await?
        else {
            return Ok(None);
        };
        let snapshot = Snapshot {
            version: version
                .parse()
                .map_err(|cause| StoreError::damaged(name, &keys[0], cause))?,
            experiment: stored::decode(name, &document)?,
            manifest: from_json(name, &keys[2], &manifest)?,
            journal,
            next_id,
        };
        Ok(Some((
            snapshot,
            JournalSpan {
                revision,
                start,
                entries,
            },
        )))
    }

    /// Reads the other pieces, and says whether the entries were still there. A fold may overtake
    /// the reader.
    async fn complete_journal(
        &self,
        name: &ExperimentName,
        journal: &mut Vec<Vec<u8>>,
        span: &JournalSpan,
        wanted: u64,
    ) -> Result<bool> {
        let mut bytes = bytes_of(journal);
        while bytes < wanted && (journal.len() as u64) < span.entries {
            let read = journal.len() as u64;
            let mut call = PIECE.key(&["state", "journal"].map(|part| self.head_key(name, part)));
            call.key(self.experiment_format_key(name)?);
            call.arg(&span.revision).arg(span.start + read);
            call.arg(PIECE_ENTRIES.min(span.entries - read))
                .arg(PIECE_BYTES.min(wanted - bytes));
            let piece: Vec<Vec<u8>> = self.bulk.script(&call).await?;
            if piece.is_empty() {
                return Ok(false);
            }
            bytes += bytes_of(&piece);
            journal.extend(piece);
        }
        Ok(true)
    }
}
