//! From figures to places on an axis.

/// About how many steps an axis has; rounding their size makes fewer.
const STEPS: f64 = 5.0;

/// An axis from one round number to another.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Scale {
    /// The ends, in steps from zero.
    first: f64,
    last: f64,
    pub step: f64,
}

impl Scale {
    /// The tightest axis that holds every figure.
    pub fn holding(figures: impl IntoIterator<Item = f64>) -> Self {
        let widen = |(low, high): (f64, f64), figure: f64| (low.min(figure), high.max(figure));
        let (low, high) = match figures
            .into_iter()
            .fold((f64::INFINITY, f64::NEG_INFINITY), widen)
        {
            (low, high) if high - low > (high.abs() * 1e-12).max(1e-100) => (low, high),
            (only, _) if only.is_finite() && only.abs() > 1e-100 => (only.min(0.0), only.max(0.0)),
            _ => (0.0, 1.0),
        };
        let step = round_up((high - low) / STEPS);
        Self {
            first: (low / step + 1e-9).floor(),
            last: (high / step - 1e-9).ceil(),
            step,
        }
    }

    /// An axis with zero in the middle and one step to each side.
    pub fn around_zero(reach: f64) -> Self {
        let reach = reach.max(1e-4);
        let step = round_up(reach / 10.0);
        Self {
            first: -1.0,
            last: 1.0,
            step: (reach / step).ceil() * step,
        }
    }

    /// How far along the axis a figure is, in percent. One beyond an end is outside 0 to 100.
    pub fn place(self, figure: f64) -> f64 {
        (figure / self.step - self.first) / (self.last - self.first) * 100.0
    }

    pub fn ticks(self) -> impl Iterator<Item = f64> {
        (0..=(self.last - self.first) as u32)
            .map(move |steps| (self.first + f64::from(steps)) * self.step)
    }
}

/// The next of 1, 2 or 5 times a power of ten.
fn round_up(size: f64) -> f64 {
    let power = 10f64.powf(size.log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .map(|units| units * power)
        .find(|&step| step >= size)
        .unwrap_or(10.0 * power)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn an_axis_ends_on_round_numbers() {
        assert_eq!(
            Scale::holding([3.0, 87.0]).ticks().collect::<Vec<_>>(),
            [0.0, 20.0, 40.0, 60.0, 80.0, 100.0]
        );
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_figures_lie_on_an_axis_with_few_labels(
            centre in prop_oneof![Just(0.0), -1e15..1e15, -1.0..1.0],
            offsets in prop::collection::vec(prop_oneof![Just(0.0), -1e-6..1e-6, -1e6..1e6], 0..4),
        ) {
            let figures: Vec<f64> = offsets.iter().map(|offset| centre + offset).collect();
            let scale = Scale::holding(figures.iter().copied());
            prop_assert!((2..=8).contains(&scale.ticks().count()));
            prop_assert!(figures.iter().all(|&figure| (-0.1..=100.1).contains(&scale.place(figure))));
        }
    }
}
