//! CSV, with a guard on cells that a spreadsheet would run as formulas.

use std::borrow::Cow;
use std::io::Write;

use rowlift_model::{Cell, Result};

use super::{TableWriter, unwritable};

const GUARD: char = '\'';

pub struct CsvWriter<W: Write> {
    writer: csv::Writer<W>,
    raw: bool,
}

impl<W: Write> CsvWriter<W> {
    /// With `raw`, no cell is guarded.
    pub fn new(output: W, raw: bool) -> Self {
        Self { writer: csv::WriterBuilder::new().flexible(true).from_writer(output), raw }
    }

    /// Starts with a byte order mark, without which Excel misreads UTF-8.
    pub fn for_spreadsheets(mut output: W, raw: bool) -> Result<Self> {
        output.write_all("\u{feff}".as_bytes()).map_err(unwritable)?;
        Ok(Self::new(output, raw))
    }
}

impl<W: Write> TableWriter for CsvWriter<W> {
    fn write(&mut self, cells: &[Cell<'_>]) -> Result<()> {
        for cell in cells {
            let value = if self.raw { cell.as_str().into() } else { guarded(cell.as_str()) };
            self.writer.write_field(value.as_bytes()).map_err(unwritable)?;
        }
        self.writer.write_record(None::<&[u8]>).map_err(unwritable)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.writer.flush().map_err(unwritable)
    }
}

/// A value that merely looks guarded is guarded too, so that taking one guard off is always exact.
fn needs_guard(value: &str) -> bool {
    let value = value.trim_start_matches(GUARD).trim_start_matches(' ');
    value.starts_with(['=', '+', '-', '@', '\t', '\r', '\n']) && !is_plain_number(value)
}

pub fn guarded(value: &str) -> Cow<'_, str> {
    if needs_guard(value) { format!("{GUARD}{value}").into() } else { value.into() }
}

/// The value under the guard, if it has one.
pub fn unguarded(value: &str) -> Option<&str> {
    value.strip_prefix(GUARD).filter(|value| needs_guard(value))
}

pub fn is_plain_number(value: &str) -> bool {
    value.ends_with(|c: char| c.is_ascii_digit()) && value.parse::<f64>().is_ok()
}
