//! A `multipart/form-data` body: the files of an upload, and any fields beside them.

use actix_multipart::{Field, Multipart};
use futures_util::TryStreamExt;

use super::query::Query;
use crate::model::{Invalid, require};
use crate::service::deliveries::upload::Upload;
use crate::service::error::Result;

/// The upload form has one for each column that it shows, and some more.
const MOST_FIELDS: usize = 400;
const FIELD_BYTES: usize = 16 * 1024;

fn unreadable(error: impl ToString) -> Invalid {
    Invalid::new("form", error)
}

/// Takes in the parts called `file` as files, and the others as `fields`.
pub async fn receive(mut parts: Multipart, fields: &mut Query) -> Result<Upload> {
    let mut upload = Upload::default();
    let mut count = 0;
    while let Some(part) = parts.try_next().await.map_err(unreadable)? {
        count += 1;
        require(count <= MOST_FIELDS, "form", "has too many fields")?;
        let name = part.name().unwrap_or_default().to_owned();
        if name == "file" {
            let header = part.content_disposition();
            let file_name = header.and_then(|header| header.get_filename());
            let file_name = file_name.unwrap_or_default().to_owned();
            upload.receive(&file_name, part).await?;
        } else {
            let text = text_of(part).await?;
            fields.0.push((name.into(), text.trim().into()));
        }
    }
    Ok(upload)
}

async fn text_of(mut field: Field) -> Result<String> {
    let too_long = |_| {
        unreadable(format!(
            "a field may hold at most {} KiB",
            FIELD_BYTES >> 10
        ))
    };
    let bytes = field
        .bytes(FIELD_BYTES)
        .await
        .map_err(too_long)?
        .map_err(unreadable)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
