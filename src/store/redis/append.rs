//! The arguments and the reply of append.lua.

use std::sync::LazyLock;

use redis::{Script, Value};

use super::Redis;
use crate::facts::journal::Sticky;
use crate::model::limits;
use crate::model::name::ExperimentName;
use crate::store::{Action, Appended, Batch, Outcome, Result};

static APPEND: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("append.lua")));

fn kind_and_sticky(action: Action) -> [u8; 2] {
    match action {
        Action::Arrive { sticky, readmit } => [readmit.into(), sticky.to_byte()],
        Action::Convert { event } => [2 + u8::from(event.is_some()), 0],
        Action::Look => [4, 0],
    }
}

impl Redis {
    pub(super) async fn run_append(&self, name: &ExperimentName, batch: &Batch) -> Result<Appended> {
        let mut call = APPEND.prepare_invoke();
        for part in ["state", "users", "arms", "events", "journal", "writers"] {
            call.key(self.head_key(name, part));
        }
        let steps: Vec<u8> = batch.steps.iter().flat_map(|step| kind_and_sticky(step.action)).collect();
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
                Action::Convert { event: Some(event) } => {
                    call.arg([&event.to_bytes()[..], &step.record].concat())
                }
                _ => call.arg(&step.record),
            };
        }
        let outcome = |&[sticky, recorded]: &[u8; 2]| Outcome {
            sticky: Sticky::from_byte(sticky),
            recorded: recorded == 1,
        };
        Ok(match self.quick.script(&call).await? {
            Value::BulkString(outcomes) => {
                Appended::Done(outcomes.as_chunks().0.iter().map(outcome).collect())
            }
            Value::Int(-2) => Appended::Full,
            _ => Appended::Stale,
        })
    }
}
