//! Writers of tables that people open in spreadsheets. Text stays text in each.

mod csv;
mod xlsx;

use std::fs::File;
use std::path::{Path, PathBuf};

use rowlift_model::{Cell, Error, Result};
use tempfile::NamedTempFile;

pub use self::csv::{CsvWriter, guarded, is_plain_number, unguarded};
pub use self::xlsx::XlsxWriter;

pub trait TableWriter {
    /// Adds a row. The first is the header.
    fn write(&mut self, cells: &[Cell<'_>]) -> Result<()>;
    fn finish(self: Box<Self>) -> Result<()>;
}

pub fn unwritable(error: impl std::fmt::Display) -> Error {
    Error::system(format!("cannot be written: {error}"))
}

/// A file that takes its name only once it is whole, so that a failure leaves no part of a table, and
/// spares a file of that name that holds the user's corrections.
pub struct Pending<W = ()> {
    file: NamedTempFile,
    path: PathBuf,
    writer: W,
}

impl Pending {
    pub fn create(path: &Path) -> Result<Self> {
        let folder = path.parent().unwrap_or(Path::new(""));
        let file = NamedTempFile::new_in(folder).map_err(|error| unwritable(error.kind()))?;
        Ok(Self { file, path: path.to_owned(), writer: () })
    }

    pub fn holding<W>(self, writer: impl FnOnce(File) -> Result<W>) -> Result<Pending<W>> {
        let writer = writer(self.file.as_file().try_clone().map_err(unwritable)?)?;
        Ok(Pending { file: self.file, path: self.path, writer })
    }
}

impl<W: TableWriter> TableWriter for Pending<W> {
    fn write(&mut self, cells: &[Cell<'_>]) -> Result<()> {
        self.writer.write(cells)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Box::new(self.writer).finish()?;
        self.file.persist(self.path).map(drop).map_err(|failure| unwritable(failure.error))
    }
}
