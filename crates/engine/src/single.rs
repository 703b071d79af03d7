//! Writes one record outside any import set. It goes through the whole transform, as a set of one row that
//! is kept in memory, so that it meets the same conversion and checks.

use std::cell::RefCell;

use rowlift_model::{
    Batch, Cell, Change, Chunk, ChunkKind, Error, ErrorKind, ImportSet, Result, Rows, Scope, Store, Table,
    Target, Watch, Write,
};

use crate::outcome::Failures;
use crate::plan::Plan;
use crate::referrers::{IdSet, each_use};
use crate::spelling::Spellings;
use crate::staging;
use crate::transform::{Job, Packed, WINDOW, transform};

/// The chunks of a set that nothing remembers. A chunk's id is its place.
#[derive(Default)]
struct Scratch(RefCell<Vec<Option<Packed>>>);

impl Store for Scratch {
    fn put(&self, chunk: &Chunk, data: &[u8]) -> Result<i64> {
        let mut chunks = self.0.borrow_mut();
        let id = chunks.len() as i64;
        chunks.push(Some((Chunk { id, ..chunk.clone() }, data.to_vec())));
        Ok(id)
    }

    fn list(&self, kind: ChunkKind, _scope: Scope<'_>) -> Result<Vec<Chunk>> {
        let chunks = self.0.borrow();
        Ok(chunks
            .iter()
            .flatten()
            .map(|(chunk, _)| chunk)
            .filter(|chunk| chunk.kind == kind)
            .cloned()
            .collect())
    }

    fn get(&self, id: i64) -> Result<Vec<u8>> {
        let chunk = self.0.borrow().get(id as usize).cloned().flatten();
        chunk.map(|(_, data)| data).ok_or_else(crate::pack::damaged)
    }

    fn remove(&self, id: i64) -> Result<()> {
        self.0.borrow_mut().get_mut(id as usize).map(Option::take);
        Ok(())
    }
}

pub enum Verdict {
    /// The record has the values now, even if it had them before.
    Written,
    /// The map's `only` passed the row by.
    Ignored,
    /// With the cells at fault.
    Failed { cells: Vec<usize>, reason: String },
}

/// Runs a map over one row. The caller holds the transaction and the locks.
pub fn write(
    plan: &mut Plan,
    cells: Batch,
    target: &dyn Target,
    (now, user): (&str, &str),
) -> Result<Verdict> {
    let (store, set) = (Scratch::default(), ImportSet { rows: 1, ..ImportSet::default() });
    let rows = Rows { cells, lines: vec![1], faults: Vec::new() };
    store.put(&Chunk { rows: 1, ..Chunk::default() }, &staging::encode(&rows))?;
    let job = Job {
        store: &store,
        target,
        set: &set,
        watch: &Watch::default(),
        now,
        user,
        is_complete: false,
        is_retry: false,
        newer_sets: &[],
        spellings: &Spellings::new(),
        may_settle: false,
        window: WINDOW,
    };
    plan.is_unspelled = true;
    let done = transform(plan, &job)?;
    done.chunks.iter().try_for_each(|(chunk, data)| store.put(chunk, data).map(drop))?;
    Ok(match Failures::read(&store, set.number)?.values().flat_map(Failures::iter).next() {
        Some((_, cause)) => Verdict::Failed { cells: cause.columns.clone(), reason: cause.reason.clone() },
        None if done.report.counts.ignored > 0 => Verdict::Ignored,
        None => Verdict::Written,
    })
}

/// Deletes a record of one of Rowlift's tables, unless others refer to it. Returns each table and column that does.
pub fn delete(target: &dyn Target, table: &Table, id: &str) -> Result<Vec<(String, String)>> {
    let (mut leaving, mut uses) = (IdSet::default(), indexmap::IndexSet::new());
    leaving.add(id);
    each_use(target, table, &leaving, &mut |found| {
        if (found.table, found.id) != (table.name.as_str(), id) {
            uses.insert((found.table.to_owned(), found.columns.join(", ")));
        }
    })?;
    if uses.is_empty() {
        let mut records = Batch::new(1);
        records.push(Cell::Text(id));
        let change = Change {
            table,
            write: Write::Delete,
            columns: &table.identity,
            records: &records,
            constants: &[],
        };
        if let Some(refusal) = target.apply(&change)?.refused.pop() {
            return Err(Error::new(ErrorKind::Refused, refusal.reason));
        }
    }
    Ok(uses.into_iter().collect())
}
