//! Counts failed sign-ins, so that passwords cannot be guessed at speed.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_secs(60);
/// In a window, from one address.
const FAILURES_OF_A_NAME: usize = 10;
const FAILURES_OF_ALL_NAMES: usize = 50;

/// Stands for a password.
pub type Guess = Vec<u8>;

/// By address, so that a stranger's failures lock nobody else out.
#[derive(Default)]
pub struct Throttle {
    addresses: HashMap<IpAddr, Window>,
    swept_at: Option<Instant>,
}

struct Window {
    since: Instant,
    failures: usize,
    names: HashMap<String, Tries>,
}

#[derive(Default)]
struct Tries {
    failures: usize,
    /// Those not yet found right. They count from the moment that they arrive, or a burst would get
    /// through whole; and once each, or a client's first parallel requests would be refused.
    guesses: HashSet<Guess>,
}

/// One IPv6 host commonly holds a whole /64.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

impl Throttle {
    fn current(&self, address: IpAddr, now: Instant) -> Option<&Window> {
        self.addresses.get(&network(address)).filter(|window| now - window.since < WINDOW)
    }

    /// If so, even the right password is refused.
    pub fn blocks_name(&self, address: IpAddr, name: &str, now: Instant) -> bool {
        let tries = self.current(address, now).and_then(|window| window.names.get(name));
        tries.is_some_and(|tries| tries.failures.max(tries.guesses.len()) >= FAILURES_OF_A_NAME)
    }

    /// If so, no more passwords are hashed for it. Users who have signed in already carry on.
    pub fn blocks_address(&self, address: IpAddr, now: Instant) -> bool {
        self.current(address, now).is_some_and(|window| window.failures >= FAILURES_OF_ALL_NAMES)
    }

    pub fn begin(&mut self, address: IpAddr, name: &str, guess: Guess, now: Instant) {
        self.window(address, now).names.entry(name.into()).or_default().guesses.insert(guess);
    }

    pub fn succeed(&mut self, address: IpAddr, name: &str, guess: &Guess, now: Instant) {
        if let Some(tries) = self.window(address, now).names.get_mut(name) {
            tries.guesses.remove(guess);
        }
    }

    pub fn fail(&mut self, address: IpAddr, name: &str, now: Instant) {
        let window = self.window(address, now);
        window.failures += 1;
        window.names.entry(name.into()).or_default().failures += 1;
    }

    fn window(&mut self, address: IpAddr, now: Instant) -> &mut Window {
        if self.swept_at.is_none_or(|swept_at| now - swept_at >= WINDOW) {
            self.addresses.retain(|_, window| now - window.since < WINDOW);
            self.swept_at = Some(now);
        }
        let new = || Window { since: now, failures: 0, names: HashMap::new() };
        let window = self.addresses.entry(network(address)).or_insert_with(new);
        if now - window.since >= WINDOW {
            *window = new();
        }
        window
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HERE: IpAddr = IpAddr::V4(std::net::Ipv4Addr::LOCALHOST);
    const THERE: IpAddr = IpAddr::V6(Ipv6Addr::LOCALHOST);

    #[test]
    fn failures_block_one_name_at_one_address_for_a_window() {
        let (mut throttle, now) = (Throttle::default(), Instant::now());
        (0..FAILURES_OF_A_NAME).for_each(|_| throttle.fail(HERE, "ann", now));
        assert!(throttle.blocks_name(HERE, "ann", now));
        assert!(!throttle.blocks_name(HERE, "bob", now) && !throttle.blocks_name(THERE, "ann", now));
        assert!(!throttle.blocks_address(HERE, now));
        (0..FAILURES_OF_ALL_NAMES).for_each(|name| throttle.fail(HERE, &name.to_string(), now));
        assert!(throttle.blocks_address(HERE, now));
        throttle.fail(HERE, "ann", now + WINDOW);
        assert!(
            !throttle.blocks_name(HERE, "ann", now + WINDOW) && !throttle.blocks_address(HERE, now + WINDOW)
        );
    }

    #[test]
    fn guesses_count_before_they_are_checked_but_once_each() {
        let (mut throttle, now) = (Throttle::default(), Instant::now());
        (0..100).for_each(|_| throttle.begin(HERE, "ann", vec![0], now));
        assert!(!throttle.blocks_name(HERE, "ann", now));
        (0..10).for_each(|guess| throttle.begin(HERE, "ann", vec![guess], now));
        assert!(throttle.blocks_name(HERE, "ann", now));
    }
}
