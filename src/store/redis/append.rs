//! The arguments and the reply of append.lua.

use std::sync::LazyLock;

use redis::{Script, Value};

use super::Redis;
use super::format::guarded_script;
use crate::facts::journal::Sticky;
use crate::model::limits;
use crate::model::name::ExperimentName;
use crate::store::{Appended, Batch, Result, StepAction, StepOutcome};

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

impl Redis {
    pub(super) async fn run_append(
        &self,
        name: &ExperimentName,
        batch: &Batch,
    ) -> Result<Appended> {
        let mut call = APPEND.prepare_invoke();
        for part in [
            "state", "users", "arms", "events", "journal", "writers", "aliases",
        ] {
            call.key(self.head_key(name, part));
        }
        call.key(self.experiment_format_key(name)?);
        let steps: Vec<u8> = batch
            .steps
            .iter()
            .flat_map(|step| kind_and_sticky(step.action))
            .collect();
        call.arg(batch.revision.to_string())
            .arg(batch.writer.to_string())
            .arg(batch.sequence)
            .arg(limits::CLIENTS)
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
        if batch.steps.iter().any(|step| step.anonymous.is_some()) {
            for step in &batch.steps {
                call.arg(step.anonymous.as_deref().unwrap_or_default());
            }
        }
        let outcome = |&[sticky, recorded]: &[u8; 2]| StepOutcome {
            sticky: Sticky::from_byte(sticky),
            recorded: recorded == 1,
        };
        Ok(match self.quick.script(&call).await? {
            Value::BulkString(outcomes) => {
                Appended::Done(outcomes.as_chunks().0.iter().map(outcome).collect())
            }
            Value::Int(FULL) => Appended::Full,
            _ => Appended::Stale,
        })
    }
}
