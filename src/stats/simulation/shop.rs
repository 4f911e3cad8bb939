//! A simulated shop, and what each of its alternatives has gathered by each day.

use rand::RngExt;
use rand::rngs::SmallRng;
use rand_distr::{Binomial, Distribution, StandardNormal};

use crate::stats::comparison::{Kind, Summary};
use crate::stats::cuped::Covariate;
use crate::stats::distributions::{normal_critical, normal_tail};
use crate::stats::moments::Moments;
use crate::stats::quantile;
use crate::stats::rate::Tally;
use crate::stats::sample::Sample;

/// Participants arrive evenly over this many days.
const ENROLMENT_DAYS: usize = 30;

/// Orders are lognormal, and the last alternative changes how many buy.
#[derive(Clone, Copy)]
pub struct Shop {
    pub kind: Kind,
    pub weights: &'static [f64],
    /// The share who buy in control.
    pub rate: f64,
    /// The standard deviation of an order's logarithm.
    pub sigma: f64,
    pub cap: Option<f64>,
    /// The share who are regulars. Then only they buy, for an amount that is their covariate.
    pub regulars: Option<f64>,
    /// Purchases come evenly over this many days after the day of exposure, which is also their window.
    pub late_days: usize,
}

/// What one alternative has gathered in some days.
#[derive(Clone, Default)]
struct Gathered {
    tally: Tally,
    /// Kept only for a cap.
    orders: Vec<f64>,
    y: Moments,
    x: Moments,
}

/// Every alternative as it stood at the end of one day.
pub struct Day {
    pub arms: Vec<Summary>,
    pub cap: Option<f64>,
}

impl Shop {
    /// The mean of an order's `power`, with orders capped at `cap`.
    pub fn order_moment(self, power: f64, cap: Option<f64>) -> f64 {
        let whole = ((power * self.sigma).powi(2) / 2.0).exp();
        cap.map_or(whole, |cap| {
            let z = cap.ln() / self.sigma;
            whole * normal_tail(power * self.sigma - z) + cap.powf(power) * normal_tail(z)
        })
    }

    /// The true mean and variance of a participant's outcome, as a team with a long history would know them.
    pub fn truth(self, lift: f64) -> (f64, f64) {
        let cap = self
            .cap
            .map(|cap| (self.sigma * normal_critical(1.0 - cap)).exp());
        let [mean, square] = [1.0, 2.0].map(|power| self.order_moment(power, cap));
        let rate = self.rate * (1.0 + lift);
        let explained = self.regulars.map_or(0.0, |regulars| {
            (rate / regulars).powi(2) * (regulars * square - (regulars * mean).powi(2))
        });
        (
            rate * mean,
            rate * square - (rate * mean).powi(2) - explained,
        )
    }

    /// One experiment of `size` participants, up to the day on which the last window closes.
    pub fn run(self, size: u64, lift: f64, rng: &mut SmallRng) -> Vec<Day> {
        let last = self.weights.len() - 1;
        let news: Vec<_> = (0..=last)
            .map(|arm| self.news(size, arm, if arm == last { lift } else { 0.0 }, rng))
            .collect();
        let mut arms = vec![Gathered::default(); self.weights.len()];
        let mut days = Vec::new();
        for day in 0..ENROLMENT_DAYS + self.late_days {
            for (arm, news) in arms.iter_mut().zip(&news) {
                arm.add(&news[day]);
            }
            let orders = arms.iter().flat_map(|arm| arm.orders.iter().copied());
            let cap = self
                .cap
                .and_then(|quantile| quantile::cap(orders, quantile));
            days.push(Day {
                arms: arms.iter().map(|arm| self.summary(arm, cap)).collect(),
                cap,
            });
        }
        days
    }

    /// What each day brings one alternative. It draws counts rather than people, except for those who buy.
    fn news(self, size: u64, arm: usize, lift: f64, rng: &mut SmallRng) -> Vec<Gathered> {
        let own_size = size as f64 * self.weights[arm] / self.weights.iter().sum::<f64>();
        let arrived = |days: usize| (own_size * days as f64 / ENROLMENT_DAYS as f64) as u64;
        let rate = self.rate * (1.0 + lift);
        let mut days = vec![Gathered::default(); ENROLMENT_DAYS + self.late_days];
        for day in 0..ENROLMENT_DAYS {
            let newcomers = arrived(day + 1) - arrived(day);
            days[day].tally.participants = newcomers;
            let mut candidates = Binomial::new(newcomers, self.regulars.unwrap_or(rate))
                .unwrap()
                .sample(rng);
            for delay in 0..=self.late_days {
                let due = Binomial::new(candidates, 1.0 / (self.late_days + 1 - delay) as f64)
                    .unwrap()
                    .sample(rng);
                candidates -= due;
                self.buy(&mut days[day + delay], due, rate, rng);
            }
        }
        days
    }

    fn buy(self, day: &mut Gathered, candidates: u64, rate: f64, rng: &mut SmallRng) {
        if self.kind == Kind::Rate {
            day.tally.converters += candidates;
            return;
        }
        for _ in 0..candidates {
            let order = (self.sigma * rng.sample::<f64, _>(StandardNormal)).exp();
            if let Some(regulars) = self.regulars {
                day.x.push(order);
                if !rng.random_bool(rate / regulars) {
                    continue;
                }
            }
            day.tally.converters += 1;
            day.y.push(order);
            day.orders.extend(self.cap.map(|_| order));
        }
    }

    fn summary(self, arm: &Gathered, cap: Option<f64>) -> Summary {
        let tally = arm.tally;
        if self.kind == Kind::Rate {
            return Summary::of_rate(tally);
        }
        let y = cap.map_or(arm.y, |cap| {
            Moments::of(arm.orders.iter().map(|order| order.min(cap)))
        });
        let mut x = arm.x;
        x.pad_with_zeros(tally.participants);
        // A buyer's x is their y, so Σ(x - x̄)y is Σy² - x̄Σy.
        let co_moment = y.m2 + (y.mean - x.mean) * y.sum();
        let covariate = self.regulars.map(|_| Covariate {
            mean: x.mean,
            m2: x.m2,
            co_moment,
        });
        Summary {
            tally,
            sample: Sample::with_zeros(y, tally.participants),
            covariate,
            need: None,
        }
    }
}

impl Gathered {
    fn add(&mut self, news: &Self) {
        self.tally.participants += news.tally.participants;
        self.tally.converters += news.tally.converters;
        self.orders.extend(&news.orders);
        self.y.merge(&news.y);
        self.x.merge(&news.x);
    }
}
