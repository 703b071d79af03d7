//! Writes a query's records as they stream past, with every digit that they have.

mod json;
mod parquet;

use std::io::{BufWriter, Write};
use std::path::Path;

use rowlift_model::{Column, Result};

use crate::write::{CsvWriter, Pending, TableWriter, XlsxWriter};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Export {
    Jsonl,
    Json,
    /// With `raw`, cells that a spreadsheet would run get no guard.
    Csv {
        raw: bool,
    },
    Xlsx,
    Parquet,
}

impl Export {
    /// A writer of records with these columns. As ever, its first row is the header.
    pub fn writer<'a>(
        self,
        columns: &[Column],
        output: impl Write + Send + 'a,
    ) -> Result<Box<dyn TableWriter + 'a>> {
        let output = BufWriter::with_capacity(1 << 16, output);
        Ok(match self {
            Self::Jsonl | Self::Json => Box::new(json::JsonWriter::new(output, columns, self == Self::Json)),
            Self::Csv { raw } => Box::new(CsvWriter::new(output, raw)),
            Self::Xlsx => Box::new(XlsxWriter::new(output, "Records")?),
            Self::Parquet => Box::new(parquet::ParquetWriter::new(output, columns)?),
        })
    }

    /// The same into a file, which appears only once it is whole.
    pub fn file(self, columns: &[Column], path: &Path) -> Result<Box<dyn TableWriter>> {
        let file = Pending::create(path)?;
        Ok(match self {
            Self::Csv { raw: false } => {
                Box::new(file.holding(|file| CsvWriter::for_spreadsheets(file, false))?)
            }
            _ => Box::new(file.holding(|file| self.writer(columns, file))?),
        })
    }
}

impl TableWriter for Box<dyn TableWriter + '_> {
    fn write(&mut self, cells: &[rowlift_model::Cell<'_>]) -> Result<()> {
        (**self).write(cells)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        (*self).finish()
    }
}
