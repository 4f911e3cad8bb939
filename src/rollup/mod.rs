//! The fold from events to the e/p/c keys and the index of attributes. No I/O.

pub mod budget;
pub mod difference;
pub mod fold;
#[cfg(test)]
pub mod tests;
