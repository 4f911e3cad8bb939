//! Facts to one report that every output renders.
