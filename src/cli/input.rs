//! The files that `analyze` and `import` are given.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use clap::{ArgMatches, Args, Command, FromArgMatches};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::ingest::limits::FILE_BYTES;
use crate::ingest::{Columns, InputFile};
use crate::model::Invalid;

#[derive(Debug, Args)]
pub struct Files {
    /// CSV, TSV or JSON, plain or gzipped; a workbook (xlsx, xls, ods); or Parquet. - is standard input.
    /// Several files are joined by --client
    #[arg(value_name = "FILE", required = true)]
    pub paths: Vec<PathBuf>,
}

/// [`Columns`], with what the order of its flags says.
#[derive(Debug)]
pub struct ColumnFlags(pub Columns);

impl FromArgMatches for ColumnFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut columns = Columns::from_arg_matches(matches)?;
        if matches.index_of("ratio") < matches.index_of("kpi") {
            columns.lead_with_ratio();
        }
        Ok(Self(columns))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.update_from_arg_matches(matches)
    }
}

impl Args for ColumnFlags {
    fn augment_args(command: Command) -> Command {
        Columns::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Columns::augment_args_for_update(command)
    }
}

impl Files {
    pub fn open(&self) -> anyhow::Result<Vec<InputFile>> {
        self.paths.iter().map(|path| open(path)).collect()
    }

    /// Words a refusal for the command line, where a parameter is a flag or the file itself.
    pub fn refusal(&self, Invalid { parameter, detail }: Invalid) -> anyhow::Error {
        match (parameter.as_str(), &self.paths[..]) {
            ("file", [only]) => anyhow!("{}: {detail}", only.display()),
            // Among several files, the detail names its own.
            ("file", _) => anyhow!("{detail}"),
            ("weights", _) => anyhow!("--weight: {detail}"),
            (setting, _) if setting.contains('.') => anyhow!("{setting}: {detail}"),
            (flag, _) => anyhow!("--{}: {detail}", flag.replace('_', "-")),
        }
    }
}

fn open(path: &Path) -> anyhow::Result<InputFile> {
    if path == Path::new("-") {
        return copy(io::stdin(), "standard input".into());
    }
    let name = path.file_name().unwrap_or_default();
    let name = name.to_string_lossy().into_owned();
    let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    match file.metadata()? {
        metadata if metadata.is_dir() => bail!("{} is a folder; name its files", path.display()),
        metadata if metadata.is_file() => Ok(InputFile::new(name, file)?),
        _ => copy(file, name),
    }
}

/// A pipe has no length, and cannot be read twice.
fn copy(pipe: impl Read, name: String) -> anyhow::Result<InputFile> {
    let mut copy = tempfile::tempfile().context("cannot create a temporary file")?;
    io::copy(&mut pipe.take(FILE_BYTES + 1), &mut copy).context("cannot copy the input")?;
    Ok(InputFile::new(name, copy)?)
}

pub fn size(files: &[InputFile]) -> u64 {
    files.iter().map(|file| file.bytes).sum()
}

/// Draws only on a terminal, and leaves nothing behind.
pub fn progress_bar(files: &[InputFile], doing: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {elapsed}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(size(files))
        .with_style(style)
        .with_message(doing)
        .with_finish(ProgressFinish::AndClear)
}
