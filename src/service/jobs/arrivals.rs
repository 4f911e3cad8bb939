//! How long a journal's oldest event has waited, worked out from the journal's size over time.

use std::collections::VecDeque;
use std::time::Instant;

/// Over an hour's worth. Past it, new events pass for as old as the last ones noted.
const MOST_SIGHTINGS: usize = 2000;

#[derive(Debug, Default)]
pub struct Arrivals {
    /// When bytes were first seen, and how many of them still wait. Oldest first.
    sightings: VecDeque<(Instant, u64)>,
    bytes: u64,
}

impl Arrivals {
    /// Notes the journal's size. Gives when its oldest event was first seen, or `None` if it is empty.
    pub fn observe(&mut self, bytes: u64, now: Instant) -> Option<Instant> {
        // Another node, or the holder of a lease, may have folded.
        self.fold(self.bytes.saturating_sub(bytes));
        let new = bytes - self.bytes;
        let is_full = self.sightings.len() == MOST_SIGHTINGS;
        match self.sightings.back_mut() {
            Some((_, last)) if is_full || new == 0 => *last += new,
            _ if new > 0 => self.sightings.push_back((now, new)),
            _ => {}
        }
        self.bytes = bytes;
        self.sightings.front().map(|&(seen, _)| seen)
    }

    /// Notes that the oldest bytes are gone.
    pub fn fold(&mut self, mut bytes: u64) {
        self.bytes = self.bytes.saturating_sub(bytes);
        while let Some((_, waiting)) = self.sightings.front_mut() {
            if *waiting > bytes {
                *waiting -= bytes;
                return;
            }
            bytes -= *waiting;
            self.sightings.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_wait_is_that_of_the_oldest_event_that_folds_have_left() {
        let start = Instant::now();
        let mut arrivals = Arrivals::default();
        let second = |number| start + Duration::from_secs(number);
        assert_eq!(arrivals.observe(100, second(0)), Some(second(0)));
        assert_eq!(arrivals.observe(300, second(1)), Some(second(0)));
        arrivals.fold(99);
        assert_eq!(arrivals.observe(251, second(2)), Some(second(0)));
        arrivals.fold(1);
        assert_eq!(arrivals.observe(250, second(3)), Some(second(1)));
        // Someone else folds.
        assert_eq!(arrivals.observe(50, second(4)), Some(second(2)));
        // A fold takes more than was seen.
        arrivals.fold(80);
        assert_eq!(arrivals.observe(10, second(5)), Some(second(5)));
        assert_eq!(arrivals.observe(0, second(6)), None);
    }
}
