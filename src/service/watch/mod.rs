//! Watching: what each experiment's report comes to, and webhooks when that changes.
//!
//! | File | Does |
//! |---|---|
//! | `judge.rs` | keeps a judgement of each experiment, and makes a new one only when there is news |
//! | `told.rs` | decides which changes are worth a message, without any I/O |
//! | `alerts.rs` | stores those decisions, so that only one node makes each |
//! | `outbox.rs` | sends the messages until they arrive |
//! | `job.rs` | does all that in rounds, for the experiments that `agenda.rs` names |

mod agenda;
mod alerts;
mod job;
mod judge;
mod judgement;
mod message;
mod outbox;
mod told;
mod tracked;

use std::time::SystemTime;

use serde::Serialize;

pub use self::job::WatchSettings;
pub(super) use self::job::Watching;
pub use self::judge::{Latest, Watcher};
pub use self::judgement::Gist;
pub use self::message::Message;
pub use self::outbox::{Receiver, SEND_TIMEOUT, SendFailure};
use super::catalog::Catalog;
use super::error::{Error, Result};
use crate::model::experiment::Experiment;
use crate::model::name::{DocumentName, ExperimentName};

/// Since the epoch. Stored times are these, since retries and rounds may be less than a second apart.
type Millis = u64;

fn now() -> Millis {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    since_epoch.as_millis() as Millis
}

/// An experiment's judgement, and what was told of it, are stored under its name.
fn document(name: &ExperimentName) -> DocumentName {
    name.parse()
        .expect("a name is short enough for a document's")
}

async fn find(catalog: &Catalog, name: &ExperimentName) -> Result<Option<Experiment>> {
    match catalog.experiment(name).await {
        Err(Error::UnknownExperiment(_)) => Ok(None),
        found => found.map(Some),
    }
}

/// How the API spells one of an enum's variants.
fn word(variant: impl Serialize) -> String {
    let json = serde_json::to_value(variant).unwrap_or_default();
    json.as_str().unwrap_or_default().into()
}
