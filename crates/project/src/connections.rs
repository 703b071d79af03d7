//! The project's connections. Each stays a tree until it is used, since it may need a secret.

use indexmap::IndexMap;
use rowlift_connectors::http::HttpConfig;
use rowlift_model::{Error, Result};
use rowlift_sql::{Address, Server};

use crate::config::{Connection, Flow, SourceConfig};
use crate::expand::{Expander, Lookup, variable};
use crate::project::{Diagnostic, Project};
use crate::tree::{Located, Node, Value};
use crate::{de, secrets};

impl Project {
    pub fn connection_names(&self) -> impl Iterator<Item = &str> {
        self.connections.keys().map(String::as_str)
    }

    /// Such as `sftp`. None if there is no such connection, or it has no one kind.
    pub fn connection_kind(&self, name: &str) -> Option<&str> {
        match &self.connections.get(name)?.value {
            Value::Map(kinds) if kinds.len() == 1 => kinds.keys().next().map(String::as_str),
            _ => None,
        }
    }

    pub fn is_servicenow(&self, connection: &str) -> bool {
        self.connection_kind(connection) == Some("servicenow")
    }

    pub fn is_http(&self, connection: &str) -> bool {
        self.connections.get(connection).is_some_and(|node| node.child("http").is_some())
    }

    /// Fails unless the project has a connection of this name and kind.
    pub(crate) fn require_connection(&self, kind: &str, name: &str) -> Result<()> {
        let is_of_kind =
            |name: &&str| self.connections.get(*name).is_some_and(|node| node.child(kind).is_some());
        if is_of_kind(&name) {
            return Ok(());
        }
        let error = Error::usage(format!("there is no `{kind}` connection `{name}`"))
            .help("add it under `connections`");
        Err(error.suggest(name, self.connection_names().filter(is_of_kind)))
    }

    /// Where a connection is defined, for a problem with it.
    pub fn at_connection(&self, name: &str, error: Error) -> Diagnostic {
        self.diagnostic((self.connections.get(name).map(|node| node.place).unwrap_or_default(), error))
    }

    /// With its secrets put in.
    pub fn connection(&self, name: &str, secret: Lookup<'_>) -> Result<Connection> {
        let node = self.connections.get(name).ok_or_else(|| {
            Error::usage(format!("there is no connection `{name}`")).suggest(name, self.connection_names())
        });
        let (mut node, mut found) = (node?.clone(), Vec::new());
        Expander { properties: &self.config.properties, variable: &variable, secret }.expand_all(&mut node);
        let connection = de::read::<Connection>(&mut node, &mut found);
        match found.into_iter().next() {
            Some((_, error)) => Err(error),
            None => connection.ok_or_else(|| Error::usage("it is not complete")),
        }
        .map_err(|error| error.at(format!("connection `{name}`")))
    }

    /// None if the project has no such connection.
    pub fn address(&self, name: &str, secret: Lookup<'_>) -> Option<Result<Address>> {
        let server = |server, config| Address::server(server, &config, &self.folder);
        let connection = match self.connections.contains_key(name).then(|| self.connection(name, secret))? {
            Ok(connection) => connection,
            Err(error) => return Some(Err(error)),
        };
        let address = match connection {
            Connection::Sqlite(config) => Ok(Address::sqlite(&config.path, &self.folder)),
            Connection::Postgres(config) => server(Server::Postgres, config),
            Connection::Mysql(config) => server(Server::MySql, config),
            Connection::Sqlserver(config) => server(Server::SqlServer, config),
            Connection::Oracle(config) => server(Server::Oracle, config),
            _ => Err(Error::usage("it is not a database")),
        };
        address.iter().filter_map(Address::password).for_each(secrets::conceal);
        Some(address.map_err(|error| error.at(format!("connection `{name}`"))))
    }

    pub fn http(&self, name: &str, secret: Lookup<'_>) -> Result<HttpConfig> {
        match self.connection(name, secret)? {
            Connection::Http(config) => {
                config.secrets().iter().for_each(|secret| secrets::conceal(secret));
                Ok(config)
            }
            _ => Err(Error::usage(format!("there is no `http` connection `{name}`"))),
        }
    }

    /// Whether --swap leads a flow's source elsewhere, but not all of its maps: what that source lacks is not absent.
    pub fn swaps_only_the_source(&self, name: &str) -> bool {
        let is_swapped =
            |name: &str| self.settings.swaps.iter().any(|(swapped, other)| swapped == name && other != name);
        let Some(Flow { source: Some(source), maps, .. }) = self.config.flows.get(name) else { return false };
        let written = ["flows", name, "source", source.kind(), "connection"]
            .into_iter()
            .try_fold(&self.root, Node::child);
        let is_source_swapped = match (source, source.request(), written.map(|node| &node.value)) {
            (SourceConfig::Script(script), ..) => script.connections.iter().any(|name| is_swapped(name)),
            (_, Some(request), _) => is_swapped(&request.connection),
            (.., written) => matches!(written, Some(Value::Text(name)) if is_swapped(name)),
        };
        is_source_swapped && !maps.iter().all(|map| map.connection.as_deref().is_some_and(is_swapped))
    }
}

pub(crate) fn swapped(
    own: IndexMap<String, Node>,
    swaps: &[(String, String)],
) -> Result<IndexMap<String, Node>> {
    let named = |name: &String| {
        let error = || Error::usage(format!("--swap names `{name}`, but there is no such connection"));
        own.get(name).ok_or_else(|| error().suggest(name, own.keys().map(String::as_str)))
    };
    let mut connections = own.clone();
    for (name, other) in swaps {
        connections.insert(name.clone(), named(name).and(named(other))?.clone());
    }
    Ok(connections)
}

/// Checks a connection's shape without its credentials, so that `check` needs none.
pub(crate) fn check_connection(
    mut node: Node,
    properties: &IndexMap<String, String>,
    found: &mut Vec<Located>,
) {
    const UNKNOWN: &str = "\u{1}";
    let stand_in = |_: &str| Ok(UNKNOWN.to_owned());
    Expander { properties, variable: &stand_in, secret: &stand_in }.expand_all(&mut node);
    let mut mistakes = Vec::new();
    de::read::<Connection>(&mut node, &mut mistakes);
    found.extend(mistakes.into_iter().filter(|(_, error)| !error.message.contains(UNKNOWN)));
}
