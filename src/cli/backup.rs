//! `splitmap backup`, `restore` and `verify`.

use anyhow::{Context, bail, ensure};
use ureq::http::Method;

use super::remote;
use crate::engine::Engine;
use crate::report::words::counted;
use crate::store::{Location, Options, Prefix};
use crate::verify::{Fault, Verification};

#[derive(clap::Args)]
pub struct BackupFlags {}

pub fn backup(_flags: BackupFlags) -> anyhow::Result<()> {
    anyhow::bail!("this command is not available in this build")
}

#[derive(clap::Args)]
pub struct RestoreFlags {}

pub async fn restore(_flags: RestoreFlags) -> anyhow::Result<()> {
    anyhow::bail!("this command is not available in this build")
}

#[derive(clap::Args)]
pub struct VerifyFlags {
    /// Rebuild the rollups of each experiment in which some are wrong
    #[arg(long)]
    repair: bool,
    /// A Redis URL, or the folder of an embedded store that no server is using
    #[arg(long, value_name = "DIR|URL", conflicts_with = "url")]
    store: Option<Location>,
    /// What every Redis key starts with
    #[arg(long, env = "SPLITMAP_PREFIX", default_value = "sxp")]
    prefix: Prefix,
    /// The dashboard of a running server [env: SPLITMAP_URL]
    // Clap would let the variable conflict with --store.
    #[arg(long, value_name = "DASHBOARD_URL")]
    url: Option<String>,
}

pub async fn verify(flags: VerifyFlags) -> anyhow::Result<()> {
    let verification = match (flags.store, flags.url.or_else(|| std::env::var("SPLITMAP_URL").ok())) {
        (Some(store), _) => {
            if let Location::Folder(folder) = &store {
                // Opening would create one. This file marks a folder as fjall's.
                ensure!(folder.join("version").is_file(), "there is no store in {}", folder.display());
            }
            let store = store.open(&Options { prefix: flags.prefix, ..Options::default() }).await?;
            let verification = Engine::new(store.clone()).verify(flags.repair).await?;
            store.sync().await?;
            verification
        }
        (None, Some(url)) => {
            let answer = remote::call(&url, Method::POST, &format!("/verify?repair={}", flags.repair), "")?;
            serde_json::from_reader(std::io::BufReader::new(answer.into_body().into_reader()))
                .with_context(|| format!("cannot read the answer from {url}"))?
        }
        (None, None) => bail!("name a store with --store, or a running server with --url"),
    };
    tell(&verification, flags.repair)
}

fn tell(Verification { experiments }: &Verification, repair: bool) -> anyhow::Result<()> {
    for check in experiments {
        let state = match (check.is_sound(), check.findings.is_empty()) {
            (true, true) => "ok",
            (true, false) => "repaired",
            (false, _) => "FAILED",
        };
        println!("{}: {state}", check.name);
        for finding in &check.findings {
            let fault = match finding.fault {
                Fault::Differs => "differs",
                Fault::Missing => "is missing",
                Fault::Surplus => "is surplus",
                Fault::Damaged => "is damaged",
            };
            let repaired = if finding.repaired { " (repaired)" } else { "" };
            println!("  {} {fault}: {}{repaired}", finding.key, finding.detail);
        }
        check.error.iter().for_each(|error| println!("  the check stopped: {error}"));
    }
    let all = counted(experiments.len() as u64, "experiment");
    let failed = experiments.iter().filter(|check| !check.is_sound()).count();
    let advice = if repair { "" } else { "--repair rebuilds rollups, and " };
    ensure!(failed == 0, "{failed} of {all} failed; {advice}other damaged keys need a backup");
    println!("Verified {all}.");
    Ok(())
}
