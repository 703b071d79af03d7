//! Reads a SQLite file.

use core::fmt::NumBuffer;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rowlift_model::{Cell, Column, Error, Kind, Result};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::{Outlet, Reader, not_a_query};
use crate::database::Opening;
use crate::dialect::Dialect;
use crate::network::timed_out;
use crate::statement::Statement;

pub struct SqliteReader {
    connection: Connection,
    path: PathBuf,
    timeout: Option<Duration>,
    /// It moves on by the time that is spent outside SQLite.
    deadline: Arc<Mutex<Option<Instant>>>,
    cancelled: Arc<AtomicBool>,
}

impl SqliteReader {
    pub fn open(path: &Path, opening: &Opening, timeout: Option<Duration>) -> Result<Self> {
        let deadline = Arc::new(Mutex::new(None::<Instant>));
        let (shared, cancelled) = (deadline.clone(), opening.cancelled.clone());
        let is_over = move || {
            cancelled.load(Relaxed)
                || shared.lock().is_ok_and(|end| end.is_some_and(|end| Instant::now() > end))
        };
        let open = || {
            let mut connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            connection.progress_handler(10_000, Some(is_over))?;
            crate::sqlite::set_patience(&connection, timeout.unwrap_or(opening.patience))?;
            connection.query_row("PRAGMA schema_version", [], |_| Ok(())).map(|()| connection)
        };
        let connection = open().map_err(|error| {
            Error::system(format!("cannot open {}: {error}", path.display())).help("check the path")
        })?;
        Ok(Self { connection, path: path.into(), timeout, deadline, cancelled: opening.cancelled.clone() })
    }

    fn error(&self, error: rusqlite::Error) -> Error {
        match (error.sqlite_error_code(), self.timeout) {
            (Some(ErrorCode::OperationInterrupted), _) if self.cancelled.load(Relaxed) => {
                Error::interrupted()
            }
            (Some(ErrorCode::OperationInterrupted), Some(limit)) => timed_out(&self.path.display(), limit),
            _ => Error::system(format!("{}: {error}", self.path.display())),
        }
    }

    fn prepare(&self, query: &str) -> Result<rusqlite::Statement<'_>> {
        let prepared = self.connection.prepare(query).map_err(|error| self.error(error))?;
        (prepared.readonly() && prepared.column_count() > 0).then_some(prepared).ok_or_else(not_a_query)
    }
}

impl Reader for SqliteReader {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn columns(&mut self, query: &str) -> Result<Vec<Column>> {
        Ok(self.prepare(query)?.column_names().map(|name| Column::new(name, Kind::Other)).collect())
    }

    fn read(&mut self, statement: &Statement<'_>, outlet: &mut Outlet<'_>) -> Result<()> {
        let failed = |error| self.error(error);
        let mut prepared = self.prepare(&statement.text)?;
        outlet.start(prepared.column_names());
        let mut rows = prepared.query(rusqlite::params_from_iter(statement.texts())).map_err(failed)?;
        let mut left = self.timeout.unwrap_or(Duration::MAX);
        outlet.drain(|outlet| {
            let start = Instant::now();
            *self.deadline.lock().unwrap_or_else(PoisonError::into_inner) = start.checked_add(left);
            while !outlet.is_full() {
                let Some(row) = rows.next().map_err(failed)? else { return Ok(false) };
                for column in 0..outlet.cells.width() {
                    push(outlet, column, row.get_ref(column).map_err(failed)?);
                }
            }
            left = left.saturating_sub(start.elapsed());
            Ok(true)
        })
    }
}

fn push(outlet: &mut Outlet<'_>, column: usize, value: ValueRef<'_>) {
    match value {
        ValueRef::Null => outlet.cells.push(Cell::Empty),
        ValueRef::Integer(integer) => {
            outlet.cells.push(Cell::Number(integer.format_into(&mut NumBuffer::new())))
        }
        ValueRef::Real(float) => outlet.cells.push(Cell::Number(&float.to_string())),
        ValueRef::Blob(bytes) => outlet.cells.push(Cell::Text(&BASE64_STANDARD.encode(bytes))),
        ValueRef::Text(_) => match value.as_str() {
            Ok(text) => outlet.cells.push(Cell::Text(text)),
            Err(_) => {
                outlet.push_fault(column, "holds text that is not UTF-8; select it with CAST(… AS BLOB)")
            }
        },
    }
}
