//! From what the store knows of a client to their answer. No I/O.

use super::{Answer, Refusal, Request};
use crate::facts::journal::{Sticky, conversion_record, revisit_record};
use crate::model::definition::Definition;
use crate::model::fact::{Arm, Conversion};
use crate::model::room::NoRoom;
use crate::model::time::Moment;
use crate::store::{Step, StepAction, StepOutcome};

/// How to answer, once the store has said what it knows of the client.
#[derive(Debug, Clone, Copy)]
pub enum Reply {
    /// With the client's own alternative; with this one if they have none, and control if excluded.
    Stored(Arm),
    Forced(Arm),
    /// With this winner for a participant, and with control for anyone else.
    WinnerForParticipants(Arm),
    Conversion,
    /// A conversion whose event id was taken, and which a further step has stored as a repeat.
    Repeat,
    /// The conversion's KPI is being removed, so it goes the way of those that came before it.
    Removed,
    /// The conversion's KPI does not fit, which matters only if the client is a participant.
    NoRoom(NoRoom),
}

/// What a request stores by a further step, if its first finds that it came before.
#[derive(Debug, Clone, Copy)]
pub enum Again {
    /// A trusted one is stored once, since a public caller may have taken its event id.
    Conversion(Conversion),
    /// A dated participation, which may be earlier than the one that came first.
    Revisit(Moment),
}

impl Reply {
    pub fn answer(self, definition: &Definition, outcome: StepOutcome) -> Result<Answer, Refusal> {
        let StepOutcome { sticky, recorded } = outcome;
        let own = sticky
            .arm()
            .filter(|arm| arm.index() < definition.alternatives.len());
        let served = match self {
            Self::Stored(_) if sticky == Sticky::Excluded && !definition.readmit => Arm::CONTROL,
            Self::Stored(otherwise) => match own {
                Some(own) if definition.is_stopped(own) => Arm::CONTROL,
                own => own.unwrap_or(otherwise),
            },
            Self::WinnerForParticipants(winner) => {
                let served = own.map_or(Arm::CONTROL, |_| winner);
                return Ok(Answer::uncounted(definition.alternative(served)));
            }
            Self::Forced(arm) => arm,
            Self::Conversion | Self::Repeat | Self::Removed => {
                own.ok_or(Refusal::NotParticipating)?
            }
            Self::NoRoom(_) if own.is_none() => return Err(Refusal::NotParticipating),
            Self::NoRoom(reason) => return Err(reason.for_kpi().into()),
        };
        Ok(Answer {
            alternative: definition.alternative(served).clone(),
            participating: own == Some(served),
            repeated: match self {
                Self::Conversion => !recorded,
                other => matches!(other, Self::Repeat),
            },
        })
    }

    /// The outcome's label among the metrics of dropped events, if it is one.
    pub fn dropped(self, outcome: StepOutcome) -> Option<&'static str> {
        match (self, outcome.sticky) {
            (Self::Removed, Sticky::In(_)) => Some("removed_kpi"),
            (Self::Conversion, Sticky::In(_)) if !outcome.recorded => Some("repeated_event_id"),
            (Self::Stored(_), Sticky::Excluded) => Some("traffic_fraction"),
            _ => None,
        }
    }
}

impl Again {
    /// The further step, and the reply that takes the place of `first`.
    pub fn step(self, request: &Request, first: Reply) -> (Step, Reply) {
        match self {
            Self::Conversion(conversion) => {
                let repeat = Conversion {
                    repeat: true,
                    ..conversion
                };
                let action = StepAction::Convert {
                    event: repeat.stored_hash(),
                };
                let step = request.step(action, conversion_record(&repeat));
                (step, Reply::Repeat)
            }
            // To a store it is one more record of a participant, as a conversion is.
            Self::Revisit(moment) => {
                let action = StepAction::Convert { event: None };
                (request.step(action, revisit_record(moment)), first)
            }
        }
    }
}
