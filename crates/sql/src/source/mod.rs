//! A table or query as a source.

mod config;
mod outlet;
mod sqlite;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub use config::SqlSource;
pub use outlet::Outlet;
use outlet::Stamps;
use rowlift_model::since::{Bound, Since};
use rowlift_model::{Column, Error, Kind, Reading, Result, Sink, Source, Table};

use crate::address::{Address, Server};
use crate::database::Opening;
use crate::dialect::Dialect;
use crate::statement::Statement;
use crate::{mysql, oracle, postgres, sqlserver};

/// A session that can change nothing.
pub trait Reader {
    fn dialect(&self) -> Dialect;

    /// A table's name as a query must have it.
    fn table(&mut self, name: &str) -> Result<String> {
        Ok(self.dialect().table(name))
    }

    /// The name and kind of each column of a query, without its rows.
    fn columns(&mut self, query: &str) -> Result<Vec<Column>>;

    /// Every parameter is text.
    fn read(&mut self, statement: &Statement<'_>, outlet: &mut Outlet<'_>) -> Result<()>;
}

pub fn not_a_query() -> Error {
    Error::usage("the source's `query` does more than select rows").help("write one SELECT statement")
}

fn open(address: &Address, timeout: Option<Duration>, cancelled: Arc<AtomicBool>) -> Result<Box<dyn Reader>> {
    let opening = Opening { as_store: false, create: false, patience: Duration::from_secs(60), cancelled };
    Ok(match address {
        Address::Sqlite(path) => Box::new(sqlite::SqliteReader::open(path, &opening, timeout)?),
        Address::Server(endpoint) => match endpoint.server {
            Server::Postgres => Box::new(postgres::Postgres::open_to_read(endpoint, &opening, timeout)?),
            Server::MySql => Box::new(mysql::MySql::open_to_read(endpoint, &opening, timeout)?),
            Server::SqlServer => Box::new(sqlserver::SqlServer::open(endpoint, &opening, timeout)?),
            Server::Oracle => Box::new(oracle::Oracle::open(endpoint, &opening, timeout)?),
        },
    })
}

/// Logs in, and no more.
pub fn try_connection(address: &Address) -> Result<()> {
    open(address, None, Arc::default()).map(drop)
}

/// Connects only when it is read. With no watermark, it reads every row.
pub fn source(
    address: &Address,
    config: &SqlSource,
    watermark: Option<&str>,
    cancelled: Arc<AtomicBool>,
) -> Result<Box<dyn Source + Send>> {
    if let Some((_, mistake)) = config.check().into_iter().next() {
        return Err(mistake);
    }
    let (address, config, watermark) = (address.clone(), config.clone(), watermark.map(Into::into));
    Ok(Box::new(Selection { address, config, watermark, cancelled }))
}

struct Selection {
    address: Address,
    config: SqlSource,
    watermark: Option<String>,
    cancelled: Arc<AtomicBool>,
}

impl Source for Selection {
    fn read(&mut self, batch_size: usize, sink: Sink<'_>) -> Result<Reading> {
        let config = &self.config;
        let mut reader = open(&self.address, config.timeout()?, self.cancelled.clone())?;
        let dialect = reader.dialect();
        let query = match (config.query(), &config.since) {
            (None, _) => format!("SELECT * FROM {}", reader.table(config.table.as_deref().unwrap_or(""))?),
            (Some(query), None) => query.to_owned(),
            // Also on the first run, so that a query that cannot take a filter fails then and not tomorrow.
            (Some(query), Some(_)) => format!("SELECT * FROM {}", nested(query)),
        };
        let (mut statement, mut stamps) = (Statement::new(dialect, &query), None);
        let bound;
        if let Some(name) = &config.since {
            let name_of_source = config.table.clone().unwrap_or("query".into());
            let table = Table { name: name_of_source, columns: reader.columns(&query)?, ..Table::default() };
            let at = table.column(name).map_err(|error| error.at("`since`"))?;
            let column = &table.columns[at];
            check_stamp(dialect, column)?;
            let since = Since::new(
                &column.name,
                config.look_back.as_deref(),
                self.watermark.as_deref(),
                jiff::Timestamp::now(),
            )?;
            if let Some(start) = since.start() {
                let (before, after);
                (before, bound, after) = filter(dialect, column, start)?;
                statement.push(" WHERE ").push(&before).bind(bound.as_str().into()).push(&after);
                statement.push(&format!(" OR {} IS NULL", dialect.quote(&column.name)));
            }
            stamps = Some(Stamps { since, column: at, is_binary: column.kind == Kind::Binary });
        }
        let batch_size = config.batch_size.map_or(batch_size, |own| own.min(batch_size));
        let mut outlet = Outlet::new(batch_size.max(1), stamps, &self.cancelled, sink);
        reader.read(&statement, &mut outlet)?;
        let mut reading = outlet.finish()?;
        reading.facts.push(("database", self.address.to_string()));
        Ok(reading)
    }
}

/// A query as a table of another. It may end in a comment.
pub fn nested(query: &str) -> String {
    format!("({query}\n) rowlift_rows")
}

/// As text, `10` would sort before `9`. Only SQLite, whose columns have no fixed type, is told how to compare.
fn check_stamp(dialect: Dialect, column: &Column) -> Result<()> {
    match (dialect, column.kind) {
        (_, Kind::Integer | Kind::Decimal | Kind::Float | Kind::Date | Kind::DateTime)
        | (Dialect::Sqlite, _)
        | (Dialect::SqlServer, Kind::Binary) => Ok(()),
        _ => Err(Error::usage(format!(
            "`since` names `{}`, whose type is neither a time nor a number",
            column.name
        ))
        .help("name another column, or cast this one in a `query`")),
    }
}

/// The condition that a stamp is at least `start`: the text before its one parameter, that, and the text after.
fn filter(dialect: Dialect, column: &Column, start: Bound) -> Result<(String, String, String)> {
    let stamp = dialect.quote(&column.name);
    let is_number = matches!(start, Bound::Number(_));
    if dialect != Dialect::Sqlite && is_number == matches!(column.kind, Kind::Date | Kind::DateTime) {
        return Err(Error::usage(format!("the watermark is not of the type of `{}`", column.name))
            .help("if `since` names another column now, run with `--full` to start over"));
    }
    let value = match start {
        Bound::Number(number) if column.kind == Kind::Binary => number.max(0).to_string(),
        Bound::Number(number) => number.to_string(),
        Bound::Clock(time) | Bound::Instant(time) if column.kind == Kind::Date => time.date().to_string(),
        Bound::Instant(time) if dialect != Dialect::MySql => format!("{} {}+00:00", time.date(), time.time()),
        Bound::Clock(time) | Bound::Instant(time) => format!("{} {}", time.date(), time.time()),
    };
    let (open, close) = match (dialect, start) {
        // Its times are text in any ISO spelling. One that it cannot read must not be passed over.
        (Dialect::Sqlite, Bound::Number(_)) => {
            return Ok((format!("CAST({stamp} AS NUMERIC) >= CAST("), value, " AS NUMERIC)".into()));
        }
        (Dialect::Sqlite, _) => {
            return Ok((format!("coalesce(julianday({stamp}) >= julianday("), value, "), TRUE)".into()));
        }
        (Dialect::MySql, Bound::Number(_)) => ("CAST(", " AS DECIMAL(65))"),
        (Dialect::SqlServer, _) if column.kind == Kind::Binary => ("CAST(CAST(", " AS bigint) AS binary(8))"),
        (Dialect::SqlServer, Bound::Number(_)) => ("CAST(", " AS decimal(38))"),
        (Dialect::SqlServer, Bound::Clock(_)) => ("CAST(", " AS datetime2)"),
        (Dialect::SqlServer, Bound::Instant(_)) => ("CAST(", " AS datetimeoffset)"),
        (Dialect::Oracle, Bound::Number(_)) => ("TO_NUMBER(", ")"),
        (Dialect::Oracle, Bound::Clock(_)) => ("TO_DATE(", ", 'YYYY-MM-DD HH24:MI:SS')"),
        (Dialect::Oracle, Bound::Instant(_)) => ("TO_TIMESTAMP_TZ(", ", 'YYYY-MM-DD HH24:MI:SSTZH:TZM')"),
        _ => ("", ""),
    };
    Ok((format!("{stamp} >= {open}"), value, close.into()))
}
