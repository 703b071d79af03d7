//! Filters, sorts and cuts records that no database can, as they pass.

use std::cmp::Reverse;

use rowlift_model::{Batch, Cell, Found, Result};

use crate::bound::{Field, Selection};
use crate::evaluate::{Evaluator, Getter, Records};

/// Without an order, records stream through. With one, it holds those that may still be on the page.
pub struct Page<'a> {
    selection: &'a Selection,
    evaluator: Evaluator,
    fields: Vec<Getter>,
    sorts: Vec<Getter>,
    /// How many matches have been sent or skipped.
    passed: u64,
    held: Vec<Held>,
}

struct Held {
    keys: Vec<Key>,
    record: Batch,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Ascending(Option<String>),
    Descending(Reverse<Option<String>>),
}

impl<'a> Page<'a> {
    pub fn new(selection: &'a Selection, records: Records<'_>) -> Result<Self> {
        let getter = |field: &Field| Getter::new(field, &selection.zone, records);
        Ok(Self {
            selection,
            evaluator: Evaluator::new(&selection.filter, &selection.zone, records)?,
            fields: selection.fields.iter().map(getter).collect::<Result<_>>()?,
            sorts: selection.order.iter().map(|sort| getter(&sort.field)).collect::<Result<_>>()?,
            passed: 0,
            held: Vec::new(),
        })
    }

    fn end(&self) -> u64 {
        self.selection.offset.saturating_add(self.selection.limit.unwrap_or(u64::MAX))
    }

    /// Whether no further record can be on the page.
    pub fn is_full(&self) -> bool {
        self.passed >= self.end()
    }

    /// Takes records with all the table's columns.
    pub fn push(&mut self, batch: &Batch, found: Found<'_>) -> Result<()> {
        let cells = |row| {
            let cells = self.fields.iter().map(move |field| field.cell(batch, row));
            cells.map(|cell| if cell.is_absent() { Cell::Empty } else { cell })
        };
        let (end, mut page) = (self.end(), Batch::new(self.fields.len()));
        for row in self.evaluator.matches(batch) {
            if self.sorts.is_empty() {
                if (self.selection.offset..end).contains(&self.passed) {
                    page.extend(cells(row));
                }
                self.passed += 1;
                continue;
            }
            let keys = self.sorts.iter().zip(&self.selection.order).map(|(field, sort)| {
                let key = field.owned_key(batch, row);
                if sort.descending { Key::Descending(Reverse(key)) } else { Key::Ascending(key) }
            });
            let mut record = Batch::new(self.fields.len());
            record.extend(cells(row));
            self.held.push(Held { keys: keys.collect(), record });
        }
        if self.held.len() as u64 / 2 > end {
            self.sort();
        }
        self.send(page, found)
    }

    fn sort(&mut self) {
        self.held.sort_by(|a, b| a.keys.cmp(&b.keys));
        self.held.truncate(usize::try_from(self.end()).unwrap_or(usize::MAX));
    }

    pub fn finish(mut self, found: Found<'_>) -> Result<()> {
        self.sort();
        let mut page = Batch::new(self.fields.len());
        for held in self.held.iter().skip(usize::try_from(self.selection.offset).unwrap_or(usize::MAX)) {
            page.extend(held.record.row(0));
            if page.bytes() >= Batch::FULL {
                self.send(page.take(), found)?;
            }
        }
        self.send(page, found)
    }

    fn send(&self, page: Batch, found: Found<'_>) -> Result<()> {
        if page.is_empty() { Ok(()) } else { found(self.selection.present(page)) }
    }
}
