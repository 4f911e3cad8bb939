//! Which alternative a new client gets, and whether they take part at all.

use sha1::{Digest, Sha1};

use super::definition::Definition;
use super::fact::Arm;
use super::name::{ClientId, ExperimentName};

const BUCKETS: f64 = (1u32 << 28) as f64;

/// The first 7 hex digits of the SHA-1 of `experiment.client`, as Sixpack draws them.
fn bucket(salt: &str, experiment: &ExperimentName, client: &ClientId) -> u32 {
    let parts = [salt, experiment, ".", client];
    let digest = parts
        .iter()
        .fold(Sha1::new(), Digest::chain_update)
        .finalize();
    u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]) >> 4
}

/// A new client's alternative. At equal weights this is Sixpack's choice, so that a client keeps
/// their alternative across a move.
pub fn choose(definition: &Definition, client: &ClientId) -> Arm {
    let bucket = bucket("", &definition.name, client);
    let weights = definition.weights();
    if weights
        .clone()
        .zip(weights.clone().skip(1))
        .all(|(this, next)| this == next)
    {
        return Arm((bucket % definition.alternatives.len() as u32) as u8);
    }
    let point = f64::from(bucket) / BUCKETS * weights.clone().sum::<f64>();
    let mut cumulative = 0.0;
    for (arm, weight) in definition.arms().zip(weights) {
        cumulative += weight;
        if point < cumulative {
            return arm;
        }
    }
    Arm(definition.alternatives.len() as u8 - 1)
}

/// Whether a new client takes part. It is drawn apart from the alternative, so that raising the
/// fraction only ever adds clients.
pub fn in_traffic(experiment: &ExperimentName, client: &ClientId, fraction: f64) -> bool {
    fraction >= 1.0 || f64::from(bucket("traffic:", experiment, client)) / BUCKETS < fraction
}

#[cfg(test)]
mod tests;
