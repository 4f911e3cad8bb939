//! Removing what is too large for one commit.

use super::*;

on_every_store!(
    each_purge_removes_its_own_part_and_no_other,
    a_purge_without_the_lease_removes_nothing_and_says_so,
    a_purge_of_several_steps_runs_to_its_end,
);

const PURGES: [Purge; 5] = [
    Purge::UncommittedClients,
    Purge::Rollups,
    Purge::Staged,
    Purge::Journal,
    Purge::Clients,
];

/// Stores something for each purge to remove, and a fact that none may.
fn fill(x: &Subject) {
    x.append(vec![arrive("ada", A), convert("ada", Some(event(1)))]);
    x.write(vec![
        put("p:a:all", "1"),
        put("p:b:all", "1").staged(),
        push("f:live:p:undated", 0, &["fact"]),
        add_clients(1, &["uncommitted"], Sticky::Unknown),
    ]);
}

/// Whether there is anything left for each of [`PURGES`].
fn left(x: &Subject) -> [bool; 5] {
    [
        x.client("uncommitted").is_some() || !x.listed(1..9).is_empty(),
        !x.keys(Area::Rollups).is_empty() || !x.value("p:a:all").is_empty(),
        !x.keys(Area::Staged).is_empty() || !x.value("s:p:b:all").is_empty(),
        x.backlog().journal_bytes > 0 || !x.snapshot().journal.is_empty(),
        x.client("ada").is_some() || !x.listed(0..1).is_empty() || x.marks(&[event(1).mark(0)])[0],
    ]
}

fn each_purge_removes_its_own_part_and_no_other(backend: Backend) {
    let x = Subject::new(backend);
    fill(&x);
    let lease = x.take_lease();
    let mut expected = [true; 5];
    for (index, purge) in PURGES.into_iter().enumerate() {
        assert!(x.purge(lease, purge));
        expected[index] = false;
        assert_eq!(left(&x), expected, "{purge:?}");
    }
    assert_eq!(x.items("f:live:p:undated", 0..1), ["fact"]);
}

fn a_purge_without_the_lease_removes_nothing_and_says_so(backend: Backend) {
    let x = Subject::new(backend);
    let lost = x.take_lease();
    x.take_lease();
    assert_eq!(PURGES.map(|purge| x.purge(lost, purge)), [false; 5]);
    fill(&x);
    assert_eq!(PURGES.map(|purge| x.purge(lost, purge)), [false; 5]);
    assert_eq!(left(&x), [true; 5]);

    let absent = "other".parse().unwrap();
    assert_eq!(
        PURGES.map(|purge| x.wait(x.store.purge(&absent, lost, purge))),
        [false; 5]
    );
}

fn a_purge_of_several_steps_runs_to_its_end(backend: Backend) {
    let x = Subject::new(backend);
    let lease = x.take_lease();
    x.append(vec![arrive("ada", A)]);
    x.write(
        (0..2500)
            .map(|number| put(&format!("p:a:{number}"), "1"))
            .collect(),
    );
    let clients: Vec<_> = (0..25_000).map(|number| format!("c{number}")).collect();
    for (first, run) in (1..).step_by(5000).zip(clients.chunks(5000)) {
        let run: Vec<_> = run.iter().map(String::as_str).collect();
        x.write(vec![add_clients(first, &run, Sticky::Unknown)]);
    }

    assert!(x.purge(lease, Purge::Rollups));
    assert!(x.purge(lease, Purge::UncommittedClients));
    assert!(x.keys(Area::Rollups).is_empty());
    assert_eq!(x.listed(0..u32::MAX), ["0 ada"]);
    assert_eq!([x.client("c0"), x.client("c24999")], [None, None]);
}
