//! A file on its way in. It is kept on disk while it is read, and no longer.

use std::fmt::Display;
use std::fs::File;
use std::pin::pin;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use tokio::io::{AsyncWriteExt, BufWriter};

use crate::ingest::limits::FILE_BYTES;
use crate::model::Invalid;
use crate::service::error::{Error, Result};
use crate::store::StoreError;

/// A sender who is silent for this long has gone.
const LONGEST_STALL: Duration = Duration::from_secs(60);

/// The file has no name, so not even a killed server leaves it behind.
pub struct Upload(pub(super) File);

pub fn check_size(bytes: u64) -> std::result::Result<(), Invalid> {
    if bytes <= FILE_BYTES {
        return Ok(());
    }
    Err(Invalid::new(
        "file",
        format!(
            "may be at most {} GiB; deliver it in several chunks",
            FILE_BYTES >> 30
        ),
    ))
}

fn no_room(error: std::io::Error) -> Error {
    StoreError::Unavailable(format!(
        "cannot keep the upload in a temporary file: {error}"
    ))
    .into()
}

impl Upload {
    pub async fn receive<B: AsRef<[u8]>, E: Display>(
        body: impl Stream<Item = std::result::Result<B, E>>,
    ) -> Result<Self> {
        let file = tempfile::tempfile().map_err(no_room)?;
        let mut file = BufWriter::with_capacity(1 << 20, tokio::fs::File::from_std(file));
        let cut_short = |cause: &dyn Display| {
            Invalid::new("file", format!("the upload was cut short: {cause}"))
        };
        let mut body = pin!(body);
        let mut size = 0;
        while let Some(bytes) = tokio::time::timeout(LONGEST_STALL, body.next())
            .await
            .map_err(|error| cut_short(&error))?
        {
            let bytes = bytes.map_err(|error| cut_short(&error))?;
            size += bytes.as_ref().len() as u64;
            check_size(size)?;
            file.write_all(bytes.as_ref()).await.map_err(no_room)?;
        }
        file.flush().await.map_err(no_room)?;
        Ok(Self(file.into_inner().into_std().await))
    }
}
