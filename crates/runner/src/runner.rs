//! A project with its store open, and the small operations that need nothing more.

use std::path::Path;
use std::sync::Arc;

use rowlift_model::{Error, ErrorKind, ImportSet, Result, SetNumber, Watch, time_text};
use rowlift_project::Project;
use rowlift_project::secrets::{self, Key};
use rowlift_sql::{Address, Database, Opening};

/// The scope under which the store remembers sealed secrets.
const SECRETS: &str = "secret";

pub struct Runner {
    pub project: Arc<Project>,
    pub watch: Arc<Watch>,
    /// Whom records and sets are stamped with.
    pub user: String,
    /// The URL of an `import --to`, with the password that the store is never told.
    pub to: Option<String>,
    /// Where runs, loads and transforms are carried out, unless it is here.
    pub cluster: Option<Arc<dyn crate::Cluster>>,
    /// What it is doing for a cluster, if it is a worker's.
    pub(crate) attempt: Option<crate::Attempt>,
    pub(crate) store: Database,
}

/// A set that this process is working on. Others can tell that it is alive, and leave the set alone.
pub(crate) struct Claim<'a> {
    store: &'a Database,
    set: SetNumber,
    partitions: Vec<Claim<'a>>,
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        // If this fails the connection is gone, and the claim with it.
        _ = self.store.release(self.set);
    }
}

pub(crate) fn now() -> String {
    time_text(jiff::Timestamp::now())
}

/// The same for the same name in every store, so that it can be referred to before it is written.
pub(crate) fn named_id(table: &str, name: &str) -> String {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(format!("{table}\0{name}").as_bytes()))
}

/// The scope under which the store remembers things for a flow.
pub(crate) fn flow_scope(flow: &str) -> String {
    format!("flow {flow}")
}

fn opening(project: &Project, watch: &Watch, as_store: bool, create: bool) -> Opening {
    Opening { as_store, create, patience: project.config.busy_timeout.0, cancelled: watch.cancelled.clone() }
}

impl Runner {
    /// Opens the store, and makes it if there is none.
    pub fn open(project: Arc<Project>, watch: Arc<Watch>) -> Result<Self> {
        let store = Database::open(&project.store()?, &opening(&project, &watch, true, true))?;
        let user = std::env::var("USER").ok().filter(|user| !user.is_empty()).unwrap_or("rowlift".into());
        Ok(Self { project, watch, user, to: None, cluster: None, attempt: None, store })
    }

    /// None if the store is a file that does not exist yet.
    pub fn existing(project: Arc<Project>, watch: Arc<Watch>) -> Result<Option<Self>> {
        match project.store()? {
            Address::Sqlite(path) if !path.exists() => Ok(None),
            _ => Self::open(project, watch).map(Some),
        }
    }

    pub(crate) fn try_claim(&self, set: SetNumber) -> Result<Option<Claim<'_>>> {
        Ok(self.store.claim(set)?.then(|| Claim { store: &self.store, set, partitions: Vec::new() }))
    }

    /// Claims a set, and reads it as it is from then on.
    pub(crate) fn claim(&self, number: SetNumber) -> Result<(Claim<'_>, ImportSet)> {
        let busy = || {
            Error::new(ErrorKind::Busy, format!("{number} is busy: another process is working on it"))
                .help("wait until it has finished")
        };
        self.store.set(number)?;
        let mut claim = self.try_claim(number)?.ok_or_else(busy)?;
        let mut set = self.store.set(number)?;
        if set.under_way().is_some() {
            claim.partitions = self.hold_partitions(&set)?;
            set = self.store.set(number)?;
        }
        Ok((claim, set))
    }

    /// Within a transaction.
    pub(crate) fn save(&self, set: &ImportSet) -> Result<()> {
        self.store.save_set(set, (&now(), &self.user))
    }

    pub(crate) fn save_alone(&self, set: &ImportSet) -> Result<()> {
        self.store.transaction(|| self.save(set))
    }

    /// The address of a project's connection, or of the URL that an `import --to` named.
    pub(crate) fn address(&self, connection: &str) -> Result<Address> {
        let secret = |name: &str| self.secret(name);
        let parse = |url: &str| {
            let address = Address::parse(&self.project.expand(url, &secret)?, Path::new(""))?;
            address.password().into_iter().for_each(secrets::conceal);
            Ok(address)
        };
        self.project.address(connection, &secret).unwrap_or_else(|| {
            let given: Option<Address> = self
                .to
                .as_deref()
                .map(parse)
                .and_then(Result::ok)
                .filter(|given| given.to_string() == connection);
            match given {
                Some(given) => Ok(given),
                None if self.to.as_deref() == Some(connection) => parse(connection),
                None if self.to.is_some() && connection.contains(['/', ':']) => {
                    Err(Error::usage(format!("the set was imported into {connection}, not where --to leads")))
                }
                None if connection.contains(['/', ':']) => parse(connection),
                None => Err(Error::usage(format!("there is no connection `{connection}`"))
                    .suggest(connection, self.project.connection_names())),
            }
        })
    }

    pub(crate) fn connect(&self, address: &Address, create: bool) -> Result<Database> {
        if !address.can_be_target() {
            return Err(Error::usage(format!("{address} can be a source, but not a target"))
                .help("Rowlift writes to SQLite, PostgreSQL and MySQL"));
        }
        let database = Database::open(address, &opening(&self.project, &self.watch, false, create))?;
        self.attempt.iter().try_for_each(|attempt| database.take_over(&attempt.task, attempt.number))?;
        Ok(database)
    }

    pub fn set(&self, number: SetNumber) -> Result<ImportSet> {
        self.recover()?;
        self.store.set(number)
    }

    pub fn edit(&self, number: SetNumber, change: impl FnOnce(&mut ImportSet)) -> Result<ImportSet> {
        let (_claim, mut set) = self.claim(number)?;
        change(&mut set);
        self.save_alone(&set).map(|()| set)
    }

    pub(crate) fn secret(&self, name: &str) -> Result<String> {
        match (self.store.recall(SECRETS, name)?, name.strip_suffix('?')) {
            (Some(sealed), _) => Key::load(false)?.open(name, &sealed),
            (None, Some(optional)) if self.store.recall(SECRETS, optional)?.is_some() => {
                self.secret(optional)
            }
            (None, Some(_)) => Ok(String::new()),
            (None, None) => Err(Error::usage(format!("the secret `{name}` is not set"))
                .help(format!("run `{}`", self.project.command_for_secret(name)))),
        }
    }

    pub fn secret_names(&self) -> Result<Vec<String>> {
        Ok(self.store.recall_all(SECRETS)?.into_iter().map(|(name, _)| name).collect())
    }

    /// With no value, removes it.
    pub fn set_secret(&self, name: &str, value: Option<&str>) -> Result<()> {
        let sealed = value.map(|value| Key::load(true)?.seal(name, value)).transpose()?;
        self.store.transaction(|| self.store.remember(SECRETS, name, sealed.as_deref()))
    }
}
