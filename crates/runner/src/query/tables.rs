//! The tables that a query can see, and the records of those that no database holds.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use jiff::tz::TimeZone;
use rowlift_model::{Batch, Error, Found, Result, Table, Target};
use rowlift_query::{Deadline, Evaluator, Filter, Selection};
use rowlift_sql::Database;

use super::{project, rows};
use crate::commit::Databases;
use crate::records::dictionary;
use crate::runner::Runner;

/// Takes records, and says whether it wants more.
pub type Sink<'a> = &'a mut dyn FnMut(Batch) -> Result<bool>;

/// Columns of `sys_import_set` that are Rowlift's bookkeeping.
const HIDDEN: [&str; 2] = ["details", "is_kept"];

enum Derived {
    Listed(Batch),
    Rows(rows::Rows),
}

pub struct Tables<'a> {
    runner: &'a Runner,
    databases: Databases<'a>,
    connection: Option<&'a str>,
    may_read: Option<&'a dyn Fn(&str) -> bool>,
    /// Those described so far that are not in SQL, by name.
    derived: RefCell<HashMap<String, Derived>>,
}

/// Rowlift's tables of secrets and chunks, and SQLite's own. A connection may lead to a store too.
pub fn is_private(name: &str) -> bool {
    rowlift_model::names::is_internal(name.rsplit('.').next().unwrap_or(name))
}

impl<'a> Tables<'a> {
    pub fn open(
        runner: &'a Runner,
        connection: Option<&'a str>,
        may_read: Option<&'a dyn Fn(&str) -> bool>,
    ) -> Result<Self> {
        let databases = Databases::open(runner, [connection].into_iter(), false)?;
        databases.sql(connection.unwrap_or_default())?;
        Ok(Self { runner, databases, connection, may_read, derived: RefCell::default() })
    }

    pub fn database(&self) -> &Database {
        self.databases.sql(self.connection.unwrap_or_default()).unwrap_or(&self.runner.store)
    }

    /// Whether the database holds every table that has been described.
    pub fn are_all_in_sql(&self) -> bool {
        self.derived.borrow().is_empty()
    }

    pub fn is_staging(&self, table: &Table) -> bool {
        matches!(self.derived.borrow().get(&table.name), Some(Derived::Rows(_)))
    }

    pub fn may_read(&self, name: &str) -> bool {
        self.may_read.is_none_or(|may_read| may_read(name))
    }

    pub fn describe(&self, name: &str) -> Result<Table> {
        if !self.may_read(name) {
            // Of a kind that no lenient query forgives, and the same whether or not the table exists.
            return Err(Error::new(rowlift_model::ErrorKind::Refused, format!("`{name}` may not be read")));
        }
        let is_readable = |name: &str| !is_private(name) && self.may_read(name);
        let refused = || Error::usage(format!("`{name}` is not a table that can be queried"));
        let mut table = match self.find(name) {
            // A suggestion would name tables that the caller may not know of.
            Err(error) if self.may_read.is_some() && error.kind == rowlift_model::ErrorKind::Usage => {
                Err(refused())
            }
            found => found,
        }?;
        if !is_readable(&table.name) {
            return Err(refused());
        }
        if table.name.ends_with("sys_import_set") {
            table.columns.retain(|column| !HIDDEN.contains(&column.name.as_str()));
        }
        Ok(table)
    }

    fn find(&self, name: &str) -> Result<Table> {
        let (runner, stored) = (self.runner, self.database().table(name)?);
        let derived = match &stored {
            _ if self.connection.is_some() => None,
            _ if let Some((table, records)) = dictionary(runner, name, &|name| self.may_read(name))? => {
                Some((table, Derived::Listed(records)))
            }
            Some(table) => {
                project::records(runner, table).map(|records| (table.clone(), Derived::Listed(records)))
            }
            None => rows::Rows::describe(runner, name)?.map(|(table, rows)| (table, Derived::Rows(rows))),
        };
        if let Some((table, derived)) = derived {
            self.derived.borrow_mut().insert(table.name.clone(), derived);
            return Ok(table);
        }
        match stored {
            Some(table) => Ok(table),
            None if self.connection.is_none() && runner.project.declaration(name).is_some() => {
                Err(Error::usage(format!("`{name}` is declared, but nothing has been imported into it"))
                    .help("`rowlift run` makes it"))
            }
            None => self.database().describe(name),
        }
    }

    /// Every record, with all its columns.
    pub fn scan(&self, table: &Table, deadline: Deadline, found: Found<'_>) -> Result<()> {
        let all = Selection::all(Arc::new(table.clone()), TimeZone::UTC);
        self.scan_for(&all, deadline, &mut |records| found(records).map(|()| true))
    }

    /// At least the records that match, with all their columns.
    pub fn scan_for(&self, selection: &Selection, deadline: Deadline, sink: Sink<'_>) -> Result<()> {
        let table = &selection.table;
        let mut sink = |records| deadline.check().and_then(|()| sink(records));
        match self.derived.borrow().get(&table.name) {
            Some(Derived::Listed(records)) => sink(records.clone()).map(drop),
            Some(Derived::Rows(rows)) => {
                let prepare = |filter: &Filter| {
                    Evaluator::new(filter, &selection.zone, &|table, found| self.scan(table, deadline, found))
                };
                rows.scan(self.runner, &selection.filter, &prepare, &mut sink)
            }
            None => {
                let all = Selection::all(table.clone(), TimeZone::UTC);
                self.database().select(&all, None, &mut |records| sink(records).map(drop))
            }
        }
    }
}
