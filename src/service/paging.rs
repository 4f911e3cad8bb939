//! The size of a page of a list.

use crate::model::Invalid;

const USUAL: usize = 100;
const LARGEST: usize = 1000;

/// How many entries a page holds at most.
#[derive(Debug, Clone, Copy)]
pub struct PageSize(usize);

impl PageSize {
    /// `limit` is what the caller asked for, if anything.
    pub fn new(limit: Option<usize>) -> Result<Self, Invalid> {
        match limit.unwrap_or(USUAL) {
            size @ 1..=LARGEST => Ok(Self(size)),
            _ => Err(Invalid::new(
                "limit",
                format!("must be from 1 to {LARGEST}"),
            )),
        }
    }

    pub fn get(self) -> usize {
        self.0
    }
}
