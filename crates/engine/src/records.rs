//! Fetches whole records by id.

use std::collections::HashMap;

use rowlift_model::{Among, Batch, Cell, Result, Search, Table, Target};

use crate::ids::{self, id_of};

/// For each id, in order, a row with all of the table's columns. The row is absent throughout if there is
/// not exactly one such record.
pub fn fetch(target: &dyn Target, table: &Table, ids: &Batch) -> Result<Batch> {
    let width = table.identity.len();
    let columns: Vec<usize> = table.identity.iter().copied().chain(0..table.columns.len()).collect();
    let mut found = Vec::new();
    if !ids.is_empty() {
        let probe = ids::probe(table, ids::texts(ids));
        target.find(&Search { table, columns: &columns, among: Among::Exact(&probe) }, &mut |records| {
            found.push(records);
            Ok(())
        })?;
    }
    let mut places = HashMap::with_capacity_and_hasher(ids.len(), foldhash::fast::RandomState::default());
    for records in &found {
        for record in 0..records.len() {
            places
                .entry(id_of(records, record, width))
                .and_modify(|place| *place = None)
                .or_insert(Some((records, record)));
        }
    }
    let mut fetched =
        Batch::with_capacity(table.columns.len(), ids.len(), found.iter().map(Batch::bytes).sum());
    for id in ids::texts(ids) {
        match places.get(id).copied().flatten() {
            Some((records, record)) => fetched.extend(records.row(record).skip(width)),
            None => fetched.extend(table.columns.iter().map(|_| Cell::Absent)),
        }
    }
    Ok(fetched)
}

/// Whether [`fetch`] found this record.
pub fn exists(fetched: &Batch, record: usize) -> bool {
    !fetched.get(record, 0).is_absent()
}
