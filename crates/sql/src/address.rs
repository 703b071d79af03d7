//! Where a database is.

use std::fmt;
use std::path::{Path, PathBuf};

use rowlift_model::{Error, Result};
use serde::Deserialize;

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SqliteConfig {
    pub path: PathBuf,
}

/// Two equal addresses are one database, and share one connection and one transaction.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Address {
    Sqlite(PathBuf),
}

impl Address {
    /// Reads a URL or the path of a SQLite file, which is relative to `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Self> {
        let path = text.strip_prefix("sqlite://").or(text.strip_prefix("sqlite:"));
        match (path, text.split_once("://")) {
            (None, Some((scheme, _))) => {
                Err(Error::usage(format!("`{scheme}://` is not a kind of database that Rowlift knows")))
            }
            (path, _) => Ok(Self::sqlite(Path::new(path.unwrap_or(text)), folder)),
        }
    }

    pub fn sqlite(path: &Path, folder: &Path) -> Self {
        let path = folder.join(path);
        Self::Sqlite(path.canonicalize().or_else(|_| std::path::absolute(&path)).unwrap_or(path))
    }
}

/// Never shows a password.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Address::Sqlite(path) => path.display().fmt(f),
        }
    }
}
