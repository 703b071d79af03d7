//! Locks by name that hold across processes, and end with the one that has them.

use std::time::{Duration, Instant};

use rowlift_model::{Error, ErrorKind, Phase, Result, SetNumber};

use crate::runner::{Claim, Runner, flow_scope};

impl Runner {
    /// It is the claim of a set that cannot exist, so every store has it.
    pub(crate) fn try_hold(&self, name: &str) -> Result<Option<Claim<'_>>> {
        self.try_claim(SetNumber(-1 - (xxhash_rust::xxh3::xxh3_64(name.as_bytes()) >> 2) as i64))
    }

    /// Waits for any other run of the flow to end, as long as for any other writer.
    pub(crate) fn hold_flow(&self, name: &str) -> Result<Claim<'_>> {
        self.hold(&flow_scope(name), &format!("the flow `{name}`"))
    }

    /// `what` is the thing that `name` stands for, as people know it.
    pub(crate) fn hold(&self, name: &str, what: &str) -> Result<Claim<'_>> {
        let (start, patience) = (Instant::now(), self.project.config.busy_timeout.0);
        self.watch.begin(Phase::Waiting, 0);
        loop {
            if let Some(claim) = self.try_hold(name)? {
                return Ok(claim);
            }
            if start.elapsed() >= patience {
                let waited = patience.as_secs();
                let message = format!("{what} is busy: another run has held it for over {waited} s");
                return Err(Error::new(ErrorKind::Busy, message)
                    .help("run again when it has finished, or raise `busy_timeout`"));
            }
            self.watch.advance(0)?;
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}
