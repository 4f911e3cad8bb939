//! Readers of one experiment, on a real embedded store.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::timeout;

use super::{Ledgers, Reading, SUPERSEDED_BYTES};
use crate::model::slice::Slice;
use crate::service::Services;
use crate::service::erasures::Erasures;
use crate::service::journals::Journals;
use crate::service::log::Log;
use crate::service::reader::Reader;
use crate::service::tracking::{Arrival, Intent, Policy, Request, Tracker};
use crate::store::{Location, Options};

/// Only ends a test that would otherwise hang.
const HANG: Duration = Duration::from_secs(60);

struct Fixture {
    tracker: Tracker,
    ledgers: Ledgers,
    _folder: tempfile::TempDir,
}

impl Fixture {
    async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Location::Folder(folder.path().into())
            .open(&Options::default())
            .await
            .unwrap();
        let policy = Policy {
            enabled: true,
            public_may_create: true,
            ignores_everyone: false,
            robots: "bot".parse().unwrap(),
            ignored: Vec::new(),
            timezone: "UTC".parse().unwrap(),
            timeout: HANG,
        };
        let tracker = Services::new(store.clone())
            .tracking
            .tracker(Arc::new(policy));
        Self {
            tracker,
            ledgers: Ledgers::new(
                Reader::new(store.clone()),
                Log::new(store.clone(), Journals::new(store.clone())),
                Erasures::new(store),
            ),
            _folder: folder,
        }
    }

    async fn participate(&self, client: &str) {
        let alternatives = vec!["a".parse().unwrap(), "b".parse().unwrap()];
        let request = Request {
            experiment: "x".parse().unwrap(),
            client: client.parse().unwrap(),
            anonymous: None,
            trusted: true,
            intent: Intent::Participate(Arrival {
                alternatives,
                ..Arrival::default()
            }),
        };
        self.tracker.track(request).await.unwrap();
    }

    async fn read(&self) -> Reading {
        let name = "x".parse().unwrap();
        timeout(HANG, self.ledgers.read(&name, &Slice::default()))
            .await
            .unwrap()
            .unwrap()
    }
}

fn participants(reading: &Reading) -> usize {
    reading.ledger().participants().count()
}

#[tokio::test]
async fn a_reader_sees_new_events_while_an_earlier_one_keeps_its_own_state() {
    let fixture = Fixture::new().await;
    fixture.participate("ada").await;
    let slow = fixture.read().await;

    fixture.participate("bo").await;
    let quick = fixture.read().await;

    assert_eq!((participants(&slow), participants(&quick)), (1, 2));
    assert!(fixture.ledgers.room_for_copies.available_permits() < SUPERSEDED_BYTES);
    drop(slow);
    assert_eq!(
        fixture.ledgers.room_for_copies.available_permits(),
        SUPERSEDED_BYTES
    );
}

#[tokio::test]
async fn without_room_for_a_copy_a_reader_waits_for_the_earlier_one() {
    let fixture = Fixture::new().await;
    fixture
        .ledgers
        .room_for_copies
        .forget_permits(SUPERSEDED_BYTES);
    fixture.participate("ada").await;
    let earlier = fixture.read().await;
    fixture.participate("bo").await;

    let mut later = fixture.read().boxed_local();
    assert!(
        timeout(Duration::from_millis(200), &mut later)
            .await
            .is_err()
    );
    assert_eq!(participants(&earlier), 1);
    drop(earlier);

    assert_eq!(participants(&later.await), 2);
}
