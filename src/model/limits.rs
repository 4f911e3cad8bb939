//! Limits on what an experiment may hold. docs/operating.md lists them for users.

pub const NAME_BYTES: usize = 128;
/// A client id, an attribute value, an event id, an owner or a tag.
pub const TEXT_BYTES: usize = 256;
pub const DESCRIPTION_BYTES: usize = 64 * 1024;
pub const EXPERIMENTS: usize = 10_000;
/// Experiments that public callers created and the team has not touched.
pub const PUBLIC_EXPERIMENTS: usize = 100;
pub const ALTERNATIVES: usize = 100;
pub const KPIS: usize = 100;
pub const LIBRARY_KPIS: usize = 500;
/// Those of the library's KPIs that every new experiment gets.
pub const DEFAULT_KPIS: usize = 25;
pub const ATTRIBUTES: usize = 32;
/// The values in all of one condition's lists together.
pub const CONDITION_VALUES: usize = 1000;
/// Clients excluded one by one. The experiment's document lists them.
pub const EXCLUDED_CLIENTS: usize = 10_000;
/// Named keys. Every node keeps them all, and reads them again a few times a second.
pub const KEYS: usize = 500;
/// The anonymous ids that count as one user's. Any later ones stay people of their own.
pub const ANONYMOUS_IDS: usize = 100;
pub const TAGS: usize = 32;
/// A Redis string, which holds one byte a client, ends at 512 MB.
pub const CLIENTS: u32 = 500_000_000;
/// The largest size of a value. Up to here an `f64` holds every whole number, and sums of squares
/// stay far from overflow.
pub const MAGNITUDE: f64 = 1e15;
pub const WINDOW_HOURS: f64 = 24.0 * 3660.0;
/// The names of tracked events, in all.
pub const EVENT_NAMES: usize = 1000;
/// Of those, the ones that only public callers have sent.
pub const PUBLIC_EVENT_NAMES: usize = 100;
/// The properties that one event keeps.
pub const PROPERTIES: usize = 32;
/// How long an event may have waited: 7 days.
pub const AGE_SECONDS: u32 = 7 * 24 * 3600;
