//! Where every reader puts its rows: the set's columns, the batch being filled, and what to tell the user.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use rowlift_model::names::{grouped, simplified};
use rowlift_model::since::Since;
use rowlift_model::{Batch, Cell, Error, Fault, Part, Reading, Result, Rows, Sink};

use crate::limits;

/// Why a reader stops before the end.
#[derive(Debug)]
pub enum Halt {
    /// The sink has all the rows it wants.
    Enough,
    Unreadable(Error),
    /// The sink's own failure, which is not about the file.
    Sink(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Halt::Unreadable(error)
    }
}

impl Halt {
    pub fn map(self, change: impl FnOnce(Error) -> Error) -> Self {
        match self {
            Halt::Unreadable(error) => Halt::Unreadable(change(error)),
            other => other,
        }
    }

    /// How a read has ended, for whoever began it: `Break` if the sink wanted no more.
    pub fn flow(step: Step) -> Result<ControlFlow<()>> {
        match step {
            Ok(()) => Ok(ControlFlow::Continue(())),
            Err(Halt::Enough) => Ok(ControlFlow::Break(())),
            Err(Halt::Unreadable(error) | Halt::Sink(error)) => Err(error),
        }
    }
}

pub type Step<T = ()> = Result<T, Halt>;

pub struct Stage<'a> {
    sink: Sink<'a>,
    batch_size: usize,
    rows: Rows,
    count: u32,
    column_by_name: HashMap<String, usize>,
    reading: Reading,
    pub since: Option<Since>,
    /// That the `row_path` matches nothing in a document that is otherwise sound.
    pub lack: Option<Error>,
}

impl<'a> Stage<'a> {
    pub fn new(batch_size: usize, sink: Sink<'a>) -> Self {
        let mut reading = Reading::default();
        reading.layout.has_header = true;
        let batch_size = batch_size.max(1);
        Self {
            sink,
            batch_size,
            rows: Rows::default(),
            count: 0,
            column_by_name: HashMap::new(),
            reading,
            since: None,
            lack: None,
        }
    }

    /// Refuses the document, but lets whoever knows better tell this from damage.
    pub fn lacking(&mut self, error: Error) -> Error {
        self.lack.insert(error).clone()
    }

    pub fn count(&self) -> u32 {
        self.count
    }

    pub fn start_part(&mut self, name: &str) {
        self.reading.layout.parts.push(Part { name: name.to_owned(), first_row: self.count });
    }

    /// For formats whose records each name their own columns.
    pub fn without_header(&mut self) {
        self.reading.layout.has_header = false;
    }

    /// Of several files, the first speaks for all.
    pub fn fact(&mut self, name: &'static str, value: impl ToString) {
        if self.reading.facts.iter().all(|(known, _)| *known != name) {
            self.reading.facts.push((name, value.to_string()));
        }
    }

    pub fn notice(&mut self, notice: String) {
        self.reading.notices.push(match self.reading.layout.parts.last() {
            Some(part) => format!("{}: {notice}", part.name),
            None => notice,
        });
    }

    /// What is said of one page is mostly said of all.
    pub fn keep_distinct_notices(&mut self, most: usize) {
        let mut seen = HashSet::new();
        self.reading.notices.retain(|notice| seen.len() < most && seen.insert(notice.clone()));
    }

    pub fn columns(&self) -> &[String] {
        &self.reading.layout.columns
    }

    /// The index of the column called `name`, which is added if it is new.
    pub fn column(&mut self, name: &str) -> Result<usize> {
        if let Some(column) = self.column_by_name.get(name) {
            return Ok(*column);
        }
        let columns = &mut self.reading.layout.columns;
        if columns.len() >= limits::COLUMNS {
            return Err(limits::too_many_columns());
        }
        self.column_by_name.insert(name.to_owned(), columns.len());
        columns.push(name.to_owned());
        Ok(columns.len() - 1)
    }

    /// Adds a row, asking `cell` for each of the set's columns.
    #[inline]
    pub fn push<'c>(&mut self, line: u32, cell: impl Fn(usize) -> Cell<'c>) -> Step {
        self.start_row(line)?;
        for column in 0..self.rows.cells.width() {
            self.rows.cells.push(cell(column));
        }
        Ok(())
    }

    /// Adds a row whose cells, one for each of the set's columns, lie end to end in `text`.
    #[inline]
    pub fn push_packed(&mut self, line: u32, text: &str, lengths: impl Iterator<Item = usize>) -> Step {
        self.start_row(line)?;
        self.rows.cells.push_adjacent(text, lengths);
        Ok(())
    }

    #[inline]
    fn start_row(&mut self, line: u32) -> Step {
        let width = self.columns().len().max(1);
        if width != self.rows.cells.width() {
            self.flush()?;
            self.rows.cells = Batch::new(width);
        } else if self.rows.lines.len() >= self.batch_size || self.rows.cells.bytes() >= Batch::FULL {
            self.flush()?;
        }
        self.count = self.count.checked_add(1).ok_or_else(limits::too_many_rows)?;
        self.rows.lines.push(line);
        Ok(())
    }

    /// Fails the row that was just pushed.
    pub fn fail(&mut self, reason: String, extra: Vec<String>) {
        self.rows.faults.push(Fault { row: self.rows.lines.len().saturating_sub(1), reason, extra });
    }

    pub fn flush(&mut self) -> Step {
        if self.rows.lines.is_empty() {
            return Ok(());
        }
        if let (column, Some(since)) = (self.stamp_column(), &mut self.since) {
            let cells = &self.rows.cells;
            let column = column.filter(|&column| column < cells.width());
            (0..cells.len())
                .try_for_each(|row| since.see(column.map_or(Cell::Absent, |column| cells.get(row, column))))
                .map_err(Halt::Sink)?;
        }
        let room = Vec::with_capacity(self.rows.lines.len());
        let rows = Rows {
            cells: self.rows.cells.take(),
            lines: std::mem::replace(&mut self.rows.lines, room),
            faults: std::mem::take(&mut self.rows.faults),
        };
        (self.sink)(rows).map_err(Halt::Sink)?.continue_value().ok_or(Halt::Enough)
    }

    fn stamp_column(&self) -> Option<usize> {
        let name = self.since.as_ref()?.column();
        let alike = || self.columns().iter().position(|column| simplified(column) == simplified(name));
        self.column_by_name.get(name).copied().or_else(alike)
    }

    /// The watermark and its notices, once all rows are flushed.
    pub fn finish_since(&mut self) -> Result<Option<(Option<String>, Vec<String>)>> {
        let is_lacking = self.count > 0 && self.stamp_column().is_none();
        match self.since.take() {
            Some(since) if is_lacking => {
                Err(Error::input(format!("no row has `{}`, which `since` names", since.column()))
                    .suggest(since.column(), self.columns().iter().map(String::as_str)))
            }
            since => since.map(Since::finish).transpose(),
        }
    }

    pub fn into_reading(self) -> Reading {
        self.reading
    }
}

/// Counts the lines on which one thing happened, for a single notice.
#[derive(Debug, Default)]
pub struct Tally {
    count: u64,
    first_line: u32,
}

impl Tally {
    pub fn add(&mut self, line: u32) {
        if self.count == 0 {
            self.first_line = line;
        }
        self.count += 1;
    }

    /// Gives a notice such as `line 4 and 2 more: {what}`, if anything was counted.
    pub fn report(&self, unit: &str, what: &str, stage: &mut Stage<'_>) {
        let more = match self.count {
            0 => return,
            1 => String::new(),
            count => format!(" and {} more", grouped(count - 1)),
        };
        stage.notice(format!("{unit} {}{more}: {what}", self.first_line));
    }
}

/// Enough of a value to recognise it in a message.
pub fn excerpt(text: &str) -> String {
    let mut characters = text.trim().chars().map(|c| if c.is_control() { ' ' } else { c });
    let shown: String = characters.by_ref().take(60).collect();
    format!("`{shown}{}`", if characters.next().is_some() { "…" } else { "" })
}
