//! The file that `analyze` and `import` are given.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use anyhow::{Context, anyhow, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::ingest::limits::FILE_BYTES;
use crate::model::Invalid;

/// A regular file. A pipe is copied to one, as it has no length and cannot be read twice.
pub struct Input {
    pub file: File,
    /// As the user knows it, without its folder.
    pub name: String,
    pub bytes: u64,
}

impl Input {
    /// `-` is standard input.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        if path == Path::new("-") {
            return Self::copy(io::stdin(), "standard input".into());
        }
        let name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        match file.metadata()? {
            metadata if metadata.is_dir() => bail!("{} is a folder; name one file", path.display()),
            metadata if metadata.is_file() => Ok(Self {
                file,
                name,
                bytes: metadata.len(),
            }),
            _ => Self::copy(file, name),
        }
    }

    fn copy(pipe: impl Read, name: String) -> anyhow::Result<Self> {
        let mut copy = tempfile::tempfile().context("cannot create a temporary file")?;
        let bytes =
            io::copy(&mut pipe.take(FILE_BYTES + 1), &mut copy).context("cannot copy the input")?;
        copy.rewind()?;
        Ok(Self {
            file: copy,
            name,
            bytes,
        })
    }

    /// Draws only on a terminal, and leaves nothing behind.
    pub fn progress_bar(&self, doing: &'static str) -> ProgressBar {
        let style =
            ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {elapsed}")
                .unwrap_or_else(|_| ProgressStyle::default_bar());
        ProgressBar::new(self.bytes)
            .with_style(style)
            .with_message(doing)
            .with_finish(ProgressFinish::AndClear)
    }
}

/// Words a refusal for the command line, where a parameter is a flag or the file itself.
pub fn refusal(file: &Path, Invalid { parameter, detail }: Invalid) -> anyhow::Error {
    match parameter.as_str() {
        "file" => anyhow!("{}: {detail}", file.display()),
        "weights" => anyhow!("--weight: {detail}"),
        setting if setting.contains('.') => anyhow!("{setting}: {detail}"),
        flag => anyhow!("--{}: {detail}", flag.replace('_', "-")),
    }
}
