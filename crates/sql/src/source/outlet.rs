//! Gathers the rows that a database sends into batches, and follows their stamps.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rowlift_model::names::distinct_headers;
use rowlift_model::since::Since;
use rowlift_model::{Batch, Cell, Error, Fault, Layout, Reading, Result, Rows, Sink};

/// The column that `since` names.
pub struct Stamps {
    pub since: Since,
    pub column: usize,
    /// Whether it is a counter that comes as bytes, as SQL Server's `rowversion` does.
    pub is_binary: bool,
}

pub struct Outlet<'a> {
    /// A reader adds each row's cells here.
    pub cells: Batch,
    columns: Vec<String>,
    faults: Vec<Fault>,
    sent: u32,
    is_cut_short: bool,
    batch_size: usize,
    stamps: Option<Stamps>,
    cancelled: &'a AtomicBool,
    sink: Sink<'a>,
}

impl<'a> Outlet<'a> {
    pub fn new(batch_size: usize, stamps: Option<Stamps>, cancelled: &'a AtomicBool, sink: Sink<'a>) -> Self {
        let (cells, columns, faults) = Default::default();
        Self { cells, columns, faults, sent: 0, is_cut_short: false, batch_size, stamps, cancelled, sink }
    }

    pub fn start(&mut self, names: impl IntoIterator<Item = impl AsRef<str>>) {
        self.columns = distinct_headers(names);
        self.cells = Batch::new(self.columns.len());
    }

    /// Stands in for a value that cannot be read exactly, and fails its row.
    pub fn push_fault(&mut self, column: usize, reason: &str) {
        let row = self.cells.len();
        if self.faults.last().is_none_or(|fault| fault.row != row) {
            let name = self.columns.get(column).map_or("", String::as_str);
            self.faults.push(Fault { row, reason: format!("`{name}` {reason}"), extra: Vec::new() });
        }
        self.cells.push(Cell::Absent);
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.cells.len() >= self.batch_size || self.cells.bytes() >= Batch::FULL
    }

    /// Calls `fill`, which adds rows until this is full and says whether there may be more, for as long as
    /// there are and they are wanted.
    pub fn drain(&mut self, mut fill: impl FnMut(&mut Self) -> Result<bool>) -> Result<()> {
        loop {
            let has_more = fill(self)?;
            if self.cancelled.load(Relaxed) {
                return Err(Error::interrupted());
            }
            if !self.cells.is_empty() {
                self.send()?;
            }
            if !has_more || self.is_cut_short {
                return Ok(());
            }
        }
    }

    fn send(&mut self) -> Result<()> {
        let cells = self.cells.take();
        if let Some(Stamps { since, column, is_binary }) = &mut self.stamps {
            for stamp in (0..cells.len()).map(|row| cells.get(row, *column)) {
                let counter = stamp.text().filter(|_| *is_binary).and_then(counter);
                since.see(counter.as_deref().map_or(stamp, Cell::Number))?;
            }
        }
        let first = self.sent.saturating_add(1);
        self.sent = self.sent.saturating_add(cells.len() as u32);
        let rows =
            Rows { cells, lines: (first..=self.sent).collect(), faults: std::mem::take(&mut self.faults) };
        self.is_cut_short = (self.sink)(rows)?.is_break();
        Ok(())
    }

    pub fn finish(self) -> Result<Reading> {
        let stamps = self.stamps.filter(|_| !self.is_cut_short);
        let (watermark, notices) =
            stamps.map(|stamps| stamps.since.finish()).transpose()?.unwrap_or_default();
        let layout = Layout { columns: self.columns, has_header: true, parts: Vec::new() };
        Ok(Reading { layout, notices, watermark, ..Reading::default() })
    }
}

fn counter(base64: &str) -> Option<String> {
    Some(u64::from_be_bytes(BASE64_STANDARD.decode(base64).ok()?.try_into().ok()?).to_string())
}
