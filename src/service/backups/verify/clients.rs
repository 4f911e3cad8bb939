//! The client tables against the live facts: ids in both directions, aliases, sticky bytes and event marks.

use futures_util::TryStreamExt;
use roaring::RoaringBitmap;

use super::{Fault, Finding};
use crate::facts::client_facts::ClientFacts;
use crate::facts::journal::{Event, Sticky};
use crate::model::name::ExperimentName;
use crate::service::aliases;
use crate::service::backups::Backups;
use crate::service::error::Result;
use crate::view::words::counted;

const CLIENTS_A_READ: u32 = 5000;
const MARKS_A_READ: usize = 5000;
/// An erased client has no id, just like a lost one. But nobody erases this many and leaves none.
const TOO_MANY_TO_ERASE: u64 = 20;

/// What the tables were found to hold, by internal id.
#[derive(Default)]
struct Tables {
    named: RoaringBitmap,
    /// Their client id leads elsewhere, or they have two.
    astray: RoaringBitmap,
    wrong_sticky: RoaringBitmap,
    /// An alias gives them another alternative than the facts do.
    wrong_alias: RoaringBitmap,
}

/// `facts` are all the live ones below `next_id`, and the caller holds the lease.
pub async fn compare(
    backups: &Backups,
    name: &ExperimentName,
    next_id: u32,
    facts: &ClientFacts,
) -> Result<Vec<Finding>> {
    let mut tables = read_tables(backups, name, next_id, facts).await?;
    // Tracking goes on, and may have readmitted an excluded client since the facts were read.
    if !tables.wrong_sticky.is_empty() || !tables.wrong_alias.is_empty() {
        for event in backups.reader.state(name).await?.events {
            if let Event::Exposure(exposure) = event
                && facts.sticky(exposure.id) == Sticky::Excluded
            {
                tables.wrong_sticky.remove(exposure.id);
                tables.wrong_alias.remove(exposure.id);
            }
        }
    }
    let known = facts.count();
    let lost = if tables.named.is_empty() && known >= TOO_MANY_TO_ERASE {
        known
    } else {
        facts.with_attributes.difference_len(&tables.named)
    };
    let mut lost_marks = 0;
    for marks in facts.marks.chunks(MARKS_A_READ) {
        lost_marks += backups
            .store
            .marks(name, marks)
            .await?
            .iter()
            .filter(|&&found| !found)
            .count() as u64;
    }

    let faults = [
        ("users", lost, "it lacks the id of", "client"),
        (
            "users",
            tables.astray.len(),
            "it does not pair ids one to one for",
            "client",
        ),
        (
            "arms",
            tables.wrong_sticky.len(),
            "the facts give another alternative for",
            "client",
        ),
        (
            "aliases",
            tables.wrong_alias.len(),
            "the facts give another alternative for",
            "client",
        ),
        (
            "events",
            lost_marks,
            "it lacks the event id of",
            "conversion",
        ),
    ];
    let found = faults.into_iter().filter(|&(_, count, ..)| count > 0);
    let findings = found.map(|(table, count, words, noun)| Finding {
        key: format!("e:{name}:{table}"),
        fault: Fault::Damaged,
        detail: format!("{words} {}", counted(count, noun)),
        repaired: false,
    });
    Ok(findings.collect())
}

async fn read_tables(
    backups: &Backups,
    name: &ExperimentName,
    next_id: u32,
    facts: &ClientFacts,
) -> Result<Tables> {
    let mut tables = Tables::default();
    for first in (0..next_id).step_by(CLIENTS_A_READ as usize) {
        let range = first..next_id.min(first + CLIENTS_A_READ);
        let (ids, client_ids): (Vec<_>, Vec<_>) = backups
            .store
            .client_ids(name, &[range])
            .await?
            .into_iter()
            .unzip();
        for (id, client) in ids
            .into_iter()
            .zip(backups.store.clients(name, &client_ids).await?)
        {
            let is_first = tables.named.insert(id);
            // One whom the fraction left out may take part by another id since.
            let is_alias = client.is_some_and(|client| client.is_alias);
            if is_first && is_alias && facts.sticky(id).arm().is_none() {
                continue;
            }
            match client.filter(|client| client.id == id && is_first) {
                None => tables.astray.insert(id),
                Some(client) if client.sticky != facts.sticky(id) => tables.wrong_sticky.insert(id),
                Some(_) => continue,
            };
        }
    }
    let mut pages = aliases::pages(&*backups.store, name);
    while let Some(page) = pages.try_next().await? {
        for (_, alias) in page {
            if alias.id < next_id && facts.sticky(alias.id) != Sticky::In(alias.arm) {
                tables.wrong_alias.insert(alias.id);
            }
        }
    }
    Ok(tables)
}
