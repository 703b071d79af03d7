//! SQLite, embedded.

mod catalog;
mod claim;
mod flusher;
mod values;
mod write;

use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rowlift_model::{Batch, Change, Error, ErrorKind, Found, Kind, Result, SetNumber};
use rusqlite::{CachedStatement, Connection, ErrorCode, OpenFlags};

use self::flusher::Flusher;
use crate::database::Opening;
use crate::dialect::Dialect;
use crate::driver::{Driver, READ_ROWS};
use crate::statement::Statement;

pub struct Sqlite {
    connection: Connection,
    path: PathBuf,
    opening: Opening,
    claims: claim::Claims,
    /// The bytes of records that the open transaction has written.
    written: usize,
    flusher: Option<Flusher>,
}

/// Less than this stays in SQLite's cache until the commit.
const WORTH_FLUSHING: usize = 1 << 20;

/// SQLite takes a wait as milliseconds in 32 bits, and its driver panics at a longer one.
pub fn set_patience(connection: &Connection, patience: Duration) -> rusqlite::Result<()> {
    connection.busy_timeout(patience.min(Duration::from_millis(i32::MAX as u64)))
}

impl Sqlite {
    pub fn open(path: &Path, opening: &Opening) -> Result<Self> {
        if !path.exists() {
            let failed = |error| Error::system(format!("cannot create {}: {error}", path.display()));
            if !opening.create {
                return Err(Error::system(format!("there is no database at {}", path.display()))
                    .help("check the path"));
            }
            // SQLite gives its journal files the mode of the database.
            std::fs::OpenOptions::new().append(true).create(true).mode(0o600).open(path).map_err(failed)?;
        }
        let connection = Connection::open_with_flags(
            path,
            OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
        )
        .map_err(|error| Error::system(format!("cannot open {}: {error}", path.display())))?;
        let sqlite = Self {
            connection,
            path: path.to_owned(),
            opening: opening.clone(),
            claims: claim::Claims::new(path),
            written: 0,
            flusher: None,
        };
        sqlite.configure().map_err(|error| sqlite.error(error))?;
        if opening.as_store {
            // With a write-ahead log, a long transform blocks no reader. A user's own database keeps its mode.
            sqlite.patiently("PRAGMA page_size = 16384; PRAGMA journal_mode = WAL")?;
        }
        Ok(sqlite)
    }

    fn configure(&self) -> rusqlite::Result<()> {
        set_patience(&self.connection, self.opening.patience)?;
        self.connection.set_prepared_statement_cache_capacity(128);
        // Otherwise a statement with a bound `LIMIT` is parsed and planned anew each time that it runs.
        self.connection.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        crate::query::functions::register(&self.connection)?;
        self.connection.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA cache_size = -12288; PRAGMA threads = 2; \
             PRAGMA journal_size_limit = 67108864",
        )
    }

    /// Waits for a lock in short steps, so that the wait can be interrupted.
    fn patiently(&self, statements: &str) -> Result<()> {
        const STEP: Duration = Duration::from_millis(50);
        let start = Instant::now();
        self.connection.busy_timeout(STEP).map_err(|error| self.error(error))?;
        let result = loop {
            match self.connection.execute_batch(statements).map_err(|error| self.error(error)) {
                Err(error) if error.kind == ErrorKind::Busy && self.opening.cancelled.load(Relaxed) => {
                    break Err(Error::new(
                        ErrorKind::Cancelled,
                        "interrupted while waiting for another writer",
                    ));
                }
                Err(error) if error.kind == ErrorKind::Busy && start.elapsed() < self.opening.patience => {
                    std::thread::sleep(STEP / 10)
                }
                result => break result,
            }
        };
        set_patience(&self.connection, self.opening.patience).map_err(|error| self.error(error))?;
        result
    }

    fn error(&self, error: rusqlite::Error) -> Error {
        let path = self.path.display();
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                let waited = self.opening.patience.as_secs();
                Error::new(
                    ErrorKind::Busy,
                    format!("{path} is busy: another writer has held it for over {waited} s"),
                )
                .help("run again when it has finished, or raise `busy_timeout`")
            }
            Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig)
                if self.connection.is_autocommit() =>
            {
                Error::stopped(format!("{path} rolled the whole transaction back: {error}"))
            }
            Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig) => {
                Error::new(ErrorKind::Refused, error.to_string())
            }
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => self.unwritable(error),
            Some(ErrorCode::NotADatabase) => {
                Error::usage(format!("{path} is not a SQLite database")).help("check the path")
            }
            _ if let rusqlite::Error::FromSqlConversionFailure(_, _, reason) = &error => {
                Error::system(format!("{path}: {reason}"))
            }
            _ => Error::system(format!("{path}: {error}")),
        }
    }

    fn unwritable(&self, error: impl std::fmt::Display) -> Error {
        Error::system(format!("cannot write {}: {error}", self.path.display()))
            .help("if the disk is full, free some space and run again; no table was left half written")
    }

    fn prepare(&self, statement: &Statement<'_>) -> rusqlite::Result<CachedStatement<'_>> {
        let mut prepared = self.connection.prepare_cached(&statement.text)?;
        statement
            .params
            .iter()
            .zip(1..)
            .try_for_each(|(&param, number)| values::bind(&mut prepared, number, param))?;
        Ok(prepared)
    }

    fn read(&self, statement: &Statement<'_>, kinds: &[Kind], found: Found<'_>) -> Result<()> {
        let failed = |error| self.error(error);
        let mut prepared = self.prepare(statement).map_err(failed)?;
        let (mut rows, mut batch, mut count) = (prepared.raw_query(), Batch::new(kinds.len()), 0);
        while let Some(row) = rows.next().map_err(failed)? {
            values::push_row(&mut batch, row, kinds, statement.is_verbatim).map_err(failed)?;
            count += 1;
            if count % READ_ROWS == 0 || batch.bytes() >= Batch::FULL {
                found(batch.take())?;
            }
        }
        if batch.is_empty() { Ok(()) } else { found(batch) }
    }
}

impl Driver for Sqlite {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn execute(&mut self, statement: &Statement<'_>) -> Result<()> {
        self.prepare(statement)
            .and_then(|mut prepared| prepared.raw_execute())
            .map(drop)
            .map_err(|error| self.error(error))
    }

    fn query(&mut self, statement: &Statement<'_>, kinds: &[Kind], found: Found<'_>) -> Result<()> {
        self.read(statement, kinds, found)
    }

    fn blob(&mut self, statement: &Statement<'_>) -> Result<Option<Vec<u8>>> {
        let read = || self.prepare(statement)?.raw_query().next()?.map(|row| row.get(0)).transpose();
        read().map_err(|error| self.error(error))
    }

    fn begin(&mut self) -> Result<()> {
        self.written = 0;
        self.patiently("BEGIN IMMEDIATE")
    }

    fn commit(&mut self) -> Result<()> {
        self.flusher.take().map_or(Ok(()), Flusher::finish).map_err(|error| self.unwritable(error))?;
        self.execute(&Statement::new(Dialect::Sqlite, "COMMIT"))
    }

    fn rollback(&mut self) -> Result<()> {
        self.flusher = None;
        self.execute(&Statement::new(Dialect::Sqlite, "ROLLBACK"))
    }

    /// SQLite has one writer, which `begin` has become.
    fn lock(&mut self, _tables: &[String]) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, change: &Change<'_>, records: Range<usize>) -> Result<Batch> {
        let earlier = self.written;
        self.written += change.records.bytes();
        if (earlier..self.written).contains(&WORTH_FLUSHING) {
            self.flusher = self.connection.path().and_then(Flusher::start);
        }
        write::write(self, change, records)
    }

    fn interrupt_at(&mut self, deadline: Option<Instant>) -> Result<()> {
        const STEPS_BETWEEN_CHECKS: i32 = 2000;
        let is_late = deadline.map(|deadline| move || Instant::now() >= deadline);
        self.connection.progress_handler(STEPS_BETWEEN_CHECKS, is_late).map_err(|error| self.error(error))
    }

    fn claim(&mut self, set: SetNumber) -> Result<bool> {
        self.claims.claim(set)
    }

    fn release(&mut self, set: SetNumber) -> Result<()> {
        self.claims.release(set);
        Ok(())
    }
}
