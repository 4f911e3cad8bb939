//! What takes more data than the tests of the binary can afford.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::Embedded;
use super::layout::{area_prefix, under};
use crate::model::id::LeaseId;
use crate::model::name::ExperimentName;
use crate::store::{Area, Guard, Key, Options, Purge, Read, Store, Write};

const MEGABYTE: usize = 1 << 20;

#[tokio::test]
async fn a_purge_drops_whole_tables_at_once_and_spares_their_neighbours() {
    let folder = tempfile::TempDir::new().unwrap();
    let store = Embedded::open(folder.path(), &Options::default()).unwrap();
    let [before, name, after]: [ExperimentName; 3] =
        ["w", "x", "y"].map(|name| name.parse().unwrap());
    let key = |number: u32| Key::from_spelling(format!("p:a:{number:04}"));
    let lease = LeaseId::random();
    for name in [&before, &name, &after] {
        let writes = vec![
            Write::Lease(Some(lease)),
            Write::Put(key(0), b"small".into()),
        ];
        assert!(
            store
                .commit(
                    name,
                    Guard {
                        absent: true,
                        ..Guard::default()
                    },
                    writes
                )
                .await
                .unwrap()
        );
    }
    let mut value = vec![0; MEGABYTE];
    StdRng::seed_from_u64(1).fill_bytes(&mut value);
    for number in 1..=150 {
        let writes = vec![Write::Put(key(number), value.clone())];
        assert!(store.commit(&name, Guard::default(), writes).await.unwrap());
    }
    let rollups = under(&area_prefix(&name, false, Area::Rollups));
    let compacted = async {
        while !store.data.tree.has_table_within(&rollups) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(90), compacted)
        .await
        .unwrap();

    assert!(
        !store
            .purge(&name, LeaseId::random(), Purge::Rollups)
            .await
            .unwrap()
    );
    assert_eq!(store.keys(&name, Area::Rollups).await.unwrap().len(), 151);

    let tables = || std::fs::read_dir(folder.path().join("tree/tables")).unwrap();
    let old: Vec<_> = tables().map(|table| table.unwrap().path()).collect();
    assert!(store.purge(&name, lease, Purge::Rollups).await.unwrap());
    assert!(old.iter().any(|table| !table.exists()));
    assert_eq!(store.keys(&name, Area::Rollups).await.unwrap(), []);
    for neighbour in [&before, &after] {
        assert_eq!(
            store
                .read(neighbour, vec![Read::Value(key(0))])
                .await
                .unwrap()
                .values,
            [[b"small"]]
        );
    }
    store.check_files().await.unwrap();
}
