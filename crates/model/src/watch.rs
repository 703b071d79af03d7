//! How far a run has come, and the switch that stops it.

use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Phase {
    Waiting,
    Loading,
    Checking,
    Matching,
    Writing,
    Committing,
    Undoing,
}

#[derive(Debug, Default)]
pub struct Watch {
    pub cancelled: Arc<AtomicBool>,
    phase: AtomicU8,
    done: AtomicU64,
    total: AtomicU64,
    /// When it cancels itself, in milliseconds since 1970; 0 for never.
    lease: Arc<AtomicU64>,
    hindrance: Mutex<Option<String>>,
}

/// The wall clock, since it runs on while the machine is suspended.
fn clock(ahead: Duration) -> u64 {
    (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + ahead).as_millis() as u64
}

impl Watch {
    /// One that is cancelled with `other`, but whose progress nobody sees.
    pub fn cancelled_with(other: &Watch) -> Self {
        Self { cancelled: other.cancelled.clone(), lease: other.lease.clone(), ..Self::default() }
    }

    /// `total` is 0 where it is not known.
    pub fn begin(&self, phase: Phase, total: u64) {
        self.phase.store(phase as u8, Relaxed);
        self.done.store(0, Relaxed);
        self.total.store(total, Relaxed);
    }

    /// Counts finished rows, and fails if the run has been cancelled.
    pub fn advance(&self, rows: usize) -> Result<()> {
        self.done.fetch_add(rows as u64, Relaxed);
        let lease = self.lease.load(Relaxed);
        if lease > 0 && clock(Duration::ZERO) > lease {
            self.cancelled.store(true, Relaxed);
        }
        match self.cancelled.load(Relaxed) {
            true => Err(Error::interrupted()),
            false => Ok(()),
        }
    }

    /// Has the run cancel itself unless this is called again within `term`. A process that wakes from being frozen
    /// then stops before its next request, without waiting to hear that its work has been given away.
    pub fn renew(&self, term: Duration) {
        _ = self.advance(0);
        self.lease.store(clock(term), Relaxed);
    }

    /// Says what a run in a cluster is waiting for, or that it no longer is.
    pub fn hinder(&self, hindrance: Option<String>) {
        *self.hindrance.lock().unwrap_or_else(PoisonError::into_inner) = hindrance;
    }

    pub fn hindrance(&self) -> Option<String> {
        self.hindrance.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The phase, with its rows done and in all.
    pub fn progress(&self) -> (Phase, u64, u64) {
        use Phase::*;
        let phases = [Waiting, Loading, Checking, Matching, Writing, Committing, Undoing];
        let phase = phases.get(usize::from(self.phase.load(Relaxed))).copied().unwrap_or(Waiting);
        (phase, self.done.load(Relaxed), self.total.load(Relaxed))
    }
}
