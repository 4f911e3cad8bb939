//! Running count, sum, mean and spread.

/// Centred moments, which stay exact where raw squares cancel: 1e9 plus small noise, say.
///
/// Welford (1962) for one value, Chan, Golub and LeVeque (1979) for merging, and Neumaier (1974) for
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
    /// In two passes, which is several times faster than pushing each value.
    pub fn of(values: impl Iterator<Item = f64> + Clone) -> Self {
        let mut moments = Self::default();
        for value in values.clone() {
            moments.count += 1;
            moments.add_to_sum(value);
        }
        moments.mean = moments.sum() / moments.count.max(1) as f64;
        moments.m2 = values.fold(0.0, |m2, value| m2 + (value - moments.mean).powi(2));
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
        let (sum, lost) = &mut self.sum_parts;
        let next = *sum + value;
        *lost += if sum.abs() >= value.abs() {
            (*sum - next) + value
        } else {
            (value - next) + *sum
        };
        *sum = next;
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
