//! Expected values were worked out in Python, from Sixpack's rule:
//! `int(sha1(f"{experiment}.{client}".encode()).hexdigest()[:7], 16) % len(alternatives)`.
//! Weights and the traffic fraction read such a number as a share of 2^28.

use super::{choose, in_traffic};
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
    CLIENTS.map(|client| choose(&definition, &client.parse().unwrap()).index())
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
        counts[choose(&definition, &client).index()] += 1;
    }
    assert_eq!(counts, [1009, 2090, 6901]);
}

#[test]
fn a_traffic_fraction_takes_its_share_of_every_alternative() {
    let definition = definition("checkout", &[None; 2]);
    let mut counts = [0; 2];
    for client in crowd().filter(|client| in_traffic(&definition.name, client, 0.1)) {
        counts[choose(&definition, &client).index()] += 1;
    }
    assert_eq!(counts, [482, 524]);
}

#[test]
fn raising_the_fraction_only_adds_clients() {
    let name = "checkout".parse().unwrap();
    for client in crowd().take(1000) {
        let admitted =
            [0.0, 0.01, 0.3, 0.99, 1.0].map(|fraction| in_traffic(&name, &client, fraction));
        assert!(
            admitted.is_sorted() && !admitted[0] && admitted[4],
            "{client}: {admitted:?}"
        );
    }
}
