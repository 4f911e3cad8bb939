//! Writing a backup beside live traffic.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;

use super::Backups;
use super::file::{Kind, Writer};
use super::saved::{Head, LeftOut, pack_clients};
use crate::facts::block::{Block, Packer};
use crate::facts::manifest::{Manifest, Partition, Rank, Source};
use crate::model::experiment::Phase;
use crate::model::name::ExperimentName;
use crate::service::error::{Error, Result};
use crate::service::reader::{Span, State};
use crate::service::{aliases, blocking};
use crate::store::{Snapshot, StoreError, to_json};

const PIECE_BYTES: usize = 256 << 10;
const CLIENTS_A_FRAME: u32 = 10_000;
/// Folds and imports wait for the experiment that is being sent, so a reader may not stall for long.
const STALL: Duration = Duration::from_secs(60);
/// For an experiment that is reset meanwhile, or held by a long import.
const TRIES: u32 = 10;

pub(super) struct Output {
    writer: Writer,
    pieces: mpsc::Sender<Vec<u8>>,
    abandoned: bool,
    /// Whether a note may stand for what cannot be read.
    partial: bool,
}

impl Output {
    /// Notes that something could not be read, or fails with its error.
    pub async fn leave_out(&mut self, name: String, error: Error) -> Result<()> {
        tracing::warn!(part = %name, %error, "cannot back up");
        if !self.partial || self.abandoned {
            return Err(error);
        }
        let cause = error.to_string();
        let note = to_json(&LeftOut { name, cause });
        self.frame(Kind::LeftOut, &note).await
    }

    pub async fn frame(&mut self, kind: Kind, payload: &[u8]) -> Result<()> {
        self.writer.frame(kind, payload);
        if let Some(piece) = self.writer.take(PIECE_BYTES) {
            self.abandoned = self.pieces.send_timeout(piece, STALL).await.is_err();
        }
        if self.abandoned {
            Err(Error::Refused("the backup's reader went away".into()))
        } else {
            Ok(())
        }
    }
}

impl Backups {
    /// The file's pieces. An experiment that cannot be read ends them in an error, unless `partial`
    /// allows a note in its place.
    pub async fn backup(
        &self,
        partial: bool,
    ) -> Result<impl Stream<Item = Result<Vec<u8>>> + use<>> {
        let names = self
            .catalog
            .experiments()
            .await?
            .into_iter()
            .map(|(name, _)| name)
            .collect();
        let (pieces, mut received) = mpsc::channel(4);
        let output = Output {
            writer: Writer::default(),
            pieces,
            abandoned: false,
            partial,
        };
        let saving = tokio::spawn(self.clone().save_all(names, output));
        let last = async { saving.await.unwrap_or(Err(Error::Busy)) };
        Ok(stream::poll_fn(move |context| received.poll_recv(context))
            .map(Ok)
            .chain(stream::once(last)))
    }

    async fn save_all(self, names: Vec<ExperimentName>, mut output: Output) -> Result<Vec<u8>> {
        for name in names {
            let mut saved = Err(Error::Busy);
            for _ in 0..TRIES {
                if let Err(Error::Busy) = saved {
                    saved = self.save(&name, &mut output).await;
                }
            }
            match saved {
                Ok(()) | Err(Error::UnknownExperiment(_)) => {}
                Err(error) => output.leave_out(name.to_string(), error).await?,
            }
        }
        self.save_log(&mut output).await?;
        // After the log, so that they hold the name of every event in it.
        let mut documents = pin!(self.document_frames());
        while let Some(frame) = documents.next().await {
            match frame {
                Ok(frame) => output.frame(Kind::Document, &frame).await?,
                Err(error) => {
                    output
                        .leave_out("some keys, KPIs or audit entries".into(), error)
                        .await?
                }
            }
        }
        Ok(output.writer.seal())
    }

    async fn save(&self, name: &ExperimentName, output: &mut Output) -> Result<()> {
        match self.save_under_lease(name, output).await {
            Err(Error::Store(StoreError::Unavailable(_))) => {
                self.save_without_writing(name, output).await?
            }
            outcome => outcome?,
        }
        output.frame(Kind::Done, &[]).await
    }

    /// The lease keeps folds, erasures and imports away. Tracking goes on, but only adds to the journal
    /// and above the next id, so one snapshot fixes what belongs in the backup.
    async fn save_under_lease(&self, name: &ExperimentName, output: &mut Output) -> Result<()> {
        let (mut lease, _) = self.leases.take(name).await?;
        let sent = self.send(self.reader.state(name).await?, output).await;
        // A reset, a deletion or archiving takes the lease, and removes what was being read.
        lease.commit(Vec::new()).await?;
        lease.release().await?;
        sent
    }

    /// A store that takes no writes, such as one on a full disk, gives no lease. It needs none either, as
    /// long as nothing has changed by the end.
    async fn save_without_writing(&self, name: &ExperimentName, output: &mut Output) -> Result<()> {
        let mut state = self.reader.state(name).await?;
        let stamp = |snapshot: &Snapshot| (snapshot.experiment.revision, snapshot.version);
        let before = stamp(&state.snapshot);
        // A reset that could not be finished is saved as it will end.
        if state.snapshot.experiment.phase == Phase::Resetting {
            state.snapshot.experiment.phase = Phase::Ready;
            state.snapshot.next_id = 0;
        }
        let sent = self.send(state, output).await;
        let after = self.store.snapshot(name, 0).await?;
        if after.as_ref().map(stamp) == Some(before) {
            sent
        } else {
            Err(Error::Busy)
        }
    }

    async fn send(&self, state: State, output: &mut Output) -> Result<()> {
        let State {
            snapshot:
                Snapshot {
                    experiment,
                    manifest: stored,
                    next_id,
                    ..
                },
            events,
        } = state;
        let name = &experiment.name().clone();
        let unfolded = blocking(move || {
            let mut packer = Packer::default();
            for event in events {
                packer.push(&event.into());
            }
            packer.finish()
        });
        let (manifest, mut unfolded) = with_blocks(stored.clone(), unfolded.await);
        let head = Head {
            experiment,
            manifest,
            next_id,
        };
        output.frame(Kind::Head, &to_json(&head)).await?;

        for entry in &self.catalog.history(&head.experiment).await? {
            output.frame(Kind::History, &to_json(entry)).await?;
        }
        for ((source, all), (_, stored)) in head.manifest.sources().zip(stored.sources()) {
            for span in Span::all(Rank::LIVE, source, all) {
                let folded = stored.0.get(&span.partition).map(|&to| Span { to, ..span });
                let runs = self
                    .reader
                    .facts(&head.experiment, folded.into_iter().collect())
                    .await?;
                let more = (source == Source::Live)
                    .then(|| unfolded.remove(&span.partition))
                    .flatten();
                for block in runs
                    .into_iter()
                    .flat_map(|run| run.blocks)
                    .chain(more.unwrap_or_default())
                {
                    output.frame(Kind::Block, &block).await?;
                }
            }
        }
        for first in (0..next_id).step_by(CLIENTS_A_FRAME as usize) {
            let ids = first..next_id.min(first + CLIENTS_A_FRAME);
            output
                .frame(
                    Kind::Clients,
                    &pack_clients(&self.store.client_ids(name, &[ids]).await?),
                )
                .await?;
        }
        let mut pages = aliases::pages(&*self.store, name);
        while let Some(page) = pages.try_next().await? {
            let frame = super::aliases::pack(page, next_id);
            if !frame.is_empty() {
                output.frame(Kind::Aliases, &frame).await?;
            }
        }
        Ok(())
    }
}

/// The manifest as it would be once these live blocks were stored, and the blocks by partition.
fn with_blocks(
    mut manifest: Manifest,
    blocks: Vec<Block>,
) -> (Manifest, BTreeMap<Partition, Vec<Vec<u8>>>) {
    let mut by_partition = BTreeMap::<_, Vec<_>>::new();
    for block in blocks {
        manifest.live.append(&block);
        by_partition
            .entry(block.partition)
            .or_default()
            .push(block.bytes);
    }
    (manifest, by_partition)
}
