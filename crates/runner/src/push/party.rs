//! The pushes that are tried as one set.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use indexmap::IndexSet;
use rowlift_engine::{Packed, staging};
use rowlift_model::names::simplified;
use rowlift_model::{Batch, Cell, Chunk, Error, Fault, ImportSet, Rows};
use rowlift_project::Flow;

use super::Answers;
use super::receipt::{Receipt, RowResult};
use super::rows::Push;

/// The columns that different pushes may bring to one set.
const WIDEST: usize = 256;

/// Either one push of any size, or several single rows of one caller. Each has its place in the group.
#[derive(Clone)]
pub struct Party<'p>(Vec<(usize, &'p Push)>);

impl<'p> Party<'p> {
    pub fn gather(flow: &Flow, pushes: &'p [Push]) -> VecDeque<Self> {
        // A key that its set lacks stops a push; beside rows that have it, it would count as empty and match.
        let needs_same_columns = flow.maps.iter().any(|map| map.match_empty);
        // Each party with its columns, by the name under which maps find them; none if it takes no more.
        let mut parties: Vec<(Self, Option<HashMap<String, &str>>)> = Vec::new();
        for (at, push) in pushes.iter().enumerate() {
            let columns: HashMap<String, &str> =
                push.columns.iter().map(|column| (simplified(column), column.as_str())).collect();
            let is_sociable = push.is_single && columns.len() == push.columns.len();
            // `Name` beside `name` would hide one of them from the map.
            let agrees = |known: &HashMap<String, &str>| {
                *known == columns
                    || (!needs_same_columns
                        && known.len() + columns.len() <= WIDEST
                        && columns
                            .iter()
                            .all(|(plain, name)| known.get(plain).is_none_or(|known| known == name)))
            };
            let joined = parties.iter_mut().find(|(party, known)| {
                is_sociable && party.caller() == push.caller && known.as_ref().is_some_and(agrees)
            });
            match joined {
                Some((party, Some(known))) => {
                    party.0.push((at, push));
                    known.extend(columns);
                }
                _ => parties.push((Self(vec![(at, push)]), is_sociable.then_some(columns))),
            }
        }
        parties.into_iter().map(|(party, _)| party).collect()
    }

    pub fn caller(&self) -> &'p str {
        self.0.first().map_or("", |(_, push)| &push.caller)
    }

    pub fn is_shared(&self) -> bool {
        self.0.len() > 1
    }

    /// The rows whose results are wanted: all of them, unless it is one push of many.
    pub fn answered_rows(&self) -> u32 {
        self.0.iter().filter(|(_, push)| push.is_single).count() as u32
    }

    pub fn halves(&self) -> Vec<Self> {
        self.0.chunks(self.0.len().div_ceil(2).max(1)).map(|half| Self(half.to_vec())).collect()
    }

    /// Each of these rows alone, and then the others together.
    pub fn without(&self, rows: &[usize]) -> Vec<Self> {
        let others =
            self.0.iter().enumerate().filter(|(row, _)| !rows.contains(row)).map(|(_, &member)| member);
        let alone = rows.iter().filter_map(|&row| Some(Self(vec![*self.0.get(row)?])));
        alone.chain([Self(others.collect())]).filter(|party| !party.0.is_empty()).collect()
    }

    /// The columns of its set, and the chunks to stage.
    pub fn staged(&self) -> (Vec<String>, Vec<Packed>) {
        let mut first_row = 0;
        let mut pack = |batch: &Rows| {
            let chunk = Chunk { first_row, rows: batch.lines.len() as u32, ..Chunk::default() };
            first_row += chunk.rows;
            (chunk, staging::encode(batch))
        };
        if let [(_, only)] = self.0[..] {
            return (only.columns.clone(), only.batches.iter().map(pack).collect());
        }
        let columns: IndexSet<&String> = self.0.iter().flat_map(|(_, push)| &push.columns).collect();
        let mut rows = Rows { cells: Batch::new(columns.len()), ..Rows::default() };
        for (row, (_, push)) in self.0.iter().enumerate() {
            let mut cells = vec![Cell::Absent; columns.len()];
            for batch in &push.batches {
                let places = push.columns.iter().filter_map(|column| columns.get_index_of(column));
                places.zip(batch.cells.row(0)).for_each(|(place, cell)| cells[place] = cell);
                rows.faults.extend(batch.faults.iter().map(|fault| Fault { row, ..fault.clone() }));
            }
            rows.cells.extend(cells);
            rows.lines.push(row as u32 + 1);
        }
        (columns.into_iter().cloned().collect(), vec![pack(&rows)])
    }

    pub fn receipts(&self, set: Box<ImportSet>, results: Vec<Vec<RowResult>>) -> Answers {
        let (set, mut results) = (Arc::<ImportSet>::from(set), results.into_iter());
        let receipt = |(row, &(at, _)): (usize, &(usize, &Push))| {
            (
                at,
                Ok(Receipt {
                    set: set.clone(),
                    row: row as u32,
                    results: results.next().unwrap_or_default(),
                }),
            )
        };
        self.0.iter().enumerate().map(receipt).collect()
    }

    pub fn failed(&self, error: &Error) -> Answers {
        self.0.iter().map(|&(at, _)| (at, Err(error.clone()))).collect()
    }
}
