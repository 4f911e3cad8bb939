//! `splitmap backup`, `restore` and `verify`.

use std::io::Write;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use futures_util::TryStreamExt;
use indicatif::HumanBytes;
use ureq::http::Method;

use super::remote;
use super::store::{PrefixFlag, Target};
use crate::service::audit::AuditAction;
use crate::service::backups::Backup;
use crate::service::backups::verify::{Fault, Finding, LogCheck, Verification};
use crate::service::{Actor, Services};
use crate::store::embedded::Embedded;
use crate::store::{Location, Options, Prefix, StoreError};
use crate::view::words::counted;

#[derive(clap::Args)]
pub struct BackupFlags {
    /// Where to save it. A file there is replaced only by a complete backup
    file: PathBuf,
    /// The dashboard of the running server [env: SPLITMAP_URL] [default: http://127.0.0.1:5001]
    // Clap would let the variable conflict with --store.
    #[arg(long, value_name = "DASHBOARD_URL")]
    url: Option<String>,
    /// Read a Redis URL, or the folder of an embedded store that no server is using, even a damaged one
    #[arg(long, value_name = "DIR|URL", conflicts_with = "url")]
    store: Option<Location>,
    #[command(flatten)]
    keys: PrefixFlag,
}

pub async fn backup(
    BackupFlags {
        file,
        url,
        store,
        keys,
    }: BackupFlags,
) -> anyhow::Result<()> {
    // Renaming would replace a link or a device itself.
    let path = file
        .canonicalize()
        .or_else(|_| std::path::absolute(&file))?;
    let unwritable = || format!("cannot write {}", file.display());
    let (Some(folder), Some(name), true) = (
        path.parent(),
        path.file_name(),
        path.is_file() || !path.exists(),
    ) else {
        bail!("{}: it is not a file", unwritable());
    };
    let mut download = tempfile::Builder::new()
        .prefix(name)
        .suffix(".tmp")
        .tempfile_in(folder)
        .with_context(unwritable)?;
    let damage = match store {
        Some(store) => copy_from_store(&store, keys.prefix, &mut download).await?,
        None => {
            let url = url
                .or_else(url_variable)
                .unwrap_or(remote::DEFAULT_URL.into());
            let mut answer = remote::call(&url, Method::GET, "/backup?partial=true", ())?;
            std::io::copy(&mut answer.body_mut().as_reader(), &mut download)
                .with_context(|| format!("cannot copy the backup from {url}"))?;
            None
        }
    };
    download.as_file().sync_all().with_context(unwritable)?;
    let bytes = download.as_file().metadata()?.len();
    let backup = Backup::open(download.path()).context("cannot use the backup that was made")?;

    // An earlier backup may be the last one that has the experiments which this one lacks.
    let whole = backup.left_out.is_empty() && damage.is_none();
    let saved_as = if whole {
        path.clone()
    } else {
        path.with_added_extension("partial")
    };
    download.persist(&saved_as).with_context(unwritable)?;
    #[cfg(unix)]
    std::fs::File::open(folder)?.sync_all()?;
    warn_of_gaps(&backup);
    if damage.is_some() {
        eprintln!(
            "warning: the store's log is damaged, so the backup lacks all that was written after the damage"
        );
    }
    ensure!(
        whole,
        "the backup is incomplete, so it is saved as {}",
        saved_as.display()
    );
    println!(
        "Saved {} to {} ({}).",
        contents(backup.experiments(), backup.has_log()),
        file.display(),
        HumanBytes(bytes)
    );
    Ok(())
}

fn url_variable() -> Option<String> {
    std::env::var("SPLITMAP_URL").ok()
}

/// Gives the damage that took the store's latest writes, if any did.
async fn copy_from_store(
    store: &Location,
    prefix: Prefix,
    file: &mut impl Write,
) -> anyhow::Result<Option<StoreError>> {
    let (services, damage) = match store {
        Location::Folder(folder) => {
            let (store, damage) = Embedded::salvage(folder)?;
            (Services::new(Arc::new(store)), damage)
        }
        Location::Url(_) => {
            let options = Options {
                prefix,
                must_exist: true,
                ..Options::default()
            };
            (Services::new(store.open(&options).await?), None)
        }
    };
    let mut pieces = pin!(services.backups.backup(true).await?);
    while let Some(piece) = pieces.try_next().await? {
        file.write_all(&piece).context("cannot write the backup")?;
    }
    // A folder is only read, since it may be damaged.
    if let Location::Url(_) = store {
        services
            .audit
            .record(&Actor::CommandLine, AuditAction::BackedUp, None, "")
            .await;
    }
    Ok(damage)
}

fn warn_of_gaps(backup: &Backup) {
    for note in &backup.left_out {
        eprintln!("warning: the backup lacks {}: {}", note.name, note.cause);
    }
}

#[derive(clap::Args)]
pub struct RestoreFlags {
    /// A file that `splitmap backup` saved
    file: PathBuf,
    #[command(flatten)]
    target: Target,
}

pub async fn restore(RestoreFlags { file, target }: RestoreFlags) -> anyhow::Result<()> {
    let mut backup =
        Backup::open(&file).with_context(|| format!("cannot restore {}", file.display()))?;
    target
        .open()
        .await?
        .backups
        .restore(&Actor::CommandLine, &mut backup)
        .await?;
    warn_of_gaps(&backup);
    println!(
        "Restored {}.",
        contents(backup.experiments(), backup.has_log())
    );
    Ok(())
}

#[derive(clap::Args)]
pub struct VerifyFlags {
    /// Rebuild the rollups of each experiment in which some are wrong
    #[arg(long)]
    repair: bool,
    /// A Redis URL, or the folder of an embedded store that no server is using
    #[arg(long, value_name = "DIR|URL", conflicts_with = "url")]
    store: Option<Location>,
    #[command(flatten)]
    keys: PrefixFlag,
    /// The dashboard of a running server [env: SPLITMAP_URL]
    // Clap would let the variable conflict with --store.
    #[arg(long, value_name = "DASHBOARD_URL")]
    url: Option<String>,
}

pub async fn verify(flags: VerifyFlags) -> anyhow::Result<()> {
    let verification = match (flags.store, flags.url.or_else(url_variable)) {
        (Some(store), _) => {
            let options = Options {
                prefix: flags.keys.prefix,
                must_exist: true,
                ..Options::default()
            };
            let services = Services::new(store.open(&options).await?);
            let verification = services
                .backups
                .verify(&Actor::CommandLine, flags.repair)
                .await?;
            services.node.sync().await?;
            verification
        }
        (None, Some(url)) => {
            let answer = remote::call(
                &url,
                Method::POST,
                &format!("/verify?repair={}", flags.repair),
                "",
            )?;
            serde_json::from_reader(std::io::BufReader::new(answer.into_body().into_reader()))
                .with_context(|| format!("cannot read the answer from {url}"))?
        }
        (None, None) => bail!("name a store with --store, or a running server with --url"),
    };
    tell(&verification, flags.repair)
}

fn tell(
    Verification {
        damaged_file,
        experiments,
        event_log,
    }: &Verification,
    repair: bool,
) -> anyhow::Result<()> {
    for check in experiments {
        tell_of(
            &check.name,
            check.is_sound(),
            &check.findings,
            check.error.as_deref(),
        );
    }
    if let Some(check) = event_log {
        tell_of(
            "The event log",
            check.is_sound(),
            &check.findings,
            check.error.as_deref(),
        );
    }
    if let Some(damage) = damaged_file {
        bail!("{damage}");
    }
    let all = counted(experiments.len() as u64, "experiment");
    let failed = experiments.iter().filter(|check| !check.is_sound()).count();
    let advice = if repair {
        ""
    } else {
        "--repair rebuilds rollups, and "
    };
    ensure!(
        failed == 0,
        "{failed} of {all} failed; {advice}other damaged keys need a backup"
    );
    ensure!(
        event_log.as_ref().is_none_or(LogCheck::is_sound),
        "the event log failed; its damaged keys need a backup"
    );
    println!(
        "Verified {}.",
        contents(experiments.len() as u64, event_log.is_some())
    );
    Ok(())
}

fn tell_of(name: &str, is_sound: bool, findings: &[Finding], error: Option<&str>) {
    let state = match (is_sound, findings.is_empty()) {
        (true, true) => "ok",
        (true, false) => "repaired",
        (false, _) => "FAILED",
    };
    println!("{name}: {state}");
    for finding in findings {
        let fault = match finding.fault {
            Fault::Differs => "differs",
            Fault::Missing => "is missing",
            Fault::Surplus => "is surplus",
            Fault::Damaged => "is damaged",
        };
        let repaired = if finding.repaired { " (repaired)" } else { "" };
        println!("  {} {fault}: {}{repaired}", finding.key, finding.detail);
    }
    if let Some(error) = error {
        println!("  the check stopped: {error}");
    }
}

fn contents(experiments: u64, has_log: bool) -> String {
    let log = if has_log { " and the event log" } else { "" };
    format!("{}{log}", counted(experiments, "experiment"))
}
