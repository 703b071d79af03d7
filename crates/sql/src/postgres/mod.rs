//! PostgreSQL, as store, target and source.

mod binary;
mod catalog;
mod connection;
mod copy;
mod exact;
mod params;
mod read;
mod write;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use connection::Connection;
use rowlift_model::{Batch, Change, Error, Found, Kind, Result, SetNumber};
use xxhash_rust::xxh3::xxh3_64;

use crate::address::Endpoint;
use crate::database::Opening;
use crate::dialect::{Dialect, schema_and_name};
use crate::driver::{Driver, READ_ROWS};
use crate::network;
use crate::statement::{Param, Statement};

const DIALECT: Dialect = Dialect::Postgres;

pub struct Postgres {
    connection: Connection,
    opening: Opening,
    /// Where a table with no schema in its name is made.
    schema: String,
    is_utf8: bool,
    /// By the name that `describe` gave each table.
    shapes: HashMap<String, Arc<catalog::Shape>>,
    /// The numbered columns that have been given numbers of the user's own in this transaction.
    overtaken: HashSet<write::Numbered>,
    claims: HashSet<SetNumber>,
}

impl Postgres {
    pub fn open(endpoint: &Endpoint, opening: &Opening) -> Result<Self> {
        let mut connection = Connection::open(endpoint, opening)?;
        // The zone is left alone, since the defaults and triggers of a user's table may read the local time.
        // A server that checks on its client lets go of a killed run's locks without ending its statement first.
        let set_up = "SELECT current_schema()::text, current_setting('server_encoding'), set_config('lock_timeout', ?, false), \
             set_config('DateStyle', 'ISO', false), set_config('jit', 'off', false), set_config('random_page_cost', '1.1', false), \
             set_config('tcp_keepalives_idle', '60', false), \
             CASE WHEN current_setting('server_version_num')::int >= 140000 AND version() LIKE '%linux%' \
             THEN set_config('client_connection_check_interval', '1000', false) END";
        let patience = opening.patience.as_millis().clamp(1, i32::MAX as u128) as i64;
        let facts = connection.rows(&Statement::with(DIALECT, set_up, &[patience.into()]), 2)?;
        let (schema, encoding) = (facts.get(0, 0).as_str().to_owned(), facts.get(0, 1).as_str());
        if opening.as_store && encoding != "UTF8" {
            return Err(Error::usage(format!("{endpoint} cannot be the store: its encoding is {encoding}"))
                .help("create a database with ENCODING 'UTF8'"));
        }
        Ok(Self {
            connection,
            opening: opening.clone(),
            schema,
            is_utf8: encoding == "UTF8",
            shapes: HashMap::new(),
            overtaken: HashSet::new(),
            claims: HashSet::new(),
        })
    }

    fn value(&mut self, text: &'static str, params: &[Param<'_>]) -> Result<String> {
        Ok(self.connection.rows(&Statement::with(DIALECT, text, params), 1)?.get(0, 0).as_str().to_owned())
    }

    fn table_key(&mut self, table: &str) -> Result<i64> {
        let (schema, name) = match self.locate(table)? {
            Some(place) => (Some(place.schema), place.name),
            None => schema_and_name(table),
        };
        let whole = format!("rowlift table\0{}\0{name}", schema.as_ref().unwrap_or(&self.schema));
        Ok(xxh3_64(whole.to_lowercase().as_bytes()) as i64)
    }

    /// Each schema may hold a store of its own.
    fn claim_key(&self, set: SetNumber) -> i64 {
        xxh3_64(format!("rowlift set\0{}\0{set}", self.schema).as_bytes()) as i64
    }
}

impl Driver for Postgres {
    fn dialect(&self) -> Dialect {
        DIALECT
    }

    fn execute(&mut self, statement: &Statement<'_>) -> Result<()> {
        self.connection.execute(&statement.text, params::of(statement)).map(drop)
    }

    fn query(&mut self, statement: &Statement<'_>, kinds: &[Kind], found: Found<'_>) -> Result<()> {
        // A table that was filled a moment ago has no statistics, without which the planner shuns its indexes.
        let insists = statement.is_probe && self.connection.in_transaction;
        if insists {
            self.connection.defer("SET LOCAL enable_seqscan = off");
        }
        let mut rows = self.connection.query(&statement.text, params::of(statement))?;
        if insists {
            self.connection.defer("SET LOCAL enable_seqscan TO DEFAULT");
        }
        let (mut batch, mut decoder) = (Batch::new(kinds.len()), binary::Decoder::default());
        loop {
            let has_more = self.connection.fetch(&mut rows, |row| {
                decoder.push_row(&mut batch, row)?;
                Ok(batch.len() >= READ_ROWS || batch.bytes() >= Batch::FULL)
            })?;
            if !batch.is_empty() {
                found(batch.take())?;
            }
            if !has_more {
                return Ok(());
            }
        }
    }

    fn interrupt_at(&mut self, deadline: Option<std::time::Instant>) -> Result<()> {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(std::time::Instant::now()));
        let limit = left.map_or("DEFAULT".into(), |left| crate::query::milliseconds(left).to_string());
        self.connection.finish(&format!("SET statement_timeout TO {limit}"))
    }

    fn blob(&mut self, statement: &Statement<'_>) -> Result<Option<Vec<u8>>> {
        let (mut rows, mut blob) = (self.connection.query(&statement.text, params::of(statement))?, None);
        self.connection.fetch(&mut rows, |row| {
            blob = blob.take().or_else(|| row.try_get(0).ok());
            Ok(false)
        })?;
        Ok(blob)
    }

    /// Each statement must see what was committed before the lock was had, whatever the server's default.
    /// A deferred constraint would speak only at the commit, too late for one row to fail alone.
    fn begin(&mut self) -> Result<()> {
        self.connection.finish("BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL IMMEDIATE")?;
        self.connection.in_transaction = true;
        Ok(())
    }

    fn savepoint(&mut self, text: &str) -> Result<()> {
        if !self.connection.in_transaction {
            return self.connection.finish(text);
        }
        self.connection.defer(text);
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        std::mem::take(&mut self.overtaken).iter().try_for_each(|numbered| self.catch_up(numbered, None))?;
        self.connection.in_transaction = false;
        // Alone, the COMMIT of a transaction that has failed would roll it back and report success.
        self.connection.finish("SELECT; COMMIT")
    }

    fn rollback(&mut self) -> Result<()> {
        self.overtaken.clear();
        self.connection.roll_back()
    }

    fn lock(&mut self, tables: &[String]) -> Result<()> {
        for table in tables {
            // This one also serves a table that is yet to be made, or that this account may not lock.
            let key = self.table_key(table)?;
            self.value("SELECT 1 FROM pg_advisory_xact_lock(?::bigint)", &[key.into()])?;
            // The run that we waited for may have made it.
            if let Some(place) = self.locate(table)?.filter(|place| place.can_lock) {
                let lock = format!("LOCK TABLE {} IN SHARE ROW EXCLUSIVE MODE", place.quoted());
                self.connection.execute(&lock, Vec::new())?;
            }
        }
        Ok(())
    }

    /// Each announces its party before it looks for others, so of two that meet, one at least sees the other.
    fn share(&mut self, tables: &[String], party: &str) -> Result<bool> {
        let party = (xxh3_64(party.as_bytes()) >> 33) as i64;
        for table in tables {
            let key = self.table_key(table)?;
            let short = key & i64::from(i32::MAX);
            let take = "SELECT 1 FROM pg_advisory_xact_lock_shared(?::bigint) AS a, \
                        pg_advisory_xact_lock_shared(?::int, ?::int) AS b";
            self.value(take, &[key.into(), short.into(), party.into()])?;
            let strangers = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2 \
                             AND classid::bigint = ?::bigint AND objid::bigint <> ?::bigint \
                             AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
            if self.value(strangers, &[short.into(), party.into()])? != "0" {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn take_over(&mut self, task: u64, attempt: u32) -> Result<()> {
        let prefix = format!("rowlift {task:016x} ");
        let name = format!("{prefix}{attempt:010}");
        self.value("SELECT set_config('application_name', ?, false)", &[name.as_str().into()])?;
        let end = "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE usename = current_user \
                   AND starts_with(application_name, ?) AND application_name::text COLLATE \"C\" < ?";
        let start = Instant::now();
        while attempt > 1 && self.value(end, &[prefix.as_str().into(), name.as_str().into()])? != "0" {
            if start.elapsed() > self.opening.patience {
                return Err(network::busy(self.connection.endpoint(), self.opening.patience));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    fn write(&mut self, change: &Change<'_>, records: Range<usize>) -> Result<Batch> {
        write::write(self, change, records)
    }

    fn claim(&mut self, set: SetNumber) -> Result<bool> {
        // The server would grant it to the same session twice.
        Ok(!self.claims.contains(&set)
            && self.value("SELECT pg_try_advisory_lock(?::bigint)", &[self.claim_key(set).into()])? == "true"
            && self.claims.insert(set))
    }

    fn release(&mut self, set: SetNumber) -> Result<()> {
        if self.claims.remove(&set) {
            self.value("SELECT pg_advisory_unlock(?::bigint)", &[self.claim_key(set).into()])?;
        }
        Ok(())
    }

    fn receipt(&mut self) -> Result<Option<String>> {
        self.value("SELECT txid_current() || ' ' || extract(epoch FROM pg_postmaster_start_time())", &[])
            .map(Some)
    }

    fn has_committed(&mut self, receipt: &str) -> Result<Option<bool>> {
        let Some((id, started)) = receipt.split_once(' ') else { return Ok(None) };
        // A server that has since crashed, or been replaced, may have given the id to another transaction.
        let status = "SELECT CASE WHEN extract(epoch FROM pg_postmaster_start_time())::text = ? \
                      AND ?::bigint < txid_current() THEN txid_status(?::bigint) END";
        let start = Instant::now();
        loop {
            match self.value(status, &[started.into(), id.into(), id.into()])?.as_str() {
                "committed" => return Ok(Some(true)),
                "aborted" => return Ok(Some(false)),
                "" => return Ok(None),
                _ if self.opening.cancelled.load(Relaxed) => return Err(Error::interrupted()),
                _ if start.elapsed() > self.opening.patience => {
                    return Err(network::busy(self.connection.endpoint(), self.opening.patience));
                }
                _ => std::thread::sleep(Duration::from_millis(20)),
            }
        }
    }
}
