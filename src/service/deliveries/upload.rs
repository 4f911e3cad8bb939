//! Files on their way in. They are kept on disk until they have been read, and no longer.

use std::fmt::Display;
use std::pin::pin;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use tokio::io::{AsyncWriteExt, BufWriter};
use xxhash_rust::xxh3::Xxh3Default;

use crate::ingest::InputFile;
use crate::ingest::limits::{FILE_BYTES, FILES};
use crate::model::Invalid;
use crate::model::definition::at_most;
use crate::model::name::Label;
use crate::service::error::{Error, Result};
use crate::store::StoreError;

/// A sender who is silent for this long has gone.
const LONGEST_STALL: Duration = Duration::from_secs(60);

/// The files of one import. On disk they have no names, so not even a killed server leaves them behind.
#[derive(Clone, Default)]
pub struct Upload {
    files: Vec<InputFile>,
    digest: u64,
}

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
    pub fn files(&self) -> &[InputFile] {
        &self.files
    }

    /// Tells its files from others, by their names and bytes.
    pub fn digest(&self) -> u64 {
        self.digest
    }

    /// For the list of versions.
    pub fn names(&self) -> Option<String> {
        let names = self.files.iter().map(|file| file.name.as_str());
        let names: Vec<_> = names.filter(|name| !name.is_empty()).collect();
        let shown = match names[..] {
            [] => return None,
            [first, second, _, _, ..] => format!("{first}, {second} and {} more", names.len() - 2),
            _ => names.join(", "),
        };
        Some(shown)
    }

    /// Adds a file. An odd name does not stop the import, but leaves the file without one.
    pub async fn receive<B: AsRef<[u8]>, E: Display>(
        &mut self,
        name: &str,
        body: impl Stream<Item = std::result::Result<B, E>>,
    ) -> Result<()> {
        at_most(self.files.len() + 1, FILES, "file", "files")?;
        let name = name.parse::<Label>().map_or("", |_| name);
        let mut hasher = Xxh3Default::new();
        hasher.update(&self.digest.to_le_bytes());
        hasher.update(name.as_bytes());
        let file = tempfile::tempfile().map_err(no_room)?;
        let mut file = BufWriter::with_capacity(1 << 20, tokio::fs::File::from_std(file));
        let cut_short = |cause: &dyn Display| {
            Invalid::new("file", format!("the upload was cut short: {cause}"))
        };
        let mut body = pin!(body);
        let mut size: u64 = self.files.iter().map(|file| file.bytes).sum();
        while let Some(bytes) = tokio::time::timeout(LONGEST_STALL, body.next())
            .await
            .map_err(|error| cut_short(&error))?
        {
            let bytes = bytes.map_err(|error| cut_short(&error))?;
            size += bytes.as_ref().len() as u64;
            check_size(size)?;
            hasher.update(bytes.as_ref());
            file.write_all(bytes.as_ref()).await.map_err(no_room)?;
        }
        file.flush().await.map_err(no_room)?;
        let file = file.into_inner().into_std().await;
        let file = InputFile::new(name.into(), file).map_err(no_room)?;
        self.files.push(file);
        self.digest = hasher.digest();
        Ok(())
    }
}
