//! Real servers for tests: Splitmap's binary, on each kind of store.

#[macro_use]
pub mod redis;
pub mod http;
pub mod keys;
mod retry;
pub mod server;

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

pub use self::redis::{Backend, Store};
pub use self::server::Server;

/// Variables under which the binary dies if it takes more than 1 GB. The allocator must then reserve
/// address space in small steps, since the cap counts what is reserved.
pub const MEMORY_CAP: [(&str, &str); 2] = [
    ("ULIMIT", "-d 1048576"),
    ("MIMALLOC_ARENA_RESERVE", "32MiB"),
];

/// The binary, deaf to the settings of whoever runs the tests. The variable `ULIMIT` takes the arguments
/// of the shell's `ulimit`, such as `-n 1024`.
pub fn splitmap() -> Command {
    let mut command = Command::new("/bin/sh");
    // A write past a limit on file sizes then fails, as on a full disk, and does not kill the process.
    let script = r#"trap '' XFSZ; [ -z "$ULIMIT" ] || ulimit $ULIMIT || exit; exec "$0" "$@""#;
    command.args(["-c", script, env!("CARGO_BIN_EXE_splitmap")]);
    for (name, _) in std::env::vars()
        .filter(|(name, _)| name.starts_with("SPLITMAP_") || name.starts_with("SIXPACK_"))
    {
        command.env_remove(name);
    }
    command
}

pub fn fixture(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests", "fixtures", name]
        .iter()
        .collect()
}

pub fn json_fixture(name: &str) -> serde_json::Value {
    serde_json::from_slice(&std::fs::read(fixture(name)).unwrap()).unwrap()
}

/// A third-party data set, which the repository does not hold.
pub fn real_data(name: &str) -> PathBuf {
    PathBuf::from(
        std::env::var_os("SPLITMAP_REAL_DATA")
            .expect("SPLITMAP_REAL_DATA names the data sets' folder"),
    )
    .join(name)
}

/// Waits for what happens in the background. The limit only keeps a failing test from hanging.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(
            started.elapsed() < Duration::from_secs(90),
            "gave up waiting until {what}"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Does `work` for each item, on that many threads at once.
pub fn in_parallel<T: Sync, R: Send>(
    threads: usize,
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    std::thread::scope(|scope| {
        let chunks = items.chunks(items.len().div_ceil(threads).max(1));
        let running: Vec<_> = chunks
            .map(|chunk| scope.spawn(|| chunk.iter().map(&work).collect::<Vec<_>>()))
            .collect();
        running
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect()
    })
}

#[track_caller]
pub fn assert_close(found: &serde_json::Value, expected: f64, relative: f64) {
    let close = found
        .as_f64()
        .is_some_and(|found| (found - expected).abs() <= relative * expected.abs());
    assert!(close, "{found} is not within {relative} of {expected}");
}
