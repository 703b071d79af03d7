//! The paths of elements in a document, to find the rows when no `row_path` is given, and to explain one
//! that matches nothing.

use std::collections::HashMap;

use rowlift_model::names::listed;
use rowlift_model::{Error, Result};

use super::pull::Pull;
use super::row::is_data;

const MOST_PATHS: usize = 2_000;
/// Stands for the document, above its root element.
const DOCUMENT: usize = 0;

#[derive(Default)]
struct Entry {
    path: String,
    by_name: HashMap<String, usize>,
    children: Vec<usize>,
    has_attributes: bool,
    repeats: bool,
    /// Which element it was last seen in.
    last_parent: u64,
}

impl Entry {
    fn is_record(&self) -> bool {
        self.has_attributes || !self.children.is_empty()
    }
}

pub struct Outline {
    entries: Vec<Entry>,
    /// For each open element, its entry and its serial number.
    open: Vec<(usize, u64)>,
    serial: u64,
}

impl Outline {
    pub fn new() -> Self {
        Self { entries: vec![Entry::default()], open: vec![(DOCUMENT, 1)], serial: 1 }
    }

    /// Notes the element that was just opened.
    pub fn add(&mut self, pull: &Pull<'_>) -> Result<()> {
        self.open.truncate(pull.depth());
        let Some(&(parent, parent_serial)) = self.open.get(pull.depth() - 1) else { return Ok(()) };
        let index = match self.entries[parent].by_name.get(pull.name()) {
            Some(index) => *index,
            None if self.entries.len() >= MOST_PATHS => return Ok(()),
            None => {
                let (index, path) =
                    (self.entries.len(), format!("{}/{}", self.entries[parent].path, pull.name()));
                self.entries[parent].by_name.insert(pull.name().to_owned(), index);
                self.entries[parent].children.push(index);
                self.entries.push(Entry { path, ..Entry::default() });
                index
            }
        };
        let entry = &mut self.entries[index];
        entry.repeats |= std::mem::replace(&mut entry.last_parent, parent_serial) == parent_serial;
        self.serial += 1;
        self.open.push((index, self.serial));
        pull.attributes(|name, _| {
            entry.has_attributes |= is_data(name);
            Ok(())
        })
    }

    /// The outermost records that repeat.
    pub fn lists(&self) -> Vec<&str> {
        self.outermost(DOCUMENT, &|entry| entry.repeats && entry.is_record())
    }

    /// The outermost elements that are not on the way to `rows`.
    pub fn beside(&self, rows: &str) -> Vec<&str> {
        let leads_to_rows = |entry: &Entry| format!("{rows}/").starts_with(&format!("{}/", entry.path));
        self.outermost(DOCUMENT, &|entry| !leads_to_rows(entry))
    }

    fn outermost(&self, parent: usize, wanted: &dyn Fn(&Entry) -> bool) -> Vec<&str> {
        let under = |index: &usize| match &self.entries[*index] {
            entry if wanted(entry) => vec![entry.path.as_str()],
            _ => self.outermost(*index, wanted),
        };
        self.entries[parent].children.iter().flat_map(under).collect()
    }

    /// Whether the element at `path` is there and holds no elements.
    pub fn is_empty_at(&self, path: &str) -> bool {
        self.entries[1..].iter().any(|entry| entry.path == path && entry.children.is_empty())
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.entries[1..].iter().filter(|entry| entry.is_record()).map(|entry| entry.path.as_str())
    }

    /// The path of the rows, or `None` if the document holds nothing.
    pub fn row_path(&self) -> Result<Option<String>> {
        let Some(mut entry) = self.entries.get(1).filter(|root| !root.children.is_empty()) else {
            return Ok(None);
        };
        let lists = self.lists();
        let mut is_root = true;
        // Go down through wrappers. With one row, nothing repeats, or only something inside the row.
        loop {
            let children = || entry.children.iter().map(|index| &self.entries[*index]);
            let records: Vec<&Entry> = children().filter(|child| child.is_record()).collect();
            let holds_values = records.len() < entry.children.len();
            entry = match (&lists[..], &records[..], entry.children.len()) {
                ([only], ..) => return Ok(Some((*only).to_owned())),
                ([_, _, ..], ..) => return Err(ambiguous(&lists)),
                (_, _, 1) if children().all(|child| child.repeats) => {
                    return Ok(children().next().map(|child| child.path.clone()));
                }
                (_, [only], _) if is_root || !holds_values => only,
                (_, [_, _, ..], _) if is_root || !holds_values && !entry.has_attributes => {
                    return Err(ambiguous(&records.iter().map(|record| &*record.path).collect::<Vec<_>>()));
                }
                (_, [], 1) if is_root && !entry.has_attributes && self.entries.len() == 3 => {
                    return Ok(children().next().map(|child| child.path.clone()));
                }
                _ => return Ok(Some(entry.path.clone())),
            };
            is_root = false;
        }
    }
}

pub fn ambiguous(paths: &[&str]) -> Error {
    Error::input(format!("more than one kind of element could be the rows: {}", listed(paths)))
        .help("set `row_path` (`--row-path`) to one of them")
}
