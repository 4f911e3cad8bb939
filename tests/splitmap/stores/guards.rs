//! The first half of "compare, then write", and leases.

use std::time::{Duration, Instant};

use futures_util::future::try_join_all;

use super::*;
use crate::support::eventually;

on_every_store!(
    an_experiment_is_created_once_and_is_written_only_once_it_exists,
    unused_holds_until_the_first_internal_id,
    the_revision_and_the_version_must_both_be_the_current_ones,
    of_commits_that_race_under_one_guard_one_is_made,
    a_lease_is_held_until_it_is_taken_or_released,
    an_expired_lease_is_free_and_its_holder_may_renew_it,
);

const FREE: Guard = Guard {
    absent: false,
    unused: false,
    makes_room: false,
    revision: None,
    version: None,
    lease: Some(LeaseGuard::Free),
};

/// Whether a commit under this guard is made. It also checks that the answer is true.
#[track_caller]
fn holds(x: &Subject, guard: Guard) -> bool {
    x.write(vec![put("p:a:all", "before")]);
    let done = x.commit(guard, vec![put("p:a:all", "after")]);
    assert_eq!(x.value("p:a:all"), if done { "after" } else { "before" });
    done
}

fn an_experiment_is_created_once_and_is_written_only_once_it_exists(backend: Backend) {
    let x = Subject::new(backend);
    assert!(!x.create(&Experiment {
        revision: id(2),
        ..experiment("x")
    }));
    assert_eq!(x.snapshot().experiment, x.experiment);

    let other = experiment("a b");
    assert!(
        !x.wait(
            x.store
                .commit(other.name(), Guard::default(), vec![put("p:a:all", "1")])
        )
    );
    assert_eq!(x.wait(x.store.experiment(other.name())), None);
    assert!(x.wait(x.store.snapshot(other.name(), 0)).is_none());
    assert_eq!(x.wait(x.store.backlog(other.name())), Backlog::default());
    assert_eq!(x.wait(x.store.read(other.name(), Vec::new())).version, None);

    assert!(x.create(&other));
    assert_eq!(
        x.wait(x.store.names()),
        [other.name().clone(), x.name.clone()]
    );
    assert_eq!(x.wait(x.store.experiment(other.name())), Some(other));
}

fn unused_holds_until_the_first_internal_id(backend: Backend) {
    let x = Subject::new(backend);
    let unused = Guard {
        unused: true,
        ..Guard::default()
    };
    assert!(holds(&x, unused));
    x.append(vec![arrive("ada", Sticky::Excluded)]);
    assert!(!holds(&x, unused));
    x.write(vec![Write::NextId(0)]);
    assert!(holds(&x, unused));
}

fn the_revision_and_the_version_must_both_be_the_current_ones(backend: Backend) {
    let x = Subject::new(backend);
    let at = |revision, version| Guard {
        revision: Some(id(revision)),
        version: Some(id(version)),
        ..Guard::default()
    };
    assert!(holds(&x, at(1, 1)));
    x.write(vec![Write::Experiment(
        Experiment {
            revision: id(2),
            ..x.experiment.clone()
        }
        .into(),
    )]);
    assert!(!holds(&x, at(1, 1)));
    assert!(holds(&x, at(2, 1)));
    x.write(vec![Write::Manifest(id(3), Manifest::default())]);
    assert!(!holds(&x, at(2, 1)));
    assert!(holds(&x, at(2, 3)));
    assert_eq!(x.snapshot().version, id(3));
    assert_eq!(
        x.wait(x.store.read(&x.name, Vec::new())).version,
        Some(id(3))
    );
}

fn of_commits_that_race_under_one_guard_one_is_made(backend: Backend) {
    let x = Subject::new(backend);
    let guard = Guard {
        version: Some(x.version),
        ..Guard::default()
    };
    let commits = (2..10).map(|version| {
        x.store.commit(
            &x.name,
            guard,
            vec![Write::Manifest(id(version), Manifest::default())],
        )
    });
    let made = x.wait(try_join_all(commits));
    assert_eq!(made.iter().filter(|&&made| made).count(), 1);
}

fn a_lease_is_held_until_it_is_taken_or_released(backend: Backend) {
    let x = Subject::new(backend);
    assert!(holds(&x, FREE));
    assert!(!holds(&x, held(LeaseId::random())));

    let first = x.take_lease();
    assert!(!holds(&x, FREE));
    assert!(holds(&x, held(first)));
    assert_eq!(x.append(vec![arrive("ada", A)]), [(A, true)]);

    let second = x.take_lease();
    assert!(!holds(&x, held(first)));
    assert!(x.commit(held(second), vec![Write::Lease(None)]));
    assert!(!holds(&x, held(second)));
    assert!(holds(&x, FREE));
    assert!(!x.backlog().abandoned);
}

fn an_expired_lease_is_free_and_its_holder_may_renew_it(backend: Backend) {
    let x = Subject::new(backend);
    let started = Instant::now();
    let lease = x.take_lease();
    eventually("the lease has expired", || x.backlog().abandoned);
    // Redis counts whole milliseconds.
    assert!(started.elapsed() + Duration::from_millis(1) >= LEASE_TIME);
    assert!(holds(&x, FREE));

    assert!(x.commit(held(lease), vec![Write::Lease(Some(lease))]));
    assert!(!x.backlog().abandoned);
    assert!(!holds(&x, FREE));
}

#[test]
fn redis_drops_a_name_whose_creation_was_cut_short() {
    Backend::Redis.run(|backend| {
        let x = Subject::new(backend);
        let (_, mut redis) = x.place.reach("e:x");
        ::redis::cmd("SADD")
            .arg("sxp:e")
            .arg("ghost")
            .exec(&mut redis)
            .unwrap();
        let names_after_a_round = || {
            for name in x.wait(x.store.names()) {
                x.wait(x.store.backlog(&name));
            }
            x.wait(x.store.names())
        };
        assert_eq!(names_after_a_round().len(), 2);
        eventually("the name is gone", || {
            names_after_a_round() == [x.name.clone()]
        });
    });
}
