//! The arguments and the reply of survey.lua.

use std::sync::LazyLock;

use futures_util::future::try_join_all;
use redis::{Script, Value};

use super::Redis;
use super::format::guarded_script;
use crate::facts::journal::Sticky;
use crate::model::id::Revision;
use crate::model::name::{ClientId, ExperimentName};
use crate::store::{Alias, Key, Latest, Remembered, Result, StoreError, Surveyed, stored};

static SURVEY: LazyLock<Script> = LazyLock::new(|| guarded_script("", include_str!("survey.lua")));

/// Redis serves nobody else during a script.
const EXPERIMENTS_A_CALL: usize = 100;

/// Reads one experiment's part of the reply.
fn surveyed(name: &ExperimentName, document: Value, known: &[u8]) -> Result<Surveyed> {
    let latest = match document {
        Value::Int(1) => Latest::Same,
        Value::BulkString(bytes) => Latest::Changed(stored::decode(name, &bytes)?.into()),
        Value::SimpleString(cause) => {
            let cause = format!("it, or another key of the experiment, gave {cause}");
            return Err(StoreError::damaged(name, &Key::head("users"), cause));
        }
        _ => Latest::Gone,
    };
    let mut ids = Vec::new();
    for [low, high, own, alias @ ..] in known.as_chunks::<9>().0 {
        let remembered = Remembered {
            own: Sticky::from_byte(*own),
            alias: Alias::from_bytes(alias),
        };
        if remembered != Remembered::NOTHING {
            ids.push((u16::from_le_bytes([*low, *high]).into(), remembered));
        }
    }
    Ok(Surveyed { latest, ids })
}

impl Redis {
    /// Every call is sent before any reply is awaited.
    pub(super) async fn run_survey(
        &self,
        experiments: &[(ExperimentName, Option<Revision>)],
        ids: &[ClientId],
    ) -> Result<Vec<Result<Surveyed>>> {
        let in_one_call = if self.quick.is_cluster() {
            1
        } else {
            EXPERIMENTS_A_CALL
        };
        let mut calls = Vec::new();
        for experiments in experiments.chunks(in_one_call) {
            calls.push(self.call_survey(experiments, ids));
        }
        Ok(try_join_all(calls).await?.into_iter().flatten().collect())
    }

    async fn call_survey(
        &self,
        experiments: &[(ExperimentName, Option<Revision>)],
        ids: &[ClientId],
    ) -> Result<Vec<Result<Surveyed>>> {
        let mut call = SURVEY.prepare_invoke();
        for (name, had) in experiments {
            call.key(self.head_key(name, "state"))
                .key(self.key(name, &Key::experiment()))
                .key(self.head_key(name, "users"))
                .key(self.head_key(name, "arms"))
                .key(self.key(name, &Key::aliases()))
                .arg(had.map(String::from).unwrap_or_default());
        }
        call.key(self.experiment_format_key(&experiments[0].0)?);
        for id in ids {
            call.arg(&**id);
        }
        let replies: Vec<Value> = self.quick.script(&call).await?;
        let mut replies = replies.into_iter();
        let mut results = Vec::with_capacity(experiments.len());
        for (name, _) in experiments {
            let (Some(document), Some(Value::BulkString(known))) = (replies.next(), replies.next())
            else {
                return Err(StoreError::Unavailable("its reply is cut short".into()));
            };
            results.push(surveyed(name, document, &known));
        }
        Ok(results)
    }
}
