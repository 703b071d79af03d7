//! MySQL and MariaDB, as target and source.

mod catalog;
mod connection;
mod values;
mod write;

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use connection::Connection;
use rowlift_model::{Batch, Change, Column, Error, Found, Kind, Result, SetNumber};

use crate::address::Endpoint;
use crate::database::Opening;
use crate::dialect::{Dialect, schema_and_name};
use crate::driver::{Driver, READ_ROWS};
use crate::network;
use crate::source::{Outlet, Reader, not_a_query};
use crate::statement::Statement;

const DIALECT: Dialect = Dialect::MySql;
/// The server takes none longer.
const LONGEST_WAIT: std::time::Duration = std::time::Duration::from_secs(31_536_000);

pub struct MySql {
    connection: Connection,
    /// By the name that `describe` gave each table.
    shapes: HashMap<String, catalog::Shape>,
    /// The named locks that end with the transaction.
    locks: Vec<String>,
}

impl MySql {
    fn connect(endpoint: &Endpoint, opening: &Opening) -> Result<Self> {
        Ok(Self {
            connection: Connection::open(endpoint, opening)?,
            shapes: HashMap::new(),
            locks: Vec::new(),
        })
    }

    pub fn open(endpoint: &Endpoint, opening: &Opening) -> Result<Self> {
        let mut mysql = Self::connect(endpoint, opening)?;
        let seconds = opening.patience.min(LONGEST_WAIT).as_secs().max(1);
        // Strict, so that nothing is cut. Serializable, so that every read sees the latest commit and keeps
        // writers from what it saw, gaps included: MySQL's table locks would block readers too.
        mysql.connection.finish(&format!(
            "SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION,ERROR_FOR_DIVISION_BY_ZERO', \
             sql_notes = 1, innodb_lock_wait_timeout = {seconds}, lock_wait_timeout = {seconds} \
             /*!80003 , information_schema_stats_expiry = 0 */; SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE"
        ))?;
        Ok(mysql)
    }

    pub fn open_to_read(endpoint: &Endpoint, opening: &Opening, timeout: Option<Duration>) -> Result<Self> {
        let mut mysql = Self::connect(endpoint, opening)?;
        mysql.connection.finish("SET SESSION TRANSACTION READ ONLY")?;
        mysql.connection.waiter.limit = timeout;
        Ok(mysql)
    }

    fn end(&mut self, verb: &str) -> Result<()> {
        let releases: String =
            self.locks.drain(..).map(|lock| format!("; DO RELEASE_LOCK('{lock}')")).collect();
        self.connection.finish(&format!("{verb}; SET autocommit = 1{releases}"))
    }
}

fn no_store() -> Error {
    Error::usage("MySQL cannot be the store")
}

impl Driver for MySql {
    fn dialect(&self) -> Dialect {
        DIALECT
    }

    fn execute(&mut self, statement: &Statement<'_>) -> Result<()> {
        self.connection.execute(statement)
    }

    fn query(&mut self, statement: &Statement<'_>, kinds: &[Kind], found: Found<'_>) -> Result<()> {
        let (mut rows, mut batch) = (self.connection.query(statement)?, Batch::new(kinds.len()));
        loop {
            let has_more = rows.fetch(|decoder, row| {
                decoder.push_row(&mut batch, row, kinds);
                batch.len() >= READ_ROWS || batch.bytes() >= Batch::FULL
            })?;
            if !batch.is_empty() {
                found(batch.take())?;
            }
            if !has_more {
                return Ok(());
            }
        }
    }

    fn blob(&mut self, _statement: &Statement<'_>) -> Result<Option<Vec<u8>>> {
        Err(no_store())
    }

    /// Unlike START TRANSACTION, this outlasts the commit that comes with a CREATE TABLE.
    fn begin(&mut self) -> Result<()> {
        self.connection.finish("SET autocommit = 0")
    }

    fn commit(&mut self) -> Result<()> {
        self.end("COMMIT")
    }

    fn rollback(&mut self) -> Result<()> {
        self.end("ROLLBACK")
    }

    /// Keeps other runs out. Other clients are kept from each record, and each gap, as it is read.
    fn lock(&mut self, tables: &[String]) -> Result<()> {
        for table in tables {
            let (schema, name) = schema_and_name(table);
            let schema = schema.or_else(|| self.connection.endpoint().database.clone()).unwrap_or_default();
            let hash = xxhash_rust::xxh3::xxh3_64(format!("{schema}\0{name}").to_lowercase().as_bytes());
            let lock = format!("rowlift_{hash:016x}");
            let patience = self.connection.patience.min(LONGEST_WAIT);
            let take =
                Statement::new(DIALECT, format!("SELECT GET_LOCK('{lock}', {})", patience.as_secs_f64()));
            self.locks.push(lock);
            if self.connection.rows(&take, &[Kind::Integer])?.get(0, 0).as_str() != "1" {
                return Err(network::busy(self.connection.endpoint(), patience));
            }
        }
        Ok(())
    }

    fn write(&mut self, change: &Change<'_>, records: Range<usize>) -> Result<Batch> {
        write::write(self, change, records)
    }

    fn claim(&mut self, _set: SetNumber) -> Result<bool> {
        Err(no_store())
    }

    fn release(&mut self, _set: SetNumber) -> Result<()> {
        Err(no_store())
    }
}

impl Reader for MySql {
    fn dialect(&self) -> Dialect {
        DIALECT
    }

    fn columns(&mut self, query: &str) -> Result<Vec<Column>> {
        Some(self.connection.columns(query)?).filter(|columns| !columns.is_empty()).ok_or_else(not_a_query)
    }

    fn read(&mut self, statement: &Statement<'_>, outlet: &mut Outlet<'_>) -> Result<()> {
        let columns = self.columns(&statement.text)?;
        outlet.start(columns.iter().map(|column| &column.name));
        let kinds: Vec<Kind> = columns.iter().map(|column| column.kind).collect();
        let mut rows = self.connection.query(statement)?;
        rows.decoder.marks_instants = true;
        outlet.drain(|outlet| {
            rows.fetch(|decoder, row| {
                decoder.push_row(&mut outlet.cells, row, &kinds);
                outlet.is_full()
            })
        })
    }
}
