//! Figures as text.

use super::words::{count, lift};
use crate::model::definition::Metric;
use crate::model::time::Day;
use crate::stats::Interval;

/// Stands for a figure that cannot be computed.
pub const MISSING: &str = "–";

/// What a figure measures.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    /// A share of participants.
    Rate,
    /// A difference between two rates.
    Points,
    Amount,
    /// A difference between two amounts.
    Change,
    Lift,
    Chance,
}

impl Unit {
    pub fn of(metric: Metric) -> Self {
        match metric {
            Metric::Rate => Self::Rate,
            _ => Self::Amount,
        }
    }

    /// The unit of a difference between two figures in this one.
    pub fn difference(self) -> Self {
        if self == Self::Rate {
            Self::Points
        } else {
            Self::Change
        }
    }

    pub fn show(self, figure: impl Into<Option<f64>>) -> String {
        let Some(figure) = figure.into() else {
            return MISSING.into();
        };
        let plus = if figure > 0.0 { "+" } else { "" };
        match self {
            Self::Rate => format!("{}%", hundredths(figure)),
            Self::Points => format!("{plus}{}\u{a0}pp", hundredths(figure)),
            Self::Amount => amount(figure),
            Self::Change => format!("{plus}{}", amount(figure)),
            Self::Lift if figure.abs() >= 10.0 => {
                format!("{plus}{}%", amount((figure * 100.0).round()))
            }
            Self::Lift => lift(figure),
            // A posterior is never certain, however it rounds.
            Self::Chance if figure > 0.999 => ">99.9%".into(),
            Self::Chance if figure < 0.001 => "<0.1%".into(),
            Self::Chance => format!("{:.1}%", figure * 100.0),
        }
    }

    /// `+1.2% to +8.4%`, or nothing.
    pub fn span(self, interval: Option<Interval>) -> String {
        interval
            .map(|[low, high]| format!("{} to {}", self.show(low), self.show(high)))
            .unwrap_or_default()
    }

    /// A label on an axis whose labels are `step` apart, with no more digits than tell them apart.
    pub fn tick(self, figure: f64, step: f64) -> String {
        let (factor, suffix) = match self {
            Self::Amount | Self::Change => {
                let prefixes = [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")];
                let fitting = prefixes
                    .into_iter()
                    .find(|&(size, _)| step >= size && figure != 0.0);
                fitting.map_or((1.0, ""), |(size, suffix)| (1.0 / size, suffix))
            }
            _ => (100.0, "%"),
        };
        let decimals = (-(step * factor).log10() - 1e-9).ceil().max(0.0) as usize;
        let plus = if self == Self::Lift && figure > 0.0 {
            "+"
        } else {
            ""
        };
        format!("{plus}{}{suffix}", grouped(figure * factor, decimals))
    }
}

/// `30,311.69`, `12` or `0.00341`: cents where there are any, and three digits of what is smaller.
pub fn amount(figure: f64) -> String {
    match figure.abs() {
        size if size.fract() == 0.0 => grouped(figure, 0),
        size if size >= 1.0 => grouped(figure, 2),
        size => grouped(figure, (2.0 - size.log10().floor()) as usize),
    }
}

/// A share as it is typed in a field of percent: `7`, not `7.000000000000001`.
pub fn percentage(share: f64) -> String {
    ((share * 1e14).round() / 1e12).to_string()
}

pub fn p_value(p_value: Option<f64>) -> String {
    match p_value {
        None => MISSING.into(),
        Some(..0.001) => "<0.001".into(),
        Some(p_value) => format!("{p_value:.3}"),
    }
}

/// `45 s`, `12 min`, `3.5 h` or `2 d`.
pub fn duration(seconds: Option<f64>) -> String {
    let Some(seconds) = seconds else {
        return MISSING.into();
    };
    let units = [(86_400.0, "d"), (3600.0, "h"), (60.0, "min")];
    let (size, unit) = units
        .into_iter()
        .find(|&(size, _)| seconds >= size)
        .unwrap_or((1.0, "s"));
    format!("{} {unit}", (seconds / size * 10.0).round() / 10.0)
}

/// `Mar 20`.
pub fn short_day(day: Day) -> String {
    const MONTHS: [&str; 12] = [
        "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec",
    ];
    let written = day.to_string();
    let [month, date] = [5..7, 8..10].map(|digits| written[digits].parse::<usize>().unwrap_or(1));
    format!("{} {date}", MONTHS[month - 1])
}

/// A share in hundredths, with enough decimals that a rare event does not read as none.
fn hundredths(share: f64) -> String {
    let figure = share * 100.0;
    if figure.abs() < 0.1 && figure != 0.0 {
        amount(figure)
    } else {
        grouped(figure, 2)
    }
}

fn grouped(figure: f64, decimals: usize) -> String {
    if figure != 0.0 && (decimals > 8 || figure.abs() >= 1e18) {
        return format!("{figure:.2e}");
    }
    let digits = format!("{:.*}", decimals.min(8), figure.abs());
    let (whole, fraction) = digits.split_at(digits.find('.').unwrap_or(digits.len()));
    format!(
        "{}{}{fraction}",
        if figure < 0.0 { "-" } else { "" },
        count(whole.parse().unwrap_or(0))
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_keeps_its_cents_and_a_small_one_its_digits() {
        let shown = [30_311.694, -1234.0, 0.0, 0.003_412, 999.999, 1e-12, 3e20].map(amount);
        assert_eq!(
            shown,
            [
                "30,311.69",
                "-1,234",
                "0",
                "0.00341",
                "1,000.00",
                "1.00e-12",
                "3.00e20"
            ]
        );
    }

    #[test]
    fn rounding_makes_nothing_look_certain_or_absent() {
        assert_eq!(Unit::Chance.show(0.999_99), ">99.9%");
        assert_eq!(Unit::Rate.show(0.000_012), "0.00120%");
        assert_eq!(p_value(Some(1e-30)), "<0.001");
        assert_eq!(Unit::Lift.show(None), MISSING);
    }

    #[test]
    fn axis_labels_have_the_digits_that_their_step_needs() {
        assert_eq!(Unit::Rate.tick(0.045, 0.005), "4.5%");
        assert_eq!(Unit::Lift.tick(0.1, 0.1), "+10%");
        assert_eq!(Unit::Amount.tick(40_000.0, 20_000.0), "40k");
        assert_eq!(Unit::Amount.tick(1e9 + 0.5, 0.5), "1,000,000,000.5");
    }
}
