//! SQL Server, as a source.

mod values;

use std::time::Duration;

use futures_util::TryStreamExt;
use rowlift_model::{Column, Error, Result};
use tiberius::error::Error as Failure;
use tiberius::{AuthMethod, Client, Config, EncryptionLevel, QueryItem, QueryStream, SqlBrowser, ToSql};
use tokio::net::TcpStream;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};

use crate::address::{Endpoint, Tls};
use crate::database::Opening;
use crate::dialect::Dialect;
use crate::network::{self, Rebuff, Waiter};
use crate::source::{Outlet, Reader, not_a_query};
use crate::statement::Statement;

pub struct SqlServer {
    client: Client<Compat<TcpStream>>,
    waiter: Waiter,
}

fn authentication(endpoint: &Endpoint) -> Result<AuthMethod> {
    match endpoint.is_integrated {
        false => Ok(AuthMethod::sql_server(
            endpoint.username.as_deref().unwrap_or(""),
            endpoint.password().unwrap_or(""),
        )),
        #[cfg(any(windows, feature = "kerberos"))]
        true => Ok(AuthMethod::Integrated),
        #[cfg(not(any(windows, feature = "kerberos")))]
        true => {
            Err(Error::usage(format!("{endpoint}: this build of Rowlift has no integrated authentication"))
                .help("give a username and password, or build with `--features rowlift-sql/kerberos`"))
        }
    }
}

fn config(endpoint: &Endpoint, tls: Tls) -> Result<Config> {
    let mut config = Config::new();
    config.host(endpoint.bracketed_host());
    // As in Microsoft's drivers, a port makes it needless to look the instance up.
    match &endpoint.instance {
        Some(instance) if endpoint.port.is_none() => config.instance_name(instance),
        _ => config.port(endpoint.port()),
    }
    endpoint.database.iter().for_each(|database| config.database(database));
    config.authentication(authentication(endpoint)?);
    config.application_name(endpoint.parameter("application_name").unwrap_or("rowlift"));
    let is = |name, word| endpoint.parameter(name).is_some_and(|value| value.eq_ignore_ascii_case(word));
    config.readonly(is("applicationintent", "readonly"));
    config.multi_subnet_failover(is("multisubnetfailover", "true"));
    endpoint.parameter("hostnameincertificate").iter().for_each(|name| config.hostname_in_certificate(name));
    // The waiter keeps the time.
    config.handshake_timeout(None);
    config.command_timeout(None);
    config.encryption(match tls {
        _ if is("strict", "true") => EncryptionLevel::Strict,
        Tls::Off => EncryptionLevel::NotSupported,
        _ => EncryptionLevel::Required,
    });
    match (tls, &endpoint.ca_file) {
        (Tls::Unverified, _) => config.trust_cert(),
        (_, Some(path)) => config.trust_cert_ca(path.display()),
        _ => {}
    }
    Ok(config)
}

async fn connect(mut config: Config) -> Result<Client<Compat<TcpStream>>, Failure> {
    let socket = TcpStream::connect_named(&config).await?;
    match Client::connect(config.clone(), socket.compat_write()).await {
        // Azure's gateway, or an availability group, hands the session on.
        Err(Failure::Routing { host, port }) => {
            config.host(host);
            config.port(port);
            let socket = TcpStream::connect(config.get_addr()).await?;
            Client::connect(config, socket.compat_write()).await
        }
        connected => connected,
    }
}

/// Closing the connection is what ends the statement.
fn wait<T>(waiter: &Waiter, work: impl Future<Output = Result<T, Failure>>) -> Result<T> {
    let endpoint = &waiter.endpoint;
    let explain = |failure| match failure {
        Failure::Server(error) => Error::system(format!("{endpoint}: {}", error.message())),
        Failure::Io { message, .. } => network::lost(endpoint, message),
        other => Error::system(format!("{endpoint}: {other}")),
    };
    waiter.wait(async { work.await.map_err(explain) }, async || false)
}

fn columns(waiter: &Waiter, stream: &mut QueryStream<'_>) -> Result<Vec<Column>> {
    let columns = wait(waiter, stream.columns())?.ok_or_else(not_a_query)?;
    Ok(columns.iter().map(|column| Column::new(column.name(), values::kind(column.column_type()))).collect())
}

impl SqlServer {
    pub fn open(endpoint: &Endpoint, opening: &Opening, timeout: Option<Duration>) -> Result<Self> {
        let mut waiter = Waiter::new(endpoint, opening.cancelled.clone())?;
        let mut client = waiter.connect(async |tls| {
            connect(config(endpoint, tls)?).await.map_err(|failure| match failure {
                Failure::Server(error) => network::login_refused(endpoint, error.message()).into(),
                other => Rebuff { error: network::unreachable(endpoint, other), is_about_tls: true },
            })
        })?;
        waiter.limit = timeout;
        // It has no read-only session; but this transaction is never committed.
        wait(&waiter, async { client.simple_query("BEGIN TRANSACTION").await?.into_results().await })?;
        Ok(Self { client, waiter })
    }
}

impl Reader for SqlServer {
    fn dialect(&self) -> Dialect {
        Dialect::SqlServer
    }

    fn columns(&mut self, query: &str) -> Result<Vec<Column>> {
        let mut stream = wait(&self.waiter, self.client.simple_query(format!("{query} WHERE 1 = 0")))?;
        columns(&self.waiter, &mut stream)
    }

    fn read(&mut self, statement: &Statement<'_>, outlet: &mut Outlet<'_>) -> Result<()> {
        let Self { client, waiter } = self;
        let texts: Vec<&str> = statement.texts().collect();
        let params: Vec<&dyn ToSql> = texts.iter().map(|text| text as &dyn ToSql).collect();
        let mut stream = match params[..] {
            [] => wait(waiter, client.simple_query(&statement.text))?,
            _ => wait(waiter, client.query(&statement.text, &params))?,
        };
        outlet.start(columns(waiter, &mut stream)?.iter().map(|column| &column.name));
        outlet.drain(|outlet| {
            wait(waiter, async {
                while !outlet.is_full() {
                    match stream.try_next().await? {
                        None => return Ok(Ok(false)),
                        Some(QueryItem::Row(row)) => values::push_row(outlet, &row),
                        Some(QueryItem::Metadata(result)) if result.result_index() == 0 => {}
                        Some(QueryItem::Metadata(_)) => return Ok(Err(not_a_query())),
                    }
                }
                Ok(Ok(true))
            })?
        })
    }
}
