//! A query that has been checked against its tables: the one form that is evaluated or compiled to SQL.

use std::sync::Arc;

use jiff::tz::TimeZone;
use rowlift_model::{Column, Error, Kind, Table};

use crate::bind::STAGED;
use crate::calendar::Measure;
use crate::key::Class;
use crate::operator::Comparison;

/// Which records, which of their fields, and in what order.
#[derive(Debug, Clone)]
pub struct Selection {
    pub table: Arc<Table>,
    pub filter: Filter,
    /// Empty values sort first. Ties keep the order of the table's identity.
    pub order: Vec<Sort>,
    /// At first, every column of the table.
    pub fields: Vec<Field>,
    pub offset: u64,
    pub limit: Option<u64>,
    /// The caller's.
    pub zone: TimeZone,
    /// Why each term of a lenient query was left out.
    pub dropped: Vec<Error>,
}

impl Selection {
    /// Every column of every record.
    pub fn all(table: Arc<Table>, zone: TimeZone) -> Self {
        let fields = (0..table.columns.len()).map(|column| Field::of(&table, column)).collect();
        Self {
            table,
            filter: Filter::ALWAYS,
            order: Vec::new(),
            fields,
            offset: 0,
            limit: None,
            zone,
            dropped: Vec::new(),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Sort {
    pub field: Field,
    pub descending: bool,
}

/// A column of the queried table, or of one that its references lead to.
#[derive(Debug, Clone)]
pub struct Field {
    /// As it was asked for.
    pub name: String,
    pub hops: Vec<Hop>,
    /// Where the hops end.
    pub table: Arc<Table>,
    pub column: usize,
    pub class: Class,
    /// Whether it is sent as people read it: a choice's label, a time in the caller's zone.
    pub is_display: bool,
}

/// A reference that is followed. If it is empty or dangles, all beyond it is empty.
#[derive(Debug, Clone)]
pub struct Hop {
    /// The referring column, in the table before.
    pub from: usize,
    /// That column's name.
    pub name: String,
    pub table: Arc<Table>,
    /// The column of `table` whose value it holds.
    pub to: usize,
}

impl Field {
    pub fn of(table: &Arc<Table>, column: usize) -> Self {
        let Column { name, kind, .. } = &table.columns[column];
        Self {
            name: name.clone(),
            hops: Vec::new(),
            table: table.clone(),
            column,
            class: Class::of(*kind),
            is_display: false,
        }
    }

    pub fn definition(&self) -> &Column {
        &self.table.columns[self.column]
    }

    pub fn kind(&self) -> Kind {
        self.definition().kind
    }

    /// Its column, followed by that of each hop. Fields of one table with equal routes hold the same values.
    pub fn route(&self) -> Vec<usize> {
        self.hops.iter().map(|hop| hop.from).chain([self.column]).collect()
    }

    pub(crate) fn is_staged(&self) -> bool {
        self.definition().native == STAGED
    }

    /// Whether its times are in UTC, and not as a clock showed them.
    pub fn is_utc(&self) -> bool {
        self.kind() == Kind::DateTime && !self.definition().zoneless
    }

    pub(crate) fn compared_as(&self, class: Class) -> Self {
        Self { class, ..self.clone() }
    }
}

#[derive(Debug, Clone)]
pub enum Filter {
    /// With none, every record matches.
    All(Vec<Filter>),
    /// With none, no record does.
    Any(Vec<Filter>),
    Test(Field, Test),
    Related(Box<Related>),
}

/// An empty value passes only `Empty`. Operands are canonical text of the field's class.
#[derive(Debug, Clone)]
pub enum Test {
    Empty,
    Filled,
    Compare(Comparison, String),
    /// The list is never empty.
    Among {
        values: Vec<String>,
        negated: bool,
    },
    Contains {
        place: Place,
        text: String,
        negated: bool,
    },
    Against(Comparison, Field),
    Part(Measure, Comparison, i64),
    /// Compares the measure of `later`, less that of the field, with a number.
    Gap {
        measure: Measure,
        later: Field,
        comparison: Comparison,
        amount: i64,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Anywhere,
    Start,
    End,
}

impl Place {
    #[inline]
    pub fn finds(self, part: &str, key: &str) -> bool {
        match self {
            Self::Anywhere => key.contains(part),
            Self::Start => key.starts_with(part),
            Self::End => key.ends_with(part),
        }
    }
}

/// Compares `count` with the number of records of `theirs.table` that match `filter` and hold our value.
#[derive(Debug, Clone)]
pub struct Related {
    pub ours: Field,
    pub theirs: Field,
    pub filter: Filter,
    pub comparison: Comparison,
    pub count: u32,
}

impl Filter {
    pub const ALWAYS: Self = Self::All(Vec::new());
    pub const NEVER: Self = Self::Any(Vec::new());

    pub(crate) fn all(filters: impl IntoIterator<Item = Self>) -> Self {
        let flatten = |filter| if let Self::All(inner) = filter { inner } else { vec![filter] };
        let filters: Vec<Self> = filters.into_iter().flat_map(flatten).collect();
        <[Self; 1]>::try_from(filters).map_or_else(Self::All, |[only]| only)
    }

    /// Makes one list of `a=1^ORa=2`, which an index can serve.
    pub(crate) fn any(filters: impl IntoIterator<Item = Self>) -> Self {
        let mut merged: Vec<Self> = Vec::new();
        for filter in filters {
            match (merged.last_mut(), filter) {
                (
                    Some(Self::Test(field, Test::Among { values, negated: false })),
                    Self::Test(next, Test::Among { values: more, negated: false }),
                ) if field.route() == next.route() && field.class == next.class => values.extend(more),
                (_, filter) => merged.push(filter),
            }
        }
        <[Self; 1]>::try_from(merged).map_or_else(Self::Any, |[only]| only)
    }

    /// The fields that it reads of the table that it filters.
    pub fn fields(&self) -> Vec<&Field> {
        match self {
            Self::All(filters) | Self::Any(filters) => filters.iter().flat_map(Self::fields).collect(),
            Self::Test(field, Test::Against(_, other) | Test::Gap { later: other, .. }) => vec![field, other],
            Self::Test(field, _) => vec![field],
            Self::Related(related) => vec![&related.ours],
        }
    }

    /// The table's own columns in which every match has one of some values.
    pub fn pinned(&self) -> Vec<(usize, &[String])> {
        match self {
            Self::All(filters) => filters.iter().flat_map(Self::pinned).collect(),
            Self::Test(field, Test::Among { values, negated: false }) if field.hops.is_empty() => {
                vec![(field.column, values)]
            }
            _ => Vec::new(),
        }
    }

    /// A filter that reads only the `known` columns, and passes at least the records that this one does.
    pub fn loosened(&self, known: &dyn Fn(usize) -> bool) -> Self {
        let each = |filters: &[Self]| filters.iter().map(|filter| filter.loosened(known)).collect();
        match self {
            Self::All(filters) => Self::All(each(filters)),
            Self::Any(filters) => Self::Any(each(filters)),
            _ if self.fields().iter().all(|field| known(field.route()[0])) => self.clone(),
            _ => Self::ALWAYS,
        }
    }
}
