//! Several nodes on one store, and the ways to reach it.

mod connecting;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::support::server::{Totals, totals};
use crate::support::{Backend, Server, eventually, in_parallel};

fn on_two_nodes(test: fn([Server; 2])) {
    for backend in [Backend::Redis, Backend::Cluster] {
        let first = Server::with(backend, &["--fold-ms", "25"], &[]);
        let second = Server::on(first.store.clone(), &["--fold-ms", "25"], &[]);
        test([first, second]);
    }
}

#[test]
fn two_nodes_hit_at_once_agree_on_every_client_and_count_each_once() {
    on_two_nodes(|nodes| {
        let clients: Vec<u32> = (1..=300).collect();
        in_parallel(4, &clients, |client| {
            let answers = in_parallel(2, &[0, 1], |&side: &usize| {
                let (node, id) = (&nodes[side], client.to_string());
                // The hash alone would make the nodes agree, so one of them forces the even clients.
                let force = if side == 1 && client % 2 == 0 {
                    "&force=b&record_force=true"
                } else {
                    ""
                };
                let first = node.participate("x", &id, force);
                let converted = node.convert("x", &id, &format!("&value={client}&event_id=order"));
                let stored = node.participate("x", &id, "");
                assert_eq!(converted["alternative"]["name"], stored);
                assert!(first == stored || !force.is_empty());
                stored
            });
            assert_eq!(answers[0], answers[1], "client {client}");
        });
        let expected = Totals {
            participants: 300,
            converters: 300,
            magnitudes: 300,
            sum: 45_150.0,
        };
        for node in &nodes {
            assert_eq!(totals(&node.report("x", ""), "_default"), expected);
            node.wait_for_fold();
            let from_bitmaps = node.tracking.get("/experiments/x").ok();
            assert_eq!(
                [
                    &from_bitmaps["total_participants"],
                    &from_bitmaps["total_conversions"]
                ],
                [300, 300]
            );
        }
    });
}

#[test]
fn a_change_on_one_node_is_obeyed_by_the_other() {
    on_two_nodes(|[editor, other]| {
        other.enrol("x", "ada", "a", "");
        editor.act("x", "pause", "");
        // Nothing is recorded under the old definition, however soon it comes.
        assert_eq!(other.participate("x", "bo", ""), "a");
        assert_eq!(other.try_convert("x", "bo", "").status, 400);
        assert_eq!(
            totals(&editor.report("x", ""), "_default"),
            Totals {
                participants: 1,
                ..Totals::default()
            }
        );

        editor.act("x", "winner/", "alternative_name=b");
        eventually("the other node serves the winner", || {
            other.participate("x", "ada", "") == "b"
        });

        editor.act("x", "reset/", "");
        eventually("the other node tracks again", || {
            other.participate("x", "cy", "");
            editor.report("x", "")["participants"] == 1
        });
        assert_eq!(other.try_convert("x", "ada", "").status, 400);
    });
}

/// A request to the tracking port, or now and then an action on the dashboard's.
fn random_step(experiment: &str, random: &mut StdRng) -> String {
    let mut pick = |options: &[&str]| options.choose(random).unwrap().to_string();
    let day = pick(&[
        "2023-12-31",
        "2024-01-01T23:59:59",
        "2024-01-02T08:00:00",
        "2024-02-10",
    ]);
    let arrival = [
        pick(&["", "&attr.country=SE", "&attr.country=NO"]),
        pick(&["", "&pre.buy=2.5", "&pre.buy=7"]),
        pick(&[
            "",
            "",
            "",
            "&traffic_fraction=0.5",
            "&traffic_fraction=1",
            "&prefetch=true",
        ]),
        pick(&["", "", "", "&force=c", "&force=c&record_force=true"]),
    ];
    let goal = [
        pick(&["", "&kpi=buy"]),
        pick(&["", "&event_id=1", "&event_id=2"]),
    ];
    let common = format!(
        "experiment={experiment}&client_id={}&datetime={day}",
        random.random_range(0..40)
    );
    match random.random_range(0..200) {
        0 => format!("/experiments/{experiment}/reset/"),
        1 => format!("/experiments/{experiment}/pause"),
        2..90 => {
            format!(
                "/participate?{common}&alternatives=a&alternatives=b&alternatives=c{}",
                arrival.concat()
            )
        }
        90..120 => format!("/convert?{common}{}", goal.concat()),
        _ => format!(
            "/convert?{common}{}&value={}",
            goal.concat(),
            random.random_range(-10.0..90.0)
        ),
    }
}

/// Every answer to a seeded script, with reports along the way.
fn transcript(server: &Server, seed: u64) -> Vec<(String, u16, String)> {
    let (mut random, experiment, mut lines) = (
        StdRng::seed_from_u64(seed),
        format!("seed-{seed}"),
        Vec::new(),
    );
    for _ in 0..4 {
        for path in std::iter::repeat_with(|| random_step(&experiment, &mut random)).take(50) {
            let is_action = path.starts_with("/experiments");
            let answer = if is_action {
                server.dashboard.post_form(&path, "")
            } else {
                server.tracking.get(&path)
            };
            lines.push((path, answer.status, answer.text()));
        }
        for query in [
            "",
            "period=week",
            "segment=country:SE",
            "from=2024-01-01&kpi=buy",
        ] {
            let path = format!("/api/v1/experiments/{experiment}/report?{query}");
            let answer = server.dashboard.get(&path);
            lines.push((path, answer.status, answer.text()));
        }
    }
    lines
}

#[test]
fn every_store_gives_the_same_answers_and_reports() {
    let seeds: Vec<u64> = (0..8).collect();
    // Each folds at its own pace, so that equal reports also show that folding changes none.
    let stores = [
        (Backend::Embedded, "3600000"),
        (Backend::Redis, "20"),
        (Backend::Cluster, "150"),
    ];
    let [embedded, others @ ..] = stores.map(|(backend, fold_ms)| {
        let server = Server::with(backend, &["--fold-ms", fold_ms], &[]);
        in_parallel(4, &seeds, |&seed| transcript(&server, seed)).concat()
    });
    let reports = embedded
        .iter()
        .filter(|(path, status, _)| path.contains("/report") && *status == 200);
    assert!(reports.count() > 100);
    for other in others {
        embedded
            .iter()
            .zip(&other)
            .for_each(|(expected, found)| assert_eq!(found, expected));
    }
}
