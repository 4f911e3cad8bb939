//! Documents that belong to no experiment. All of one kind lie in one Cluster slot.

use std::sync::LazyLock;

use redis::{Script, cmd};

use super::Redis;
use super::format::guarded_script;
use crate::model::id::CommitId;
use crate::model::name::DocumentName;
use crate::store::{Document, DocumentKind, DocumentWrite, Result};

static PUT: LazyLock<Script> = LazyLock::new(|| guarded_script("", include_str!("document.lua")));
/// The same script, which also runs when memory is full.
static SMALL: LazyLock<Script> =
    LazyLock::new(|| guarded_script("flags=allow-oom", include_str!("document.lua")));

/// Gives names and their values. ARGV: where the names start, and how many to give.
static LIST: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "#!lua flags=no-writes
        local found = redis.call('ZRANGEBYLEX', KEYS[2], ARGV[1], '+', 'LIMIT', 0, ARGV[2])
        for index, name in ipairs(found) do
          found[index] = { name, redis.call('HGET', KEYS[1], name) or '' }
        end
        return found",
    )
});

impl Redis {
    /// The hash of a kind's documents, or with a `suffix` another of the kind's keys.
    fn kind_key(&self, kind: DocumentKind, suffix: &str) -> String {
        let word = kind.word();
        if self.quick.is_cluster() {
            self.shared_key(&format!("d:{{{word}}}{suffix}"))
        } else {
            self.shared_key(&format!("d:{word}{suffix}"))
        }
    }

    pub(super) async fn read_document(
        &self,
        kind: DocumentKind,
        name: &DocumentName,
    ) -> Result<Option<Document>> {
        let value: Option<Vec<u8>> = self
            .quick
            .query(cmd("HGET").arg(self.kind_key(kind, "")).arg(&**name))
            .await?;
        value
            .map(|value| Document::from_value(kind, name.as_bytes(), &value))
            .transpose()
    }

    pub(super) async fn list_documents(
        &self,
        kind: DocumentKind,
        after: Option<&DocumentName>,
        limit: usize,
    ) -> Result<Vec<Document>> {
        let mut call = LIST.key(self.kind_key(kind, ""));
        call.key(self.kind_key(kind, ":names"));
        call.arg(after.map_or("-".into(), |name| format!("({name}")));
        call.arg(i64::try_from(limit).unwrap_or(i64::MAX));
        let found: Vec<(Vec<u8>, Vec<u8>)> = self.bulk.script(&call).await?;
        found
            .iter()
            .map(|(name, value)| Document::from_value(kind, name, value))
            .collect()
    }

    pub(super) async fn write_document(
        &self,
        kind: DocumentKind,
        write: &DocumentWrite,
    ) -> Result<bool> {
        let (script, value) = match write {
            // Archiving, which makes room, may be the first to need the log's secret.
            DocumentWrite::Put { document, .. } if kind == DocumentKind::Log => {
                (&SMALL, document.to_value())
            }
            DocumentWrite::Put { document, .. } => (&PUT, document.to_value()),
            DocumentWrite::Delete { .. } => (&SMALL, Vec::new()),
        };
        let mut call = script.prepare_invoke();
        for suffix in ["", ":names", ":commits"] {
            call.key(self.kind_key(kind, suffix));
        }
        call.key(self.format_key(self.kind_key(kind, ":format"))?);
        call.arg(CommitId::random().to_string());
        call.arg(&**write.name());
        call.arg(
            write
                .expected_version()
                .map(String::from)
                .unwrap_or_default(),
        );
        call.arg(value);
        Ok(self.quick.script(&call).await?)
    }
}
