//! Reading all of an experiment's aliases, for a backup, a check or an erasure.

use futures_util::{Stream, TryStreamExt, stream};

use super::error::Result;
use crate::model::name::{ClientId, ExperimentName};
use crate::store::{Alias, Key, Store};

/// The aliases, some thousands at a time. One may come twice.
pub fn pages<'a>(
    store: &'a dyn Store,
    name: &'a ExperimentName,
) -> impl Stream<Item = Result<Vec<(ClientId, Alias)>>> + Unpin + Send + 'a {
    Box::pin(stream::try_unfold(Some(None), move |cursor| async move {
        let Some(cursor) = cursor else {
            return Ok(None);
        };
        let page = store.scan(name, &Key::aliases(), cursor).await?;
        Ok(Some((Alias::in_page(name, &page)?, page.next.map(Some))))
    }))
}

/// Every id whose alias names this internal id. `Write::forget_aliases` takes them.
pub async fn leading_to(
    store: &dyn Store,
    name: &ExperimentName,
    id: u32,
) -> Result<Vec<ClientId>> {
    let mut clients = Vec::new();
    let mut pages = pages(store, name);
    while let Some(page) = pages.try_next().await? {
        let leading = page.into_iter().filter(|(_, alias)| alias.id == id);
        clients.extend(leading.map(|(client, _)| client));
    }
    Ok(clients)
}
