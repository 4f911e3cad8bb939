//! "Look up or allocate, then append": a batch of tracking steps, and what became of each.

use crate::facts::journal::Sticky;
use crate::model::fact::EventHash;
use crate::model::id::{Revision, WriterId};
use crate::model::name::ClientId;

/// Steps on one experiment, which a store applies together.
#[derive(Debug, Clone)]
pub struct Batch {
    /// Who sends it. A writer has one batch in flight for each experiment.
    pub writer: WriterId,
    /// The writer's number for it, which is higher for each new batch.
    pub sequence: u64,
    /// The experiment's revision when the steps were decided.
    pub revision: Revision,
    pub steps: Vec<Step>,
}

impl Batch {
    /// The most steps in a batch. It keeps a script's arguments well within the 8,000 that Lua can
    /// unpack.
    pub const MOST_STEPS: usize = 1000;
}

/// How a thread that takes requests gets the most out of a store.
#[derive(Debug, Clone, Copy)]
pub struct Batching {
    /// How many batches it may have under way for one experiment, or for the event log. Each needs a
    /// writer's id of its own.
    pub in_flight: usize,
    /// Whether batches of different experiments should share a call.
    pub together: bool,
}

/// What one tracking request asks of the store.
///
/// It acts on the client's own row if that is a participant's, else on the one that their alias
/// leads to, else on the anonymous id's, and else on the client's own, new if need be. If it ends
/// on a participant and is no `Look`, both ids of a pair lead there from then on.
#[derive(Debug, Clone)]
pub struct Step {
    pub client: ClientId,
    /// The id that the client had before they logged in. It is passed over once it has an alias, since
    /// it is then a user's, or a user itself.
    pub anonymous: Option<ClientId>,
    pub action: StepAction,
    /// What goes into the journal if the step is recorded.
    pub record: Vec<u8>,
}

#[derive(Debug, Clone, Copy)]
pub enum StepAction {
    /// Gives an unknown client an id and this sticky byte. With `readmit`, an excluded one gets it
    /// too. Without it, an unknown client is excluded if their anonymous id was.
    Arrive { sticky: Sticky, readmit: bool },
    /// Records a participant's conversion, unless they had this event before.
    Convert { event: Option<EventHash> },
    /// Records only the aliases of a pair.
    Link,
    /// Records nothing. An unknown client looks excluded if their anonymous id was.
    Look,
}

/// What became of a batch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Appended {
    /// It was applied, with one outcome for each step.
    Done(Vec<StepOutcome>),
    /// The experiment has another revision or is gone, or the writer has since sent a later batch.
    Stale,
    /// No internal ids are left.
    Full,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct StepOutcome {
    /// The client's sticky byte after the step.
    pub sticky: Sticky,
    pub recorded: bool,
}
