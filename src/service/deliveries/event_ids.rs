//! Event ids such as `5001.0` in the chunks of storage format 1, which are stored as they were written.
//!
//! A new version supersedes those of the chunks before it. A later chunk is to supersede the new version's
//! conversions in turn, and cannot, since they are stored as `5001`.

use foldhash::HashSet;

use super::versions::chunk_of;
use crate::facts::block::Attributes;
use crate::facts::manifest::{Collection, Manifest, Partitions};
use crate::model::experiment::Experiment;
use crate::model::fact::{EventMark, Fact};
use crate::model::name::ChunkKey;
use crate::service::blocking;
use crate::service::error::{Error, Result};
use crate::service::reader::{Reader, Span, malformed};

/// `written` has the marks of the new version's conversions, with their event ids as they were written.
pub async fn refuse_doubles(
    reader: &Reader,
    experiment: &Experiment,
    manifest: &Manifest,
    chunk: &ChunkKey,
    written: HashSet<EventMark>,
) -> Result<()> {
    if written.is_empty() {
        return Ok(());
    }
    let mut later = manifest.clone();
    later.live = Partitions::default();
    later.chunks.retain(|key, _| key > chunk);
    let converts = |span: &Span| matches!(span.partition.collection, Collection::Conversions(_));
    let spans = Span::active(&later).filter(converts).collect();
    let runs = reader.facts(experiment, spans).await?;
    let experiment = experiment.clone();
    blocking(move || {
        for run in runs {
            let mut has_any = false;
            run.visit(&experiment, Attributes::Skip, |fact| {
                if let Fact::Conversion(conversion) = fact
                    && let Some(event) = conversion.event.filter(|_| !conversion.repeat)
                {
                    has_any |= written.contains(&event.mark(conversion.id));
                }
            })
            .map_err(|run| malformed(&experiment, run))?;
            if let Some(key) = chunk_of(&later, run.source).filter(|_| has_any) {
                return Err(Error::Refused(format!(
                    "conversions of this file would count twice: the chunk \"{key}\" has them too, and the \
                     release that imported it took an event id such as 5001.0 for another than 5001; import \
                     that chunk's file again first"
                )));
            }
        }
        Ok(())
    })
    .await
}
