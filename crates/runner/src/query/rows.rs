//! `sys_import_set_row` and the staging tables, which are read from the sets' chunks.

use std::collections::HashMap;

use indexmap::IndexSet;
use rowlift_engine::staging::{Numbered, Staged};
use rowlift_engine::{Failures, Headers, Outcome, Outcomes};
use rowlift_model::names::distinct_headers;
use rowlift_model::{
    Batch, Cell, Chunk, ChunkKind, Column, ImportSet, Kind, Reference, Result, SYS_CREATED_ON, SYS_ID, Scope,
    State, Store, Table,
};
use rowlift_query::{Evaluator, Filter, staged_column};
use rowlift_sql::{Database, SetFilter};

use super::project::map_id;
use super::tables::Sink;
use crate::runner::Runner;

const ALL_ROWS: &str = "sys_import_set_row";

/// The columns before a source's own, each with the table that it refers to.
const COLUMNS: [(&str, Kind, Option<&str>); 10] = [
    (SYS_ID, Kind::Reference, None),
    ("sys_import_set", Kind::Reference, Some("sys_import_set")),
    (SYS_CREATED_ON, Kind::DateTime, None),
    ("sys_import_row", Kind::Integer, None),
    ("sys_import_line", Kind::Integer, None),
    ("sys_import_state", Kind::Text, None),
    ("sys_import_state_comment", Kind::Text, None),
    ("sys_transform_map", Kind::Reference, Some("sys_transform_map")),
    ("sys_target_table", Kind::Text, None),
    ("sys_target_sys_id", Kind::Text, None),
];
/// Those of them that are the same for all rows of a set.
const OF_THE_SET: std::ops::Range<usize> = 1..3;

pub fn staging_table(flow: &str) -> String {
    format!("u_{flow}")
}

/// Names a staged column as a map may, or with ServiceNow's `u_` before it.
pub fn match_headers<'a>(table: &Table, names: impl Iterator<Item = &'a mut String>) -> Result<()> {
    let columns = table.names(&table.every_column());
    let headers = Headers::new(&columns);
    for name in names {
        headers.find_staged(name)?.into_iter().for_each(|column| name.clone_from(&columns[column]));
    }
    Ok(())
}

/// It ascends in the order of a scan, and tells where its row is.
pub fn row_id(set: &ImportSet, row: u32, map: usize) -> String {
    format!("{:016x}{row:012x}{map:04x}", set.number.0)
}

/// The set and the row of an id.
pub fn place(id: &str) -> Option<(i64, usize)> {
    Some((i64::from_str_radix(id.get(..16)?, 16).ok()?, usize::from_str_radix(id.get(16..28)?, 16).ok()?))
}

pub struct Rows {
    /// The oldest first.
    sets: Vec<ImportSet>,
    /// Of all the sets. None for `sys_import_set_row`, which has a record for each map instead of the cells.
    headers: Option<IndexSet<String>>,
}

impl Rows {
    /// None if the name is neither `sys_import_set_row` nor that of a flow's staging table.
    pub fn describe(runner: &Runner, name: &str) -> Result<Option<(Table, Self)>> {
        let flow = name.strip_prefix("u_");
        if flow.is_none() && name != ALL_ROWS {
            return Ok(None);
        }
        let mut sets = runner.store.sets(SetFilter { flow, ..SetFilter::default() })?;
        if sets.is_empty() && flow.is_some_and(|flow| !runner.project.config.flows.contains_key(flow)) {
            return Ok(None);
        }
        // A set has no layout until it is loaded.
        sets.retain(|set| set.state != State::Loading);
        sets.reverse();
        let headers: Option<IndexSet<String>> =
            flow.map(|_| sets.iter().flat_map(|set| set.layout.columns.clone()).collect());
        let own = COLUMNS.map(|(name, kind, table)| Column {
            reference: table.map(|table| Reference { table: table.into(), column: SYS_ID.into() }),
            ..Column::new(name, kind)
        });
        let names = distinct_headers(own.iter().map(|column| &column.name).chain(headers.iter().flatten()));
        let columns =
            own.into_iter().chain(names[COLUMNS.len()..].iter().map(|name| staged_column(name))).collect();
        let table = Table { name: name.into(), columns, identity: vec![0], ..Table::default() };
        Ok(Some((table, Self { sets, headers })))
    }

    /// Reads only the sets that the filter can match and, if it names ids, only their chunks.
    pub fn scan(
        &self,
        runner: &Runner,
        filter: &Filter,
        prepare: &dyn Fn(&Filter) -> Result<Evaluator>,
        sink: Sink<'_>,
    ) -> Result<()> {
        let of_the_set = prepare(&filter.loosened(&|column| OF_THE_SET.contains(&column)))?;
        let ids = filter.pinned().into_iter().find(|(column, _)| *column == 0);
        let places: Option<Vec<_>> = ids.map(|(_, ids)| ids.iter().filter_map(|id| place(id)).collect());
        let wants_more = std::cell::Cell::new(true);
        for set in &self.sets {
            let is_wanted = |rows: std::ops::Range<usize>| {
                let is_among = |(number, row): &(i64, usize)| *number == set.number.0 && rows.contains(row);
                wants_more.get() && places.as_ref().is_none_or(|places| places.iter().any(is_among))
            };
            let mut shared = Batch::new(OF_THE_SET.end);
            shared.extend([Cell::Empty, Cell::Text(&set.sys_id), Cell::Text(&set.started_on)]);
            if !is_wanted(0..usize::MAX) || of_the_set.matches(&shared).next().is_none() {
                continue;
            }
            let mut maps = MapOutcomes::open(&runner.store, set)?;
            Staged::open(&runner.store, set.number)?.feed(is_wanted, &mut |stored| {
                wants_more.set(sink(self.records(&runner.store, set, &mut maps, &stored.decode()?)?)?);
                Ok(())
            })?;
        }
        Ok(())
    }

    fn records(
        &self,
        store: &Database,
        set: &ImportSet,
        maps: &mut [MapOutcomes],
        staged: &Numbered,
    ) -> Result<Batch> {
        let position = |header| set.layout.columns.iter().position(|column| column == header);
        let sources: Vec<Option<usize>> = self.headers.iter().flatten().map(position).collect();
        let mut records = Batch::new(COLUMNS.len() + sources.len());
        for (at, &row) in staged.numbers.iter().enumerate() {
            maps.iter_mut().try_for_each(|map| map.seek(store, row))?;
            // A staged row is shown once: under the first map that failed it, or else the first that took it.
            let rank = |&map: &usize| {
                maps[map]
                    .outcome(row)
                    .map(|(outcome, _)| (outcome != Outcome::Error, outcome.why_ignored().is_some()))
            };
            let shown = match (&self.headers, (0..maps.len()).min_by_key(rank)) {
                (None, Some(_)) => 0..maps.len(),
                (_, first) => first.unwrap_or(0)..first.unwrap_or(0) + 1,
            };
            for map in shown {
                let id = row_id(set, row, if self.headers.is_some() { 0 } else { map });
                records.extend([&id, &set.sys_id, &set.started_on].map(|text| Cell::Text(text)));
                records.extend([
                    Cell::Number(&row.to_string()),
                    Cell::Number(&staged.rows.lines[at].to_string()),
                ]);
                records.extend(
                    maps.get(map)
                        .map_or([Some("pending"), None, None, None, None], |map| map.cells(row))
                        .map(Cell::from),
                );
                records.extend(
                    sources.iter().map(|source| {
                        source.map_or(Cell::Absent, |column| staged.rows.cells.get(at, column))
                    }),
                );
            }
        }
        Ok(records)
    }
}

/// What became of a set's rows under one map, read a chunk at a time.
struct MapOutcomes {
    id: String,
    table: String,
    chunks: Vec<Chunk>,
    /// The chunk in hand, with its first row.
    current: Option<(u32, Outcomes)>,
    reasons: HashMap<u32, String>,
}

impl MapOutcomes {
    /// None for a set whose only transform was rolled back.
    fn open(store: &Database, set: &ImportSet) -> Result<Vec<Self>> {
        if !set.has_run() {
            return Ok(Vec::new());
        }
        let (chunks, failures) =
            (store.list(ChunkKind::Outcomes, Scope::Set(set.number))?, Failures::read(store, set.number)?);
        let open = |report: &rowlift_model::MapReport| {
            let mut reasons = HashMap::<u32, String>::new();
            for (failure, cause) in failures.get(&report.map).into_iter().flat_map(Failures::iter) {
                let (known, reason) =
                    (reasons.entry(failure.row).or_default(), crate::details::reason(set, failure, cause));
                known.extend([if known.is_empty() { "" } else { "; " }, &reason]);
            }
            let chunks = chunks.iter().filter(|chunk| chunk.map == report.map).cloned().collect();
            Self {
                id: map_id(&set.flow, &report.map),
                table: report.table.clone(),
                chunks,
                current: None,
                reasons,
            }
        };
        Ok(set.maps.iter().map(open).collect())
    }

    fn seek(&mut self, store: &Database, row: u32) -> Result<()> {
        let holds = |chunk: &&Chunk| (chunk.first_row..chunk.first_row + chunk.rows).contains(&row);
        if self.outcome(row).is_none()
            && let Some(chunk) = self.chunks.iter().find(holds)
        {
            self.current = Some((chunk.first_row, Outcomes::decode(&store.get(chunk.id)?)?));
        }
        Ok(())
    }

    /// With the id of its record, if the chunk in hand has the row.
    fn outcome(&self, row: u32) -> Option<(Outcome, Option<&str>)> {
        let (first, chunk) = self.current.as_ref()?;
        let at = row.checked_sub(*first)? as usize;
        Some((*chunk.outcomes.get(at)?, chunk.records.get(at, 0).text()))
    }

    fn cells(&self, row: u32) -> [Option<&str>; 5] {
        let reason = self.reasons.get(&row).map(String::as_str);
        // Failures outlast the outcomes.
        let (outcome, record) = self.outcome(row).or(reason.map(|_| (Outcome::Error, None))).unzip();
        let comment = reason.or_else(|| {
            let (first, chunk) = self.current.as_ref()?;
            chunk.comment(row.checked_sub(*first)? as usize)
        });
        [outcome.map(Outcome::name), comment, Some(&self.id), Some(&self.table), record.flatten()]
    }
}
