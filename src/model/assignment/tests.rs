//! Expected values were worked out in Python, from Sixpack's rule:
//! `int(sha1(f"{experiment}.{client}".encode()).hexdigest()[:7], 16) % len(alternatives)`.
//! Weights and the traffic fraction read such a number as a share of 2^28.

use super::{choose, in_traffic, layer_bucket};
use crate::model::definition::Definition;
use crate::model::name::ClientId;
use crate::model::time::Zone;

const CLIENTS: [&str; 8] = [
    "ada",
    "bo",
    "cy",
    "42",
    "0b9c1f5e-7a52-4c1d-9a63-2f0e8d7b6c54",
    "Åsa Öberg",
    "山田",
    "a.b",
];

/// An experiment with one alternative for each weight.
fn definition(name: &str, weights: &[Option<f64>]) -> Definition {
    let names = (0..weights.len()).map(|number| format!("alternative-{number}").parse().unwrap());
    let mut definition = Definition::new(name.parse().unwrap(), names.collect(), Zone::default());
    for (alternative, &weight) in definition.alternatives.iter_mut().zip(weights) {
        alternative.weight = weight;
    }
    definition
}

fn choices(name: &str, weights: &[Option<f64>]) -> [usize; 8] {
    let definition = definition(name, weights);
    CLIENTS.map(|client| choose(&definition, None, client).unwrap().index())
}

/// The clients `0` to `9999`.
fn crowd() -> impl Iterator<Item = ClientId> {
    (0..10_000).map(|number| number.to_string().parse().unwrap())
}

#[test]
fn without_weights_clients_get_what_sixpack_gives_them() {
    assert_eq!(choices("checkout", &[None; 2]), [0, 0, 0, 0, 1, 1, 1, 0]);
    assert_eq!(choices("checkout", &[None; 3]), [0, 0, 1, 2, 2, 1, 2, 0]);
    assert_eq!(choices("checkout", &[None; 7]), [3, 6, 1, 4, 2, 3, 1, 6]);
    assert_eq!(choices("pricing", &[None; 3]), [0, 0, 0, 1, 0, 2, 1, 2]);
}

#[test]
fn equal_weights_are_the_same_as_none() {
    assert_eq!(
        choices("checkout", &[Some(2.5); 3]),
        [0, 0, 1, 2, 2, 1, 2, 0]
    );
}

#[test]
fn unequal_weights_divide_the_range_of_the_hash_whatever_their_scale() {
    let expected = [2, 2, 1, 2, 0, 1, 0, 2];
    assert_eq!(choices("checkout", &[1.0, 2.0, 7.0].map(Some)), expected);
    assert_eq!(choices("checkout", &[0.1, 0.2, 0.7].map(Some)), expected);

    let definition = definition("checkout", &[1.0, 2.0, 7.0].map(Some));
    let mut counts = [0; 3];
    for client in crowd() {
        counts[choose(&definition, None, &client).unwrap().index()] += 1;
    }
    assert_eq!(counts, [1009, 2090, 6901]);
}

#[test]
fn a_traffic_fraction_takes_its_share_of_every_alternative() {
    let definition = definition("checkout", &[None; 2]);
    let mut counts = [0; 2];
    for client in crowd().filter(|client| in_traffic(&definition.name, None, client, 0.1)) {
        counts[choose(&definition, None, &client).unwrap().index()] += 1;
    }
    assert_eq!(counts, [482, 524]);
}

#[test]
fn raising_the_fraction_only_adds_clients() {
    let name = "checkout".parse().unwrap();
    for client in crowd().take(1000) {
        let admitted =
            [0.0, 0.01, 0.3, 0.99, 1.0].map(|fraction| in_traffic(&name, None, &client, fraction));
        assert!(
            admitted.is_sorted() && !admitted[0] && admitted[4],
            "{client}: {admitted:?}"
        );
    }
}

/// The limit is SciPy's `chi2.isf(0.001, 127)`.
#[test]
fn the_draws_of_one_client_are_independent() {
    let member = definition("checkout", &[None; 2]);
    let holdout = definition("holdout", &[Some(1.0), Some(1.000_001)]);
    let mut with_a_stop = definition("checkout", &[Some(1.0), Some(1.0), Some(1e9)]);
    with_a_stop.alternatives[2].stopped = true;
    // A layer may have the name of one of its experiments.
    let layer = "checkout".parse().unwrap();
    let salt = "00000000000000a1".parse().ok();
    let mut cells = [0.0; 128];
    for client in crowd() {
        let is_second = |definition, salt| choose(definition, salt, &client).unwrap().index() == 1;
        let draws = [
            is_second(&member, None),
            is_second(&member, salt),
            is_second(&with_a_stop, None),
            is_second(&holdout, None),
            in_traffic(&member.name, None, &client, 0.5),
            in_traffic(&member.name, salt, &client, 0.5),
            layer_bucket(&layer, &client) < 5000,
        ];
        cells[draws
            .iter()
            .fold(0, |cell, &draw| 2 * cell + usize::from(draw))] += 1.0;
    }
    let expected = 10_000.0 / 128.0;
    let deviation = |count: &f64| (count - expected).powi(2) / expected;
    let statistic: f64 = cells.iter().map(deviation).sum();
    assert!(statistic < 181.99, "{statistic}");
}
