//! What may make results mislead.
//!
//! A lost event looks just like a real effect, and a far larger one than treatments have. So on a KPI that
//! decides, a sign of broken tracking blocks the recommendation until the team confirms that it is real.

mod concern;
mod conversions;
pub mod interactions;
mod linking;
mod setup;
mod signs;
mod stopped;
mod values;

use serde::Serialize;
use utoipa::ToSchema;

pub use self::concern::{Concern, Count, WarningCode};
pub use self::signs::{RangeSigns, SignCounter, Signs};
pub use self::values::of_values;
use super::judge::Judge;
use super::roster::Kpi;
use super::{Study, as_text};
use crate::model::definition::Definition;
use crate::model::name::{AlternativeName, AttributeName, KpiName};
use crate::stats::rate::Tally;

/// Something that may make the results mislead.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Warning {
    pub code: WarningCode,
    #[serde(rename = "message", serialize_with = "as_text")]
    #[schema(value_type = String)]
    pub concern: Concern,
    /// The KPI that it is about, if only one.
    pub kpi: Option<KpiName>,
    /// The alternative to look into.
    pub alternative: Option<AlternativeName>,
    /// Nothing is shipped while it stands.
    pub blocking: bool,
}

impl Warning {
    fn new(concern: Concern, blocking: bool) -> Self {
        let (code, kpi, alternative) = concern.subject();
        Self {
            code,
            kpi: kpi.cloned(),
            alternative: alternative.cloned(),
            concern,
            blocking,
        }
    }

    /// A warning about an event, as one about the KPI that reads it.
    fn for_reader(self, kpi: &KpiName) -> Self {
        let concern = Concern::OtherEvent {
            kpi: kpi.clone(),
            concern: Box::new(self.concern),
        };
        Self::new(concern, self.blocking)
    }

    /// The same, saying that what it counts are units, if the experiment has them and it counts any.
    pub(super) fn in_units(self, unit: Option<&AttributeName>) -> Self {
        use WarningCode as Code;
        let counts_units = matches!(
            self.code,
            Code::SampleRatioMismatch
                | Code::NoConversions
                | Code::LopsidedConversions
                | Code::ConversionsBeforeExposure
                | Code::TrackingStopped
                | Code::NoValues
                | Code::FewValues
                | Code::Outlier
        );
        let Some(unit) = unit.filter(|_| counts_units) else {
            return self;
        };
        let concern = Concern::InUnits {
            unit: unit.clone(),
            concern: Box::new(self.concern),
        };
        Self::new(concern, self.blocking)
    }

    pub fn message(&self) -> String {
        self.concern.to_string()
    }
}

/// The alternatives of a whole experiment. Each is known by its place, with control at 0.
struct Alternatives<'a> {
    definition: &'a Definition,
    sizes: &'a [u64],
    /// Those that get participants.
    in_use: &'a [usize],
}

impl Alternatives<'_> {
    fn name(&self, arm: usize) -> AlternativeName {
        self.definition.alternatives[arm].name.clone()
    }

    fn in_use(&self) -> impl Iterator<Item = usize> {
        self.in_use.iter().copied()
    }

    /// So many out of the alternative's participants.
    fn tally(&self, arm: usize, converters: u64) -> Tally {
        Tally {
            participants: self.sizes[arm],
            converters,
        }
    }

    /// The same out of the participants of all the others in use, with `count` giving each one's.
    fn others_tally(&self, arm: usize, count: impl Fn(usize) -> u64) -> Tally {
        let others = || self.in_use().filter(move |&other| other != arm);
        Tally {
            participants: others().map(|other| self.sizes[other]).sum(),
            converters: others().map(count).sum(),
        }
    }

    fn count(&self, arm: usize, count: u64) -> Count {
        Count {
            alternative: self.name(arm),
            count,
            out_of: self.sizes[arm],
        }
    }
}

/// What is wrong with the whole experiment, from the signs of each part of each of [`Study::kpis`].
pub(super) fn of_experiment<'a>(
    study: &Study,
    signs: impl Iterator<Item = &'a [Signs]>,
) -> Vec<Warning> {
    let judge = study.judge(&study.whole);
    let in_use: Vec<usize> = judge.arms_in_use().collect();
    let alternatives = Alternatives {
        definition: &study.experiment.definition,
        sizes: &study.whole.sizes,
        in_use: &in_use,
    };
    let mut warnings = setup::of_experiment(study, &judge);
    let daily = study.whole.randomised_daily();
    warnings.extend(stopped::participants(&alternatives, &daily, &study.roster));
    for (kpi, signs) in study.kpis().zip(signs) {
        let counted = Alternatives {
            sizes: &signs[0].sizes,
            ..alternatives
        };
        warnings.extend(of_event(&counted, kpi, &signs[0]));
        for ((_, event), signs) in kpi.parts().zip(signs).skip(1) {
            let own = of_event(&counted, event, signs).into_iter();
            warnings.extend(own.map(|warning| warning.for_reader(&kpi.name)));
        }
        warnings.extend(setup::covariate(&alternatives, kpi));
    }
    warnings.extend(linking::uneven(study, &alternatives));
    let unit = study.experiment.definition.unit.as_ref();
    warnings
        .into_iter()
        .map(|warning| warning.in_units(unit))
        .collect()
}

/// The whole experiment's warnings, and an uneven split that only this part of it shows.
pub(super) fn of_part(study: &Study, judge: &Judge) -> Vec<Warning> {
    let mut warnings = study.alarms().to_vec();
    if warnings
        .iter()
        .all(|warning| warning.code != WarningCode::SampleRatioMismatch)
    {
        let definition = &study.experiment.definition;
        let uneven = setup::uneven_split(definition, judge, false);
        warnings.extend(uneven.map(|warning| warning.in_units(definition.unit.as_ref())));
    }
    warnings
}

/// Signs of broken tracking in one event that a KPI reads.
fn of_event(alternatives: &Alternatives, kpi: &Kpi, signs: &Signs) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let mut faults = vec![values::none_at_all(kpi, signs)];
    if !kpi.tracking_checked {
        warnings.extend(conversions::none_at_all(alternatives, kpi, signs));
        // Each of these would explain the ones after it.
        faults.push(
            conversions::before_exposure(alternatives, kpi, signs)
                .or_else(|| conversions::silent(alternatives, kpi, signs))
                .or_else(|| conversions::lopsided(alternatives, kpi, signs))
                .or_else(|| stopped::conversions(alternatives, kpi, signs))
                .or_else(|| stopped::gap(alternatives, kpi, signs)),
        );
        faults
            .push(values::one_sided(alternatives, kpi, signs).or_else(|| values::few(kpi, signs)));
    }
    warnings.extend(
        faults
            .into_iter()
            .flatten()
            .map(|fault| Warning::new(fault, kpi.decides())),
    );
    warnings
}
