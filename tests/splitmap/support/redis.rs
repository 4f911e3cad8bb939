//! The stores that tests run on.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::eventually;

/// Runs each of these `fn(Backend)` as a test on every kind of store.
macro_rules! on_every_store {
    ($($(#[$attribute:meta])* $test:ident),* $(,)?) => {
        mod embedded {
            $(#[test] $(#[$attribute])* fn $test() { super::$test(crate::support::Backend::Embedded) })*
        }
        mod redis {
            $(#[test] $(#[$attribute])* fn $test() { super::$test(crate::support::Backend::Redis) })*
        }
    };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    Embedded,
    Redis,
}

/// An empty store, which ends with the test.
pub struct Store {
    pub backend: Backend,
    /// For `--store`.
    pub location: String,
    /// For `--prefix`.
    pub prefix: String,
    redis: Option<Child>,
    _folder: TempDir,
}

impl Store {
    pub fn new(backend: Backend) -> Self {
        let folder = TempDir::new().unwrap();
        let (location, redis) = match backend {
            Backend::Embedded => (folder.path().join("data").display().to_string(), None),
            Backend::Redis => {
                let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
                let mut redis = Command::new("redis-server");
                redis
                    .args(["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()])
                    .current_dir(&folder);
                let redis = redis.stdout(Stdio::null()).spawn().expect("the tests need redis-server");
                let url = format!("redis://127.0.0.1:{port}");
                eventually("Redis is up", || ::redis::Client::open(&*url).unwrap().get_connection().is_ok());
                (url, Some(redis))
            }
        };
        Self { backend, location, prefix: "sxp".into(), redis, _folder: folder }
    }

    /// The flags that name this store.
    pub fn flags(&self) -> [&str; 4] {
        ["--store", &self.location, "--prefix", &self.prefix]
    }

    /// Every key under the prefix, spelled without the prefix and without Cluster's braces, with a
    /// connection that can read it under its full name.
    pub fn redis_keys(&self) -> Vec<(String, String, ::redis::Client)> {
        let client = ::redis::Client::open(&*self.location).unwrap();
        let keys: Vec<String> = ::redis::cmd("KEYS")
            .arg(format!("{}:*", self.prefix))
            .query(&mut client.get_connection().unwrap())
            .unwrap();
        keys.into_iter()
            .map(|key| (key[self.prefix.len() + 1..].replace(['{', '}'], ""), key, client.clone()))
            .collect()
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if let Some(redis) = &mut self.redis {
            redis.kill().unwrap();
            redis.wait().unwrap();
        }
    }
}
