//! Oracle, as a source.

mod values;

use std::time::Duration;

use oracledb::{Config, Connection, Cursor, ErrorKind as Failure, ToDbValue};
use rowlift_model::{Column, Error, Result};

use crate::address::{Endpoint, Tls};
use crate::database::Opening;
use crate::dialect::Dialect;
use crate::network::{self, Waiter};
use crate::source::{Outlet, Reader};
use crate::statement::Statement;

pub struct Oracle {
    connection: Connection,
    endpoint: Endpoint,
    timeout: Option<Duration>,
}

fn descriptor(endpoint: &Endpoint) -> Result<String> {
    let tls = endpoint.tls_modes().0;
    if matches!(tls, Tls::Unverified) || endpoint.ca_file.is_some() {
        return Err(Error::usage(format!(
            "{endpoint}: Oracle's client always verifies TLS, and trusts a wallet, not a `ca_file`"
        ))
        .help("name the folder of an ewallet.pem as the parameter `wallet_location`, or set `tls: off`"));
    }
    if let Some(given) = endpoint.parameter("descriptor") {
        let compact = given.to_ascii_lowercase().replace(char::is_whitespace, "");
        let is_plain = compact.matches("(protocol=tcps)").count() < compact.matches("(address=").count();
        if is_plain && tls != Tls::Off {
            return Err(Error::usage(format!("{endpoint}: the descriptor has an address without TLS"))
                .help("make it (PROTOCOL=tcps), or set `tls: off`"));
        }
        return Ok(given.into());
    }
    let (key, name) = match endpoint.parameter("sid") {
        Some(sid) => ("SID", sid),
        None => ("SERVICE_NAME", endpoint.database.as_deref().unwrap_or("")),
    };
    if name.is_empty() || [name, &endpoint.host].iter().any(|part| part.contains(['(', ')', '='])) {
        return Err(Error::usage(format!("{endpoint} names no host and service"))
            .help("give the service as `database`"));
    }
    let protocol = if tls == Tls::Off { "tcp" } else { "tcps" };
    let (host, port) = (&endpoint.host, endpoint.port());
    Ok(format!(
        "(DESCRIPTION=(ADDRESS=(PROTOCOL={protocol})(HOST={host})(PORT={port}))(CONNECT_DATA=({key}={name})))"
    ))
}

fn connect(endpoint: &Endpoint) -> Result<Connection> {
    let failed = |error: oracledb::Error| match error.kind() {
        Failure::DbError(_) => network::login_refused(endpoint, error),
        _ => network::unreachable(endpoint, error),
    };
    let mut config = Config::default().set_connect_string(&descriptor(endpoint)?).map_err(failed)?;
    config =
        config.set_credentials(endpoint.username.as_deref().unwrap_or(""), endpoint.password().unwrap_or(""));
    if let Some(folder) = endpoint.parameter("wallet_location") {
        config = config.set_wallet_location(folder);
    }
    if let Some(password) = endpoint.parameter("wallet_password") {
        config = config.set_wallet_password(password);
    }
    oracledb::connect(config.set_transport_connect_timeout(endpoint.timeout)).map_err(failed)
}

impl Oracle {
    pub fn open(endpoint: &Endpoint, opening: &Opening, timeout: Option<Duration>) -> Result<Self> {
        // The client blocks, and its own time-out does not cover a server that accepts and then says nothing.
        let connection = Waiter::new(endpoint, opening.cancelled.clone())?.connect(async |_| {
            let own = endpoint.clone();
            let login = tokio::task::spawn_blocking(move || connect(&own)).await;
            Ok(login.map_err(|_| network::unreachable(endpoint, "its answer makes no sense"))??)
        })?;
        let oracle = Self { connection, endpoint: endpoint.clone(), timeout };
        oracle.connection.set_call_timeout(timeout).map_err(|error| oracle.error(error))?;
        // A TIMESTAMP WITH LOCAL TIME ZONE is sent in the database's zone, and must be compared in the same.
        for text in ["ALTER SESSION SET TIME_ZONE = DBTIMEZONE", "SET TRANSACTION READ ONLY"] {
            oracle.connection.execute(text, &[]).map_err(|error| oracle.error(error))?;
        }
        Ok(oracle)
    }

    fn error(&self, error: oracledb::Error) -> Error {
        match (error.kind(), self.timeout) {
            (Failure::CallTimeoutExceeded, Some(limit)) => network::timed_out(&self.endpoint, limit),
            (Failure::DeadConnection, _) => network::lost(&self.endpoint, error),
            _ => Error::system(format!("{}: {error}", self.endpoint)),
        }
    }

    fn query(&self, text: &str, params: &[&dyn ToDbValue]) -> Result<Cursor> {
        let failed = |error| self.error(error);
        let statement = self
            .connection
            .statement(text)
            .and_then(|builder| builder.fetch_array_size(1000).build())
            .map_err(failed)?;
        // DDL would commit, and so end the read-only transaction.
        if !statement.is_query() {
            return Err(crate::source::not_a_query());
        }
        statement.query(params).map_err(failed)
    }
}

impl Reader for Oracle {
    fn dialect(&self) -> Dialect {
        Dialect::Oracle
    }

    fn columns(&mut self, query: &str) -> Result<Vec<Column>> {
        let cursor = self.query(&format!("{query} WHERE 1 = 0"), &[])?;
        Ok(cursor
            .columns()
            .iter()
            .map(|column| Column::new(column.name(), values::kind(column.db_type())))
            .collect())
    }

    fn read(&mut self, statement: &Statement<'_>, outlet: &mut Outlet<'_>) -> Result<()> {
        let texts: Vec<&str> = statement.texts().collect();
        let params: Vec<&dyn ToDbValue> = texts.iter().map(|text| text as &dyn ToDbValue).collect();
        let mut cursor = self.query(&statement.text, &params)?;
        outlet.start(cursor.columns().iter().map(|column| column.name()));
        outlet.drain(|outlet| {
            while !outlet.is_full() {
                let Some(row) = cursor.next() else { return Ok(false) };
                values::push_row(outlet, &row.map_err(|error| self.error(error))?)?;
            }
            Ok(true)
        })
    }
}
