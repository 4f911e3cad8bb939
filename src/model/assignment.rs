//! The draws that decide for a new client: their alternative, whether the traffic fraction takes
//! them, and their place in a layer.
//!
//! Each hashes a subject, which is the client's id or their unit, after a prefix of its own. No name
//! holds a colon, so no two draws hash the same text.

use sha1::{Digest, Sha1};

use super::definition::Definition;
use super::fact::Arm;
use super::id::Salt;
use super::layer;
use super::name::{ExperimentName, LayerName};

const BUCKETS: f64 = (1u32 << 28) as f64;

/// The first 7 hex digits of the SHA-1 of `name.subject`, as Sixpack draws them, when the prefix is
/// empty and there is no salt.
fn bucket(prefix: &str, salt: Option<Salt>, name: &str, subject: &str) -> u32 {
    let salt = salt.map_or_else(String::new, |salt| format!("{salt}:"));
    let parts = [prefix, &salt, name, ".", subject];
    let digest = parts
        .iter()
        .fold(Sha1::new(), Digest::chain_update)
        .finalize();
    u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]) >> 4
}

/// A new client's alternative. At equal weights and without a salt this is Sixpack's choice, so that
/// a client keeps their alternative across a move.
///
/// One who draws a stopped alternative draws again among the others, which keeps their ratio. A unit
/// does not, since its other members may be in the stopped one, and so gets `None`.
pub fn choose(definition: &Definition, salt: Option<Salt>, subject: &str) -> Option<Arm> {
    choose_among(definition, definition.open_weights(), salt, subject)
}

/// Like [`choose`], where `open` has each alternative's weight, or 0 for one that is stopped.
pub fn choose_among(
    definition: &Definition,
    open: impl Iterator<Item = f64> + Clone,
    salt: Option<Salt>,
    subject: &str,
) -> Option<Arm> {
    let first = bucket("", salt, &definition.name, subject);
    let arm = pick(first, definition.weights());
    if open.clone().nth(arm.index()) != Some(0.0) {
        return Some(arm);
    }
    if definition.unit.is_some() {
        return None;
    }
    let again = bucket("again:", salt, &definition.name, subject);
    Some(pick(again, open))
}

fn pick(bucket: u32, weights: impl Iterator<Item = f64> + Clone) -> Arm {
    let mut pairs = weights.clone().zip(weights.clone().skip(1));
    if pairs.all(|(this, next)| this == next) {
        return Arm((bucket % weights.count() as u32) as u8);
    }
    let point = f64::from(bucket) / BUCKETS * weights.clone().sum::<f64>();
    let mut cumulative = 0.0;
    let mut picked = Arm::CONTROL;
    for (arm, weight) in (0..).map(Arm).zip(weights) {
        if weight > 0.0 && point >= cumulative {
            picked = arm;
        }
        cumulative += weight;
    }
    picked
}

/// Whether a new client takes part. It is drawn apart from the alternative, so that raising the
/// fraction only ever adds clients.
pub fn in_traffic(
    experiment: &ExperimentName,
    salt: Option<Salt>,
    subject: &str,
    fraction: f64,
) -> bool {
    fraction >= 1.0 || f64::from(bucket("traffic:", salt, experiment, subject)) / BUCKETS < fraction
}

/// The same for every experiment of the layer, and for as long as the layer has its name.
pub fn layer_bucket(layer: &LayerName, subject: &str) -> u32 {
    bucket("layer:", None, layer, subject) % layer::BUCKETS
}

#[cfg(test)]
mod tests;
