//! `splitmap serve`.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::builder::BoolishValueParser;
use clap::value_parser;
use ipnet::IpNet;
use regex::RegexBuilder;
use socket2::SockRef;

use super::store::DEFAULT_FOLDER;
use super::watch::WatchFlags;
use crate::model::time::Zone;
use crate::service::tracking::{DEFAULT_ROBOTS, Policy};
use crate::service::{Services, demo};
use crate::sixpack::settings::SixpackSettings;
use crate::sixpack::statsd::Statsd;
use crate::store::{Durability, Location, Options, Prefix};
use crate::web::access::{Access, AccessFlags, AccessRules, address_range};
use crate::web::tracking::{Cors, Settings};
use crate::web::{self, BasePath, ConnectionCaps, Site};

/// Connections that may wait to be accepted.
const BACKLOG: i32 = 4096;

#[derive(clap::Args)]
pub struct Flags {
    /// A folder for the embedded store, or a redis://, rediss://, redis+sentinel:// or redis+cluster:// URL
    /// [default: ./splitmap-data]
    #[arg(
        long,
        env = "SPLITMAP_STORE",
        value_name = "DIR|URL",
        hide_env_values = true
    )]
    store: Option<Location>,
    /// The address of the tracking port, which your users' browsers and your servers call
    /// [default: 127.0.0.1:5000]
    #[arg(long, env = "SPLITMAP_LISTEN", value_name = "HOST:PORT")]
    listen: Option<String>,
    /// The address of the dashboard and its API [default: 127.0.0.1:5001]
    #[arg(long, env = "SPLITMAP_DASHBOARD", value_name = "HOST:PORT")]
    dashboard: Option<String>,
    /// Fill an empty store with simulated experiments, and serve an example shop
    #[arg(long, env = "SPLITMAP_DEMO", value_parser = BoolishValueParser::new())]
    demo: bool,
    /// The time zone whose days new experiments count in
    #[arg(long, env = "SPLITMAP_TIMEZONE", default_value = "UTC")]
    timezone: Zone,
    /// Serve the dashboard under a path, such as /tools/ab
    #[arg(long, env = "SPLITMAP_BASE_PATH", value_name = "PATH")]
    base_path: Option<BasePath>,
    /// When the embedded store syncs to disk
    #[arg(long, env = "SPLITMAP_SYNC", value_enum, default_value = "always")]
    sync: Durability,
    /// What every Redis key starts with [default: sxp]
    #[arg(long, env = "SPLITMAP_PREFIX")]
    prefix: Option<Prefix>,
    /// Record nothing for a browser at this address or in this CIDR range, or for such an `ip_address`; may be repeated
    #[arg(long, env = "SPLITMAP_IGNORE_IP", value_name = "ADDRESS", value_delimiter = ',', value_parser = address_range)]
    ignore_ip: Vec<IpNet>,
    /// Record nothing for a `user_agent` that matches this, in any letter case [default: known crawlers,
    /// headless browsers and monitors]
    #[arg(long, env = "SPLITMAP_ROBOT_REGEX", value_name = "REGEX")]
    robot_regex: Option<String>,
    /// Let only this site's pages read tracking answers, such as https://*.example.com; may be repeated
    #[arg(
        long,
        env = "SPLITMAP_CORS_ORIGIN",
        value_name = "ORIGIN",
        value_delimiter = ','
    )]
    cors_origin: Vec<String>,
    /// How long a tracking request waits for the store before it gets 503 [default: 450 on Redis, else 5000]
    #[arg(long, env = "SPLITMAP_STORE_TIMEOUT_MS", value_name = "MS", value_parser = value_parser!(u64).range(1..=600_000))]
    store_timeout_ms: Option<u64>,
    /// How long an event may wait before it reaches the e/p/c keys. Reports never wait
    #[arg(long, env = "SPLITMAP_FOLD_MS", value_name = "MS", default_value_t = 10_000, value_parser = value_parser!(u64).range(5..=3_600_000))]
    fold_ms: u64,
    /// Remove tracked events older than this, but for those that an unarchived experiment may read [default: keep all]
    #[arg(long, env = "SPLITMAP_KEEP_EVENTS_DAYS", value_name = "DAYS", value_parser = value_parser!(u32).range(1..))]
    keep_events_days: Option<u32>,
    /// Threads for the tracking port [default: one a core]
    #[arg(long, env = "SPLITMAP_WORKERS", value_name = "N")]
    workers: Option<NonZeroUsize>,
    #[command(flatten)]
    access: AccessFlags,
    #[command(flatten)]
    watch: WatchFlags,
}

/// Lowers the priority of a thread that works on large reports, since tracking sits in page loads. Only Linux
/// keeps a priority for each thread.
fn give_way_to_tracking() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(5);
}

pub async fn run(flags: Flags) -> anyhow::Result<()> {
    rayon::ThreadPoolBuilder::new()
        .start_handler(|_| give_way_to_tracking())
        .build_global()?;
    let sixpack = SixpackSettings::read()?;
    let store = flags.store.as_ref().or(sixpack.store.as_ref()).cloned();
    let store = store.unwrap_or_else(|| Location::Folder(DEFAULT_FOLDER.into()));
    let settings = flags.tracking_settings(&sixpack, &store)?;
    let open_files =
        rlimit::increase_nofile_limit(u64::MAX).context("cannot raise the limit on open files")?;
    let caps = ConnectionCaps::new(open_files, settings.workers);
    let loopback = |port: Option<u16>, default| format!("127.0.0.1:{}", port.unwrap_or(default));
    let tracking = bind(
        &flags
            .listen
            .unwrap_or_else(|| loopback(sixpack.tracking_port, 5000)),
        "--listen",
    )?;
    let dashboard = bind(
        &flags
            .dashboard
            .unwrap_or_else(|| loopback(sixpack.dashboard_port, 5001)),
        "--dashboard",
    )?;
    let site = Site {
        base: flags.base_path.unwrap_or_default(),
        tracking: tracking.local_addr()?,
        dashboard: dashboard.local_addr()?,
        timezone: flags.timezone,
        demo: flags.demo,
    };
    let rules = AccessRules::new(&flags.access, &site)?;
    let watch = flags.watch.settings(&site)?;
    let prefix = flags.prefix.or(sixpack.prefix).unwrap_or_default();
    let services = Services::new(
        store
            .open(&Options {
                prefix,
                durability: flags.sync,
                must_exist: false,
            })
            .await?,
    );
    tracing::info!(%store, version = env!("CARGO_PKG_VERSION"), "opened the store");
    services.node.log_store_identity().await;
    services
        .node
        .upgrade()
        .await
        .context("cannot upgrade the store")?;
    services.keys.refresh().await;
    let access = Access::new(rules, services.keys.clone());
    services
        .node
        .start_jobs(Duration::from_millis(flags.fold_ms));
    services
        .node
        .start_upkeep(Duration::from_millis(flags.fold_ms), flags.keep_events_days);
    if flags.demo {
        demo::fill(&services, &settings.policy)
            .await
            .context("cannot fill the store with the demo")?;
    }
    services.node.start_watching(watch);

    let tracking = web::tracking::server(
        tracking,
        services.clone(),
        site.clone(),
        access.clone(),
        settings,
        caps.tracking,
    )?;
    let dashboard = web::dashboard::server(
        dashboard,
        services.clone(),
        crate::sixpack::dashboard::routes,
        site.clone(),
        access,
        caps.dashboard,
    )?;
    let handles = [tracking.handle(), dashboard.handle()];
    let stopped = stop_signal()?;
    tokio::spawn(async move {
        stopped.await;
        tracing::info!("stopping once the requests in progress are answered");
        futures_util::future::join_all(handles.iter().map(|server| server.stop(true))).await;
    });
    println!("Tracking   http://{}", site.tracking);
    println!("Dashboard  http://{}{}", site.dashboard, site.home());
    if site.demo {
        println!("Shop       http://{}/shop", site.tracking);
    }
    tokio::try_join!(tracking, dashboard)?;
    Ok(services.node.sync().await?)
}

impl Flags {
    fn tracking_settings(
        &self,
        sixpack: &SixpackSettings,
        store: &Location,
    ) -> anyhow::Result<Settings> {
        let robots = self
            .robot_regex
            .as_deref()
            .or(sixpack.robot_regex.as_deref())
            .unwrap_or(DEFAULT_ROBOTS);
        let robots = RegexBuilder::new(robots).case_insensitive(true).build();
        let policy = Policy {
            enabled: sixpack.enabled,
            public_may_create: !self.access.has_tracking_token(),
            ignores_everyone: false,
            robots: robots
                .context("--robot-regex (Sixpack's robot_regex) is not a regular expression")?,
            ignored: if self.ignore_ip.is_empty() {
                sixpack.ignored(address_range)?
            } else {
                self.ignore_ip.clone()
            },
            timezone: self.timezone.clone(),
            timeout: self
                .store_timeout_ms
                .map_or(store.timeout(), Duration::from_millis),
        };
        let origins = if self.cors_origin.is_empty() {
            &sixpack.cors_origins
        } else {
            &self.cors_origin
        };
        let statsd = sixpack.statsd_url.as_deref().map(Statsd::open).transpose();
        let statsd = statsd
            .context("Sixpack's setting statsd_url is not usable")?
            .unwrap_or_default();
        Ok(Settings {
            policy: Arc::new(policy),
            cors: sixpack
                .with_headers(Cors::new(origins).context("--cors-origin is not usable")?)?,
            adapter: crate::sixpack::tracking::routes,
            observer: Box::new(move |route, status, took| statsd.answered(route, status, took)),
            workers: self
                .workers
                .or(std::thread::available_parallelism().ok())
                .map_or(1, NonZeroUsize::get),
        })
    }
}

fn bind(address: &str, flag: &str) -> anyhow::Result<TcpListener> {
    let listener = TcpListener::bind(address).map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => anyhow!(
            "{address} is already in use; stop the program that has it, or choose another with {flag}"
        ),
        _ => anyhow!("cannot listen on {address} ({flag} takes HOST:PORT): {error}"),
    })?;
    // With the standard library's 128, a burst of new connections loses some for a second or more.
    SockRef::from(&listener).listen(BACKLOG)?;
    Ok(listener)
}

/// Listens from this call on, so that a signal right after the start is not fatal.
#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
