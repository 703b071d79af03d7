//! A query's time limit.

use std::time::{Duration, Instant};

use rowlift_model::{Error, Result};

#[derive(Debug, Clone, Copy)]
pub struct Deadline {
    start: Instant,
    limit: Option<Duration>,
}

impl Deadline {
    pub fn after(limit: Option<Duration>) -> Self {
        Self { start: Instant::now(), limit }
    }

    pub fn instant(self) -> Option<Instant> {
        self.start.checked_add(self.limit?)
    }

    pub fn check(self) -> Result<()> {
        match self.limit {
            Some(limit) if self.start.elapsed() >= limit => {
                Err(Error::stopped(format!("the query ran for longer than its limit of {limit:?}"))
                    .help("narrow it, or page through it by `sys_id`"))
            }
            _ => Ok(()),
        }
    }
}
