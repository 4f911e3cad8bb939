//! Every warning, with the figures that its message needs.

use serde::Serialize;
use utoipa::ToSchema;

use crate::model::definition::Role;
use crate::model::name::{AlternativeName, AttributeName, ExperimentName, KpiName};
use crate::model::time::Day;
use crate::stats::Interval;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WarningCode {
    SampleRatioMismatch,
    Conflicts,
    NoConversions,
    LopsidedConversions,
    ConversionsBeforeExposure,
    TrackingStopped,
    NoValues,
    FewValues,
    NoPrimaryKpi,
    FixedWithoutPlan,
    NegativeValues,
    Outlier,
    MissingCovariate,
    UnbalancedCovariate,
    WinnerCleared,
    SettingsChanged,
    UnknownAttribute,
    EveryoneExcluded,
    Interaction,
    UnevenLinking,
}

/// So many in one alternative, out of its participants or its converters.
#[derive(Debug, Clone, PartialEq)]
pub struct Count {
    pub alternative: AlternativeName,
    pub count: u64,
    pub out_of: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Concern {
    /// `alternative` has `share` of the participants: of all of them, or else of those shown.
    UnevenSplit {
        alternative: AlternativeName,
        share: f64,
        expected_share: f64,
        is_of_everyone: bool,
        weights_are_known: bool,
    },
    Conflicts {
        clients: u64,
    },
    NoPrimaryKpi {
        kpis: Vec<KpiName>,
    },
    FixedWithoutPlan,
    WinnerCleared,
    /// After the winner was chosen, or else after the plan's last participant came.
    SettingsChanged {
        after_winner: bool,
    },
    /// `exclude` tests it, and no participant has it.
    UnknownAttribute {
        attribute: AttributeName,
    },
    EveryoneExcluded {
        participants: u64,
    },

    NobodyConverted {
        kpi: KpiName,
        participants: u64,
    },
    /// The same, where it is all that stands in the way of a recommendation.
    Unmeasured {
        kpi: KpiName,
        role: Role,
    },
    SilentAlternative {
        kpi: KpiName,
        alternative: AlternativeName,
        participants: u64,
    },
    /// Converters out of participants.
    LopsidedConversions {
        kpi: KpiName,
        own: Count,
        other: Count,
    },
    /// Participants with a conversion from before their exposure.
    ConversionsBeforeExposure {
        kpi: KpiName,
        own: Count,
        other: Count,
    },
    /// `others` converted in the other alternatives after `last_day`.
    ConversionsStopped {
        kpi: KpiName,
        alternative: AlternativeName,
        last_day: Day,
        others: u64,
    },
    /// Of those first exposed from `from` to `to`, `others` converted, all in the other alternatives.
    ConversionsMissing {
        kpi: KpiName,
        alternative: AlternativeName,
        from: Day,
        to: Day,
        others: u64,
    },
    /// `others` came to the other alternatives after `last_day`.
    ParticipantsStopped {
        alternative: AlternativeName,
        last_day: Day,
        others: u64,
    },

    /// Participants who were linked to another id after their exposure.
    UnevenLinking {
        kpi: KpiName,
        own: Count,
        other: Count,
        /// The lift that comes of their having more devices in the experiment, if each does as much.
        shift: Option<f64>,
        /// The lifts that could come of seeing more of one alternative's events than of the other's.
        false_lifts: Option<Interval>,
    },
    /// Participants who count with an earlier visit under another id, out of all before merging. If they
    /// had no events, their going gives every figure per participant a lift of `shift`.
    UnevenMerging {
        own: Count,
        other: Count,
        shift: f64,
    },

    NoValues {
        kpi: KpiName,
    },
    NoValuesInAlternative {
        kpi: KpiName,
        alternative: AlternativeName,
        other: AlternativeName,
    },
    /// Converters with a value other than 0, out of converters.
    LopsidedValues {
        kpi: KpiName,
        own: Count,
        other: Count,
    },
    FewValues {
        kpi: KpiName,
        with_value: u64,
        converters: u64,
    },
    NegativeValues {
        kpi: KpiName,
    },
    /// The largest of the `outliers` has `share` of `alternative`'s total. The lifts are `treatment`'s.
    Outliers {
        kpi: KpiName,
        alternative: AlternativeName,
        outliers: usize,
        share: f64,
        treatment: AlternativeName,
        lift_with: Option<f64>,
        lift_without: Option<f64>,
    },

    /// It is about the event that the KPI is divided by, or takes off its total.
    OtherEvent {
        kpi: KpiName,
        concern: Box<Concern>,
    },

    /// `lifts` are `alternative`'s least and greatest, each among the people in one of `other`'s alternatives.
    Interaction {
        kpi: KpiName,
        alternative: AlternativeName,
        other: ExperimentName,
        lifts: [(AlternativeName, Option<f64>); 2],
    },

    /// Its participants are the values of the attribute `unit`.
    InUnits {
        unit: AttributeName,
        concern: Box<Concern>,
    },

    UnbalancedHistory {
        kpi: KpiName,
        alternative: AlternativeName,
        control: AlternativeName,
    },
    MissingCovariate {
        kpi: KpiName,
        alternative: AlternativeName,
    },
    UnbalancedCovariate {
        kpi: KpiName,
        alternative: AlternativeName,
        mean: f64,
        control: AlternativeName,
        control_mean: f64,
    },
}

impl Concern {
    pub fn code(&self) -> WarningCode {
        self.subject().0
    }

    pub fn kpi(&self) -> Option<&KpiName> {
        self.subject().1
    }

    /// Its code, the KPI that it is about, and the alternative to look into.
    pub(super) fn subject(&self) -> (WarningCode, Option<&KpiName>, Option<&AlternativeName>) {
        use WarningCode as Code;
        match self {
            Self::UnevenSplit { alternative, .. } => {
                (Code::SampleRatioMismatch, None, Some(alternative))
            }
            Self::Conflicts { .. } => (Code::Conflicts, None, None),
            Self::NoPrimaryKpi { .. } => (Code::NoPrimaryKpi, None, None),
            Self::FixedWithoutPlan => (Code::FixedWithoutPlan, None, None),
            Self::WinnerCleared => (Code::WinnerCleared, None, None),
            Self::SettingsChanged { .. } => (Code::SettingsChanged, None, None),
            Self::UnknownAttribute { .. } => (Code::UnknownAttribute, None, None),
            Self::EveryoneExcluded { .. } => (Code::EveryoneExcluded, None, None),
            Self::NobodyConverted { kpi, .. } | Self::Unmeasured { kpi, .. } => {
                (Code::NoConversions, Some(kpi), None)
            }
            Self::SilentAlternative {
                kpi, alternative, ..
            } => (Code::NoConversions, Some(kpi), Some(alternative)),
            Self::LopsidedConversions { kpi, own, .. } => {
                (Code::LopsidedConversions, Some(kpi), Some(&own.alternative))
            }
            Self::ConversionsBeforeExposure { kpi, own, .. } => (
                Code::ConversionsBeforeExposure,
                Some(kpi),
                Some(&own.alternative),
            ),
            Self::ConversionsMissing {
                kpi, alternative, ..
            }
            | Self::ConversionsStopped {
                kpi, alternative, ..
            } => (Code::TrackingStopped, Some(kpi), Some(alternative)),
            Self::ParticipantsStopped { alternative, .. } => {
                (Code::TrackingStopped, None, Some(alternative))
            }
            Self::UnevenLinking { kpi, own, .. } => {
                (Code::UnevenLinking, Some(kpi), Some(&own.alternative))
            }
            Self::UnevenMerging { own, .. } => (Code::UnevenLinking, None, Some(&own.alternative)),
            Self::NoValues { kpi } => (Code::NoValues, Some(kpi), None),
            Self::NoValuesInAlternative {
                kpi, alternative, ..
            } => (Code::NoValues, Some(kpi), Some(alternative)),
            Self::LopsidedValues { kpi, own, .. } => {
                (Code::NoValues, Some(kpi), Some(&own.alternative))
            }
            Self::FewValues { kpi, .. } => (Code::FewValues, Some(kpi), None),
            Self::NegativeValues { kpi } => (Code::NegativeValues, Some(kpi), None),
            Self::Outliers {
                kpi, alternative, ..
            } => (Code::Outlier, Some(kpi), Some(alternative)),
            Self::Interaction {
                kpi, alternative, ..
            } => (Code::Interaction, Some(kpi), Some(alternative)),
            Self::InUnits { concern, .. } => concern.subject(),
            Self::OtherEvent { kpi, concern } => {
                let (code, _, alternative) = concern.subject();
                (code, Some(kpi), alternative)
            }
            Self::MissingCovariate { kpi, alternative } => {
                (Code::MissingCovariate, Some(kpi), Some(alternative))
            }
            Self::UnbalancedHistory {
                kpi, alternative, ..
            }
            | Self::UnbalancedCovariate {
                kpi, alternative, ..
            } => (Code::UnbalancedCovariate, Some(kpi), Some(alternative)),
        }
    }
}
