//! The stores that tests run on.

mod certificates;
mod cluster;
mod process;
mod saboteur;
mod wire;

use std::io::Write;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use tempfile::TempDir;

pub use self::certificates::Certificates;
pub use self::cluster::Cluster;
pub use self::process::{RedisServer, free_port};
pub use self::saboteur::{Failure, Saboteur};
pub use self::wire::{Fault, Wire};

/// Runs each of these `fn(Backend)` as a test on every kind of store.
///
/// It is for what a store could get wrong, and for one test of each feature. Any other behaviour is a plain
/// `#[test]` on the embedded store.
macro_rules! on_every_store {
    ($($(#[$attribute:meta])* $test:ident),* $(,)?) => {
        mod embedded {
            $(#[test] $(#[$attribute])* fn $test() { crate::support::Backend::Embedded.run(super::$test) })*
        }
        mod redis {
            $(#[test] $(#[$attribute])* fn $test() { crate::support::Backend::Redis.run(super::$test) })*
        }
        mod cluster {
            $(#[test] $(#[$attribute])* fn $test() { crate::support::Backend::Cluster.run(super::$test) })*
        }
    };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    Embedded,
    Redis,
    Cluster,
}

impl Backend {
    /// `SPLITMAP_TEST_STORES=embedded,redis` leaves out the other stores, and says so for each test.
    pub fn run(self, test: fn(Self)) {
        let chosen =
            std::env::var("SPLITMAP_TEST_STORES").unwrap_or("embedded,redis,cluster".into());
        let backend = |name| match name {
            "embedded" => Self::Embedded,
            "redis" => Self::Redis,
            "cluster" => Self::Cluster,
            _ => panic!("SPLITMAP_TEST_STORES takes embedded, redis and cluster, not {name:?}"),
        };
        if chosen
            .split(',')
            .map(backend)
            .any(|backend| backend == self)
        {
            return test(self);
        }
        // Not `eprintln!`, which the test runner hides.
        let notice = format!(
            "skipped by SPLITMAP_TEST_STORES: {}\n",
            std::thread::current().name().unwrap()
        );
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
    }
}

/// An empty store, which ends with the test.
pub struct Store {
    pub backend: Backend,
    /// For `--store`.
    pub location: String,
    /// For `--prefix`.
    pub prefix: String,
    /// The masters that hold its keys.
    masters: Vec<::redis::Client>,
    _redis: Option<RedisServer>,
    _folder: Option<TempDir>,
}

/// A Cluster takes seconds to form, so tests share one, each under a prefix of its own.
static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| Cluster::start(&[]));
static PREFIXES: AtomicU32 = AtomicU32::new(0);

impl Store {
    pub fn new(backend: Backend) -> Self {
        match backend {
            Backend::Embedded => {
                let folder = TempDir::new().unwrap();
                let location = folder.path().join("data").display().to_string();
                Self {
                    backend,
                    _folder: Some(folder),
                    ..Self::at(location, [])
                }
            }
            Backend::Redis => {
                let redis = RedisServer::start(&[]);
                let store = Self::at(redis.url(), [&redis]);
                Self {
                    _redis: Some(redis),
                    ..store
                }
            }
            Backend::Cluster => {
                let prefix = format!("test{}", PREFIXES.fetch_add(1, Ordering::Relaxed));
                Self {
                    prefix,
                    ..Self::at(CLUSTER.url(), &CLUSTER.nodes)
                }
            }
        }
    }

    /// A store on servers that the test runs itself.
    pub fn at<'a>(location: String, masters: impl IntoIterator<Item = &'a RedisServer>) -> Self {
        Self {
            backend: if location.contains("+cluster://") {
                Backend::Cluster
            } else {
                Backend::Redis
            },
            location,
            prefix: "sxp".into(),
            masters: masters.into_iter().map(RedisServer::client).collect(),
            _redis: None,
            _folder: None,
        }
    }

    /// The flags that name this store.
    pub fn flags(&self) -> [&str; 4] {
        ["--store", &self.location, "--prefix", &self.prefix]
    }

    /// The full name of an experiment's key such as `p:x:_all:all`, and a connection to its server.
    pub fn reach(&self, key: &str) -> (String, ::redis::Connection) {
        let (family, rest) = key.split_at(2);
        let (experiment, rest) = rest.split_at(rest.find([':', '/']).unwrap_or(rest.len()));
        let (name, master) = match self.backend {
            Backend::Cluster => (format!("{{{experiment}}}"), CLUSTER.home_of(experiment).1),
            _ => (experiment.into(), 0),
        };
        (
            format!("{}:{family}{name}{rest}", self.prefix),
            self.masters[master].get_connection().unwrap(),
        )
    }

    /// Every key under the prefix, spelled without the prefix and without Cluster's braces, with a
    /// connection that can read it under its full name.
    pub fn redis_keys(&self) -> Vec<(String, String, ::redis::Client)> {
        let mut found = Vec::new();
        for client in &self.masters {
            let keys: Vec<String> = ::redis::cmd("KEYS")
                .arg(format!("{}:*", self.prefix))
                .query(&mut client.get_connection().unwrap())
                .unwrap();
            let plain = |key: &str| key[self.prefix.len() + 1..].replace(['{', '}'], "");
            found.extend(
                keys.into_iter()
                    .map(|key| (plain(&key), key, client.clone())),
            );
        }
        found
    }
}
