//! The command line.

mod analyze;
mod backup;
mod describe;
mod import;
mod input;
mod migrate;
mod remote;
mod serve;
mod store;
mod values;
mod watch;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand, ValueEnum};
use tracing_subscriber::EnvFilter;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How to write logs, which go to standard error. SPLITMAP_LOG sets their level
    #[arg(
        long,
        global = true,
        env = "SPLITMAP_LOG_FORMAT",
        value_enum,
        default_value = "text",
        display_order = 900
    )]
    log_format: LogFormat,
}

#[derive(Subcommand)]
enum Command {
    /// Run the tracking port and the dashboard
    Serve(Box<serve::Flags>),
    /// Report on an experiment in a file, without a server
    Analyze(Box<analyze::Flags>),
    /// Deliver a file to an experiment on a running server
    Import(Box<import::Flags>),
    /// Copy a Sixpack database into a store
    Migrate(migrate::Flags),
    /// Save every experiment and the event log to one file
    Backup(backup::BackupFlags),
    /// Fill an empty store from a backup
    Restore(backup::RestoreFlags),
    /// Check the store's files, client tables, rollups and event log
    Verify(backup::VerifyFlags),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    start_logging(cli.log_format);
    match run(cli.command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<()> {
    // These threads fold and renew leases. The HTTP ports have their own.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()?;
    let result = runtime.block_on(async {
        match command {
            Command::Serve(flags) => serve::run(*flags).await,
            Command::Analyze(flags) => analyze::run(*flags),
            Command::Import(flags) => import::run(*flags),
            Command::Migrate(flags) => migrate::run(flags).await,
            Command::Backup(flags) => backup::backup(flags).await,
            Command::Restore(flags) => backup::restore(flags).await,
            Command::Verify(flags) => backup::verify(flags).await,
            Command::Completions { shell } => {
                clap_complete::generate(
                    shell,
                    &mut Cli::command(),
                    "splitmap",
                    &mut std::io::stdout(),
                );
                Ok(())
            }
        }
    });
    // Whatever is cut short here is safe to cut short anywhere.
    runtime.shutdown_background();
    result
}

fn start_logging(format: LogFormat) {
    let filter = EnvFilter::try_from_env("SPLITMAP_LOG")
        .unwrap_or_else(|_| EnvFilter::new("error,splitmap=info"));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr);
    match format {
        LogFormat::Text => logs
            .with_ansi(std::io::stderr().is_terminal())
            .with_target(false)
            .init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
}
