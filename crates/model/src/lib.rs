//! Values, batches, schemas, diagnostics and the traits that backends fill in. No I/O.

mod batch;
mod error;
mod file;
pub mod names;
mod schema;
mod source;

pub use batch::{Batch, Cell};
pub use error::{Error, ErrorKind, Result};
pub use file::{FileFormat, FileSource};
pub use schema::{Choice, Column, Kind, Reference, Table};
pub use source::{Fault, Layout, Part, Reading, Rows, Sink, Source};
