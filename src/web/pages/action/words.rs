//! What each action is called, and what it does to the data and to live traffic.

use super::Command;
use crate::model::definition::Status;
use crate::model::experiment::{Experiment, Origin};

impl Command {
    pub fn label(self) -> &'static str {
        match self {
            Self::Launch => "Launch",
            Self::Stop => "Stop an alternative",
            Self::Pause => "Pause",
            Self::Resume => "Resume",
            Self::Ramp => "Change traffic",
            Self::Winner => "Pick a winner",
            Self::Reopen => "Clear the winner",
            Self::Primary => "Make it primary",
            Self::Confirm => "Confirm",
            Self::Remove => "Remove names",
            Self::Archive => "Archive",
            Self::Reset => "Reset",
            Self::Delete => "Delete",
        }
    }

    pub(super) fn question(self) -> &'static str {
        match self {
            Self::Launch => "Launch this experiment?",
            Self::Stop => "Which alternative should stop?",
            Self::Pause => "Pause this experiment?",
            Self::Resume => "Resume this experiment?",
            Self::Ramp => "How much traffic should take part?",
            Self::Winner => "Which alternative wins?",
            Self::Reopen => "Clear the winner?",
            Self::Primary => "Which KPI should decide?",
            Self::Confirm => "Are these counts real?",
            Self::Remove => "Which KPIs and attributes should be removed?",
            Self::Archive => "Archive this experiment?",
            Self::Reset => "Reset this experiment?",
            Self::Delete => "Delete this experiment?",
        }
    }

    /// What becomes of the data and the results.
    pub(super) fn consequence(self) -> &'static str {
        match self {
            Self::Launch => {
                "Counting begins. From the first client on, its alternatives, weights and plan are fixed."
            }
            Self::Stop => {
                "Its results end now, and are compared with control's over the same time. The others go on."
            }
            Self::Pause => "Nobody new takes part. Participants' conversions still count.",
            Self::Resume => "New clients take part again.",
            Self::Ramp => {
                "Participants keep their alternatives whatever you choose. Clients who are left out get control, and \
                 are not counted."
            }
            Self::Winner => "The analysis ends, and History keeps the report as it stands.",
            Self::Reopen => {
                "The analysis goes on. What participants did while everyone saw the winner will count too, so the \
                 results will carry a warning. A reset gives a clean start."
            }
            Self::Primary => {
                "Choose the one that the change was meant to improve, and not the one that looks best now."
            }
            Self::Confirm => {
                "Lost events look just like a huge effect. Confirm only once you have seen that every alternative sends \
                 its events. Splitmap then trusts the counts, and stops checking them."
            }
            Self::Remove => {
                "Their conversions, values and settings are deleted, from every delivery too, and their places are \
                 freed. Code that still sends one adds it anew."
            }
            Self::Archive => {
                "Its reports stay. Its client ids are released, so it can never resume or take deliveries."
            }
            Self::Reset => {
                "All its participants, conversions and deliveries are deleted, and any winner, stop or pause is cleared. \
                 Its other settings stay, and History keeps the last report."
            }
            Self::Delete => "Its settings, results and history are deleted.",
        }
    }

    /// What live traffic gets now and afterwards, if this changes or ends that.
    pub(super) fn traffic(self, experiment: &Experiment) -> Option<[String; 2]> {
        if experiment.origin != Origin::Live {
            return None;
        }
        let definition = &experiment.definition;
        let control = &definition.alternatives[0].name;
        let everyone = match &definition.holdout {
            Some(holdout) => format!("Every client whom “{holdout}” does not hold out"),
            None => "Every client".into(),
        };
        let served = |status: Status, winner: Option<&str>| match (winner, status) {
            (Some(winner), _) => format!("{everyone} gets the winner, “{winner}”."),
            (None, Status::Running) => "Clients are split between the alternatives.".into(),
            (None, _) => format!("Every client gets control, “{control}”."),
        };
        let winner = definition.winner.as_deref();
        let afterwards = match self {
            Self::Pause => served(Status::Paused, winner),
            Self::Stop => "Its participants get control, and new clients are split between the others.".into(),
            Self::Launch | Self::Resume => served(Status::Running, winner),
            Self::Winner => format!("{everyone} gets the alternative that you pick."),
            Self::Reopen => served(definition.status, None),
            Self::Archive => served(Status::Archived, winner) + " Conversions are refused.",
            Self::Reset => served(Status::Running, None) + " That starts at once.",
            Self::Delete => "A request that lists the alternatives starts it anew, and clients are split between \
                 them. Any other request gets an error. To keep one alternative, pick a winner and archive instead."
                .into(),
            Self::Ramp | Self::Primary | Self::Confirm | Self::Remove => return None,
        };
        Some([served(definition.status, winner), afterwards])
    }

    /// What it does to the experiments that name this one as their holdout.
    pub(super) fn for_members(self) -> Option<&'static str> {
        Some(match self {
            Self::Winner | Self::Archive => {
                "This ends it, so the clients whom it held out get those experiments and their winners too."
            }
            Self::Pause => "It keeps the clients whom it has, and holds nobody new out.",
            Self::Reset | Self::Delete => "Take it out of their settings first.",
            _ => return None,
        })
    }

    /// What the next page says.
    pub(super) fn success(self) -> &'static str {
        match self {
            Self::Launch => "The experiment was launched.",
            Self::Stop => "The alternative was stopped.",
            Self::Pause => "The experiment was paused.",
            Self::Resume => "The experiment was resumed.",
            Self::Ramp => "The traffic was changed.",
            Self::Winner => "The winner was picked.",
            Self::Reopen => "The winner was cleared.",
            Self::Primary => "The primary KPI was chosen.",
            Self::Confirm => "The tracking was confirmed.",
            Self::Remove => "The names were removed, with their data.",
            Self::Archive => "The experiment was archived.",
            Self::Reset => "The experiment was reset.",
            Self::Delete => "The experiment was deleted.",
        }
    }
}
