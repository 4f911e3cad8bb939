//! Work that every node does in the background. `Node::start_jobs` lists it.

mod arrivals;
mod compacting;
mod folding;
mod projecting;
mod supervisor;
mod sweep;
mod upkeep;

pub(super) use self::compacting::Compacting;
pub(super) use self::folding::Folding;
pub(super) use self::projecting::Projecting;
pub(super) use self::supervisor::Supervisor;
pub(super) use self::sweep::Sweep;
pub(super) use self::upkeep::Upkeep;
