//! A query as it is written, and the way to build one in code.

use rowlift_model::Error;

use crate::operator::{Comparison, Operator};

/// The default matches every record.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Query {
    /// The `^NQ` groups: a record matches if all terms of any one hold.
    pub groups: Vec<Vec<Term>>,
    pub order: Vec<Order>,
    /// `GROUPBY`, which a read of records checks but does not act on.
    pub group_by: Vec<String>,
    /// In a lenient query, why each term that did not parse was dropped.
    pub(crate) leniency: Option<Vec<Error>>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Term {
    /// Conditions joined by `^OR`.
    AnyOf(Vec<Condition>),
    /// `RLQUERY`: so many records of `table` point at this one through `field`, and match `terms`.
    Related {
        table: String,
        field: String,
        comparison: Comparison,
        count: u32,
        m2m: bool,
        terms: Vec<Term>,
        at: Position,
    },
    /// `JOIN`: a record of the second table has the same value and matches `terms`. Each side is `table.field`.
    Join { from: String, to: String, terms: Vec<Term>, at: Position },
    /// `123TEXTQUERY321`
    Search { words: String, at: Position },
    /// `123TEXTINDEXGROUP321`, which only chooses among an instance's indexes.
    SearchGroup(String),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Condition {
    /// A name, or names joined by dots.
    pub field: String,
    pub operator: Operator,
    pub values: Vec<Value>,
    pub at: Position,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Value {
    Text(String),
    /// What follows `javascript:`.
    Script(String),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Order {
    pub field: String,
    pub descending: bool,
    pub at: Position,
}

/// The character at which a term starts, counted from 1; 0 in a query that was built.
#[derive(Debug, Clone, Copy, Default)]
pub struct Position(pub usize);

/// Where a term stands is no part of what it says.
impl PartialEq for Position {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Position {
    pub(crate) fn locate(self, error: Error) -> Error {
        match self.0 {
            0 => error,
            character => error.at(format_args!("character {character} of the query")),
        }
    }
}

impl Condition {
    /// Each value is text, whatever it holds: `^`, `,`, `NULL` and `javascript:` mean nothing in it.
    pub fn new(field: &str, operator: Operator, values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let values = values.into_iter().map(|value| Value::Text(value.into())).collect();
        Self { field: field.into(), operator, values, at: Position::default() }
    }

    pub fn compares(field: &str, comparison: Comparison, value: impl Into<String>) -> Self {
        Self::new(field, Operator::Is(comparison), [value])
    }

    pub fn equals(field: &str, value: impl Into<String>) -> Self {
        Self::compares(field, Comparison::Equal, value)
    }

    pub fn empty(field: &str) -> Self {
        Self::new(field, Operator::IsEmpty, [""; 0])
    }

    pub fn filled(field: &str) -> Self {
        Self::new(field, Operator::IsNotEmpty, [""; 0])
    }
}

impl Query {
    /// Requires this too, of every `^NQ` group.
    pub fn and(self, condition: Condition) -> Self {
        self.and_any([condition])
    }

    /// Requires one of these too, of every `^NQ` group. With none, nothing matches.
    pub fn and_any(mut self, conditions: impl IntoIterator<Item = Condition>) -> Self {
        let term = Term::AnyOf(conditions.into_iter().collect());
        if self.groups.is_empty() {
            self.groups.push(Vec::new());
        }
        for group in &mut self.groups {
            // A `JOIN` takes all that follows it.
            let place = group.iter().position(|term| matches!(term, Term::Join { .. }));
            group.insert(place.unwrap_or(group.len()), term.clone());
        }
        self
    }

    /// Requires what `other` does too, and sorts by its order next.
    pub fn and_all(mut self, other: Query) -> rowlift_model::Result<Self> {
        self.order.extend(other.order);
        if self.groups.is_empty() {
            self.groups = other.groups;
        } else if !other.groups.is_empty() {
            let groups = self.groups.len() * other.groups.len();
            crate::limits::check(groups, crate::limits::CONDITIONS, "conditions")?;
            let with_each = |ours: &Vec<Term>| {
                other.groups.iter().map(|theirs| [&ours[..], theirs].concat()).collect::<Vec<_>>()
            };
            self.groups = self.groups.iter().flat_map(with_each).collect();
        }
        Ok(self)
    }

    /// Sorts by this after any order that the query has.
    pub fn order_by(self, field: &str) -> Self {
        self.ordered(field, false)
    }

    pub fn order_by_descending(self, field: &str) -> Self {
        self.ordered(field, true)
    }

    fn ordered(mut self, field: &str, descending: bool) -> Self {
        self.order.push(Order { field: field.into(), descending, at: Position::default() });
        self
    }

    /// The names that it gives of the queried table's fields, so that they can be matched to other spellings.
    pub fn names_mut(&mut self) -> Vec<&mut String> {
        let mut names: Vec<_> =
            self.order.iter_mut().map(|by| &mut by.field).chain(&mut self.group_by).collect();
        for term in self.groups.iter_mut().flatten() {
            let Term::AnyOf(conditions) = term else { continue };
            for Condition { field, operator, values, .. } in conditions {
                names.push(field);
                if let (
                    Operator::Field(_) | Operator::MoreThan | Operator::LessThan,
                    Some(Value::Text(other)),
                ) = (operator, values.first_mut())
                {
                    names.push(other);
                }
            }
        }
        names
    }

    /// Whether it is lenient, and the error is a mistake in a name or a value.
    pub fn forgives(&self, error: &Error) -> bool {
        self.leniency.is_some() && error.kind == rowlift_model::ErrorKind::Usage
    }
}
