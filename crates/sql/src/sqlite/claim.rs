//! Tells a set that is being worked on from one whose process has died, by a file lock that dies with it.

use std::collections::HashMap;
use std::fs::{File, OpenOptions, TryLockError};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rowlift_model::{Error, Result, SetNumber};

pub struct Claims {
    store: PathBuf,
    held: HashMap<SetNumber, File>,
}

impl Claims {
    pub fn new(store: &Path) -> Self {
        Self { store: store.to_owned(), held: HashMap::new() }
    }

    fn path(&self, set: SetNumber) -> PathBuf {
        let mut name = self.store.clone().into_os_string();
        name.push(format!("-{set}.lock"));
        name.into()
    }

    pub fn claim(&mut self, set: SetNumber) -> Result<bool> {
        let path = self.path(set);
        let failed = |error| Error::system(format!("cannot lock {}: {error}", path.display()));
        loop {
            let file =
                OpenOptions::new().append(true).create(true).mode(0o600).open(&path).map_err(failed)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(false),
                Err(TryLockError::Error(error)) => return Err(failed(error)),
                // Its last holder removed it between our opening and locking it, so nobody else can see this lock.
                Ok(()) if file.metadata().map_err(failed)?.nlink() == 0 => {}
                Ok(()) => return Ok(self.held.insert(set, file).is_none()),
            }
        }
    }

    pub fn release(&mut self, set: SetNumber) {
        if let Some(_lock) = self.held.remove(&set) {
            // A file that stays behind does no harm: only its lock means anything.
            _ = std::fs::remove_file(self.path(set));
        }
    }
}
