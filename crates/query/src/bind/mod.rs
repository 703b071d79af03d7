//! Checks a query against its tables: names become columns, and calls become values.

mod condition;
mod dates;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rowlift_model::{Column, Error, Kind, Result, Table};

use crate::bound::{Field, Filter, Hop, Place, Related, Selection, Sort, Test};
use crate::key::Class;
use crate::limits;
use crate::operator::Comparison;
use crate::script::Caller;
use crate::syntax::{Position, Query, Term};

/// Describes a table by its name. A query can reach only the tables and columns that this shows, so it is
/// also the place to refuse those that the caller may not read.
pub type Schemas<'a> = &'a dyn Fn(&str) -> Result<Table>;

pub const STAGED: &str = "staged text";

/// A source's column. It has no type, so an order or a date operator reads it as its operand suggests.
pub fn staged_column(name: &str) -> Column {
    Column { native: STAGED.into(), ..Column::new(name, Kind::Text) }
}

/// Binds one query, and the fields that are read with it.
pub struct Binder<'a> {
    table: Arc<Table>,
    schemas: Schemas<'a>,
    caller: &'a Caller,
    described: HashMap<String, Arc<Table>>,
    /// Present while a lenient query is bound.
    dropped: Option<Vec<Error>>,
    conditions: usize,
    list_items: usize,
    subqueries: usize,
    /// Each reference followed: the subquery that does so, and the way there.
    joins: HashSet<(usize, Vec<usize>)>,
    /// The number of the subquery that is being bound; 0 outside any.
    scope: usize,
}

impl<'a> Binder<'a> {
    pub fn new(table: Table, schemas: Schemas<'a>, caller: &'a Caller) -> Self {
        let table = Arc::new(table);
        Self {
            described: HashMap::from([(table.name.clone(), table.clone())]),
            table,
            schemas,
            caller,
            dropped: None,
            conditions: 0,
            list_items: 0,
            subqueries: 0,
            joins: HashSet::new(),
            scope: 0,
        }
    }

    pub fn select(&mut self, query: &Query) -> Result<Selection> {
        let table = self.table.clone();
        self.dropped = query.leniency.clone();
        let groups =
            query.groups.iter().map(|terms| self.terms(&table, terms, 0)).collect::<Result<Vec<_>>>()?;
        limits::check(query.order.len(), limits::SORTS, "sort fields")?;
        let mut order = Vec::new();
        for by in &query.order {
            let field = self.walk(&table, &by.field).and_then(|field| self.displayed(field));
            order.extend(self.usable(by.at, field)?.map(|field| Sort { field, descending: by.descending }));
        }
        for name in &query.group_by {
            let field = self.walk(&table, name);
            self.usable(Position::default(), field)?;
        }
        self.check_size()?;
        Ok(Selection {
            filter: if groups.is_empty() { Filter::ALWAYS } else { Filter::any(groups) },
            order,
            dropped: self.dropped.take().unwrap_or_default(),
            ..Selection::all(table, self.caller.zone.clone())
        })
    }

    /// The stored value of a column, or of a dot-walk such as `manager.address.street`.
    pub fn field(&mut self, name: &str) -> Result<Field> {
        let field = self.walk(&self.table.clone(), name)?;
        self.check_size().map(|()| field)
    }

    /// The same as people read it: for a reference, the display column of its record.
    pub fn display_value(&mut self, name: &str) -> Result<Field> {
        let field = self.field(name).and_then(|field| self.displayed(field))?;
        self.check_size().map(|()| Field { is_display: true, ..field })
    }

    fn check_size(&self) -> Result<()> {
        limits::check(self.conditions, limits::CONDITIONS, "conditions")?;
        limits::check(self.list_items, limits::LIST_ITEMS, "list items")?;
        limits::check(
            self.joins.len() + self.subqueries,
            limits::JOINS,
            "references and subqueries to follow",
        )
    }

    /// None for a mistake that a lenient query forgives. It never forgives a database that fails.
    fn usable<T>(&mut self, at: Position, bound: Result<T>) -> Result<Option<T>> {
        self.check_size()?;
        match (bound.map_err(|error| at.locate(error)), &mut self.dropped) {
            (Err(error), Some(dropped)) if error.kind == rowlift_model::ErrorKind::Usage => {
                dropped.push(error);
                Ok(None)
            }
            (bound, _) => bound.map(Some),
        }
    }

    fn describe(&mut self, name: &str) -> Result<Arc<Table>> {
        if let Some(table) = self.described.get(name) {
            return Ok(table.clone());
        }
        let table = Arc::new((self.schemas)(name)?);
        self.described.insert(name.into(), table.clone());
        Ok(table)
    }

    fn walk(&mut self, table: &Arc<Table>, path: &str) -> Result<Field> {
        let (mut field, mut rest) = step(table, path)?;
        while let Some(path) = rest {
            let hop = self.hop(&field)?.ok_or_else(|| {
                Error::usage(format!("`{}` is not a reference, so it has no field `{path}`", field.name))
                    .help(format!("use `{}` itself", field.name))
            })?;
            let next;
            (next, rest) = step(&hop.table, path)?;
            field = self.follow(field, hop, next.column);
            limits::check(field.hops.len(), limits::HOPS, "references in one dot-walk")?;
        }
        Ok(Field { name: path.into(), ..field })
    }

    /// None if the field is not a reference to one record.
    fn hop(&mut self, field: &Field) -> Result<Option<Hop>> {
        let Some(reference) = field.definition().reference.as_ref().filter(|_| field.kind() != Kind::List)
        else {
            return Ok(None);
        };
        let table = self.describe(&reference.table)?;
        Ok(Some(Hop {
            from: field.column,
            name: field.definition().name.clone(),
            to: table.column(&reference.column)?,
            table,
        }))
    }

    fn follow(&mut self, field: Field, hop: Hop, column: usize) -> Field {
        self.joins.insert((self.scope, field.route()));
        let end = Field::of(&hop.table, column);
        Field { hops: field.hops.into_iter().chain([hop]).collect(), ..end }
    }

    /// The display column of the record that a reference points at; any other field as it is.
    fn displayed(&mut self, field: Field) -> Result<Field> {
        let Some(hop) = self.hop(&field)? else { return Ok(field) };
        let Some(column) = hop.table.display.as_ref().and_then(|name| hop.table.position(name)) else {
            return Ok(field);
        };
        Ok(Field { name: field.name.clone(), ..self.follow(field, hop, column) })
    }

    fn terms(&mut self, table: &Arc<Table>, terms: &[Term], depth: usize) -> Result<Filter> {
        limits::check(depth, limits::NESTING, "levels of subqueries")?;
        let mut filters = Vec::new();
        for term in terms {
            filters.extend(match term {
                Term::AnyOf(conditions) => {
                    let mut kept = Vec::new();
                    for condition in conditions {
                        let bound = self.condition(table, condition);
                        kept.extend(self.usable(condition.at, bound)?);
                    }
                    (conditions.is_empty() || !kept.is_empty()).then(|| Filter::any(kept))
                }
                Term::Related { table: other, field, comparison, count, terms, at, .. } => {
                    let sides = self.referring(table, other, field);
                    self.subquery(*at, sides, (*comparison, *count), terms, depth)?
                }
                Term::Join { from, to, terms, at } => {
                    let sides = self.joined(table, from, to);
                    self.subquery(*at, sides, (Comparison::AtLeast, 1), terms, depth)?
                }
                Term::Search { words, .. } => Some(self.search(table, words)?),
                Term::SearchGroup(_) => None,
            });
        }
        Ok(Filter::all(filters))
    }

    fn referring(&mut self, table: &Arc<Table>, other: &str, name: &str) -> Result<(Field, Field)> {
        let other = self.describe(other)?;
        let theirs = Field::of(&other, column(&other, name)?);
        match self.hop(&theirs)? {
            Some(hop) if hop.table.name == table.name => Ok((Field::of(table, hop.to), theirs)),
            _ => Err(Error::usage(format!("`{}.{name}` is not a reference to `{}`", other.name, table.name))
                .help("name a field that is, or use `JOIN`")),
        }
    }

    fn joined(&mut self, table: &Arc<Table>, from: &str, to: &str) -> Result<(Field, Field)> {
        let mut side = |path: &str| {
            let (table, name) = path.rsplit_once('.').unwrap_or(("", path));
            let table = self.describe(table)?;
            Ok::<_, Error>(Field::of(&table, column(&table, name)?))
        };
        let (ours, theirs) = (side(from)?, side(to)?);
        if ours.table.name != table.name {
            return Err(Error::usage(format!("`JOIN` starts at `{from}`, which is not in `{}`", table.name))
                .help("put the queried table first"));
        }
        Ok((ours, theirs))
    }

    fn subquery(
        &mut self,
        at: Position,
        sides: Result<(Field, Field)>,
        (comparison, count): (Comparison, u32),
        terms: &[Term],
        depth: usize,
    ) -> Result<Option<Filter>> {
        let sides = sides.and_then(|(ours, theirs)| condition::alike(ours, theirs));
        let Some((ours, theirs)) = self.usable(at, sides)? else { return Ok(None) };
        self.subqueries += 1;
        let outer = std::mem::replace(&mut self.scope, self.subqueries);
        let filter = self.terms(&theirs.table, terms, depth + 1);
        self.scope = outer;
        Ok(Some(Filter::Related(Box::new(Related { ours, theirs, filter: filter?, comparison, count }))))
    }

    /// Every word is in some text column.
    fn search(&mut self, table: &Arc<Table>, words: &str) -> Result<Filter> {
        let is_text =
            |column: &Column| matches!(column.kind, Kind::Text | Kind::Choice) && !table.is_stamp(column);
        let columns: Vec<usize> =
            (0..table.columns.len()).filter(|&at| is_text(&table.columns[at])).collect();
        self.conditions += words.split_whitespace().count() * columns.len().max(1);
        self.check_size()?;
        Ok(Filter::all(words.split_whitespace().map(|word| {
            let test = Test::Contains { place: Place::Anywhere, text: word.into(), negated: false };
            Filter::any(
                columns
                    .iter()
                    .map(|&at| Filter::Test(Field::of(table, at).compared_as(Class::Text), test.clone())),
            )
        })))
    }
}

fn column(table: &Table, name: &str) -> Result<usize> {
    table.position(name).ok_or_else(|| {
        Error::usage(format!("`{}` has no field `{name}`", table.name))
            .suggest(name, table.columns.iter().map(|column| column.name.as_str()))
    })
}

/// The column that a path starts with, and the rest. A column's own name may have dots.
fn step<'p>(table: &Arc<Table>, path: &'p str) -> Result<(Field, Option<&'p str>)> {
    let (name, rest) = match path.split_once('.') {
        Some((name, rest)) if table.position(path).is_none() => (name, Some(rest)),
        _ => (path, None),
    };
    Ok((Field::of(table, column(table, name)?), rest))
}
