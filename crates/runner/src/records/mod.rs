//! Single records of Rowlift's tables, written outside any import set.

mod attachments;
mod counts;
mod dictionary;
mod write;

use rowlift_engine::{fetch, single};
use rowlift_model::names::listed;
use rowlift_model::{Batch, Cell, Error, ErrorKind, Result, Table, Target};

use crate::runner::Runner;
pub use attachments::Attachment;
pub use counts::Counts;
pub use dictionary::SCHEMA_TABLES;
pub(crate) use dictionary::dictionary;
pub use write::Fields;

fn refused(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Refused, message)
}

impl Runner {
    /// Makes every table that the project declares, or adds what it lacks.
    pub fn declare_all(&self) -> Result<()> {
        let declared = &self.project.declarations;
        let stored = self.store.declarations()?;
        // With nothing to do, it does not wait for an import that holds the write lock.
        let lacking: Vec<_> = declared.iter().filter(|wanted| !stored.contains(wanted)).collect();
        if lacking.is_empty() {
            return Ok(());
        }
        self.store.transaction(|| {
            self.store.lock(&lacking.iter().map(|table| table.name.clone()).collect::<Vec<_>>())?;
            lacking.iter().try_for_each(|table| self.store.declare(table))
        })
    }

    /// False if there is no such record. Its attachments go with it; a record that others refer to stays.
    /// The refusal names only the tables that are `readable`.
    pub fn delete_record(&self, table: &str, id: &str, readable: &dyn Fn(&str) -> bool) -> Result<bool> {
        self.writing(table, |table| {
            if self.stored(table, id)?.is_none() {
                return Ok(false);
            }
            for attachment in self.store.attachments_of(&table.name, id)? {
                self.store.remove_attachment(&attachment)?;
            }
            let uses = single::delete(&self.store, table, id)?;
            if uses.is_empty() {
                return Ok(true);
            }
            let shown = uses.iter().filter(|(table, _)| readable(table));
            let shown: Vec<String> = shown.map(|(table, column)| format!("{table}.{column}")).collect();
            let through = if shown.is_empty() { String::new() } else { format!(", in {}", listed(shown)) };
            Err(refused(format!("other records refer to this one{through}"))
                .help("change or delete them first"))
        })
    }

    /// Runs in a transaction, with the locks of the table and of those that it refers to.
    fn writing<T>(&self, name: &str, work: impl FnOnce(&Table) -> Result<T>) -> Result<T> {
        let declarations = self.store.declarations()?;
        let Some(declaration) = declarations.iter().find(|table| table.name.eq_ignore_ascii_case(name))
        else {
            return Err(refused(format!("`{name}` is read-only"))
                .help("only the tables under `tables:`, and those that `import` made, can be written"));
        };
        let referred =
            declaration.columns.iter().filter_map(|column| Some(&column.reference.as_ref()?.table));
        let locked: Vec<String> = referred.chain([&declaration.name]).cloned().collect();
        self.store.transaction(|| {
            self.store.lock(&locked)?;
            work(&self.store.describe(&declaration.name)?)
        })
    }

    /// The record with this very `sys_id`, with all of the table's columns.
    fn stored(&self, table: &Table, id: &str) -> Result<Option<Batch>> {
        let mut ids = Batch::new(1);
        // PostgreSQL would refuse the statement, though no record can have such an id.
        ids.extend((!id.contains('\0')).then_some(Cell::Text(id)));
        Ok(Some(fetch(&self.store, table, &ids)?).filter(|record| !record.get(0, 0).is_absent()))
    }
}
