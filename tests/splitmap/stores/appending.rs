//! "Look up or allocate, then append".

use futures_util::future::try_join_all;

use super::*;

on_every_store!(
    a_client_is_admitted_once_and_keeps_the_first_alternative,
    only_an_excluded_client_is_readmitted_and_keeps_their_id,
    an_imported_client_who_arrives_keeps_their_id,
    only_participants_convert_and_looking_records_nothing,
    an_event_id_counts_once_for_each_client,
    a_batch_sent_twice_counts_once_and_one_that_was_overtaken_not_at_all,
    a_batch_of_another_revision_is_stale_unless_it_was_applied_before,
    a_batch_past_the_last_internal_id_is_refused_whole,
    the_largest_batch_is_applied,
    a_snapshot_ends_with_the_entry_that_reaches_its_size,
    writers_at_once_admit_each_client_once,
    batches_of_several_experiments_each_have_their_own_result,
);

fn readmit(client: &str, sticky: Sticky) -> Step {
    step(
        client,
        StepAction::Arrive {
            sticky,
            readmit: true,
        },
    )
}

fn a_client_is_admitted_once_and_keeps_the_first_alternative(backend: Backend) {
    let x = Subject::new(backend);
    let first = x.append(vec![arrive("ada", A), arrive("bo", B), arrive("ada", B)]);
    assert_eq!(first, [(A, true), (B, true), (A, false)]);
    assert_eq!(
        x.append(vec![arrive("bo", A), arrive("cy", A)]),
        [(B, false), (A, true)]
    );

    assert_eq!(x.listed(0..9), ["0 ada", "1 bo", "2 cy"]);
    assert_eq!(x.client("bo"), Some(Client::new(1, B)));
    assert_eq!(x.snapshot().next_id, 3);
    assert_eq!(
        x.snapshot().journal,
        bytes(&["\0\0\0\0\x01ada\x01\0\0\0\x02bo", "\x02\0\0\0\x01cy"])
    );
    assert_eq!(
        x.backlog(),
        Backlog {
            journal_bytes: 22,
            abandoned: false
        }
    );
}

fn only_an_excluded_client_is_readmitted_and_keeps_their_id(backend: Backend) {
    let x = Subject::new(backend);
    x.append(vec![arrive("ada", Sticky::Excluded), arrive("bo", A)]);
    let outcomes = x.append(vec![
        arrive("ada", A),
        readmit("ada", B),
        readmit("ada", A),
        readmit("bo", B),
    ]);
    assert_eq!(
        outcomes,
        [(Sticky::Excluded, false), (B, true), (B, false), (A, false)]
    );
    assert_eq!(x.client("ada"), Some(Client::new(0, B)));

    let at_once = x.append(vec![arrive("cy", Sticky::Excluded), readmit("cy", A)]);
    assert_eq!(at_once, [(Sticky::Excluded, true), (A, true)]);
    assert_eq!(x.client("cy"), Some(Client::new(2, A)));
}

fn an_imported_client_who_arrives_keeps_their_id(backend: Backend) {
    let x = Subject::new(backend);
    x.write(vec![
        add_clients(0, &["ada", "bo"], Sticky::Unknown),
        Write::NextId(2),
    ]);
    assert_eq!(
        x.append(vec![convert("bo", None), arrive("bo", B)]),
        [(Sticky::Unknown, false), (B, true)]
    );
    assert_eq!(x.client("bo"), Some(Client::new(1, B)));
    assert_eq!(x.snapshot().next_id, 2);
}

fn only_participants_convert_and_looking_records_nothing(backend: Backend) {
    let x = Subject::new(backend);
    x.append(vec![arrive("ada", A), arrive("out", Sticky::Excluded)]);
    let strangers = vec![
        convert("out", Some(event(1))),
        convert("new", None),
        step("new", StepAction::Look),
    ];
    assert_eq!(
        x.append(strangers),
        [
            (Sticky::Excluded, false),
            (Sticky::Unknown, false),
            (Sticky::Unknown, false)
        ]
    );
    assert_eq!(x.append(vec![step("ada", StepAction::Look)]), [(A, false)]);
    assert_eq!(x.snapshot().journal.len(), 1);
    assert_eq!(x.client("new"), None);
    assert_eq!(x.marks(&[event(1).mark(1)]), [false]);

    assert_eq!(
        x.append(vec![convert("ada", None), convert("ada", None)]),
        [(A, true), (A, true)]
    );
}

fn an_event_id_counts_once_for_each_client(backend: Backend) {
    let x = Subject::new(backend);
    let order = Some(event(7));
    let first = x.append(vec![
        arrive("ada", A),
        convert("ada", order),
        convert("ada", order),
        arrive("bo", B),
    ]);
    assert_eq!(first, [(A, true), (A, true), (A, false), (B, true)]);
    let later = x.append(vec![
        convert("ada", order),
        convert("bo", order),
        convert("ada", Some(event(8))),
    ]);
    assert_eq!(later, [(A, false), (B, true), (A, true)]);
    assert_eq!(x.snapshot().journal[1], b"\x01\0\0\0\x02bo\0\0\0\0\x01ada");
    assert_eq!(
        x.marks(&[event(7).mark(1), event(8).mark(1)]),
        [true, false]
    );
}

fn a_batch_sent_twice_counts_once_and_one_that_was_overtaken_not_at_all(backend: Backend) {
    let x = Subject::new(backend);
    let batch = x.batch(vec![arrive("ada", A), convert("ada", None)]);
    let done = Appended::Done(vec![
        StepOutcome {
            sticky: A,
            recorded: true
        };
        2
    ]);
    assert_eq!(x.send(&batch), done);
    assert_eq!(x.send(&batch), done);
    assert_eq!(x.snapshot().journal.len(), 1);

    x.append(vec![convert("ada", None)]);
    assert_eq!(x.send(&batch), Appended::Stale);
    x.send(&Batch {
        writer: WriterId::random(),
        ..batch
    });
    assert_eq!(x.snapshot().journal.len(), 3);
}

fn a_batch_of_another_revision_is_stale_unless_it_was_applied_before(backend: Backend) {
    let x = Subject::new(backend);
    let applied = x.batch(vec![arrive("ada", A)]);
    let done = x.send(&applied);
    x.write(vec![Write::Experiment(
        Experiment {
            revision: id(2),
            ..x.experiment.clone()
        }
        .into(),
    )]);
    assert_eq!(x.send(&applied), done);

    let late = x.batch(vec![arrive("bo", A)]);
    assert_eq!(x.send(&late), Appended::Stale);
    assert_eq!(
        x.wait(x.store.append(&"other".parse().unwrap(), &late)),
        Appended::Stale
    );
    assert_eq!(x.client("bo"), None);
    assert!(matches!(
        x.send(&Batch {
            revision: id(2),
            ..late
        }),
        Appended::Done(_)
    ));
}

fn a_batch_past_the_last_internal_id_is_refused_whole(backend: Backend) {
    let x = Subject::new(backend);
    x.write(vec![Write::NextId(499_999_999)]);
    assert_eq!(
        x.send(&x.batch(vec![arrive("ada", A), arrive("bo", A)])),
        Appended::Full
    );
    assert_eq!(x.client("ada"), None);
    assert_eq!(x.backlog().journal_bytes, 0);
}

fn the_largest_batch_is_applied(backend: Backend) {
    let x = Subject::new(backend);
    let steps = (0..Batch::MOST_STEPS)
        .map(|number| arrive(&format!("c{number}"), B))
        .collect();
    assert_eq!(x.append(steps), vec![(B, true); Batch::MOST_STEPS]);
    assert_eq!(x.listed(998..2000), ["998 c998", "999 c999"]);
}

fn a_snapshot_ends_with_the_entry_that_reaches_its_size(backend: Backend) {
    let x = Subject::new(backend);
    for client in ["ada", "bob", "cyd"] {
        x.append(vec![arrive(client, A)]);
    }
    let entries = |size| {
        x.wait(x.store.snapshot(&x.name, size))
            .unwrap()
            .journal
            .len()
    };
    assert_eq!([0, 1, 8, 9, 100].map(entries), [0, 1, 1, 2, 3]);
}

fn writers_at_once_admit_each_client_once(backend: Backend) {
    let x = Subject::new(backend);
    let batches: Vec<_> = [A, B, A, B]
        .map(|sticky| {
            let steps = (0..50)
                .map(|number| arrive(&format!("c{number}"), sticky))
                .collect();
            Batch {
                writer: WriterId::random(),
                ..x.batch(steps)
            }
        })
        .into();
    x.wait(try_join_all(
        batches.iter().map(|batch| x.store.append(&x.name, batch)),
    ));
    assert_eq!(x.snapshot().next_id, 50);
    assert_eq!(x.snapshot().journal.len(), 1);
}

fn batches_of_several_experiments_each_have_their_own_result(backend: Backend) {
    let x = Subject::new(backend);
    assert!(x.create(&experiment("y")) && x.create(&experiment("z")));
    let old = Batch {
        revision: id(2),
        ..x.batch(vec![arrive("ada", A)])
    };
    let pairs = vec![paired(arrive("ada", B), "phone"), arrive("phone", A)];
    let batches = [
        ("y", x.batch(pairs)),
        ("z", old),
        ("gone", x.batch(vec![arrive("ada", A)])),
        ("x", x.batch(vec![convert("bo", None), arrive("ada", A)])),
    ];
    let batches = Vec::from(batches.map(|(name, batch)| (name.parse().unwrap(), batch)));
    let done = |outcomes: [(Sticky, bool); 2]| {
        let outcomes = outcomes.map(|(sticky, recorded)| StepOutcome { sticky, recorded });
        Appended::Done(outcomes.into())
    };

    for _ in 0..2 {
        let results = x.runtime.block_on(x.store.append_all(batches.clone()));
        assert_eq!(
            Vec::from_iter(results.into_iter().map(Result::unwrap)),
            [
                done([(B, true), (B, false)]),
                Appended::Stale,
                Appended::Stale,
                done([(Sticky::Unknown, false), (A, true)]),
            ]
        );
    }

    assert_eq!(x.listed(0..9), ["0 ada"]);
    // An id, a sticky byte and the record.
    assert_eq!(x.backlog().journal_bytes, 4 + 1 + 3);
}
