//! Which imports changed a record.

use rowlift_engine::Entry;
use rowlift_model::{
    Among, Batch, Cell, Chunk, ChunkKind, Error, Probe, Result, Scope, Search, Store, Table, Target, compare,
};
use rowlift_sql::SetFilter;
use serde::Serialize;

use crate::changes::{RecordChange, describe_change};
use crate::import::Import;
use crate::pairing::column_names;
use crate::runner::Runner;

#[derive(Debug, Serialize)]
pub struct Event {
    pub set: String,
    pub flow: String,
    pub time: String,
    pub user: String,
    pub undone: bool,
    #[serde(flatten)]
    pub change: RecordChange,
}

impl Runner {
    /// The oldest first. `id` is the record's id or, in Rowlift's tables, a value that only it has.
    pub fn history(&self, table: &str, id: &str) -> Result<Vec<Event>> {
        let own = self.store.table(table)?.filter(|table| table.own);
        let name = own.as_ref().map_or(table, |own| &own.name);
        let chunks = self.store.list(ChunkKind::History, Scope::Table(name))?;
        if own.is_none() && chunks.is_empty() {
            return self.store.describe(table).map(|_| Vec::new());
        }
        let is_sys_id = rowlift_engine::convert::is_sys_id(id);
        let ids = match &own {
            Some(_) if is_sys_id => vec![id.to_ascii_lowercase()],
            Some(own) => vec![self.identify(own, id)?],
            // The parts of a compound key are given with commas between them.
            None => vec![id.to_owned(), rowlift_engine::convert::list_text(id.split(','))],
        };
        self.events(chunks.iter(), &ids, usize::MAX)
    }

    /// Of a record of Rowlift's tables, the newest first. It reads no more of the journal than that takes.
    pub fn latest_history(&self, table: &str, sys_id: &str, most: usize) -> Result<Vec<Event>> {
        self.events(self.store.history_around(table, sys_id)?.iter().rev(), &[sys_id.to_owned()], most)
    }

    fn events<'a>(
        &self,
        chunks: impl Iterator<Item = &'a Chunk>,
        ids: &[String],
        most: usize,
    ) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        for chunk in chunks.filter(|chunk| ids.iter().any(|id| (&chunk.low..=&chunk.high).contains(&id))) {
            if events.len() >= most {
                break;
            }
            let (_, written) = Entry::read_ids(&self.store, chunk)?;
            let is_wanted = |&record: &usize| ids.iter().any(|id| written.get(record, 0).as_str() == id);
            let records: Vec<usize> = (0..written.len()).filter(is_wanted).collect();
            if records.is_empty() {
                continue;
            }
            let entry = Entry::read(&self.store, chunk)?;
            for record in records {
                let set = self.store.set(chunk.set)?;
                events.push(Event {
                    set: set.number.to_string(),
                    flow: set.flow.clone(),
                    time: set.completed_on.clone().unwrap_or(set.started_on.clone()),
                    user: set.created_by.clone(),
                    undone: set.undone.contains(&chunk.connection),
                    change: describe_change(
                        chunk.connection.is_empty().then_some(&self.store),
                        chunk,
                        &entry,
                        record,
                        false,
                    )?,
                });
            }
        }
        Ok(events)
    }

    /// The `sys_id` of the record with this value in its flows' key, its display column or its first column.
    fn identify(&self, table: &Table, value: &str) -> Result<String> {
        let maps = self
            .project
            .config
            .flows
            .values()
            .flat_map(|flow| &flow.maps)
            .filter(|map| map.table == table.name && map.coalesce.len() == 1);
        let last = self
            .store
            .sets(SetFilter { flow: Some(&table.name), limit: Some(1), ..SetFilter::default() })?
            .pop();
        let import = last.and_then(|set| serde_json::from_str::<Import>(&set.request?).ok());
        let imported = column_names(&import.map(|import| import.map.coalesce).unwrap_or_default());
        let names = maps.map(|map| &map.coalesce[0]).chain(&imported).chain(&table.display);
        let columns: indexmap::IndexSet<usize> =
            names.filter_map(|name| table.position(name)).chain([1]).collect();
        for column in columns {
            let fold = |text: &str| {
                compare::key(table.columns[column].kind, text, false, &mut String::new()).to_owned()
            };
            let mut probe = Probe { columns: vec![column], values: Batch::new(1) };
            probe.values.push(Cell::Text(value));
            // Any text can be compared with a text column, but not with one of another type.
            let among = if table.columns[column].kind == rowlift_model::Kind::Text {
                Among::Keys(std::slice::from_ref(&probe))
            } else {
                Among::All
            };
            let (wanted, mut ids) = (fold(value), Vec::new());
            self.store.find(&Search { table, columns: &[0, column], among }, &mut |records| {
                let matching =
                    (0..records.len()).filter(|&record| fold(records.get(record, 1).as_str()) == wanted);
                ids.extend(matching.map(|record| records.get(record, 0).as_str().to_owned()));
                Ok(())
            })?;
            match &ids[..] {
                [] => {}
                [only] => return Ok(only.clone()),
                _ => {
                    return Err(Error::stopped(format!(
                        "several records of `{}` have `{value}`",
                        table.name
                    ))
                    .help(format!("give a sys_id: {}", rowlift_model::names::listed(&ids))));
                }
            }
        }
        Err(Error::stopped(format!("no record of `{}` is known as `{value}`", table.name))
            .help("give its sys_id"))
    }
}
