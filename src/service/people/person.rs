//! Finding one person in the experiments, under any of their ids.

use futures_util::{StreamExt, TryStreamExt, stream};

use super::People;
use crate::model::name::{ClientId, ExperimentName};
use crate::model::person::PersonKey;
use crate::service::blocking;
use crate::service::error::{Error, Result};
use crate::service::log::LogState;
use crate::store::Client;

const LOOKUPS_AT_ONCE: usize = 32;

/// Whoever has a client id. The log holds no ids, so their others are known only as keys.
#[derive(Debug, Clone)]
pub(super) struct Person {
    pub id: ClientId,
    /// Those of all their ids, or none while the log is empty.
    pub keys: Vec<PersonKey>,
}

impl Person {
    pub fn other_ids(&self) -> usize {
        self.keys.len().saturating_sub(1)
    }
}

impl People {
    pub(super) async fn person(&self, id: &ClientId) -> Result<Person> {
        self.person_in(&self.log.state().await?, id).await
    }

    pub(super) async fn person_in(&self, log: &LogState, id: &ClientId) -> Result<Person> {
        let mut keys = Vec::new();
        if !log.is_empty() {
            let key = self.log.secret().await?.key(id);
            let links = self.ledgers.links(log).await?;
            keys = blocking(move || links.person(key)).await;
        }
        Ok(Person {
            id: id.clone(),
            keys,
        })
    }

    /// Those that are still being built too, and none that is archived.
    pub(super) async fn experiments_knowing(&self, person: &Person) -> Result<Vec<ExperimentName>> {
        let knows = async |name: ExperimentName| {
            let ids = self.internal_ids(&name, person).await?;
            Ok((!ids.is_empty()).then_some(name))
        };
        let found = stream::iter(self.store.names().await?)
            .map(knows)
            .buffered(LOOKUPS_AT_ONCE);
        found
            .try_filter_map(async |name| Ok(name))
            .try_collect()
            .await
    }

    /// The person's internal ids in an experiment, in order. An archived one knows nobody.
    pub(super) async fn internal_ids(
        &self,
        name: &ExperimentName,
        person: &Person,
    ) -> Result<Vec<u32>> {
        let mut ids = Vec::new();
        if person.other_ids() > 0 {
            let experiment = self.store.experiment(name).await?;
            if experiment.is_some_and(|experiment| experiment.holds_client_ids()) {
                ids = self.ids_with_keys(name, &person.keys).await?;
            }
        }
        let client = self.stored_client(name, &person.id).await?;
        ids.extend(client.map(|client| client.id));
        ids.sort_unstable();
        ids.dedup();
        Ok(ids)
    }

    /// It takes a pass over the experiment's person keys.
    pub(super) async fn ids_with_keys(
        &self,
        name: &ExperimentName,
        wanted: &[PersonKey],
    ) -> Result<Vec<u32>> {
        let keys = match self.ledgers.person_keys(name).await {
            Err(Error::UnknownExperiment(_)) => return Ok(Vec::new()),
            keys => keys?,
        };
        let wanted = wanted.to_vec();
        let found = blocking(move || {
            let own = (0..)
                .zip(keys.iter())
                .filter(|(_, key)| wanted.contains(key));
            own.map(|(id, _)| id).collect()
        });
        Ok(found.await)
    }

    pub(super) async fn stored_client(
        &self,
        name: &ExperimentName,
        id: &ClientId,
    ) -> Result<Option<Client>> {
        let mut clients = self.store.clients(name, std::slice::from_ref(id)).await?;
        Ok(clients.pop().flatten())
    }

    /// The client who first took an internal id, unless their id is gone.
    pub(super) async fn client_at(
        &self,
        name: &ExperimentName,
        id: u32,
    ) -> Result<Option<(ClientId, Client)>> {
        let range = id..id + 1;
        let Some((_, client_id)) = self.store.client_ids(name, &[range]).await?.pop() else {
            return Ok(None);
        };
        let client = self.stored_client(name, &client_id).await?;
        Ok(client.map(|client| (client_id, client)))
    }
}
