//! The set of experiments' names.
//!
//! It lies in another Cluster slot than the experiments, so a name joins it first and leaves it
//! last. Each side then repeats the addition, in case a deletion and a creation crossed. A creation
//! or a deletion that fails half way leaves a name without an experiment, which is removed once it
//! has stayed so.

use std::time::{Duration, Instant};

use redis::cmd;

use super::Redis;
use crate::model::name::ExperimentName;
use crate::store::{Key, Result, Stream};

/// How long a name may be without an experiment. A creation that still runs has timed out by then.
const GRACE: Duration = Duration::from_secs(10);

impl Redis {
    pub(super) async fn add_name(&self, name: &ExperimentName) -> Result<()> {
        if Stream::named(name).is_some() {
            return Ok(());
        }
        Ok(self
            .quick
            .query(cmd("SADD").arg(self.shared_key("e")).arg(&**name))
            .await?)
    }

    pub(super) async fn remove_name(&self, name: &ExperimentName) -> Result<()> {
        self.quick
            .query::<()>(cmd("SREM").arg(self.shared_key("e")).arg(&**name))
            .await?;
        if self.has_document(name).await? {
            self.add_name(name).await?;
        }
        Ok(())
    }

    async fn has_document(&self, name: &ExperimentName) -> Result<bool> {
        Ok(self
            .quick
            .query(cmd("EXISTS").arg(self.key(name, &Key::experiment())))
            .await?)
    }

    /// Notes whether a name's experiment was found, and removes a name that has long had none.
    pub(super) async fn note_presence(&self, name: &ExperimentName, found: bool) -> Result<()> {
        if found || Stream::named(name).is_some() {
            self.missing_since.lock().pop(name);
            return Ok(());
        }
        let since = *self
            .missing_since
            .lock()
            .get_or_insert(name.clone(), Instant::now);
        if since.elapsed() < GRACE {
            return Ok(());
        }
        self.missing_since.lock().pop(name);
        // A damaged experiment may have only its document, and must stay listed.
        if !self.has_document(name).await? {
            self.check_current_format().await?;
            self.remove_name(name).await?;
        }
        Ok(())
    }
}
