//! The journal's records for people: values before and after, with references by what their records are known by.

use indexmap::IndexMap;
use rowlift_engine::{Action, Entry};
use rowlift_model::{
    Batch, Cell, Chunk, ChunkKind, ErrorKind, ImportSet, Kind, Result, Scope, Store, Table, Target,
};
use serde::{Deserialize, Serialize};

use crate::commit::Databases;
use crate::runner::Runner;

#[derive(Debug, Serialize, Deserialize)]
pub struct RecordChange {
    pub table: String,
    pub id: String,
    /// What people know the record by.
    pub label: Option<String>,
    pub action: Action,
    pub line: Option<u32>,
    pub fields: Vec<FieldChange>,
}

/// A reference shows what its record is known by, where that can be had.
#[derive(Debug, Serialize, Deserialize)]
pub struct FieldChange {
    pub column: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Runner {
    /// The first records of each kind of write, so that a few updates show among many inserts.
    pub(crate) fn sample(
        &self,
        set: &ImportSet,
        size: usize,
        trial: Option<&Databases<'_>>,
    ) -> Result<Vec<RecordChange>> {
        let mut kinds = IndexMap::<(String, &str), Vec<(Chunk, std::rc::Rc<Entry>, usize)>>::new();
        for chunk in self.store.list(ChunkKind::History, Scope::Set(set.number))? {
            let action = Entry::read_heading(&self.store, &chunk)?.action;
            let records = kinds.entry((chunk.table.clone(), action.name())).or_default();
            if records.len() < size {
                let entry = std::rc::Rc::new(Entry::read(&self.store, &chunk)?);
                let mut order: Vec<usize> = (0..entry.ids.len()).collect();
                order.sort_by_key(|&record| entry.lines[record]);
                records.extend(
                    order
                        .into_iter()
                        .take(size - records.len())
                        .map(|record| (chunk.clone(), entry.clone(), record)),
                );
            }
        }
        let mut chosen: Vec<_> = kinds.values().flat_map(|records| records.iter().enumerate()).collect();
        chosen.sort_by_key(|(rank, (_, entry, _))| (entry.heading.action == Action::Created, *rank));
        chosen.truncate(size);
        let mut changes = Vec::new();
        for (_, (chunk, entry, record)) in chosen {
            let database = trial
                .map(|trial| trial.get(&chunk.connection))
                .or(chunk.connection.is_empty().then_some(&self.store));
            changes.push(describe_change(database, chunk, entry, *record, trial.is_some())?);
        }
        changes.sort_by_key(|change| change.line.unwrap_or(u32::MAX));
        Ok(changes)
    }
}

/// One record of a journal entry. With `is_fresh`, a new record is still as it was written, and shows its values.
pub(crate) fn describe_change(
    database: Option<&dyn Target>,
    chunk: &Chunk,
    entry: &Entry,
    record: usize,
    is_fresh: bool,
) -> Result<RecordChange> {
    let id = entry.ids.get(record, 0).as_str();
    let table = database.map(|database| table_in(database, &chunk.table)).transpose()?.flatten();
    let known = database.zip(table.as_ref()).filter(|(_, table)| !table.identity.is_empty());
    let current =
        known.map(|(database, table)| fetch_one(database, table, id)).transpose()?.unwrap_or_default();
    let mut changes: Vec<(&str, Cell<'_>, Cell<'_>)> = entry.changes(record).collect();
    if let (Some(table), true) = (&table, is_fresh && entry.heading.action.makes_record()) {
        changes.extend(
            table
                .columns
                .iter()
                .zip(current.row(0))
                .map(|(column, cell)| (column.name.as_str(), Cell::Empty, cell)),
        );
    }
    let is_system = |name: &str| {
        (chunk.connection.is_empty() || table.as_ref().is_some_and(|table| table.remote))
            && (name == rowlift_model::SYS_ID || rowlift_model::STAMPS.contains(&name))
    };
    let mut fields = Vec::new();
    for (name, before, after) in changes
        .into_iter()
        .filter(|(name, before, after)| !is_system(name) && before.text().or(after.text()).is_some())
    {
        let column = known
            .and_then(|(_, table)| Some(&table.columns[table.position(name)?]))
            .filter(|column| column.kind == Kind::Reference);
        let referred = column
            .and_then(|column| column.reference.as_ref())
            .zip(database)
            .map(|(to, database)| table_in(database, &to.table))
            .transpose()?
            .flatten();
        let show = |cell: Cell<'_>| -> Result<Option<String>> {
            let Some(((table, database), id)) = referred.as_ref().zip(database).zip(cell.text()) else {
                return Ok(cell.text().map(str::to_owned));
            };
            Ok(label(table, &fetch_one(database, table, id)?).or(Some(id.to_owned())))
        };
        fields.push(FieldChange { column: name.to_owned(), before: show(before)?, after: show(after)? });
    }
    let (label, line) =
        (table.and_then(|table| label(&table, &current)), Some(entry.lines[record]).filter(|&line| line > 0));
    Ok(RecordChange {
        table: chunk.table.clone(),
        id: id.to_owned(),
        label,
        action: entry.heading.action,
        line,
        fields,
    })
}

/// None if it has been dropped since.
fn table_in(database: &dyn Target, name: &str) -> Result<Option<Table>> {
    match database.describe(name) {
        Err(error) if error.kind == ErrorKind::Usage => Ok(None),
        described => described.map(Some),
    }
}

fn fetch_one(database: &dyn Target, table: &Table, id: &str) -> Result<Batch> {
    let mut ids = Batch::new(1);
    ids.push(Cell::Text(id));
    rowlift_engine::fetch(database, table, &ids)
}

/// A record's display value, else its first value after `sys_id`.
fn label(table: &Table, record: &Batch) -> Option<String> {
    let display = table.display.as_deref().and_then(|name| table.position(name));
    display
        .into_iter()
        .chain(table.own.then_some(1))
        .find_map(|column| record.get(0, column).text())
        .map(str::to_owned)
}
