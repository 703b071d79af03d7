//! The readers and writers, through the crate's public interface, on made-up files.
#![allow(clippy::unwrap_used, clippy::panic)]

mod archives;
mod delimited;
mod failed_rows;
mod headers;
mod json;
mod limits;
mod properties;
mod sheets;
mod sources;
mod support;
mod xml;
