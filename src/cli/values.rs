//! How flags spell the model's own types, which know nothing of a command line.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::model::time::DateOrder;

impl ValueEnum for DateOrder {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::MonthFirst, Self::DayFirst]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(match self {
            Self::MonthFirst => "month-first",
            Self::DayFirst => "day-first",
        }))
    }
}
