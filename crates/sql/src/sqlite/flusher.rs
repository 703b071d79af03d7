//! Sends the write-ahead log to the disk while a long transaction fills it, so that the commit has little to wait for.

use std::fs::File;
use std::io;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

const PAUSE: Duration = Duration::from_millis(40);

/// It stops when it is dropped.
pub struct Flusher {
    running: Sender<()>,
    thread: JoinHandle<io::Result<()>>,
}

impl Flusher {
    /// None if the database has no such log.
    pub fn start(database: &str) -> Option<Self> {
        // Closing a file drops the process's locks on it. SQLite holds none on this one.
        let log = File::open(format!("{database}-wal")).ok()?;
        let (running, stopped) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            while stopped.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
                log.sync_data()?;
            }
            Ok(())
        });
        Some(Self { running, thread })
    }

    /// A system may report a lost write only once, so an error here must fail the commit.
    pub fn finish(self) -> io::Result<()> {
        drop(self.running);
        self.thread.join().unwrap_or_else(|_| Err(io::Error::other("a worker thread stopped")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_flush_is_told() {
        let folder = tempfile::tempdir().unwrap();
        let database = folder.path().join("t.db").display().to_string();
        assert!(Flusher::start(&database).is_none());
        // A device cannot be synced.
        std::os::unix::fs::symlink("/dev/null", format!("{database}-wal")).unwrap();
        let flusher = Flusher::start(&database).unwrap();
        while !flusher.thread.is_finished() {
            std::thread::sleep(PAUSE);
        }
        assert!(flusher.finish().is_err());
    }
}
