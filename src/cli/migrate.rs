//! `splitmap migrate`.

use anyhow::{Context, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use super::store::Target;
use crate::model::time::Zone;
use crate::sixpack::migrate::{self, Migration, Source};
use crate::store::redis::Endpoint;
use crate::store::{Location, Prefix};
use crate::view::words::counted;

#[derive(clap::Args)]
pub struct Flags {
    /// Sixpack's Redis database, such as redis://localhost/15. It is only read
    // As text, since clap quotes a value that it cannot parse, password and all.
    #[arg(
        long,
        env = "SPLITMAP_FROM",
        value_name = "URL",
        hide_env_values = true
    )]
    from: String,
    /// Sixpack's redis_prefix
    #[arg(long, value_name = "PREFIX", default_value = "sxp")]
    from_prefix: Prefix,
    #[command(flatten)]
    target: Target,
    /// The time zone of Sixpack's machine, whose days the experiments go on counting in
    #[arg(long, env = "SPLITMAP_TIMEZONE", default_value = "UTC")]
    timezone: Zone,
}

pub async fn run(flags: Flags) -> anyhow::Result<()> {
    let source = Source::open(&flags.from.parse().context("--from")?, &flags.from_prefix).await?;
    let serve = flags.serve_command()?;
    // Looking at the keys also catches the source under another host name.
    if let Location::Url(url) = &flags.target.store
        && Source::open(&url.parse()?, &flags.target.keys.prefix)
            .await
            .is_ok()
    {
        bail!(
            "--store is the source, or another Sixpack database; choose another database, --prefix or a folder"
        );
    }
    let services = flags.target.open().await?;

    let names = source.names().await?;
    let mut left_out = 0;
    for (index, name) in names.iter().enumerate() {
        let place = format!("[{}/{}]", index + 1, names.len());
        let style =
            ProgressStyle::with_template("{prefix} {msg} {wide_bar} {human_pos}/{human_len}")?;
        let progress = ProgressBar::no_length()
            .with_style(style)
            .with_prefix(place.clone());
        let outcome = migrate::copy(
            &source,
            &services.experiments,
            name,
            &flags.timezone,
            &progress,
        )
        .await;
        progress.finish_and_clear();
        match outcome
            .with_context(|| format!("stopped at {name}; the same command continues from there"))?
        {
            Migration::Copied {
                participants,
                repairs,
            } => {
                println!(
                    "{place} {name}: copied {}",
                    counted(participants, "participant")
                );
                repairs.0.iter().for_each(|repair| println!("    {repair}"));
            }
            Migration::AlreadyThere => {
                println!("{place} {name}: copied earlier, and left as it is");
                let zone = services
                    .experiments
                    .get(&name.parse()?)
                    .await?
                    .definition
                    .timezone;
                if zone != flags.timezone {
                    println!(
                        "    WARNING: it still counts its days in {zone}, not {}; \
                         to change that, delete it and migrate again, or use an empty store",
                        flags.timezone
                    );
                }
            }
            Migration::LeftOut(cause) => {
                left_out += 1;
                println!("{place} {}: NOT COPIED: {cause}", name.escape_debug());
            }
        }
    }
    services.node.sync().await?;
    for stray in source.strays(&names).await? {
        println!(
            "Ignored the keys of {}, which Sixpack does not list as an experiment",
            stray.escape_debug()
        );
    }
    let hint = if serve.contains("***") {
        ", with the password in place of ***"
    } else {
        ""
    };
    println!("\nNext, run{hint}:\n    {serve}");
    println!(
        "\nIf your servers call it from other machines, name their addresses with --trusted-network, such as\n\
         --trusted-network 10.0.0.0/8. Only trusted callers may use datetime or record_force, change a traffic\n\
         fraction, or read /experiments/NAME."
    );
    ensure!(
        left_out == 0,
        "{} could not be copied",
        counted(left_out, "experiment")
    );
    Ok(())
}

impl Flags {
    /// It always names a Redis prefix, or Sixpack's own setting might supply another.
    fn serve_command(&self) -> anyhow::Result<String> {
        let store = match &self.target.store {
            Location::Folder(folder) => quoted(&std::path::absolute(folder)?.to_string_lossy()),
            Location::Url(url) => {
                let shown = url.parse::<Endpoint>().context("--store")?.to_string();
                format!(
                    "{} --prefix {}",
                    quoted(&shown),
                    quoted(self.target.keys.prefix.as_str())
                )
            }
        };
        Ok(format!(
            "splitmap serve --store {store} --timezone {}",
            self.timezone
        ))
    }
}

/// For a POSIX shell.
fn quoted(word: &str) -> String {
    if word
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "/:.,_+-@".contains(c))
    {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}
