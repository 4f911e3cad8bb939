//! Each warning's message: what was seen, and what to do about it.

use std::fmt::{self, Display, Formatter};

use crate::analysis::warnings::{Concern, Count};
use crate::model::definition::Role;
use crate::view::number::amount;
use crate::view::words::{count, counted, lift, listed, percent};

impl Display for Concern {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::UnevenSplit { alternative, share, expected_share, is_of_everyone, weights_are_known } => {
                let whom = if *is_of_everyone { "the participants" } else { "these participants" };
                let advice = if *weights_are_known {
                    "Look for a redirect, a crash or a filter that loses some of them before they are counted."
                } else {
                    "If the split was meant to be uneven, give the weights; if not, do not trust these results."
                };
                write!(
                    f,
                    "“{alternative}” has {} of {whom} instead of {}, which is too far off to be chance. {advice}",
                    percent(*share),
                    percent(*expected_share)
                )
            }
            Self::Conflicts { clients } => {
                write!(f, "The results leave out {} seen in two alternatives.", counted(*clients, "client"))
            }
            Self::NoPrimaryKpi { kpis } => write!(
                f,
                "No KPI is primary, so nothing can decide the experiment. \
                 Choose the one that it should improve: {}.",
                listed(kpis, "or")
            ),
            Self::UnevenLinking { kpi, own, other, shift, .. } => write!(
                f,
                "Of those in “{}”, {} logged in after they saw it, against {} in “{}”. Some events of “{kpi}” \
                 seem to be known only through those logins, so the difference may lie in what is seen and not in \
                 what people do. {}",
                own.alternative,
                percent(own.count as f64 / own.out_of as f64),
                percent(other.count as f64 / other.out_of as f64),
                other.alternative,
                linking_advice(*shift)
            ),
            Self::UnevenMerging { own, other, shift } => write!(
                f,
                "Of those who entered “{}”, {} turned out at a login to have taken part before, against {} in “{}”. \
                 They count with their first visit, and that alone can move a KPI by {}. \
                 Have them log in before they reach the experiment, and send both ids to it.",
                own.alternative,
                percent(own.count as f64 / own.out_of as f64),
                percent(other.count as f64 / other.out_of as f64),
                other.alternative,
                lift(*shift)
            ),
            Self::FixedWithoutPlan => f.write_str(
                "Fixed-horizon verdicts hold for one look only. \
                 Set a planned size, or use sequential stopping.",
            ),
            Self::WinnerCleared => f.write_str(
                "A winner was chosen and later cleared. Everyone saw it meanwhile, and what they did then \
                 counts for their own alternative, which blurs the comparison. \
                 For a clean result, reset the experiment.",
            ),
            Self::SettingsChanged { after_winner } => write!(
                f,
                "The settings that decide were changed after {}, and these results follow the new ones. \
                 Choosing settings with the results in view makes a false verdict likelier. \
                 The history shows what changed.",
                if *after_winner { "the winner was chosen" } else { "all planned participants were in" }
            ),
            Self::UnknownAttribute { attribute } => write!(
                f,
                "Participants are excluded by the attribute “{attribute}”, which none of them has. \
                 Check its spelling, and that it is sent."
            ),
            Self::EveryoneExcluded { participants } => write!(
                f,
                "Nobody is left after excluding {}. Check the condition that excludes them.",
                counted(*participants, "participant")
            ),

            Self::NobodyConverted { kpi, participants } => write!(
                f,
                "None of the {} participants has converted on “{kpi}”. Check that it is tracked.",
                count(*participants)
            ),
            Self::Unmeasured { kpi, role } => write!(
                f,
                "The {} “{kpi}” has no conversion in any alternative, so it cannot show harm or gain. \
                 Check that it is tracked.",
                if *role == Role::Guardrail { "guardrail" } else { "primary KPI" }
            ),
            Self::SilentAlternative { kpi, alternative, participants } => write!(
                f,
                "None of the {} participants in “{alternative}” has converted on “{kpi}”. \
                 Check that it is tracked.",
                count(*participants)
            ),
            Self::LopsidedConversions { kpi, own, other } => {
                write!(
                    f,
                    "Only {own} converted on “{kpi}”, against {other}. Check that it is tracked in both."
                )
            }
            Self::ConversionsBeforeExposure { kpi, own, other } => write!(
                f,
                "{own} have a conversion on “{kpi}” that is dated before their exposure and does not count, \
                 against {other}. Check the times that are sent with both."
            ),
            Self::ConversionsStopped { kpi, alternative, last_day, others } => write!(
                f,
                "Nobody in “{alternative}” has converted on “{kpi}” since {last_day}, \
                 while {} did in the other alternatives. Check that it is still tracked.",
                counted(*others, "participant")
            ),
            Self::ConversionsMissing { kpi, alternative, from, to, others } => write!(
                f,
                "Nobody who came to “{alternative}” from {from} to {to} has converted on “{kpi}”, \
                 while {} did in the other alternatives. Check that it was tracked on those days.",
                counted(*others, "participant")
            ),
            Self::ParticipantsStopped { alternative, last_day, others } => write!(
                f,
                "“{alternative}” has had no new participant since {last_day}, \
                 while the other alternatives had {}. Check that it is still shown and tracked.",
                count(*others)
            ),

            Self::NoValues { kpi } => write!(
                f,
                "“{kpi}” is judged on value, but none of its conversions has one. \
                 Send values, or judge it on its rate."
            ),
            Self::NoValuesInAlternative { kpi, alternative, other } => write!(
                f,
                "No conversion on “{kpi}” has a value in “{alternative}”, though some have in “{other}”. \
                 Send values from both, or judge it on its rate."
            ),
            Self::LopsidedValues { kpi, own, other } => write!(
                f,
                "Of those who converted on “{kpi}”, {own} have a value other than 0, against {other}. \
                 Send values from both, or judge it on its rate."
            ),
            Self::FewValues { kpi, with_value, converters } => write!(
                f,
                "“{kpi}” is judged on value, but only {} of its {} have one, and the others count as 0. \
                 Choose whether its rate or its value decides.",
                count(*with_value),
                counted(*converters, "converter")
            ),
            Self::NegativeValues { kpi } => write!(
                f,
                "“{kpi}” has negative values and lower is better, so more of them counts as a gain. \
                 If they are losses, make higher better, or judge it on its rate."
            ),
            Self::Outliers { kpi, alternative, outliers, share, treatment, lift_with, lift_without } => {
                let share = percent(*share);
                let advice = if *outliers == 1 {
                    write!(f, "One participant has {share} of “{kpi}” in “{alternative}”.")?;
                    "If that value is a mistake, set a largest value or exclude the client."
                } else {
                    write!(
                        f,
                        "{outliers} participants have far more of “{kpi}” than the others, \
                         and one has {share} of it in “{alternative}”."
                    )?;
                    "If those values are mistakes, set a largest value or exclude the clients."
                };
                if let (Some(without), Some(with)) = (lift_without.map(lift), lift_with.map(lift)) {
                    write!(f, " Without them, the lift of “{treatment}” is {without} instead of {with}.")?;
                }
                write!(f, " {advice}")
            }

            Self::Interaction { kpi, alternative, other, lifts } => {
                write!(f, "The effect of “{alternative}” on “{kpi}” depends on the experiment “{other}”")?;
                if let [(one, Some(least)), (another, Some(greatest))] = lifts {
                    write!(f, ": it is {} with “{one}” and {} with “{another}”", lift(*least), lift(*greatest))?;
                }
                f.write_str(". These results average over both, so decide the two experiments together.")
            }
            Self::InUnits { unit, concern } => write!(f, "{concern} Each “{unit}” counts as one participant here."),
            Self::OtherEvent { kpi, concern } => write!(f, "“{kpi}” depends on another event. {concern}"),

            Self::UnbalancedHistory { kpi, alternative, control } => write!(
                f,
                "Before their exposure, the participants in “{alternative}” and “{control}” already differed on \
                 “{kpi}” far beyond chance. Check that clients are assigned at random, and that both record \
                 the exposure at the same point, before anything differs."
            ),
            Self::MissingCovariate { kpi, alternative } => write!(
                f,
                "Nobody in “{alternative}” came with a covariate for “{kpi}”, though others did, \
                 so the results are not adjusted by it. Send it from every alternative."
            ),
            Self::UnbalancedCovariate { kpi, alternative, mean, control, control_mean } => write!(
                f,
                "The covariate for “{kpi}” differs beyond chance between “{alternative}” and “{control}” \
                 ({} against {} on average), so the results are not adjusted by it. Check that clients \
                 are assigned at random, and that it is measured before the exposure and sent from both.",
                amount(*mean),
                amount(*control_mean)
            ),
        }
    }
}

/// `12 of 1,000 in “green”`.
impl Display for Count {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(
            f,
            "{} of {} in “{}”",
            count(self.count),
            count(self.out_of),
            self.alternative
        )
    }
}

fn linking_advice(shift: Option<f64>) -> String {
    let by_device = "Track the event with the device's id too";
    match shift {
        Some(shift) => format!(
            "A login also adds what a person did on their other devices, and that alone can move it by {}. \
             {by_device}, and have people log in before they reach the experiment.",
            lift(shift)
        ),
        None => format!("{by_device}."),
    }
}
