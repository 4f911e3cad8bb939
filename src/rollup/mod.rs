//! Facts as bytes, and everything that is derived from them. No I/O.

pub mod derive;
pub mod fold;
pub mod portion;
#[cfg(test)]
pub mod tests;
