//! How long a server is waited for, how often it is tried again, and how long the pauses are.

use std::time::{Duration, Instant};

use jiff::SignedDuration;
use rowlift_model::{Error, Result, Watch};

const RETRIES: u8 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// How often a wait looks whether the run has been cancelled.
pub const GLANCE: Duration = Duration::from_millis(20);

#[derive(Debug, Clone, Copy)]
pub struct Retries {
    count: u8,
    first_pause: Duration,
}

impl Retries {
    pub fn new(retries: Option<u8>, interval: Option<SignedDuration>) -> Result<Self> {
        let first_pause = duration("retry_interval", interval, FIRST_PAUSE)?;
        Ok(Self { count: retries.unwrap_or(RETRIES), first_pause })
    }

    /// The pause after so many failed attempts, or None if there is to be no other. It is up to a quarter longer
    /// by chance, so that those who were turned away together do not come back together.
    pub fn pause_after(self, attempts: u64) -> Option<Duration> {
        let doubled = self.first_pause * (1 << attempts.saturating_sub(1).min(31));
        let pause = doubled.min(LONGEST_BACKOFF.max(self.first_pause));
        (attempts <= self.count.into()).then(|| pause.mul_f64(1.0 + rand::random::<f64>() / 4.0))
    }
}

/// The setting `key`, or its default.
pub fn duration(key: &str, given: Option<SignedDuration>, default: Duration) -> Result<Duration> {
    match given {
        None => Ok(default),
        Some(given) if given.is_positive() && given.as_hours() < 24 => Ok(given.unsigned_abs()),
        Some(_) => Err(Error::usage(format!("`{key}` must be above 0 and under 24h"))),
    }
}

/// Fails as soon as the run is cancelled.
pub fn wait(pause: Duration, watch: &Watch) -> Result<()> {
    let start = Instant::now();
    loop {
        watch.advance(0)?;
        match pause.checked_sub(start.elapsed()) {
            Some(left) => std::thread::sleep(left.min(GLANCE)),
            None => return Ok(()),
        }
    }
}
