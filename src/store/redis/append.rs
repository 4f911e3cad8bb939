//! The arguments and the reply of append.lua.

use std::sync::LazyLock;

use futures_util::future::join_all;
use redis::{Script, ScriptInvocation, Value};

use super::Redis;
use super::format::guarded_script;
use crate::facts::journal::Sticky;
use crate::model::limits;
use crate::model::name::ExperimentName;
use crate::store::{Appended, Batch, Result, StepAction, StepOutcome, StoreError};

static APPEND: LazyLock<Script> = LazyLock::new(|| {
    let body = concat!(include_str!("writers.lua"), include_str!("append.lua"));
    guarded_script("", body)
});

/// The script's reply when no internal ids are left.
const FULL: i64 = -2;

/// A step's two bytes: its kind as append.lua numbers them, and the sticky byte that it offers.
fn kind_and_sticky(action: StepAction) -> [u8; 2] {
    match action {
        StepAction::Arrive {
            sticky,
            readmit: false,
        } => [0, sticky.to_byte()],
        StepAction::Arrive {
            sticky,
            readmit: true,
        } => [1, sticky.to_byte()],
        StepAction::Convert { event: None } => [2, 0],
        StepAction::Convert { event: Some(_) } => [3, 0],
        StepAction::Look => [4, 0],
        StepAction::Link => [5, 0],
    }
}

fn add_arguments(call: &mut ScriptInvocation, batch: &Batch) {
    let has_pairs = batch.steps.iter().any(|step| step.anonymous.is_some());
    let mut steps = vec![u8::from(has_pairs)];
    steps.extend((batch.steps.iter()).flat_map(|step| kind_and_sticky(step.action)));
    call.arg(batch.revision.to_string())
        .arg(batch.writer.to_string())
        .arg(batch.sequence)
        .arg(steps);
    for step in &batch.steps {
        call.arg(&*step.client);
    }
    for step in &batch.steps {
        match step.action {
            StepAction::Convert { event: Some(event) } => {
                call.arg([&event.to_bytes()[..], &step.record].concat())
            }
            _ => call.arg(&step.record),
        };
    }
    if has_pairs {
        for step in &batch.steps {
            call.arg(step.anonymous.as_deref().unwrap_or_default());
        }
    }
}

/// Reads one batch's part of the reply.
fn appended(reply: Value) -> Result<Appended> {
    let outcome = |&[sticky, recorded]: &[u8; 2]| StepOutcome {
        sticky: Sticky::from_byte(sticky),
        recorded: recorded == 1,
    };
    match reply {
        Value::BulkString(outcomes) => Ok(Appended::Done(
            outcomes.as_chunks().0.iter().map(outcome).collect(),
        )),
        Value::Int(FULL) => Ok(Appended::Full),
        Value::SimpleString(cause) => Err(StoreError::Unavailable(cause)),
        _ => Ok(Appended::Stale),
    }
}

impl Redis {
    pub(super) async fn run_appends(
        &self,
        batches: &[(ExperimentName, Batch)],
    ) -> Vec<Result<Appended>> {
        let in_one_call = if self.quick.is_cluster() {
            1
        } else {
            usize::MAX
        };
        let calls = batches.chunks(in_one_call).map(|batches| async move {
            match self.call_append(batches).await {
                Ok(replies) => replies.into_iter().map(appended).collect(),
                Err(error) => vec![Err(error); batches.len()],
            }
        });
        join_all(calls).await.into_iter().flatten().collect()
    }

    /// There is at least one batch, and all lie in one Cluster slot.
    async fn call_append(&self, batches: &[(ExperimentName, Batch)]) -> Result<Vec<Value>> {
        let mut call = APPEND.prepare_invoke();
        call.arg(limits::CLIENTS);
        for (name, batch) in batches {
            for part in [
                "state", "users", "arms", "events", "journal", "writers", "aliases",
            ] {
                call.key(self.head_key(name, part));
            }
            add_arguments(&mut call, batch);
        }
        call.key(self.experiment_format_key(&batches[0].0)?);
        Ok(self.quick.script(&call).await?)
    }
}
