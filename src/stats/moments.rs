//! Running count, sum, mean and spread.

/// How many values are worked on at a time, where they stay in the processor's nearest cache.
const BLOCK: usize = 512;
/// Sums that run side by side, so that no addition waits for the one before it.
const LANES: usize = 4;

/// Centred moments, which stay exact where raw squares cancel: 1e9 plus small noise, say.
///
/// Welford (1962) for one value, Chan, Golub and LeVeque (1979) for merging, and Knuth's TwoSum for
/// the sum.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Moments {
    pub count: u64,
    pub mean: f64,
    /// The sum of squared distances from the mean.
    pub m2: f64,
    /// The sum as a rounded part and what rounding lost.
    pub sum_parts: (f64, f64),
}

impl Moments {
    /// Many times faster than pushing each value.
    pub fn of(values: impl Iterator<Item = f64>) -> Self {
        let mut moments = Self::default();
        let mut block = [0.0; BLOCK];
        let filled = values.fold(0, |filled, value| {
            block[filled % BLOCK] = value;
            if filled + 1 < BLOCK {
                return filled + 1;
            }
            moments.merge(&Self::of_slice(&block));
            0
        });
        moments.merge(&Self::of_slice(&block[..filled]));
        moments.mean = moments.sum() / moments.count.max(1) as f64;
        moments
    }

    /// In two passes: one for the mean, and one for the distances from it.
    pub fn of_slice(values: &[f64]) -> Self {
        let (rows, rest) = values.as_chunks::<LANES>();
        let mut sums = [0.0; LANES];
        let mut lost = [0.0; LANES];
        for row in rows {
            for lane in 0..LANES {
                let (sum, rounding) = two_sum(sums[lane], row[lane]);
                sums[lane] = sum;
                lost[lane] += rounding;
            }
        }
        let mut moments = Self {
            count: values.len() as u64,
            sum_parts: (0.0, lost.iter().sum()),
            ..Self::default()
        };
        for &value in sums.iter().chain(rest) {
            moments.add_to_sum(value);
        }
        let mean = moments.sum() / moments.count.max(1) as f64;
        let mut squares = [0.0; LANES];
        for row in rows {
            for lane in 0..LANES {
                squares[lane] += (row[lane] - mean).powi(2);
            }
        }
        let other_squares = rest.iter().map(|value| (value - mean).powi(2));
        moments.m2 = squares.into_iter().chain(other_squares).sum();
        moments.mean = mean;
        moments
    }

    /// From a sample's size, mean and variance (n - 1).
    pub fn from_variance(count: u64, mean: f64, variance: f64) -> Self {
        Self {
            count,
            mean,
            m2: variance * count.saturating_sub(1) as f64,
            sum_parts: (mean * count as f64, 0.0),
        }
    }

    /// Adds zeros until there are `count` values.
    pub fn pad_with_zeros(&mut self, count: u64) {
        self.merge(&Self {
            count: count.saturating_sub(self.count),
            ..Self::default()
        });
    }

    pub fn push(&mut self, value: f64) {
        self.count += 1;
        let delta = value - self.mean;
        self.mean += delta / self.count as f64;
        self.m2 += delta * (value - self.mean);
        self.add_to_sum(value);
    }

    pub fn merge(&mut self, other: &Self) {
        if other.count == 0 {
            return;
        }
        let share = other.count as f64 / (self.count + other.count) as f64;
        let delta = other.mean - self.mean;
        self.m2 += other.m2 + delta * delta * self.count as f64 * share;
        self.mean += delta * share;
        self.count += other.count;
        self.add_to_sum(other.sum_parts.0);
        self.sum_parts.1 += other.sum_parts.1;
    }

    /// Undoes a merge of `part`.
    pub fn remove(&mut self, part: &Self) {
        if part.count == self.count {
            *self = Self::default();
            return;
        }
        let share = part.count as f64 / self.count as f64;
        self.count -= part.count;
        self.add_to_sum(-part.sum_parts.0);
        self.sum_parts.1 -= part.sum_parts.1;
        self.mean = self.sum() / self.count as f64;
        let delta = part.mean - self.mean;
        self.m2 = (self.m2 - part.m2 - delta * delta * self.count as f64 * share).max(0.0);
    }

    fn add_to_sum(&mut self, value: f64) {
        let (sum, rounding) = two_sum(self.sum_parts.0, value);
        self.sum_parts = (sum, self.sum_parts.1 + rounding);
    }

    pub fn sum(&self) -> f64 {
        self.sum_parts.0 + self.sum_parts.1
    }

    /// The sample variance (n - 1), or `None` below two values.
    pub fn variance(&self) -> Option<f64> {
        (self.count >= 2).then(|| self.m2 / (self.count - 1) as f64)
    }

    pub fn stddev(&self) -> Option<f64> {
        self.variance().map(f64::sqrt)
    }
}

/// The rounded sum, and exactly what rounding lost.
#[inline]
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}
