//! Random ids, with a type for each kind.

use super::token::Token;

pub type ETag = Token;
pub type Revision = Token;
pub type RollupVersion = Token;
pub type LeaseId = Token;
pub type WriterId = Token;
pub type CommitId = Token;
pub type DocumentVersion = Token;
