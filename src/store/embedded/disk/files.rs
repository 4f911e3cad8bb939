//! The names in a store's folder, and making files last through a power cut.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use crate::store::StoreError;

/// The file that names the format. Format 1 has it too, and its release refuses a folder in which
/// it holds anything else.
pub const FORMAT_FILE: &str = "version";
pub const LOCK_FILE: &str = "lock";
pub const TREE_FOLDER: &str = "tree";

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        Self::Unavailable(match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
                format!("the disk is full ({error}); writes resume once there is space")
            }
            _ => error.to_string(),
        })
    }
}

/// Replaces a file. After a power cut, it is either as before or whole. It is left open for
/// writing.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<File> {
    let draft = path.with_file_name("draft");
    let mut file = File::create(&draft)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    sync_folder(path.parent().expect("a file is in a folder"))?;
    Ok(file)
}

/// Makes the names in a folder durable. Windows has no such call.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) {
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}
