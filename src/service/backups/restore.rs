//! Filling a store from a backup.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{bail, ensure};
use xxhash_rust::xxh3::xxh3_128;

use super::Backups;
use super::documents::SavedDocument;
use super::file::{self, Frames, invalid};
use super::log::LogFingerprints;
use super::saved::{Entry, Head, LeftOut, Saved, next_entry, unpack_clients};
use crate::facts::manifest::Partitions;
use crate::model::experiment::Phase;
use crate::model::id::Revision;
use crate::model::name::ExperimentName;
use crate::service::Actor;
use crate::service::audit::AuditAction;
use crate::service::encoding::block_write;
use crate::service::error::Error;
use crate::service::leases::Lease;
use crate::service::reader::State;
use crate::store::{Client, Key, Write, to_json};

const MARKS_A_WRITE: usize = 10_000;

/// A backup file that has passed every check.
pub struct Backup {
    frames: Frames<BufReader<File>>,
    fingerprints: BTreeMap<ExperimentName, u128>,
    documents: Vec<SavedDocument>,
    log: LogFingerprints,
    pub left_out: Vec<LeftOut>,
}

/// Tells whether a stored experiment is the one in the backup, and untouched since.
fn fingerprint(
    Head {
        experiment,
        manifest,
        next_id,
    }: &Head,
) -> u128 {
    xxh3_128(&to_json(&(experiment.etag, manifest, next_id)))
}

impl Backup {
    pub fn open(path: &Path) -> file::Result<Self> {
        let mut frames = Frames::open(BufReader::with_capacity(1 << 20, File::open(path)?))?;
        let mut fingerprints = BTreeMap::new();
        let mut documents = Vec::new();
        let mut log = LogFingerprints::default();
        let mut left_out = Vec::new();
        while let Some(entry) = next_entry(&mut frames)? {
            match entry {
                Entry::LeftOut(note) => left_out.push(note),
                Entry::Document(document) => documents.push(document),
                Entry::Partition(runs) => log.add(&runs)?,
                Entry::Saved(saved) => {
                    let name = saved.head.experiment.name();
                    if fingerprints
                        .insert(name.clone(), fingerprint(&saved.head))
                        .is_some()
                    {
                        return Err(invalid(format!("{name} is in it twice")));
                    }
                }
            }
        }
        Ok(Self {
            frames,
            fingerprints,
            documents,
            log,
            left_out,
        })
    }

    pub fn has_log(&self) -> bool {
        !self.log.is_empty()
    }

    pub fn experiments(&self) -> u64 {
        self.fingerprints.len() as u64
    }
}

impl Backups {
    /// Every experiment stays invisible until all are written, and is removed if one fails.
    pub async fn restore(&self, actor: &Actor, backup: &mut Backup) -> anyhow::Result<()> {
        let present = self.already_in(actor, backup).await?;
        let log_is_empty = self.check_log_is_from(&backup.log).await?;
        if present.is_empty() && log_is_empty {
            self.clear_unused_log_documents(&backup.documents).await?;
        }
        self.check_room_for(&backup.documents).await?;
        let mut leases = Vec::new();
        let mut outcome = self.write_all(backup, &present, &mut leases).await;
        for mut lease in leases {
            if outcome.is_ok() {
                outcome = publish(&mut lease).await;
            }
            outcome = outcome.and(lease.release().await.map_err(Into::into));
        }
        outcome?;
        self.catalog.upgrade().await?;
        self.audit
            .record(actor, AuditAction::Restored, None, "")
            .await;
        Ok(self.store.sync().await?)
    }

    /// The store counts as empty if it holds only what an earlier run with this file left.
    async fn already_in(
        &self,
        actor: &Actor,
        backup: &Backup,
    ) -> anyhow::Result<BTreeSet<ExperimentName>> {
        let mut present = BTreeSet::new();
        for (name, _) in self.catalog.experiments().await? {
            let State { snapshot, events } = self.reader.state(&name).await?;
            let head = Head {
                experiment: snapshot.experiment,
                manifest: snapshot.manifest,
                next_id: snapshot.next_id,
            };
            ensure!(
                events.is_empty() && backup.fingerprints.get(&name) == Some(&fingerprint(&head)),
                "the store is not empty: it holds the experiment {name}; restore into a new folder, Redis database or --prefix"
            );
            present.insert(name);
        }
        let verification = self.verify(actor, false).await?;
        ensure!(
            verification.event_log.is_none_or(|check| check.is_sound()),
            "the store holds a damaged event log; restore into a new store"
        );
        if let Some(check) = verification
            .experiments
            .iter()
            .find(|check| !check.is_sound())
        {
            bail!(
                "the store holds a damaged copy of {}; delete that experiment, or restore into a new store",
                check.name
            );
        }
        for name in self
            .store
            .names()
            .await?
            .iter()
            .filter(|name| !present.contains(name))
        {
            // Taking the lease of a half-built experiment removes it.
            match self.leases.take(name).await {
                Err(Error::UnknownExperiment(_)) => {}
                Ok(_) | Err(Error::Busy) => bail!("something else is writing {name} to the store"),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(present)
    }

    async fn write_all(
        &self,
        backup: &mut Backup,
        present: &BTreeSet<ExperimentName>,
        leases: &mut Vec<Lease>,
    ) -> anyhow::Result<()> {
        backup.frames.rewind()?;
        let mut log = self.log.filler();
        // They go after the experiments, which may not fit, and before the log, which needs its secret.
        let mut documents = &backup.documents[..];
        while let Some(entry) = next_entry(&mut backup.frames)? {
            let mut saved = match entry {
                Entry::Saved(saved) => saved,
                Entry::Partition(runs) => {
                    self.restore_documents(std::mem::take(&mut documents))
                        .await?;
                    for run in runs {
                        log.add(run).await?;
                    }
                    continue;
                }
                Entry::LeftOut(_) | Entry::Document(_) => continue,
            };
            saved.head.experiment.revision = Revision::random();
            let name = saved.head.experiment.name();
            if present.contains(name) {
                continue;
            }
            let Some(lease) = self.leases.build(saved.head.experiment.clone()).await? else {
                bail!(
                    "something else created {name} in the store meanwhile; stop the servers that use it"
                );
            };
            tracing::info!(experiment = %name, "restoring");
            write(leases.push_mut(lease), *saved).await?;
        }
        log.flush().await?;
        self.restore_documents(documents).await
    }
}

async fn write(lease: &mut Lease, saved: Saved) -> anyhow::Result<()> {
    let Saved {
        head: Head {
            experiment,
            manifest,
            next_id,
        },
        history,
        blocks,
        clients,
        aliases,
        client_facts,
    } = saved;
    let history = (0..).zip(history).map(|(at, entry)| Write::Push {
        key: Key::history(),
        at,
        items: vec![entry],
    });
    lease.write_aside(history).await?;

    let mut written = BTreeMap::<_, Partitions>::new();
    let blocks = blocks.into_iter().map(|(source, block)| {
        block_write(
            &experiment,
            source,
            written.entry(source).or_default(),
            block,
        )
    });
    lease.write_aside(blocks).await?;

    for page in clients {
        let page = unpack_clients(&page)?
            .into_iter()
            .map(|(id, client)| (client, Client::new(id, client_facts.sticky(id))));
        lease.write_aside([Write::Clients(page.collect())]).await?;
    }
    for frame in aliases {
        let page = super::aliases::unpack(&frame, &client_facts)?;
        lease.write_aside([Write::aliases(page)]).await?;
    }
    let marks = client_facts
        .marks
        .chunks(MARKS_A_WRITE)
        .map(|marks| Write::Marks(marks.into()));
    lease.write_aside(marks).await?;
    drop(client_facts);

    let mut writes = lease.rebuild(&experiment, manifest).await?;
    writes.push(Write::NextId(next_id));
    Ok(lease.commit(writes).await?)
}

async fn publish(lease: &mut Lease) -> anyhow::Result<()> {
    let ready = lease.revise(|experiment| {
        experiment.phase = Phase::Ready;
        Ok(Vec::new())
    });
    Ok(ready.await.map(drop)?)
}
