//! A table or query as a source.

mod config;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use config::SqlSource;
use rowlift_model::{Error, Result, Source};

use crate::address::Address;

/// Logs in, and no more.
pub fn try_connection(address: &Address) -> Result<()> {
    Err(Error::usage(format!("{address} cannot be read yet")))
}

pub fn source(
    address: &Address,
    _config: &SqlSource,
    _watermark: Option<&str>,
    _cancelled: Arc<AtomicBool>,
) -> Result<Box<dyn Source + Send>> {
    Err(Error::usage(format!("{address} cannot be read yet")))
}
