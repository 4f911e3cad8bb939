//! A disk under the real binary, whose power and faults the test decides. simulated.c is its other half.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};

use rand::RngExt;
use rand::rngs::StdRng;
use tempfile::TempDir;

use crate::support::{Server, Store, splitmap};

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let draft = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR"))
        .unwrap()
        .into_temp_path();
    let source = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/splitmap/disk/simulated.c"
    );
    let built = Command::new("cc")
        .args(["-shared", "-fPIC", "-pthread", source, "-o"])
        .arg(&draft)
        .status();
    assert!(built.unwrap().success());
    let library = draft.with_file_name("simulated-disk.so");
    draft.persist(&library).unwrap();
    library
});

const SECTOR_BYTES: usize = 512;

#[derive(Clone, Copy)]
pub enum Fault {
    /// No file can grow.
    Full,
    /// Only the log can.
    TablesFull,
    /// A sync does not return.
    Stalled,
    /// A sync fails.
    Failing,
}

pub struct Disk {
    pub store: Arc<Store>,
    /// The folder that holds the store's.
    root: PathBuf,
    state: TempDir,
}

impl Disk {
    pub fn under(store: Store) -> Self {
        let root = Path::new(&store.location)
            .parent()
            .unwrap()
            .canonicalize()
            .unwrap();
        Self {
            store: Arc::new(store),
            root,
            state: TempDir::new().unwrap(),
        }
    }

    fn variables(&self) -> [(&str, &str); 3] {
        [
            ("LD_PRELOAD", LIBRARY.to_str().unwrap()),
            ("DISK_ROOT", self.root.to_str().unwrap()),
            ("DISK_STATE", self.state.path().to_str().unwrap()),
        ]
    }

    pub fn serve(&self, flags: &[&str]) -> Server {
        Server::on(self.store.clone(), flags, &self.variables())
    }

    /// A command on the store.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = splitmap();
        command
            .args(arguments)
            .args(self.store.flags())
            .envs(self.variables());
        command
    }

    /// Runs a command on the store, and kills it just before that sync. Says whether it got to its end.
    pub fn run_until_sync(&self, arguments: &[&str], sync: u32) -> bool {
        let output = self
            .command(arguments)
            .env("DISK_CUT_AT", sync.to_string())
            .output()
            .unwrap();
        assert!(
            matches!(output.status.code(), None | Some(0)),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        output.status.success()
    }

    pub fn begin(&self, fault: Fault) {
        fs::write(self.marker(fault), []).unwrap();
    }

    pub fn end(&self, fault: Fault) {
        fs::remove_file(self.marker(fault)).unwrap();
    }

    fn marker(&self, fault: Fault) -> PathBuf {
        self.state.path().join(match fault {
            Fault::Full => "full",
            Fault::TablesFull => "tables-full",
            Fault::Stalled => "stalled",
            Fault::Failing => "failing",
        })
    }

    /// Discards every write, creation, renaming and removal that was not synced. Its process is dead.
    pub fn cut_power(&self) {
        let names = format!("{}.names", self.root.metadata().unwrap().ino());
        fs::remove_dir_all(&self.store.location).unwrap();
        self.rebuild(&names, &self.root);
        self.forget();
    }

    fn rebuild(&self, names: &str, folder: &Path) {
        for line in String::from_utf8(self.synced(names)).unwrap().lines() {
            let (kept, name) = line.split_once(' ').unwrap();
            let path = folder.join(name);
            if kept.ends_with(".names") {
                fs::create_dir(&path).unwrap();
                self.rebuild(kept, &path);
            } else {
                fs::write(path, self.synced(kept)).unwrap();
            }
        }
    }

    /// Keeps every name, and about half of the sectors that were written and not synced.
    pub fn cut_power_while_writing(&self, random: &mut StdRng) {
        for path in crate::support::keys::folder::files(&self.root) {
            let mut bytes = fs::read(&path).unwrap();
            let mut synced = self.synced(&format!("{}.bytes", path.metadata().unwrap().ino()));
            synced.resize(bytes.len(), 0);
            for (written, synced) in bytes
                .chunks_mut(SECTOR_BYTES)
                .zip(synced.chunks(SECTOR_BYTES))
            {
                if random.random() {
                    written.copy_from_slice(synced);
                }
            }
            fs::write(path, bytes).unwrap();
        }
        self.forget();
    }

    /// Empty if it was never synced.
    fn synced(&self, kept: &str) -> Vec<u8> {
        fs::read(self.state.path().join(kept)).unwrap_or_default()
    }

    fn forget(&self) {
        for entry in fs::read_dir(&self.state).unwrap() {
            fs::remove_file(entry.unwrap().path()).unwrap();
        }
    }
}
