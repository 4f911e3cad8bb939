//! The words within a table of results: why a verdict is what it is, what was left out, and groups' titles.

use std::fmt::{self, Display, Formatter};

use crate::analysis::segments::GroupTitle;
use crate::analysis::{Explanation, LeftOutConversions, Report};
use crate::stats::comparison::{Reason, Verdict};
use crate::stats::gate::{LEAST_CONVERTERS, LEAST_IN_TAIL, LEAST_PARTICIPANTS};
use crate::view::words::{count, counted};

const NEEDS: &str = "Unless the difference is stark, a verdict needs";

impl Display for Explanation {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.reason {
            Reason::Significant if self.verdict == Verdict::Better => {
                f.write_str("Better than control, beyond chance.")
            }
            Reason::Significant => f.write_str("Worse than control, beyond chance."),
            Reason::NotSignificant => f.write_str("The difference from control could be chance."),
            Reason::NoParticipants => f.write_str("This alternative or control has no participants."),
            Reason::TooFewParticipants => {
                write!(f, "{NEEDS} {LEAST_PARTICIPANTS} participants in each alternative.")
            }
            Reason::TooFewConverters => {
                write!(f, "{NEEDS} about {LEAST_CONVERTERS} converters in each alternative.")
            }
            Reason::TooFewNonConverters => {
                write!(
                    f,
                    "{NEEDS} about {LEAST_CONVERTERS} participants in each alternative who did not convert."
                )
            }
            Reason::TooFewInTail => write!(
                f,
                "A verdict needs events on each side of the quantile from at least {LEAST_IN_TAIL} participants in each alternative."
            ),
            Reason::NoVariance => {
                f.write_str("The outcome does not vary between participants, so it cannot be tested.")
            }
            Reason::SampleRatioMismatch => f.write_str(
                "Participants are not split as the weights say, so the alternatives may not be comparable.",
            ),
            Reason::BeforePlannedSize => {
                let size = counted(self.planned_size.unwrap_or(0), "participant");
                write!(f, "A fixed-horizon test waits for its planned {size}.")
            }
        }
    }
}

/// `3 before exposure, 1 outside the window`, or `None` if every conversion counts.
pub fn left_out(conversions: &LeftOutConversions) -> Option<String> {
    let reasons = [
        (conversions.not_a_participant, "not a participant"),
        (conversions.in_two_alternatives, "in two alternatives"),
        (conversions.repeated_event_id, "repeated event id"),
        (conversions.after_end, "after the end"),
        (conversions.untrusted, "from public callers"),
        (conversions.over_max_value, "over the largest value"),
        (conversions.before_exposure, "before exposure"),
        (conversions.outside_window, "outside the window"),
    ];
    let applicable = reasons.into_iter().filter(|&(number, _)| number > 0);
    let words: Vec<_> = applicable
        .map(|(number, reason)| format!("{} {reason}", count(number)))
        .collect();
    (!words.is_empty()).then(|| words.join(", "))
}

/// `None` unless someone was in several alternatives under different ids.
pub fn saw_several(report: &Report) -> Option<String> {
    (report.saw_several > 0).then(|| {
        let participants = counted(report.saw_several, "participant");
        format!("{participants} saw several alternatives under different ids. Each counts once, in the first.")
    })
}

impl Display for GroupTitle {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Named(name) => name,
            Self::OtherValues => "Other values",
            Self::NoValue => "Unknown",
            Self::Undated => "Undated",
        })
    }
}
