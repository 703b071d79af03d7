//! Opens and tries the project's connections.

use std::sync::Arc;

use rowlift_connectors::http::{Client, HttpConfig, TokenKeeper};
use rowlift_connectors::ldap;
use rowlift_model::{Error, Remote, Result};
use rowlift_project::secrets::{self, Key};
use rowlift_project::{Connection, Project};

use crate::runner::Runner;

/// The scope under which the store remembers refresh tokens.
const TOKENS: &str = "refresh token";

/// It opens the store for itself, since a client may be used on any thread.
struct SealedTokens(Arc<Project>);

impl TokenKeeper for SealedTokens {
    fn recall(&self, name: &str) -> Result<Option<String>> {
        let sealed = Runner::open(self.0.clone(), Arc::default())?.store.recall(TOKENS, name)?;
        sealed.map(|sealed| Key::load(false)?.open(name, &sealed)).transpose()
    }

    fn keep(&self, name: &str, token: &str) -> Result<()> {
        let (store, sealed) =
            (Runner::open(self.0.clone(), Arc::default())?.store, Key::load(true)?.seal(name, token)?);
        store.transaction(|| store.remember(TOKENS, name, Some(&sealed)))
    }
}

impl Runner {
    /// With its secrets put in.
    pub(crate) fn connection(&self, name: &str) -> Result<Connection> {
        self.project.connection(name, &|name| self.secret(name))
    }

    /// The settings of an `http` connection, with the store to keep its refresh token.
    pub(crate) fn http_config(&self, name: &str) -> Result<HttpConfig> {
        let config = self.project.http(name, &|name| self.secret(name))?;
        Ok(HttpConfig { token_keeper: Some(Arc::new(SealedTokens(self.project.clone()))), ..config })
    }

    /// The client of an `http` connection. Nothing is sent yet.
    pub(crate) fn http(&self, name: &str) -> Result<Client> {
        Client::new(&self.http_config(name)?, &self.project.folder)
            .map_err(|error| error.at(format!("connection `{name}`")))
    }

    /// The one list of the remote systems that maps can write. None for any other connection. Nothing is sent yet.
    pub(crate) fn remote(&self, name: &str) -> Result<Option<Box<dyn Remote + '_>>> {
        // It may be the URL of an `import --to`.
        if !self.project.connection_names().any(|known| known == name) {
            return Ok(None);
        }
        Ok(match self.connection(name)? {
            Connection::Servicenow(_) => Some(Box::new(self.instance_writer(name)?)),
            Connection::Bigfix(_) => Some(Box::new(self.bigfix_target(name)?)),
            _ => None,
        })
    }

    pub(crate) fn directory(&self, name: &str) -> Result<ldap::Server> {
        let server = match self.connection(name)? {
            Connection::Ldap(config) => {
                config.password.as_deref().into_iter().for_each(secrets::conceal);
                ldap::Server::new(&config, &self.project.folder)
            }
            _ => Err(Error::usage("it is not a directory")),
        };
        server.map_err(|error| error.at(format!("connection `{name}`")))
    }

    /// The one list of how each kind of connection is tried. False if it was read, but not called.
    pub(crate) fn try_connection(&self, name: &str) -> Result<bool> {
        let tried = match self.connection(name)? {
            Connection::Sqlite(_)
            | Connection::Postgres(_)
            | Connection::Mysql(_)
            | Connection::Sqlserver(_)
            | Connection::Oracle(_) => {
                return rowlift_sql::try_connection(&self.address(name)?).map(|()| true);
            }
            Connection::Sftp(_) | Connection::Scp(_) | Connection::Ftp(_) | Connection::Ftps(_) => {
                self.file_server(name)?.try_connection(&self.watch)
            }
            Connection::Ldap(_) => self.directory(name)?.try_connection(&self.watch),
            Connection::Bigfix(_) => self.bigfix(name)?.try_connection(),
            Connection::Oidc(_) => self.provider_at(name).and_then(|provider| provider.discover()).map(drop),
            // A webhook is tried only by being called, which somebody would take for news.
            Connection::Http(_) if self.is_only_a_webhook(name) => return self.http(name).map(|_| false),
            Connection::Servicenow(_) => self.instance(name)?.try_connection(),
            // An error in its settings names the connection already.
            Connection::Http(_) => self.http(name).map(|_| self.try_http(name))?,
        };
        tried.map(|()| true).map_err(|error| error.at(format!("connection `{name}`")))
    }

    fn is_only_a_webhook(&self, connection: &str) -> bool {
        let mut webhooks = self.project.config.flows.values().flat_map(|flow| &flow.webhooks);
        webhooks.any(|webhook| webhook.connection.as_deref() == Some(connection))
            && self.requests_to(connection).is_empty()
    }
}
