//! Slows down guessing: each address gets a burst of wrong passwords, and then one at intervals.

use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use lru::LruCache;

const BURST: u32 = 10;
const INTERVAL: Duration = Duration::from_secs(30);
const ADDRESSES: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();

/// When each address's failures will all have been forgiven. A right password forgives nothing, or a
/// reader could guess at the other password without end.
pub struct Throttle(LruCache<IpAddr, Instant>);

impl Default for Throttle {
    fn default() -> Self {
        Self(LruCache::new(ADDRESSES))
    }
}

impl Throttle {
    /// Refuses with the time to wait.
    pub fn admit(&mut self, address: IpAddr, now: Instant) -> Result<(), Duration> {
        let wait = self
            .debt(address, now)
            .saturating_sub(INTERVAL * (BURST - 1));
        if wait.is_zero() { Ok(()) } else { Err(wait) }
    }

    pub fn count_failure(&mut self, address: IpAddr, now: Instant) {
        let forgiven = now + self.debt(address, now) + INTERVAL;
        self.0.put(subscriber(address), forgiven);
    }

    fn debt(&mut self, address: IpAddr, now: Instant) -> Duration {
        self.0
            .get(&subscriber(address))
            .map_or(Duration::ZERO, |forgiven| {
                forgiven.saturating_duration_since(now)
            })
    }
}

/// Whoever has one IPv6 address has the whole /64.
fn subscriber(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(text: &str) -> IpAddr {
        text.parse().unwrap()
    }

    #[test]
    fn after_ten_failures_an_address_gets_one_attempt_every_half_minute() {
        let mut throttle = Throttle::default();
        let start = Instant::now();
        let guesser = address("192.0.2.1");
        let mut admitted = Vec::new();
        for second in 0..100 {
            let now = start + Duration::from_secs(second);
            if throttle.admit(guesser, now).is_ok() {
                throttle.count_failure(guesser, now);
                admitted.push(second);
            }
        }
        assert_eq!(admitted, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 30, 60, 90]);
        assert_eq!(
            throttle.admit(guesser, start + Duration::from_secs(100)),
            Err(Duration::from_secs(20))
        );
    }

    #[test]
    fn an_ipv6_network_counts_as_one_address() {
        let mut throttle = Throttle::default();
        let now = Instant::now();
        (0..10).for_each(|host| throttle.count_failure(address(&format!("2001:db8::{host}")), now));
        assert!(throttle.admit(address("2001:db8::ffff"), now).is_err());
        assert!(throttle.admit(address("2001:db8:0:1::1"), now).is_ok());
    }

    #[test]
    fn memory_is_bounded_however_many_addresses_fail() {
        let mut throttle = Throttle::default();
        let now = Instant::now();
        for number in 0..30_000_u32 {
            throttle.count_failure(number.to_be_bytes().into(), now);
        }
        assert_eq!(throttle.0.len(), 10_000);
    }
}
