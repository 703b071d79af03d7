//! What JSON and XML share: the dotted column that each place in a record flattens to.

use std::collections::HashMap;

use rowlift_model::{Cell, Error, Result};

use crate::limits;
use crate::record::{Kind, Record, is_blank};
use crate::stage::{Stage, Step, Tally};

pub type Place = usize;
/// The record itself.
pub const ROOT: Place = 0;

#[derive(Default)]
struct Node {
    key: String,
    parent: Place,
    name: String,
    column: Option<usize>,
    children: HashMap<String, Place>,
    /// The place that came after this one last time. Records are mostly alike, so it saves a look-up.
    next: Place,
    visited_in: u64,
}

/// Turns records into rows.
pub struct Flattener {
    nodes: Vec<Node>,
    last: Place,
    row: u64,
    pub record: Record,
    empty_records: Tally,
}

impl Flattener {
    pub fn new(stage: &mut Stage<'_>) -> Self {
        stage.without_header();
        let record = Record::default();
        Self { nodes: vec![Node::default()], last: ROOT, row: 0, record, empty_records: Tally::default() }
    }

    #[inline]
    pub fn start(&mut self, line: u32) {
        self.record.start(line);
        self.row += 1;
        self.last = ROOT;
    }

    /// The place of `key` under `parent`, whose part of the dotted name is `label`.
    #[inline]
    pub fn place(&mut self, parent: Place, key: &str, label: impl FnOnce(&str) -> &str) -> Result<Place> {
        let mut place = self.nodes[self.last].next;
        if place == ROOT || self.nodes[place].parent != parent || self.nodes[place].key != key {
            place = match self.nodes[parent].children.get(key) {
                Some(place) => *place,
                None => self.add(parent, key, label(key))?,
            };
            self.nodes[self.last].next = place;
        }
        self.last = place;
        Ok(place)
    }

    #[cold]
    fn add(&mut self, parent: Place, key: &str, label: &str) -> Result<Place> {
        let place = self.nodes.len();
        let name = match parent {
            ROOT if label.is_empty() => format!("column_{place}"),
            ROOT => label.to_owned(),
            _ => format!("{}.{label}", self.nodes[parent].name),
        };
        if name.len().max(key.len()) > limits::NAME_BYTES {
            return Err(flattening_is_too_much(limits::name_too_long()));
        }
        if place > limits::COLUMNS * 2 {
            return Err(flattening_is_too_much(limits::too_many_columns()));
        }
        self.nodes[parent].children.insert(key.to_owned(), place);
        self.nodes.push(Node { key: key.to_owned(), parent, name, ..Node::default() });
        Ok(place)
    }

    pub fn name(&self, place: Place) -> &str {
        &self.nodes[place].name
    }

    /// Notes that this record has `place`, and says whether it had it already.
    #[inline]
    pub fn revisits(&mut self, place: Place) -> bool {
        std::mem::replace(&mut self.nodes[place].visited_in, self.row) == self.row
    }

    /// Gives `place` the text that `range` covers in the record.
    #[inline]
    pub fn set_range(
        &mut self,
        place: Place,
        kind: Kind,
        range: std::ops::Range<usize>,
        stage: &mut Stage<'_>,
    ) -> Result<()> {
        let node = &mut self.nodes[place];
        let column = match node.column {
            Some(column) => column,
            None => *node.column.insert(stage.column(&node.name).map_err(flattening_is_too_much)?),
        };
        if self.record.kind(column) == Kind::Absent {
            self.record.set_range(column, kind, range);
        } else if self.record.text.get(range) != Some(self.record.value(column)) {
            let name = &node.name;
            self.record.fail(format!(
                "two different values flatten to `{name}`; rename one, or set `single_column`"
            ));
        }
        Ok(())
    }

    #[inline]
    pub fn set(&mut self, place: Place, kind: Kind, text: &str, stage: &mut Stage<'_>) -> Result<()> {
        let start = self.record.text.len();
        self.record.text.push_str(text);
        self.set_range(place, kind, start..self.record.text.len(), stage)
    }

    pub fn set_whole(&mut self, text: &str, stage: &mut Stage<'_>) -> Result<()> {
        let place = self.place(ROOT, "data", |key| key)?;
        self.set(place, Kind::Text, text, stage)
    }

    #[inline]
    pub fn stage(&mut self, extra: Vec<String>, stage: &mut Stage<'_>) -> Step {
        let record = &mut self.record;
        if record.fault.is_none() && record.values().all(is_blank) {
            self.empty_records.add(record.line);
            return Ok(());
        }
        stage.push(record.line, |column| record.cell(column, Cell::Absent))?;
        if let Some(reason) = record.fault.take() {
            stage.fail(reason, extra);
        }
        Ok(())
    }

    pub fn finish(&self, stage: &mut Stage<'_>) {
        self.empty_records.report("line", "skipped a record that holds no values", stage);
    }
}

fn flattening_is_too_much(error: Error) -> Error {
    error.help("check `row_path`; `expand: false` or `single_column` keeps nested values whole")
}
