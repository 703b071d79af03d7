//! Turns one XML element into a row.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;

use rowlift_model::Result;
use rowlift_model::names::listed;
use serde_json::{Map, Value};

use super::pull::{Pull, Token, local};
use crate::limits;
use crate::nested::{Flattener, Place, ROOT};
use crate::options::Options;
use crate::record::{Kind, is_blank};
use crate::stage::{Stage, Step};

/// An element or attribute of the row. Its descendants follow it.
#[derive(Default)]
struct Node {
    place: Place,
    /// The index after its last descendant.
    end: usize,
    /// Its own text, in the record.
    text: Range<usize>,
    /// As written, with and without its tags.
    outer: Range<usize>,
    inner: Range<usize>,
    has_attributes: bool,
    has_elements: bool,
    /// Whether it has text beside its elements, as prose with markup has.
    is_mixed: bool,
}

pub struct RowReader<'a> {
    options: &'a Options,
    rows: Flattener,
    nodes: Vec<Node>,
    /// The places that this row has more than once.
    repeated: HashSet<Place>,
    listed_columns: BTreeSet<String>,
    key: String,
}

impl<'a> RowReader<'a> {
    pub fn new(options: &'a Options, stage: &mut Stage<'_>) -> Self {
        Self {
            options,
            rows: Flattener::new(stage),
            nodes: Vec::new(),
            repeated: HashSet::new(),
            listed_columns: BTreeSet::new(),
            key: String::new(),
        }
    }

    /// Reads the element that was just opened, to its end.
    pub fn row(&mut self, pull: &mut Pull<'_>, stage: &mut Stage<'_>) -> Step {
        let line = pull.pin();
        self.rows.start(line);
        self.nodes.clear();
        self.repeated.clear();
        let name = 1..1 + pull.full_name().len();
        let located = |error: rowlift_model::Error| error.at(format_args!("line {line}"));
        if self.options.single_column {
            let depth = pull.depth();
            while pull.next_child(depth)? {}
            self.rows.set_whole(pull.source(0..pull.span().end), stage).map_err(located)?;
        } else {
            self.gather(pull, ROOT, 0)?;
            self.flatten_row(pull, name, stage).map_err(located)?;
        }
        pull.unpin();
        self.rows.stage(Vec::new(), stage)
    }

    fn add(&mut self, place: Place, text: Range<usize>) -> Result<()> {
        if self.nodes.len() >= limits::ROW_NODES {
            return Err(limits::too_many_nodes());
        }
        if self.rows.revisits(place) {
            self.repeated.insert(place);
        }
        let end = self.nodes.len() + 1;
        self.nodes.push(Node { place, end, text, ..Node::default() });
        Ok(())
    }

    fn gather(&mut self, pull: &mut Pull<'_>, place: Place, level: usize) -> Result<()> {
        let (index, tag) = (self.nodes.len(), pull.span());
        self.add(place, 0..0).map_err(|error| pull.locate(error))?;
        pull.attributes(|name, value| {
            if !is_data(name) {
                return Ok(());
            }
            // The `@` keeps an attribute apart from an element of the same name.
            self.key.clear();
            self.key.extend(["@", name]);
            let place =
                self.rows.place(place, &self.key, |key| local(&key[1..])).map_err(|e| pull.locate(e))?;
            let start = self.rows.record.text.len();
            pull.push_attribute(value, &mut self.rows.record.text)?;
            self.add(place, start..self.rows.record.text.len()).map_err(|error| pull.locate(error))
        })?;
        let has_attributes = self.nodes.len() > index + 1;
        let (start, mut has_elements, mut is_mixed) = (self.rows.record.text.len(), false, false);
        let depth = pull.depth();
        while pull.depth() >= depth {
            match pull.next()? {
                Token::Open => {
                    is_mixed |= !has_elements && !is_blank(&self.rows.record.text[start..]);
                    has_elements = true;
                    if level > 0 && !self.options.expand {
                        while pull.next_child(depth + 1)? {}
                        continue;
                    }
                    let child =
                        self.rows.place(place, pull.full_name(), local).map_err(|e| pull.locate(e))?;
                    self.gather(pull, child, level + 1)?;
                }
                Token::Close | Token::End => break,
                _ if has_elements => is_mixed |= !pull.source(pull.span()).trim_ascii().is_empty(),
                token => pull.push_text(token, &mut self.rows.record.text)?,
            }
        }
        // White space with a line break is how an empty element is indented.
        let own = pull.source(tag.end..pull.span().start);
        let is_layout = has_elements || own.trim_ascii_start().is_empty() && own.contains('\n');
        self.nodes[index] = Node {
            place,
            end: self.nodes.len(),
            text: if is_layout { 0..0 } else { start..self.rows.record.text.len() },
            outer: tag.start..pull.span().end,
            inner: tag.end..pull.span().start,
            has_attributes,
            has_elements,
            is_mixed,
        };
        Ok(())
    }

    fn flatten_row(&mut self, pull: &Pull<'_>, name: Range<usize>, stage: &mut Stage<'_>) -> Result<()> {
        self.flatten_children(0, pull, stage)?;
        let Node { text, inner, is_mixed, .. } = &self.nodes[0];
        if *is_mixed || !text.is_empty() {
            let place = self.rows.place(ROOT, pull.source(name), local)?;
            match is_mixed {
                true => self.rows.set(place, Kind::Text, pull.source(inner.clone()), stage)?,
                false => self.rows.set_range(place, Kind::Text, text.clone(), stage)?,
            }
        }
        Ok(())
    }

    fn flatten_children(&mut self, parent: usize, pull: &Pull<'_>, stage: &mut Stage<'_>) -> Result<()> {
        let mut lists = BTreeMap::<Place, Vec<Value>>::new();
        let mut index = parent + 1;
        while index < self.nodes[parent].end {
            let node = &self.nodes[index];
            let (place, end) = (node.place, node.end);
            if !self.repeated.is_empty() && self.repeated.contains(&place) {
                lists.entry(place).or_default().push(self.to_json(index, pull));
            } else if let Some(markup) = self.markup(node) {
                self.rows.set(place, Kind::Text, pull.source(markup), stage)?;
            } else {
                if !node.has_elements {
                    self.rows.set_range(place, Kind::Text, node.text.clone(), stage)?;
                }
                if end > index + 1 {
                    self.flatten_children(index, pull, stage)?;
                }
            }
            index = end;
        }
        for (place, items) in lists.into_iter().filter(|_| !self.options.discard_arrays) {
            self.rows.set(place, Kind::Text, &Value::Array(items).to_string(), stage)?;
            self.listed_columns.insert(self.rows.name(place).to_owned());
        }
        Ok(())
    }

    /// What is staged as written, for an element that is not flattened.
    #[inline]
    fn markup(&self, node: &Node) -> Option<Range<usize>> {
        match node.has_elements {
            true if node.is_mixed && !node.has_attributes => Some(node.inner.clone()),
            true if node.is_mixed || !self.options.expand => Some(node.outer.clone()),
            _ => None,
        }
    }

    fn to_json(&self, index: usize, pull: &Pull<'_>) -> Value {
        let node = &self.nodes[index];
        let text = self.markup(node).map_or(&self.rows.record.text[node.text.clone()], |at| pull.source(at));
        if node.end == index + 1 || self.markup(node).is_some() {
            return if text.is_empty() { Value::Null } else { text.into() };
        }
        let (mut members, mut child) = (Map::new(), index + 1);
        let prefix = self.rows.name(node.place).len() + 1;
        while child < node.end {
            let (name, value) =
                (&self.rows.name(self.nodes[child].place)[prefix..], self.to_json(child, pull));
            match members.get_mut(name) {
                Some(Value::Array(items)) => items.push(value),
                Some(first) => *first = Value::Array(vec![first.take(), value]),
                None => drop(members.insert(name.to_owned(), value)),
            }
            child = self.nodes[child].end;
        }
        if !text.is_empty() {
            members.insert("#text".to_owned(), text.into());
        }
        Value::Object(members)
    }

    pub fn finish(&self, stage: &mut Stage<'_>) {
        self.rows.finish(stage);
        if !self.listed_columns.is_empty() {
            stage.notice(format!(
                "where a row repeats an element, its values are staged as a JSON array: {}",
                listed(&self.listed_columns)
            ));
        }
    }
}

/// Namespace declarations and notes for validators say nothing of the record.
pub fn is_data(attribute: &str) -> bool {
    match attribute.split_once(':') {
        Some((prefix, name)) => {
            !matches!((prefix, name), ("xmlns" | "xsi", _) | (_, "nil") | ("xml", "space"))
        }
        None => attribute != "xmlns",
    }
}
