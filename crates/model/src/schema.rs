//! What a target table holds.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A column's type. Every value travels as text, in the one canonical form given here.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Text,
    /// `-12`
    Integer,
    /// `-12.50`: every digit kept, no exponent.
    Decimal,
    /// The shortest text that reads back as the same number.
    Float,
    /// `true` or `false`
    Boolean,
    /// `2024-03-01`
    Date,
    /// `2024-03-01 13:45:00` in UTC, with a fraction only where there is one, without trailing zeros.
    DateTime,
    /// Whole milliseconds.
    Duration,
    /// The choice's value, not its label.
    Choice,
    /// A `sys_id`.
    Reference,
    /// A compact JSON array of strings.
    List,
    /// Compact JSON.
    Json,
    /// `13:45:00`, with a fraction as in a datetime. Only in users' own tables, as are the rest.
    #[serde(skip)]
    Time,
    /// Lower case, with hyphens.
    #[serde(skip)]
    Uuid,
    /// Base64.
    #[serde(skip)]
    Binary,
    /// A type that only the database can judge; it gets the text as written.
    #[serde(skip)]
    Other,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
    pub required: bool,
    /// Whether the engine keeps the values distinct, as it compares keys.
    pub unique: bool,
    /// In characters.
    pub max_length: Option<usize>,
    /// What the engine gives a new record that has no value.
    pub default: Option<String>,
    pub choices: Vec<Choice>,
    /// Where a reference, a list of references or a foreign key points.
    pub reference: Option<Reference>,
    /// Whether the type was settled from a file, so that nobody has agreed to `007` becoming `7`.
    pub inferred: bool,
    /// The least and greatest integer. Default: those of 64 signed bits.
    #[serde(skip)]
    pub range: Option<(i128, i128)>,
    /// A decimal's digits in all, or a float's bits (24 for single precision).
    #[serde(skip)]
    pub precision: Option<u32>,
    /// Digits after the point, of a decimal or of seconds. Default for seconds: 6.
    #[serde(skip)]
    pub scale: Option<u32>,
    /// A datetime that holds the time on the clock, not an instant in UTC.
    #[serde(skip)]
    pub zoneless: bool,
    /// The database fills it in when an insert leaves it out.
    #[serde(skip)]
    pub has_default: bool,
    /// The database computes it; nobody can write it.
    #[serde(skip)]
    pub generated: bool,
    /// The type as the database spells it.
    #[serde(skip)]
    pub native: String,
}

impl Column {
    pub fn new(name: impl Into<String>, kind: Kind) -> Self {
        Self { name: name.into(), kind, ..Self::default() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Choice {
    pub value: String,
    pub label: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reference {
    pub table: String,
    /// The column whose value is stored.
    pub column: String,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Table {
    pub name: String,
    pub columns: Vec<Column>,
}
